//! Annotations that show where a kernel's time goes.
//!
//! An ordinary build strips them. Under `warptile profile` or NVIDIA's `run-iket`, the lanes of a warp
//! that reach one together record the time once, with the payload of the first of them.
//!
//! A name has 1 to 32 bytes, and keeps one kind and one payload type throughout a kernel. A payload
//! is a `bool`, an integer, an `f32` or an `f64`, on the host or the device. Nothing checks that
//! ranges pair up: `warptile profile` reports those that do not, and `run-iket` leaves it undefined.
//!
//! ```
//! use warptile_lang::thread::*;
//! use warptile_lang::{TensorSpec, iket, kernel, raw::Memory};
//!
//! /// # Safety
//! /// `y` is contiguous.
//! #[kernel(threads = 256)]
//! unsafe fn fill(y: &Memory<f32>) {
//!     let all = iket::range_start("all");
//!     for i in (0..y.size(0)).parallel(Team::Grid) {
//!         iket::range_push_with("element", i);
//!         y.as_ptr().write(i, 1.0);
//!         iket::range_pop();
//!     }
//!     iket::range_end(all);
//! }
//!
//! // SAFETY: The kernel is only traced.
//! let module = unsafe { fill(&mut TensorSpec::new([1000])) }.grid([4, 1, 1]).trace_threads()?;
//! assert_eq!(module.events().events()[1].name, "element");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use warptile_simt::Intrinsic;

use crate::thread::annotate;
use crate::tile::AnyIndex;
use crate::{Element, Operand, Scalar, Staged, Tile, raw::Print, scalar};

/// A range that has started. Control flow can carry it like any value.
#[derive(Clone, Copy, Staged)]
#[must_use = "hand it to `range_end`"]
pub struct Token(Scalar<u32>);

impl Token {
    /// A token whose end records nothing, for a variable that has no range yet.
    #[track_caller]
    pub fn none() -> Token {
        Token(scalar(0))
    }
}

#[track_caller]
fn erased<T: Element>(payload: impl Operand<T>) -> AnyIndex {
    payload.into_tile().erased()
}

/// Records an instant.
#[track_caller]
pub fn mark(name: &str) {
    annotate(Intrinsic::Mark, Some(name), &[]);
}

/// Records an instant, and a value.
#[track_caller]
pub fn mark_with<T: Element>(name: &str, payload: impl Operand<T>) {
    annotate(Intrinsic::Mark, Some(name), &[erased(payload)]);
}

/// Starts a range that need not nest with others. Two of one name must not overlap.
#[track_caller]
pub fn range_start(name: &str) -> Token {
    Token(Tile::new(annotate(Intrinsic::Start, Some(name), &[])[0]))
}

/// Starts a range with a value. Its end must be [`range_end_with`], with a value of the same type.
#[track_caller]
pub fn range_start_with<T: Element>(name: &str, payload: impl Operand<T>) -> Token {
    Token(Tile::new(annotate(Intrinsic::Start, Some(name), &[erased(payload)])[0]))
}

/// Ends the range that gave `token`.
#[track_caller]
pub fn range_end(token: Token) {
    annotate(Intrinsic::End, None, &[token.0.erased()]);
}

/// Ends the range that gave `token`, with a value.
#[track_caller]
pub fn range_end_with<T: Element>(token: Token, payload: impl Operand<T>) {
    annotate(Intrinsic::End, None, &[token.0.erased(), erased(payload)]);
}

/// Starts a range inside those that the warp has pushed.
#[track_caller]
pub fn range_push(name: &str) {
    annotate(Intrinsic::Push, Some(name), &[]);
}

/// Pushes a range, with a value.
#[track_caller]
pub fn range_push_with<T: Element>(name: &str, payload: impl Operand<T>) {
    annotate(Intrinsic::Push, Some(name), &[erased(payload)]);
}

/// Ends the range that the warp pushed last.
#[track_caller]
pub fn range_pop() {
    annotate(Intrinsic::Pop, None, &[]);
}
