//! Eliminates common subexpressions.
//!
//! An operation on stable values that is already in scope is not done again. Loads and instructions
//! are left alone.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::rewrite::Substitutions;
use super::stable::Stable;
use crate::{Action, Block, Kernel, Op, Operand, Statement, Type, Var};

/// An operation, its result's type and its operands. Only `pack` has more than three.
type Expression = (Op, Type, [Option<Operand>; 3]);

struct Eliminator<'a> {
    types: &'a [Type],
    stable: Stable,
    replaced: Substitutions,
    in_scope: FxHashMap<Expression, Var>,
}

pub(super) fn run(kernel: &mut Kernel) {
    let (stable, replaced) = (Stable::of(kernel), Substitutions::new(kernel));
    let in_scope = FxHashMap::default();
    Eliminator { types: &kernel.types, stable, replaced, in_scope }.block(&mut kernel.body);
}

impl Eliminator<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut added = Vec::new();
        block.retain_mut(|Statement { action, .. }| {
            self.replaced.apply(action);
            action.blocks_mut().for_each(|inner| self.block(inner));
            let Some((var, expression)) = self.expression(action) else { return true };
            match self.in_scope.entry(expression) {
                Entry::Occupied(earlier) => {
                    self.replaced.insert(var, (*earlier.get()).into());
                    false
                }
                Entry::Vacant(entry) => {
                    entry.insert(var);
                    added.push(expression);
                    true
                }
            }
        });
        added.iter().for_each(|expression| _ = self.in_scope.remove(expression));
    }

    fn expression(&self, action: &Action) -> Option<(Var, Expression)> {
        let Action::Let { var, op, operands } = action else { return None };
        let is_stable = self.stable.has(*var) && operands.iter().all(|one| self.stable.has(*one));
        let listed = [0, 1, 2].map(|at| operands.get(at).copied());
        (is_stable && operands.len() <= 3 && !action.is_array())
            .then(|| (*var, (*op, self.types[var.index()], listed)))
    }
}
