//! What the caller may choose.

use warptile_ptx::Target;
use warptile_target::Arch;
use warptile_tile_ir::{Hint, HintGroup, Kernel};

/// How a compiled kernel is launched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Convention {
    /// As its [`Launch`](crate::Launch) says. This allows TMA and persistent blocks.
    #[default]
    Planned,
    /// As any Tile IR kernel is: with its own arguments and grid, a block of one thread, and no
    /// dynamic shared memory.
    Standard,
}

impl Convention {
    /// The target that suits `arch`, if PTX has one. A portable one's code also serves later GPUs,
    /// but has no `wgmma` and only 48 KiB of static shared memory.
    pub fn target(self, arch: Arch) -> Option<Target> {
        let is_specific = arch == Arch::SM_90 || self == Convention::Standard && arch.number() > 90;
        if is_specific { Target::specific(arch) } else { Target::portable(arch) }
    }
}

/// Advice to the back end. Apart from the convention it changes speed, and never what is computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// How the kernel is launched.
    pub convention: Convention,
    /// How many warps a block should have, if it has no matrix product and its tiles fit them.
    pub warps: Option<u32>,
    /// The most buffers that a loop's loads run ahead into.
    pub stages: Option<u32>,
    /// The most blocks of a pipelined kernel that share a multiprocessor.
    pub occupancy: Option<u32>,
    /// Whether the blocks of a pipelined kernel stay for tile after tile, where they may.
    pub persistent: Option<bool>,
    /// Whether the result has the kernel's annotations, for a profiler.
    pub keeps_annotations: bool,
}

impl Options {
    /// These options, with the kernel's hints for what they leave open.
    pub(crate) fn with_hints(mut self, kernel: &Kernel, arch: Arch) -> Options {
        let name = arch.to_string();
        let groups = [&name, HintGroup::ANY_TARGET]
            .map(|target| kernel.hints().iter().find(|group| *group.target == *target));
        let entries = groups.into_iter().flatten().flat_map(|group| group.entries.iter());
        for hint in entries.filter_map(|(name, value)| Hint::from_entry(name, value)) {
            match hint {
                Hint::Occupancy(blocks) => _ = self.occupancy.get_or_insert(blocks),
                Hint::WorkerWarps(warps) => _ = self.warps.get_or_insert(warps),
                _ => {}
            }
        }
        self
    }
}
