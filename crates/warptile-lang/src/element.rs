//! What each element type can do.

use warptile_dtype::{ScalarType, bf16, f8e4m3fn, f8e5m2, f16, tf32};

/// A type that tiles and tensors can hold.
pub trait Element: warptile_dtype::Element {}

/// An element with arithmetic: the integers, and floats of 16 bits or more.
pub trait Number: Element {}

/// A number that can be negated.
pub trait Signed: Number {}

/// An element with bitwise operators: the integers and `bool`.
pub trait Bits: Element {}

/// An integer.
pub trait Int: Number + Bits {}

/// A float with arithmetic.
pub trait Float: Signed {
    /// The nearest value, for constants in generic kernels.
    fn from_f64(value: f64) -> Self {
        Self::from_raw(Self::TYPE.float_format().map_or(0, |format| format.encode(value)))
    }

    /// The exact value.
    fn to_f64(self) -> f64 {
        Self::TYPE.float_format().map_or(0.0, |format| format.decode(self.to_raw()))
    }
}

/// An element whose products [`mma`](crate::mma) can add to an accumulator of type `Acc`.
#[diagnostic::on_unimplemented(
    message = "`mma` cannot accumulate products of `{Self}` in `{Acc}`",
    note = "floats accumulate in `f32` (`f64` in `f64`), and `i8` and `u8` in `i32`"
)]
pub trait MmaInto<Acc: Number>: Element {}

/// Calls `$each!` with every element type of a kind.
macro_rules! for_each {
    (int: $each:ident) => { $each!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize); };
    (float: $each:ident) => { $each!($crate::f16, $crate::bf16, f32, f64); };
    (number: $each:ident) => {
        $crate::element::for_each!(int: $each);
        $crate::element::for_each!(float: $each);
    };
    (element: $each:ident) => {
        $crate::element::for_each!(number: $each);
        $each!(bool, $crate::i4, $crate::tf32, $crate::f4e2m1fn);
        $each!($crate::f8e4m3fn, $crate::f8e5m2, $crate::f8e8m0fnu, $crate::f8e5m3fnu);
    };
}
pub(crate) use for_each;

macro_rules! mark {
    ($marker:ty: $($ty:ty),*) => { $(impl $marker for $ty {})* };
}
macro_rules! elements { ($($ty:ty),*) => { mark!(Element: $($ty),*); } }
macro_rules! ints { ($($ty:ty),*) => { $(impl Number for $ty {} impl Bits for $ty {} impl Int for $ty {})* } }
macro_rules! floats { ($($ty:ty),*) => { $(impl Number for $ty {} impl Signed for $ty {} impl Float for $ty {})* } }

for_each!(element: elements);
for_each!(int: ints);
for_each!(float: floats);
mark!(Bits: bool);
mark!(Signed: i8, i16, i32, i64, isize);
mark!(MmaInto<f16>: f8e4m3fn, f8e5m2, f16);
mark!(MmaInto<f32>: f8e4m3fn, f8e5m2, f16, bf16, tf32, f32);
mark!(MmaInto<f64>: f64);
mark!(MmaInto<i32>: i8, u8);

/// An element type as a value, with its sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Num {
    pub ty: ScalarType,
    pub signed: bool,
}

impl Num {
    pub const BOOL: Num = Num::of::<bool>();
    pub const I32: Num = Num::of::<i32>();
    pub const U32: Num = Num::of::<u32>();
    pub const I64: Num = Num::of::<i64>();
    pub const U64: Num = Num::of::<u64>();
    pub const F32: Num = Num::of::<f32>();

    pub const fn of<T: Element>() -> Num {
        Num { ty: T::TYPE, signed: T::SIGNED }
    }

    /// The type that stands in for one that can only be stored and converted.
    pub fn widened(self) -> Num {
        use ScalarType::{BF16, F16, F32, F64, I4};
        match self.ty {
            I4 => Num::I32,
            F16 | BF16 | F32 | F64 => self,
            ty if ty.is_float() => Num::F32,
            _ => self,
        }
    }

    pub fn signedness(self) -> warptile_tile_ir::Signedness {
        use warptile_tile_ir::Signedness::{Signed, Unsigned};
        if self.signed { Signed } else { Unsigned }
    }

    /// The bits of the least value: negative infinity, for a float.
    pub fn least(self) -> u64 {
        match self.ty.float_format() {
            Some(format) => format.encode(f64::NEG_INFINITY),
            None => u64::from(self.signed) << (self.ty.bits() - 1),
        }
    }

    /// The bits of the greatest value: infinity, for a float.
    pub fn greatest(self) -> u64 {
        match self.ty.float_format() {
            Some(format) => format.encode(f64::INFINITY),
            None => self.ty.mask() >> u32::from(self.signed),
        }
    }

    /// The bits of a small whole number.
    pub fn whole(self, value: u8) -> u64 {
        self.ty.float_format().map_or(value.into(), |format| format.encode(value.into()))
    }

    /// The integer that `bits` stand for.
    pub fn integer(self, bits: u64) -> i128 {
        if self.signed { self.ty.sign_extend(bits).into() } else { bits.into() }
    }
}
