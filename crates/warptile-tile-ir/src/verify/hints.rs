//! Rules for hints. Whether the assembler honours one is for the gate to say.

use super::{Verdict, option};
use crate::{HintGroup, Interner};

pub(super) fn check(groups: &[HintGroup]) -> Verdict {
    let mut targets = Interner::default();
    for group in groups {
        option(targets.insert(&group.target), "hints", "given once for each architecture")?;
        let mut names = Interner::default();
        option(group.entries.iter().all(|(name, _)| names.insert(name)), "hints", "given once")?;
    }
    Ok(())
}
