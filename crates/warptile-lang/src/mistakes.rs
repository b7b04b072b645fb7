//! Traits whose job is to make rustc explain a usual mistake.

use std::ops;

use crate::{Accumulator, OutTile, Scatter, Tile, Tiles, View};

/// No type has this, so `[]` on a handle never compiles.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot index a tensor or a tile with `[]`",
    label = "kernels work on whole tiles",
    note = "read with `x.load_like(out)`, `x.tiles(shape).load(index)` or `x.gather(index)`, \
            write with `out.store(tile)`, and take part of a tile with `extract`"
)]
pub trait Subscript {
    fn never(self) -> !;
}

macro_rules! no_subscripts {
    ($($handle:ident)*) => {$(
        #[doc(hidden)]
        impl<T, I: Subscript> ops::Index<I> for $handle<T> {
            type Output = Tile<T>;

            fn index(&self, index: I) -> &Tile<T> {
                index.never()
            }
        }
    )*};
}
no_subscripts!(Accumulator OutTile Scatter Tile Tiles View);

/// The element of a tile that can be a condition.
#[diagnostic::on_unimplemented(
    message = "a condition must be a `bool`, and this is a tile of `{Self}`",
    label = "compare it with something, as in `x != 0`"
)]
pub trait Truth {}

impl Truth for bool {}

/// No type has this, so `+=` and its kin never put a tile in a host number.
#[diagnostic::on_unimplemented(
    message = "this variable is a host number, and cannot take in a `{Self}`",
    label = "the right side is known only on the device",
    note = "declare it as a device value: `let mut total = scalar(0)`, or `Tile::zeros(shape)`"
)]
pub trait HostTotal {}

macro_rules! no_host_totals {
    (@$ty:ty: $($name:ident $method:ident),*) => {$(
        #[doc(hidden)]
        impl<T> ops::$name<Tile<T>> for $ty where Tile<T>: HostTotal {
            fn $method(&mut self, _: Tile<T>) {}
        }
    )*};
    ($($ty:ty),*) => {$(
        no_host_totals!(@$ty: AddAssign add_assign, SubAssign sub_assign, MulAssign mul_assign);
    )*};
}
// rustc shows the message for a literal only if one impl could apply to it.
no_host_totals!(i32, f32);
