//! Thread-level kernels: one thread's program, with pointers and every PTX instruction.
//!
//! `#[kernel(threads = ..)]` on an `unsafe fn` makes one. It has the tile level's control flow,
//! helpers and [`Scalar`](crate::Scalar)s, and takes the same tensors.
//!
//! # The contract
//!
//! Whatever is `unsafe` here asks what PTX asks. An access is in bounds and aligned, and reads what
//! was written. Two accesses to one element, of which one writes, are ordered by a barrier or are
//! both atomic. Every thread that a barrier or a collective instruction names reaches it.
//!
//! ```
//! use warptile_lang::thread::*;
//! use warptile_lang::{TensorSpec, View, kernel, raw::Memory};
//!
//! /// # Safety
//! /// Both tensors are contiguous, and `y` is as long as `x`.
//! #[kernel(threads = 256)]
//! unsafe fn double(y: &Memory<f32>, x: &View<f32>) {
//!     for i in (0..x.size(0)).parallel(Team::Grid) {
//!         y.as_ptr().write(i, x.as_ptr().read(i) * 2.0);
//!     }
//! }
//!
//! // SAFETY: The kernel is only traced.
//! let launch = unsafe { double(&mut TensorSpec::new([1000]), &TensorSpec::new([1000])) };
//! let ptx = launch.grid([4, 1, 1]).trace_threads()?.ptx("sm_80".parse()?)?;
//! assert!(ptx.text().contains("st.global.f32"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![expect(unsafe_code, reason = "it declares unsafe functions, which only record instructions")]
#![allow(unsafe_op_in_unsafe_fn, reason = "each passes its own contract on to one instruction")]

mod annotate;
mod atomic;
mod call;
mod elementwise;
mod ids;
mod mbarrier;
mod pointer;
mod record;
mod sync;
pub mod tma;
mod warp;
pub mod wgmma;

pub(crate) use annotate::annotate;
pub use atomic::Atomic;
pub use call::{B128, Input, Results, instruction, print, undefined};
pub use ids::*;
pub use mbarrier::Mbarrier;
pub use pointer::{
    Generic, Global, Local, Ptr, Remote, Shared, Space, dynamic_shared, registers, shared,
};
pub use sync::*;
pub use tma::{Swizzle, TensorMap};
pub use warp::*;
pub use warptile_simt::Team;
