//! Finding a kernel that was specialised for other launches, and is right for this one too.

use warptile_lang::executor::Code;
use warptile_target::BytecodeVersion;
use warptile_tile_ir::{Assumption, text};
use warptile_toolchain::Digest;

/// What a tile kernel does, apart from what it assumes of its launch.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Outline {
    pub digest: Digest,
    /// In order.
    pub assumptions: Vec<Assumption>,
}

impl Outline {
    pub fn of(code: &Code) -> Option<Outline> {
        let Code::Tiles(module) = code else { return None };
        let (outline, assumptions) = module.outline();
        let text = text::print(&outline, BytecodeVersion::V13_4).to_string();
        // It is taken before legalising, and another release may legalise differently.
        let digest = Digest::of(&[env!("CARGO_PKG_VERSION").as_bytes(), text.as_bytes()]);
        Some(Outline { digest, assumptions })
    }

    /// Whether this kernel is right for every launch that `other` is.
    pub fn serves(&self, other: &Outline) -> bool {
        let is_granted = |own| other.assumptions.binary_search(own).is_ok();
        self.digest == other.digest && self.assumptions.iter().all(is_granted)
    }

    /// Greater for a faster kernel. A guard costs more than a tensor that is not known to be aligned.
    pub fn specialisation(&self) -> (usize, usize) {
        let unguarded = self.assumptions.iter().filter(|it| matches!(it, Assumption::InRange(_)));
        (unguarded.count(), self.assumptions.len())
    }
}
