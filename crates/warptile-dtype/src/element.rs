//! Rust types as elements.

use std::cmp::Ordering;
use std::fmt;

use crate::{FloatFormat, ScalarType, bf16, f16};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that can be an element of a tile or a tensor. Only this crate implements it.
pub trait Element:
    sealed::Sealed + bytemuck::NoUninit + Default + PartialOrd + fmt::Debug + Send + Sync
{
    /// The type that the hardware sees.
    const TYPE: ScalarType;
    /// Whether the type has negative values.
    const SIGNED: bool;

    /// The value's bits, zero-extended.
    fn to_raw(self) -> u64;

    /// The value whose bits are the low bits of `raw`. Any nonzero byte is `true`.
    fn from_raw(raw: u64) -> Self;
}

macro_rules! elements {
    ($($rust:ty: $scalar:expr, $signed:expr, |$value:ident| $to:expr, |$raw:ident| $from:expr;)*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const TYPE: ScalarType = $scalar;
            const SIGNED: bool = $signed;

            #[inline]
            fn to_raw(self) -> u64 {
                let $value = self;
                $to
            }

            #[inline]
            fn from_raw($raw: u64) -> Self {
                $from
            }
        }
    )*};
}

macro_rules! integers {
    ($($signed:ty, $unsigned:ty: $scalar:expr;)*) => {
        elements! {$(
            $signed: $scalar, true, |value| value as $unsigned as u64, |raw| raw as _;
            $unsigned: $scalar, false, |value| value as _, |raw| raw as _;
        )*}
    };
}

macro_rules! floats {
    ($($rust:ty: $scalar:ident;)*) => {
        elements! {$(
            $rust: ScalarType::$scalar, true,
                |value| value.to_bits() as _, |raw| <$rust>::from_bits(raw as _);
        )*}
    };
}

elements! {
    bool: ScalarType::I1, false, |value| value.into(), |raw| raw as u8 != 0;
}

integers! {
    i8, u8: ScalarType::I8;
    i16, u16: ScalarType::I16;
    i32, u32: ScalarType::I32;
    i64, u64: ScalarType::I64;
    isize, usize: if usize::BITS == 64 { ScalarType::I64 } else { ScalarType::I32 };
}

floats! {
    f16: F16;
    bf16: BF16;
    f32: F32;
    f64: F64;
    f8e4m3fn: F8E4M3FN;
    f8e5m2: F8E5M2;
}

macro_rules! byte_floats {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        #[expect(non_camel_case_types, reason = "named like the other float types")]
        pub struct $name(u8);

        impl $name {
            const FORMAT: FloatFormat = Self::TYPE.float_format().unwrap();

            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The value's bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest finite value, ties to even. NaN stays NaN.
            pub fn from_f32(value: f32) -> Self {
                Self::from_raw(Self::FORMAT.encode(value.into()))
            }

            /// The exact value.
            pub fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.to_raw()) as f32
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_f32().fmt(f)
            }
        }
    )*};
}

byte_floats! {
    /// An 8-bit float with 4 exponent bits and no infinity. Its largest value is 448.
    f8e4m3fn
    /// An 8-bit float with 5 exponent bits. Its largest finite value is 57,344.
    f8e5m2
}
