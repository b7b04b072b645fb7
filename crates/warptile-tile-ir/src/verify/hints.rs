//! Rules for hints. Newer assemblers drop a wrong one without a word.

use super::{Verdict, option};
use crate::{Hint, HintGroup, Interner};

/// What a hint advises on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Kernel,
    Access,
}

impl Owner {
    fn of(hint: Hint) -> Owner {
        match hint {
            Hint::ClusterSize(_) | Hint::Occupancy(_) | Hint::WorkerWarps(_) => Owner::Kernel,
            Hint::Latency(_) | Hint::AllowTma(_) => Owner::Access,
        }
    }

    fn takes(self) -> &'static str {
        match self {
            Owner::Kernel => "left out, or replaced by a hint for a kernel",
            Owner::Access => "left out, or replaced by a hint for a load or store",
        }
    }
}

pub(super) fn check(groups: &[HintGroup], owner: Owner) -> Verdict {
    let mut archs = Interner::default();
    for group in groups {
        option(archs.insert(group.arch), "hints", "given once for each architecture")?;
        let mut names = Interner::default();
        for hint in &group.hints {
            option(Owner::of(*hint) == owner, hint.name(), owner.takes())?;
            option(names.insert(hint.name()), hint.name(), "given once")?;
            hint.check()?;
        }
    }
    Ok(())
}
