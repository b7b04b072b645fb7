//! Tiles: the values that kernels compute with.

mod arithmetic;
mod cast;
mod checked;
mod fold;
mod math;
mod random;
mod reorder;
mod shape;
mod sort;
mod special;

use std::fmt;
use std::marker::PhantomData;

pub use fold::{mma, reduce, scan, scan_rev};
pub use random::Philox;
use warptile_tile_ir::{Op, Type, Value, check_tile_shape};

use crate::element::Num;
use crate::stage::{Handle, Staged, Traced, Tracer, Visitor, attempt, record, with_tracer};
use crate::{Element, Int, KernelError};

/// An array of static shape that the device holds. Each size is a power of two.
///
/// A tile is a handle, so copies are free. Operators work element by element, take host scalars on
/// either side, and broadcast as NumPy's do. It has no `PartialEq` or `PartialOrd`: inside
/// `#[kernel]` and `#[device]`, `==` and `<` give a `Tile<bool>`, as [`eq`](Self::eq) and
/// [`lt`](Self::lt) do anywhere.
#[must_use = "a tile operation has no effect unless its result is used"]
#[rustfmt::skip] // rustc quotes the next line to whoever forgets the attribute.
pub struct Tile<T> { // To compare, cast or branch on tiles, a function or a macro needs `#[device]`.
    pub(crate) handle: Handle,
    element: PhantomData<T>,
}

/// A tile of one value. As a kernel's parameter, it takes a number that is passed at each launch.
pub type Scalar<T> = Tile<T>;

/// A device scalar that starts as `value`.
///
/// On the host it makes a launch value, for a field of a struct that a kernel takes.
#[track_caller]
pub fn scalar<T: Element>(value: T) -> Scalar<T> {
    let (num, bits) = (Num::of::<T>(), value.to_raw());
    let recorded = with_tracer(|tracer| {
        let value = tracer.scalar_constant(num, bits);
        tracer.handle(Some(value))
    });
    Tile::new(recorded.unwrap_or(Handle::launch_value(num, bits)))
}

impl<T> Clone for Tile<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Tile<T> {}

impl<T> Staged for Tile<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.handle(&mut self.handle);
    }
}

/// Shows the type and shape. The elements exist only on the device.
impl<T: Element> fmt::Debug for Tile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tile<{}>{:?}", std::any::type_name::<T>(), self.dims())
    }
}

impl<T> Tile<T> {
    pub(crate) fn new(handle: Handle) -> Self {
        Tile { handle, element: PhantomData }
    }

    #[track_caller]
    pub(crate) fn record(inside: impl FnOnce(&mut Tracer) -> Traced) -> Self {
        Tile::new(record(inside))
    }

    /// Records an operation on this tile's value.
    #[track_caller]
    pub(crate) fn map<U>(self, inside: impl FnOnce(&mut Tracer, Value) -> Traced) -> Tile<U> {
        Tile::record(|tracer| tracer.value(self.handle).and_then(|value| inside(tracer, value)))
    }
}

impl<T: Element> Tile<T> {
    /// A tile of zeros.
    #[track_caller]
    pub fn zeros(shape: impl Shape) -> Self {
        Self::full(shape, T::default())
    }

    /// A tile filled with `value`.
    #[track_caller]
    pub fn full(shape: impl Shape, value: impl Operand<T>) -> Self {
        value.into_tile().broadcast(shape)
    }

    /// A tile of one axis that holds `values`.
    #[track_caller]
    pub fn from_slice(values: &[T]) -> Self {
        Tile::record(|tracer| {
            check_tile_shape(&[values.len()])?;
            let elements = values.iter().map(|value| value.to_raw()).collect();
            Ok(tracer.emit(Op::Constant { elements }, Type::tile(T::TYPE, [values.len()])))
        })
    }

    /// The sizes, for `let [rows, columns] = tile.shape()`. `N` must be the rank.
    #[track_caller]
    pub fn shape<const N: usize>(self) -> [usize; N] {
        let shape = attempt(|tracer| {
            tracer.value(self.handle).and_then(|value| per_axis(tracer.shape(value)))
        });
        shape.unwrap_or([1; N])
    }

