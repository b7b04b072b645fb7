//! The options of a thread-level launch.

use std::hash::Hash;

use warptile_simt::Bounds;
use warptile_target::Diagnostics;
use warptile_tile_ir::Hint;

use super::Launch;
use super::check::refuse;
use crate::arguments::Role;
use crate::{KernelError, Visitor};

#[derive(Clone, Default, PartialEq)]
pub(super) struct ThreadOptions {
    bounds: Bounds,
    pub through_nvrtc: bool,
    pub extra_shared: u32,
    pub has_exclusive_outputs: bool,
}

impl ThreadOptions {
    pub fn write_key(&self, key: &mut Vec<u8>) {
        fn fixed(bounds: Bounds) -> impl Hash {
            let [threads, cluster] =
                [bounds.threads, bounds.cluster].map(Option::unwrap_or_default);
            (threads, cluster, bounds.max_registers.unwrap_or_default())
        }
        Visitor::new(key, &mut |_| {}).host(&(fixed(self.bounds), self.through_nvrtc));
    }
}

/// Sizes along x, y and z: a `u32`, or an array of up to three. Those that are left out are 1.
pub trait Extent {
    #[doc(hidden)]
    fn sizes(self) -> [u32; 3];
}

impl Extent for u32 {
    fn sizes(self) -> [u32; 3] {
        [self, 1, 1]
    }
}

impl<const N: usize> Extent for [u32; N] {
    fn sizes(self) -> [u32; 3] {
        const { assert!(N <= 3, "there are only three axes") };
        std::array::from_fn(|axis| self.get(axis).copied().unwrap_or(1))
    }
}

impl Launch {
    fn with_threads(mut self, change: impl FnOnce(&mut ThreadOptions)) -> Self {
        change(self.args.threads.get_or_insert_default());
        self
    }

    /// Sets the threads of each block, which makes the kernel [thread-level](crate::thread).
    pub fn threads(self, shape: impl Extent) -> Self {
        self.with_threads(|options| options.bounds.threads = Some(shape.sizes()))
    }

    /// Sets the blocks of each cluster of a thread-level kernel. They divide the grid. It needs sm_90.
    pub fn cluster(self, shape: impl Extent) -> Self {
        self.with_threads(|options| options.bounds.cluster = Some(shape.sizes()))
    }

    /// Limits the registers of each thread of a thread-level kernel, from 24 to 255.
    pub fn max_registers(self, registers: u32) -> Self {
        self.with_threads(|options| options.bounds.max_registers = Some(registers))
    }

    /// Gives each block `bytes` more dynamic shared memory, after its last
    /// [array](crate::thread::dynamic_shared). The kernel is not specialised on it.
    pub fn extra_shared(self, bytes: u32) -> Self {
        self.with_threads(|options| options.extra_shared = bytes)
    }

    /// Has a thread-level launch check each tensor that it may write as it would an `OutTile`: its
    /// elements do not overlap, and it shares no memory with another argument.
    pub fn exclusive_outputs(self) -> Self {
        self.with_threads(|options| options.has_exclusive_outputs = true)
    }

    /// Compiles a thread-level kernel as CUDA C++, with NVRTC, and not directly to PTX. It needs
    /// `warptile`'s feature `nvrtc`.
    pub fn through_nvrtc(self) -> Self {
        self.with_threads(|options| options.through_nvrtc = true)
    }

    /// What a thread-level kernel is compiled with. The hints that both levels have are bounds here.
    pub(super) fn bounds(&self) -> Option<Bounds> {
        let mut bounds = self.args.threads.as_ref()?.bounds;
        for hint in self.hints.iter().flatten() {
            match *hint {
                Hint::Occupancy(blocks) => bounds.min_blocks = Some(blocks),
                Hint::ClusterSize(blocks) => {
                    bounds.cluster = bounds.cluster.or(Some(blocks.sizes()))
                }
                _ => {}
            }
        }
        Some(bounds)
    }

    pub(super) fn check_threads(&self) -> Result<(), Diagnostics<KernelError>> {
        let (args, at) = (&*self.args, self.args.at);
        let Some(bounds) = self.bounds().filter(|bounds| bounds.threads.is_some()) else {
            return refuse(KernelError::ThreadLevelOnly, at);
        };
        bounds.check().or_else(|error| refuse(error, at))?;
        let foreign = [
            (args.tensors.iter().any(|param| param.tiling().is_some()), "an `OutTile`"),
            (
                args.tensors.iter().any(|it| matches!(it.role, Role::Shared)),
                "an `Accumulator` or a `Scatter`",
            ),
            (
                self.hints.iter().flatten().any(|hint| matches!(hint, Hint::WorkerWarps(_))),
                "`worker_warps`",
            ),
        ];
        if let Some((_, what)) = foreign.into_iter().find(|(is_used, _)| *is_used) {
            return refuse(KernelError::TileLevelOnly { what: what.to_owned() }, at);
        }
        if let Some((grid, cluster)) = self.grid.zip(bounds.cluster)
            && (0..3).any(|axis| grid[axis] % cluster[axis] != 0)
        {
            return refuse(KernelError::PartialCluster { grid, cluster }, at);
        }
        args.maps.iter().try_for_each(|map| {
            let param = &args.tensors[map.tensor];
            map.check(param.name, &param.tensor).or_else(|error| refuse(error, map.at))
        })
    }
}
