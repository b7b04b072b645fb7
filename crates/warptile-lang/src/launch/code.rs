//! What tracing gives.

use std::sync::Arc;

use warptile_tile_ir::{EarlyAccess, Overlap};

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
        let kernel = match self {
            Code::Tiles(module) => return module.overlap(&module.kernels()[0]),
            Code::Threads { module, .. } => &module.kernels()[0],
        };
        let (waiting, mut early) = (kernel.waiting(), Vec::new());
        for access in waiting.early {
            let op = if access.is_non_coherent { "non-coherent load" } else { "access" };
            let params =
                access.params.map_or(vec![None], |all| all.into_iter().map(Some).collect());
            early.extend(
                params.into_iter().map(|param| EarlyAccess::new(op, param, access.span.clone())),
            );
        }
        early.dedup();
        Overlap::new(waiting.waits, early, kernel.span().cloned())
    }
}
