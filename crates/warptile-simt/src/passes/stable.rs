//! Finds the variables that have one value wherever they are read, as SSA values do.
//!
//! A parameter, a `let` or a loop's variable is stable if nothing assigns it. So is a variable that
//! is declared with no value and then assigned once in the same block, before any read. That is how
//! an instruction's results are declared.

use warptile_ptx::Effects;

use crate::{Action, Kernel, Operand, Statement, Var};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Stable,
    /// Declared with no value, in a block at this depth.
    Awaited(usize),
    Mutable,
}

pub(super) struct Stable(Vec<State>);

impl Stable {
    pub fn of(kernel: &Kernel) -> Stable {
        let mut found = Stable(vec![State::Stable; kernel.types.len()]);
        found.block(&kernel.body, 0);
        found
    }

    /// Whether it is a constant or a stable variable.
    pub fn has(&self, operand: impl Into<Operand>) -> bool {
        operand.into().var().is_none_or(|var| self.0[var.index()] == State::Stable)
    }

    fn block(&mut self, block: &[Statement], depth: usize) {
        for Statement { action, .. } in block {
            action.for_each_read(|operand| match operand {
                Operand::Var(var) if !self.has(var) => self.0[var.index()] = State::Mutable,
                _ => {}
            });
            if let Action::Declare(vars) = action {
                vars.iter().for_each(|var| self.0[var.index()] = State::Awaited(depth));
            }
            action.for_each_assigned(|var| self.assign(var, action, depth));
            action.blocks().for_each(|inner| self.block(inner, depth + 1));
        }
    }

    fn assign(&mut self, var: Var, action: &Action, depth: usize) {
        let is_definite = || match action {
            Action::Ptx(one) => one.guard().is_none() && !action.has_effects(Effects::LATE_RESULT),
            _ => true,
        };
        let state = &mut self.0[var.index()];
        let is_first = *state == State::Awaited(depth) && is_definite();
        *state = if is_first { State::Stable } else { State::Mutable };
    }
}
