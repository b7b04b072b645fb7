#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

// The macros name this crate, and it uses them itself.
extern crate self as warptile_lang;

mod arguments;
mod bounds;
mod element;
mod emit;
mod error;
pub mod iket;
mod iterate;
mod launch;
mod limits;
mod memory;
mod mistakes;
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
pub use memory::{Accumulator, OutTile, Scatter, Tiles, View};
pub use range::{IndexType, Range, loop_grid, unroll};
pub use stage::{Staged, Visitor};
#[doc(hidden)]
pub use support::__private;
pub use tile::{
    Index, Indices, Operand, Philox, Scalar, Shape, Tile, mma, reduce, scalar, scan, scan_rev,
};
pub use warptile_dtype::{bf16, f4e2m1fn, f8e4m3fn, f8e5m2, f8e5m3fnu, f8e8m0fnu, f16, i4, tf32};
/// Lets a kernel take a struct whose fields are parameters, tensors included.
///
/// For a struct `Layer` it defines `LayerArgs`, which has the same fields, each holding that
/// parameter's [argument](trait@Argument): `LayerArgs { weights: &tensor, scale: 0.5 }`.
pub use warptile_macros::Argument;
/// Derives [`Staged`](trait@Staged) and [`Argument`](trait@Argument) for a struct or an enum.
pub use warptile_macros::Staged;
/// Gives a helper function, an `impl`, a trait or a `macro_rules!` the kernel language's control
/// flow, comparisons and casts. A helper that needs none of them needs no attribute.
pub use warptile_macros::device;
/// Turns a function into a kernel. Calling it gives a [`Launch`].
///
/// The attribute takes the launch's options: `#[kernel(occupancy = 2, worker_warps = 8)]`. With
/// `threads = ..` the kernel is [thread-level](thread).
pub use warptile_macros::kernel;
#[doc = include_str!("thread/ptx.md")]
pub use warptile_macros::ptx;
pub use warptile_tile_ir::Padding;

/// What a device needs in order to run a [`Launch`]. Start at [`Executor`](executor::Executor).
pub mod executor {
    pub use crate::arguments::TensorArg;
    pub use crate::launch::{
        BoxLayout, Code, Conditions, Executor, Key, Match, Param, Plan, Signature,
    };
}
