//! What tracing gives.

use std::sync::Arc;

use warptile_target::Overlap;

/// One specialised kernel, at either level. It is cheap to clone.
#[derive(Clone, Debug)]
pub enum Code {
    /// A tile kernel.
    Tiles(Arc<warptile_tile_ir::Module>),
    /// A thread-level kernel.
    Threads {
        /// Its IR.
        module: warptile_simt::Module,
        /// Whether it is to be compiled as CUDA C++.
        through_nvrtc: bool,
    },
}

impl Code {
    /// The name that the driver finds it by.
    pub fn symbol(&self) -> &str {
        match self {
            Code::Tiles(module) => module.kernels()[0].name(),
            Code::Threads { module, .. } => module.kernels()[0].name(),
        }
    }

    /// What it does before it waits for the kernel ahead of it.
    pub fn overlap(&self) -> Overlap {
        match self {
            Code::Tiles(module) => module.overlap(&module.kernels()[0]),
            Code::Threads { module, .. } => module.kernels()[0].overlap(),
        }
    }
}