    /// The sizes, for code that works at any rank.
    #[track_caller]
    pub fn dims(self) -> Vec<usize> {
        attempt(|tracer| tracer.value(self.handle).map(|value| tracer.shape(value).to_vec()))
            .unwrap_or_default()
    }
}

impl<T: Int> Tile<T> {
    /// A tile of one axis that holds 0, 1, .. `count - 1`.
    #[track_caller]
    pub fn iota(count: usize) -> Self {
        Tile::record(|tracer| {
            check_tile_shape(&[count])?;
            if count as u64 > Num::of::<T>().greatest() {
                return Err(KernelError::Iota { element: T::TYPE, count }.into());
            }
            Ok(tracer.emit(Op::Iota {}, Type::tile(T::TYPE, [count])))
        })
    }
}

/// `items`, for a pattern with one name for each axis.
pub(crate) fn per_axis<T: Copy, const N: usize>(items: &[T]) -> Traced<[T; N]> {
    items.try_into().map_err(|_| KernelError::Pattern { names: N, rank: items.len() }.into())
}

/// The sizes of a tile: an array, a slice or a `Vec` of `usize`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the shape of a tile",
    label = "give a host `usize` for each axis, as in `[128]` or `[64, 32]`",
    note = "a shape is fixed when the kernel is specialised, so it cannot come from `size` or \
            another device value: use `out.shape()`, or a `usize` parameter"
)]
pub trait Shape: AsRef<[usize]> {}

#[diagnostic::do_not_recommend]
impl<S: AsRef<[usize]> + ?Sized> Shape for S {}

/// A tile of `T`, or a host `T` that stands for one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with a tile of `{T}`",
    label = "expected `{T}`, or a tile of it",
    note = "convert a tile with `.cast()`, and a host number with `as`; write a constant of a \
            16-bit or generic float as `T::from_f64(0.5)`; and load a `View` first"
)]
pub trait Operand<T: Element>: Copy {
    /// The value as a tile.
    #[track_caller]
    fn into_tile(self) -> Tile<T>;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Operand<T> for T {
    fn into_tile(self) -> Tile<T> {
        scalar(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Operand<T> for Tile<T> {
    fn into_tile(self) -> Tile<T> {
        self
    }
}

/// An integer of any type, on the host or the device.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer, or a tile of integers")]
pub trait Index: Copy {
    /// Its element type.
    type Int: Int;

    /// The value as a tile.
    #[track_caller]
    fn into_index(self) -> Tile<Self::Int>;
}

#[diagnostic::do_not_recommend]
impl<T: Int> Index for T {
    type Int = T;

    fn into_index(self) -> Tile<T> {
        scalar(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Int> Index for Tile<T> {
    type Int = T;

    fn into_index(self) -> Tile<T> {
        self
    }
}

/// An [`Index`] for each axis: an array, a slice, or a tuple if their types differ.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of indices",
    label = "give an integer for each axis, as in `[i]` or `[i, j]`"
)]
pub trait Indices: sealed::Indices {}

#[diagnostic::do_not_recommend]
impl<I: sealed::Indices> Indices for I {}

/// One index, with its type.
#[derive(Clone, Copy)]
pub struct AnyIndex(pub(crate) Handle, pub(crate) Num);

impl AnyIndex {
    #[track_caller]
    pub(crate) fn new<I: Index>(index: I) -> AnyIndex {
        AnyIndex(index.into_index().handle, Num::of::<I::Int>())
    }
}

mod sealed {
    use super::{AnyIndex, Index};

    pub trait Indices {
        #[track_caller]
        fn list(self) -> Vec<AnyIndex>;
    }

    impl<I: Index> Indices for &[I] {
        fn list(self) -> Vec<AnyIndex> {
            let mut list = Vec::new();
            // A closure here would hide the caller's line.
            for index in self {
                list.push(AnyIndex::new(*index));
            }
            list
        }
    }

    impl<I: Index, const N: usize> Indices for [I; N] {
        fn list(self) -> Vec<AnyIndex> {
            self.as_slice().list()
        }
    }

    macro_rules! tuples {
        ($(($($name:ident $field:tt),*))*) => {$(
            impl<$($name: Index),*> Indices for ($($name,)*) {
                fn list(self) -> Vec<AnyIndex> {
                    vec![$(AnyIndex::new(self.$field)),*]
                }
            }
        )*};
    }
    tuples!(() (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));
}
