//! A kernel with its arguments, and what a device needs to run it.

mod argument;
mod boxes;
mod check;
mod code;
pub mod dependent;
mod executor;
mod pattern;
mod plan;
mod signature;
mod specialise;
mod tensor;
mod threads;

pub use argument::{Argument, Arguments, definition};
pub use boxes::{BoxLayout, Boxes};
pub use code::Code;
pub use executor::Executor;
pub use pattern::Pattern;
pub use plan::{Conditions, Key, Param, Plan};
pub use signature::{Match, Signature};
pub use tensor::{Partition, TensorSpec};
pub use threads::Extent;
use warptile_target::{Arch, Backend, Diagnostics};
use warptile_tile_ir::{Hint, Module};

use crate::KernelError;

/// A kernel with its arguments. Calling a `#[kernel]` function gives one.
#[must_use = "nothing runs until `launch` is called"]
pub struct Launch {
    args: Arguments,
    identity: std::any::TypeId,
    /// Occupancy, worker warps and cluster size.
    hints: [Option<Hint>; 3],
    grid: Option<[u32; 3]>,
    is_dependent: bool,
    backend: Option<Backend>,
    /// Tracing takes it.
    body: Option<Box<dyn FnOnce()>>,
}

impl Launch {
    /// Hints how many blocks should fit on a multiprocessor at once, from 1 to 32.
    #[inline]
    pub fn occupancy(mut self, blocks: u32) -> Self {
        self.hints[0] = Some(Hint::Occupancy(blocks));
        self
    }

    /// Hints how many warps of a block compute: 4 or 8. The default is 8 for an accumulator that
    /// would spill from the registers of 4, which hold 128 x 128 of `f32`.
    #[inline]
    pub fn worker_warps(mut self, warps: u32) -> Self {
        self.hints[1] = Some(Hint::WorkerWarps(warps));
        self
    }

    /// Hints how many thread blocks work together on each tile: a power of two up to 16.
    ///
    /// The assembler gets many kernels wrong in a cluster, so this is passed on only for a plain GEMM
    /// with tiles of at least 128 x 128, and as at most 2.
    #[inline]
    pub fn cluster_size(mut self, blocks: u32) -> Self {
        self.hints[2] = Some(Hint::ClusterSize(blocks));
        self
    }

    /// Chooses the back end that compiles this tile kernel for a GPU, whatever the device would.
    #[inline]
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// What [`backend`](Self::backend) was given.
    #[inline]
    pub fn chosen_backend(&self) -> Option<Backend> {
        self.backend
    }

    /// Sets the blocks along x, y and z, for a kernel that has no `OutTile`.
    #[inline]
    pub fn grid(mut self, blocks: [u32; 3]) -> Self {
        self.grid = Some(blocks);
        self
    }

    /// Queues the kernel on `device`, after what was queued there before.
    #[inline]
    pub fn launch<E: Executor>(self, device: &E) -> Result<(), E::Error> {
        device.run(self)
    }

    /// Queues the kernel now, and gives a future of its end. Dropping or forgetting the future
    /// cancels nothing and frees nothing early.
    pub fn launch_async<E: Executor>(self, device: &E) -> E::Completion {
        device.run_async(self)
    }

    /// The kernel as Tile IR, specialised for these arguments and [legalised](Module::legalised),
    /// so that it can be encoded for tileiras. Its hints name no architecture.
    pub fn trace(self) -> Result<Module, Diagnostics<KernelError>> {
        self.trace_tiles(None)
    }

    /// Like [`trace`](Self::trace), with hints for `arch`, which tileiras 13.2 requires.
    pub fn trace_for(self, arch: Arch) -> Result<Module, Diagnostics<KernelError>> {
        self.trace_tiles(Some(arch))
    }

    fn trace_tiles(self, arch: Option<Arch>) -> Result<Module, Diagnostics<KernelError>> {
        let at = self.args.at;
        match self.plan()?.trace(arch)?.0 {
            Code::Tiles(module) => Ok(module.legalised(arch)),
            Code::Threads { .. } => check::refuse(
                KernelError::TileLevelOnly { what: "Tile IR, which `trace` gives,".to_owned() },
                at,
            ),
        }
    }

    /// A [thread-level](crate::thread) kernel's IR, specialised for these arguments.
    pub fn trace_threads(self) -> Result<warptile_simt::Module, Diagnostics<KernelError>> {
        let at = self.args.at;
        match self.plan()?.trace(None)?.0 {
            Code::Threads { module, .. } => Ok(module),
            Code::Tiles(_) => check::refuse(KernelError::ThreadLevelOnly, at),
        }
    }
}
