#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

// The macros name this crate, and it has kernels of its own.
extern crate self as warptile;

mod bundle;
mod compile;
mod device;
mod error;
mod tensor;
#[cfg(feature = "tune")]
mod tune;

pub use bundle::{Bundle, BundleError};
pub use compile::native::{Explanation, explain};
pub use compile::{Reason, Selection, compile};
pub use device::{CompiledKernel, Completion, Device, Graph, Recording, RecordingError};
pub use error::{Error, Result};
#[cfg(feature = "dlpack")]
pub use tensor::{Borrowed, DlDevice, DlPack};
pub use tensor::{Tensor, TensorError};
#[cfg(feature = "tune")]
pub use tune::{Outcome, TuneError, Tuner, Tuning};
pub use warptile_lang::*;
pub use warptile_target::Backend;
pub use {
    warptile_bytecode as bytecode, warptile_codegen as codegen, warptile_driver as driver,
    warptile_interp as interp, warptile_sim as sim, warptile_simt as simt,
    warptile_target as target, warptile_tile_ir as ir, warptile_toolchain as toolchain,
};

/// In-kernel profiling: the IKET ABI, and with the feature `profile` the profiler and its reports.
pub mod profile {
    pub use warptile_iket::*;
    pub use warptile_profile::*;
}

/// What most kernels and their callers use.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Accumulator, Argument, Device, Element, Float, Int, MmaInto, Number, OutTile, Padding,
        Philox, Scalar, Scatter, Staged, Tensor, Tile, View, bf16, device, f16, iket, kernel,
        loop_grid, mma, pdl, ptx, scalar, thread, unroll,
    };
}

#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../../../docs/backends.md")]
    struct Backends;
    #[doc = include_str!("../../../docs/interpreter.md")]
    struct Interpreter;
    #[doc = include_str!("../../../docs/language.md")]
    struct Language;
    #[doc = include_str!("../../../docs/tensors.md")]
    struct Tensors;
    #[doc = include_str!("../../../docs/raw.md")]
    struct Raw;
    #[doc = include_str!("../../../docs/targets.md")]
    struct Targets;
    #[doc = include_str!("../../../docs/runtime.md")]
    struct Runtime;
    #[doc = include_str!("../../../docs/compiling.md")]
    struct Compiling;
    #[doc = include_str!("../../../docs/tuning.md")]
    struct Tuning;
    #[doc = include_str!("../../../docs/interop.md")]
    struct Interop;
    #[doc = include_str!("../../../docs/driver.md")]
    struct Driver;
    #[doc = include_str!("../../../docs/profiling.md")]
    struct Profiling;
    #[doc = include_str!("../../../docs/threads.md")]
    struct Threads;
    #[doc = include_str!("../../../docs/simulator.md")]
    struct Simulator;
}
