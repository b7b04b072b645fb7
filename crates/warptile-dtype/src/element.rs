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
            $rust: ScalarType::$scalar, ScalarType::$scalar.float_format().unwrap().sign_bit() != 0,
                |value| value.to_bits() as _, |raw| <$rust>::from_bits(raw as _);
        )*}
    };
}

elements! {
    bool: ScalarType::I1, false, |value| value.into(), |raw| raw as u8 != 0;
    i4: ScalarType::I4, true, |value| (value.0 & 0xF) as u64, |raw| i4::wrapping(raw as i8);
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
    f8e8m0fnu: F8E8M0FNU;
    f8e5m3fnu: F8E5M3FNU;
    f4e2m1fn: F4E2M1FN;
    tf32: TF32;
}

macro_rules! storage_floats {
    ($($(#[$doc:meta])* $name:ident($bits:ty))*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        #[expect(non_camel_case_types, reason = "named like the other float types")]
        pub struct $name($bits);

        impl $name {
            const FORMAT: FloatFormat = Self::TYPE.float_format().unwrap();

            /// The value with these bits. Those that the type does not use are cleared.
            pub const fn from_bits(bits: $bits) -> Self {
                let spare = Self::TYPE.spare_bits();
                Self((bits & Self::TYPE.mask() as $bits) >> spare << spare)
            }

            /// The value's bits.
            pub const fn to_bits(self) -> $bits {
                self.0
            }

            /// The nearest value, as [`FloatFormat::encode`] finds it.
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

storage_floats! {
    /// An 8-bit float with 4 exponent bits and no infinity. Its largest value is 448.
    f8e4m3fn(u8)
    /// An 8-bit float with 5 exponent bits. Its largest finite value is 57,344.
    f8e5m2(u8)
    /// A block's scale: a power of two from 2^-127 to 2^127, or NaN. It has no zero and no sign.
    f8e8m0fnu(u8)
    /// A block's scale with 5 exponent bits, no sign and no infinity. Its largest value is 114,688.
    f8e5m3fnu(u8)
    /// A 4-bit float: 0, 0.5, 1, 1.5, 2, 3, 4 or 6, with a sign. It takes a byte here, and half of
    /// one in GPU memory.
    f4e2m1fn(u8)
    /// An f32 with 10 bits of mantissa, which tensor cores multiply.
    tf32(u32)
}

/// An integer from -8 to 7. It takes a byte here, and half of one in GPU memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::NoUninit)]
#[repr(transparent)]
#[expect(non_camel_case_types, reason = "named like the other integer types")]
pub struct i4(i8);

impl i4 {
    /// The low four bits of `value`.
    pub const fn wrapping(value: i8) -> i4 {
        i4(value << 4 >> 4)
    }

    /// The exact value.
    pub const fn to_i8(self) -> i8 {
        self.0
    }
}
