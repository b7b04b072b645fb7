//! The warptile kernel language.
//!
//! A kernel is a Rust function over typed handles. It runs once for each specialisation and records
//! Tile IR as it goes, so rustc checks its types, and generics, traits and closures simply work.
//! Accepted code means what it means in Rust; the rest is refused at the user's line.
//!
//! This crate only compiles. `warptile` adds devices and tensors.
//!
//! ```
//! use warptile_lang::{OutTile, TensorSpec, View, kernel};
//!
//! #[kernel]
//! fn double(y: &mut OutTile<f32>, x: &View<f32>) {
//!     y.store(x.load_like(y) * 2.0);
//! }
//!
//! let spec = TensorSpec::<f32>::new([1000]);
//! let module = double(spec.partition([256]), &spec).trace()?;
//! assert_eq!(module.kernels()[0].name(), "double_kernel");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

// The macros name this crate, and the thread level is written with them.
extern crate self as warptile_lang;

mod element;
mod error;
pub mod iket;
mod launch;
mod memory;
mod range;
pub mod raw;
mod stage;
#[doc(hidden)]
mod support;
pub mod thread;
mod tile;

pub use element::{Bits, Element, Float, Int, MmaInto, Number, Signed};
pub use error::KernelError;
pub use launch::{Argument, Boxes, Extent, Launch, Partition, TensorSpec, dependent as pdl};
pub use memory::{OutTile, Tiles, View};
pub use range::{IndexType, Range, loop_grid, unroll};
pub use stage::{Staged, Visitor};
#[doc(hidden)]
pub use support::__private;
pub use tile::{Index, Indices, Operand, Scalar, Tile, mma, reduce, scalar};
pub use warptile_dtype::{bf16, f4e2m1fn, f8e4m3fn, f8e5m2, f8e5m3fnu, f8e8m0fnu, f16, i4, tf32};
/// Derives [`Staged`](trait@Staged) and [`Argument`] for a struct or an enum.
pub use warptile_macros::Staged;
/// Gives a helper function, an `impl` or a trait the kernel language's control flow, comparisons
/// and casts. A helper that needs none of them needs no attribute.
pub use warptile_macros::device;
/// Turns a function into a kernel. Calling it gives a [`Launch`].
///
/// The attribute takes the launch's options: `#[kernel(occupancy = 2, worker_warps = 8)]`. With
/// `threads = ..` the kernel is [thread-level](thread).
pub use warptile_macros::kernel;
#[doc = include_str!("thread/ptx.md")]
pub use warptile_macros::ptx;
pub use warptile_tile_ir::Padding;

/// What a device needs in order to run a [`Launch`].
pub mod backend {
    pub use crate::launch::{
        Backend, BoxLayout, Code, Conditions, Key, Match, Param, Plan, Signature, TensorArg,
    };
}
