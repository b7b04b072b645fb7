//! Rules for debug information.

use super::{Fault, Verdict};
use crate::{Kernel, Location, Module, Scope, ScopeId, SpanId};

/// For each location, the subprogram that holds it, if it states one. That of a call is its caller's.
pub(super) struct Owners(Vec<Option<ScopeId>>);

impl Owners {
    /// Gives `None` if an id refers forwards, which only one from another builder can.
    pub fn of(module: &Module) -> Option<Owners> {
        let mut subprograms: Vec<ScopeId> = Vec::new();
        for (id, scope) in module.scopes() {
            subprograms.push(match scope {
                Scope::Subprogram { .. } => id,
                Scope::Block { parent, .. } => *subprograms.get(parent.index())?,
            });
        }
        let mut owners: Vec<Option<ScopeId>> = Vec::new();
        for (_, location) in module.locations() {
            let owner =
                |id: Option<SpanId>| id.map_or(Some(None), |id| owners.get(id.index()).copied());
            owners.push(match *location {
                Location::Plain(_) => None,
                Location::Scoped(_, scope) => Some(*subprograms.get(scope.index())?),
                Location::CallSite { callee, caller } => owner(callee).and(owner(caller))?,
            });
        }
        Some(Owners(owners))
    }

    fn get(&self, span: Option<SpanId>) -> Verdict<Option<ScopeId>> {
        span.map_or(Ok(None), |id| {
            self.0.get(id.index()).copied().ok_or_else(|| Fault::ForeignId.into())
        })
    }

    pub fn kernel(&self, module: &Module, kernel: &Kernel) -> Verdict {
        let Some((owner, span)) = self.get(kernel.span)?.zip(kernel.span) else { return Ok(()) };
        match (module.location(span), module.scope(owner)) {
            (Location::Scoped(_, scope), _) if *scope != owner => {
                Err(Fault::Debug("must have a subprogram as its scope").into())
            }
            (_, Scope::Subprogram { linkage_name, .. }) if **linkage_name != *kernel.name => {
                Err(Fault::Debug("must have the kernel's name as its linkage name").into())
            }
            _ => Ok(()),
        }
    }

    pub fn op(&self, kernel: &Kernel, span: Option<SpanId>) -> Verdict {
        match self.get(span)? {
            Some(owner) if self.get(kernel.span).ok() != Some(Some(owner)) => {
                Err(Fault::Debug("must lie in the subprogram of its kernel").into())
            }
            _ => Ok(()),
        }
    }
}
