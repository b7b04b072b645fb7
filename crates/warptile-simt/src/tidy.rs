//! Finishing a kernel that a front end built without knowing which variables it would need.

use crate::graph::Graph;
use crate::ir::{rename, walk};
use crate::{Action, Block, Builder, Operand, Statement, Var};

impl Builder {
    /// Tidies the current kernel, whose blocks must all be closed.
    ///
    /// The first variable of each pair in `merged` is replaced by the second, which may be replaced in
    /// turn. Variables that nothing needs are removed, with each `let` and assignment of them, and the
    /// rest are numbered in order of declaration. Every other statement stays, to be verified.
    ///
    /// # Panics
    /// If a variable that is needed is neither declared nor replaced.
    pub fn tidy(&mut self, merged: &[(Var, Var)]) {
        let (count, kernel) = (self.kernel.types.len(), &mut self.kernel);
        let mut into = vec![None; count];
        merged.iter().for_each(|(var, other)| into[var.index()] = Some(*other));
        let last = |var| std::iter::successors(Some(var), |var: &Var| into[var.index()]).last();
        rename(&mut kernel.body, &|var| last(var).unwrap_or(var));

        let (mut needs, mut roots) = (Graph::new(count), Vec::new());
        walk(&kernel.body, &mut |Statement { action, .. }| {
            let computed = computed(action);
            action.for_each_read(|operand| match (operand, computed) {
                (Operand::Var(read), Some(var)) => needs.link(var.index(), read.index()),
                (Operand::Var(read), None) => roots.push(read.index()),
                (Operand::Const(..), _) => {}
            });
            if computed.is_none() && !matches!(action, Action::Declare(_)) {
                roots.extend(action.writes().iter().map(|var| var.index()));
            }
        });
        sweep(&mut kernel.body, &needs.reached(roots));

        let (mut numbers, mut next) = (vec![None; count], (0..).map(Var));
        let mut number =
            |vars: &[Var]| vars.iter().for_each(|var| numbers[var.index()] = next.next());
        number(&kernel.params);
        walk(&kernel.body, &mut |statement| number(statement.action.declared()));
        kernel.renumber(&numbers);
    }
}

/// The variable that a statement gives a value to, if it does nothing else.
fn computed(action: &Action) -> Option<Var> {
    match action {
        Action::Let { var, .. } | Action::Set { var, .. } => Some(*var),
        _ => None,
    }
}

fn sweep(block: &mut Block, is_needed: &[bool]) {
    block.retain_mut(|Statement { action, .. }| {
        action.blocks_mut().for_each(|inner| sweep(inner, is_needed));
        let Action::Declare(vars) = action else {
            return computed(action).is_none_or(|var| is_needed[var.index()]);
        };
        vars.retain(|var| is_needed[var.index()]);
        !vars.is_empty()
    });
}
