//! Which values a jump leaves behind. If the device takes that jump, it skips their destructors.

use syn::{Expr, Pat};

use super::{Surveyor, Variable};
use crate::syntax::{hidden, is_capitalised, peel};

/// A variable whose scope a staged jump leaves.
pub struct Owner {
    pub id: usize,
    pub name: syn::Ident,
    pub is_mut: bool,
    /// Whether it is only mentioned ahead of every such jump. Its value, if it still has one, is
    /// then the same at those jumps as at the end of its scope.
    pub is_settled: bool,
}

impl Surveyor {
    /// Like [`declare`](Self::declare), for a pattern whose variables are dropped with their scope.
    pub(super) fn declare_owners(&mut self, pattern: &Pat, holds_mut_ref: bool) {
        let first = self.variables.len();
        self.declare(pattern, holds_mut_ref);
        self.patterns.push((std::ptr::from_ref(pattern), first..self.variables.len()));
    }

    /// Brings the value of a scrutinee or an iterator into scope, unless a variable holds it.
    pub(super) fn declare_temporary(&mut self, value: &Expr) {
        if !matches!(peel(value), Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Unary(_))
        {
            self.temporaries.push((std::ptr::from_ref(value), self.variables.len()));
            self.bring_into_scope(Variable::new(hidden("temporary"), self.closure_depth));
        }
    }

    pub(super) fn settle_owners(&mut self) {
        let mut first_left = vec![None; self.variables.len()];
        for jump in self.jumps.iter().rev() {
            let target = &self.survey.constructs[jump.target];
            for id in jump.scope[target.visible.len()..].iter().filter(|_| target.staged) {
                first_left[*id] = Some(jump.time);
            }
        }
        for (pattern, ids) in &self.patterns {
            let owners = ids.clone().filter_map(|id| {
                let (Variable { name, .. }, left) = (&self.variables[id], first_left[id]?);
                let Variable { is_declared_mut, is_by_ref, last_mention, .. } = self.variables[id];
                let is_settled = last_mention.is_some_and(|time| time <= left);
                let owner = Owner { id, name: name.clone(), is_mut: is_declared_mut, is_settled };
                (!is_by_ref && !is_capitalised(name)).then_some(owner)
            });
            self.survey.owners.insert(*pattern, owners.collect());
        }
        let left = self.temporaries.iter().filter(|(_, id)| first_left[*id].is_some());
        self.survey.left_temporaries.extend(left.map(|(value, _)| *value));
    }
}
