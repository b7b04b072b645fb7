//! Tile IR's own operations, with explicit tokens and every option.
//!
//! What carries a promise is `unsafe`. Everything is still verified and checked against the target,
//! so a wrong type or an option that the target lacks is refused at its line.
//!
//! # Memory order
//!
//! Raw accesses are **not** in program order. One follows another only if its [`Token`] derives from
//! the other's. Two accesses to one element, of which one writes, are a data race unless tokens
//! order them within a block, or they are atomic with an order and scope that covers both.
//!
//! ```
//! use warptile_lang::raw::{self, Access, AtomicMode, Memory};
//! use warptile_lang::{TensorSpec, View, kernel};
//!
//! /// # Safety
//! /// Each value must be less than the number of bins.
//! #[kernel]
//! unsafe fn histogram(bins: &Memory<i32>, values: &View<u32>) {
//!     let [block, _, _] = raw::block_id();
//!     let counters = bins.ptr().offset(values.tiles([256]).load([block]));
//!     // SAFETY: The caller keeps the pointers inside `bins`, and every access to it is atomic.
//!     _ = unsafe { counters.atomic_rmw(AtomicMode::Add, 1, Access::unordered()) };
//! }
//!
//! // SAFETY: The kernel is only traced.
//! let launch = unsafe { histogram(&mut TensorSpec::new([16]), &TensorSpec::new([1024])) };
//! launch.grid([4, 1, 1]).trace()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![expect(unsafe_code, reason = "it declares unsafe functions, and has no unsafe block")]

mod access;
mod arithmetic;
mod global;
mod memory;
mod pointer;
mod print;
mod tile_view;
mod tiles;
mod token;
mod view;

pub use access::Access;
pub use arithmetic::*;
pub use global::{Global, producer};
pub use memory::Memory;
pub use pointer::{Ptr, alloca, alloca_global};
pub use print::{Print, assert, print};
pub use tile_view::TileView;
pub use tiles::*;
pub use token::*;
pub use view::{Extent, TensorView};
pub use warptile_tile_ir::{
    AtomicMode, MemoryOrder, MemoryScope, PointerClass, Predicate, Reduction, Rounding,
};

/// Defines a `Copy` handle to one value, which device control flow can carry.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident $(<$param:ident>)?) => {
        $(#[$doc])*
        pub struct $name$(<$param>)? {
            pub(super) handle: $crate::stage::Handle,
            element: std::marker::PhantomData<($($param,)?)>,
        }

        impl$(<$param>)? $name$(<$param>)? {
            pub(super) fn from_handle(handle: $crate::stage::Handle) -> Self {
                Self { handle, element: std::marker::PhantomData }
            }

            #[track_caller]
            pub(super) fn record(inside: impl FnOnce(&mut $crate::stage::Tracer) -> $crate::stage::Traced) -> Self {
                Self::from_handle($crate::stage::record(inside))
            }
        }

        impl$(<$param>)? Clone for $name$(<$param>)? {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl$(<$param>)? Copy for $name$(<$param>)? {}

        impl$(<$param>)? $crate::Staged for $name$(<$param>)? {
            fn visit(&mut self, visitor: &mut $crate::Visitor<'_>) {
                visitor.handle(&mut self.handle);
            }
        }
    };
}
use handle;
