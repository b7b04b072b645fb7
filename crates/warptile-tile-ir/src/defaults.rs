//! Hints for kernels on which the assembler's own choice is several times too slow.

use warptile_target::{Arch, ArchSet, Feature, TileTarget};

use crate::{Block, Hint, HintGroup, Hints, Kernel, Module, Op};

/// The largest accumulator that stays in the registers of 4 warps: 128 x 128 of `f32`.
const FOUR_WARPS_BYTES: usize = 64 << 10;

/// These keep accumulators in tensor memory, and not in registers.
const WITH_TENSOR_MEMORY: ArchSet =
    ArchSet::SM_100.union(ArchSet::SM_103).union(ArchSet::SM_107).union(ArchSet::SM_110);

impl Module {
    /// The same code with two hints added, where `target` takes them and they have no value yet.
    ///
    /// A kernel gets 8 worker warps if an accumulator would spill from the registers of 4. One that
    /// multiplies no matrices does not use the tensor memory accelerator.
    #[must_use]
    pub fn with_default_hints(&self, target: TileTarget) -> Module {
        let (mut module, arch) = (self.clone(), target.arch());
        let can_widen = target.allows(Feature::WorkerWarps) && !WITH_TENSOR_MEMORY.has(arch);
        for kernel in module.kernels.iter_mut() {
            match self.largest_accumulator(kernel) {
                Some(bytes) if can_widen && bytes > FOUR_WARPS_BYTES * blocks(kernel, arch) => {
                    kernel.hints = completed(&kernel.hints, Hint::WorkerWarps(8), arch);
                }
                // TMA came with clusters. It goes by way of shared memory, which pays only where the
                // tensor cores read from there.
                None if ArchSet::WITH_CLUSTERS.has(arch) => avoid_tma(&mut kernel.body, arch),
                _ => {}
            }
        }
        module
    }

    /// In bytes, if the kernel multiplies matrices at all.
    fn largest_accumulator(&self, kernel: &Kernel) -> Option<usize> {
        let mut largest = None;
        kernel.body.walk(&mut |inst| {
            if let Op::MmaF { acc, .. } | Op::MmaI { acc, .. } | Op::MmaFScaled { acc, .. } =
                inst.op
                && let Some(tile) = self.ty(kernel.type_of(acc)).as_tile()
            {
                let element = tile.scalar().map_or(0, |element| element.bytes());
                largest = largest.max(Some(tile.shape.iter().product::<usize>() * element));
            }
        });
        largest
    }
}

/// How many thread blocks share each accumulator.
fn blocks(kernel: &Kernel, arch: Arch) -> usize {
    let sizes = in_force(&kernel.hints, arch).filter_map(|hint| match hint {
        Hint::ClusterSize(blocks) if hint.check().is_ok() => Some(blocks as usize),
        _ => None,
    });
    sizes.filter(|_| ArchSet::WITH_CLUSTERS.has(arch)).min().unwrap_or(1)
}

fn avoid_tma(block: &mut Block, arch: Arch) {
    for inst in &mut block.ops {
        match &mut inst.op {
            Op::LoadViewTko { hints, .. } | Op::StoreViewTko { hints, .. } => {
                let own = hints.as_deref().unwrap_or_default();
                *hints = Some(completed(own, Hint::AllowTma(false), arch));
            }
            op => op.for_each_region_mut(&mut |region| avoid_tma(region, arch)),
        }
    }
}

fn in_force(groups: &[HintGroup], arch: Arch) -> impl Iterator<Item = Hint> {
    let groups = groups.iter().filter(move |group| group.applies_to(Some(arch)));
    let entries = groups.flat_map(|group| group.entries.iter());
    entries.filter_map(|(name, value)| Hint::from_entry(name, value))
}

/// `groups` with `hint` in force on `arch`, unless some value of it already is.
fn completed(groups: &[HintGroup], hint: Hint, arch: Arch) -> Hints {
    match in_force(groups, arch).any(|given| given.name() == hint.name()) {
        true => groups.into(),
        false => HintGroup::overriding(groups, hint, Some(arch)),
    }
}
