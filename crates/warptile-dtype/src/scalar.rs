//! The table of scalar types.

use std::fmt;

use crate::FloatFormat;
use crate::float::Specials::{Finite, Ieee, SaturatingIeee, SaturatingNanOnly};

macro_rules! scalar_types {
    ($($variant:ident $name:literal $bits:literal $(($($format:tt)*))?,)*) => {
        /// A scalar type as the hardware sees it. Integers have no sign: operations do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ScalarType {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl ScalarType {
            /// Every scalar type.
            pub const ALL: &[ScalarType] = &[$(Self::$variant),*];

            /// The type's name in Tile IR.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The width of a value. tf32 is laid out as an f32 whose low 13 bits are zero.
            #[inline]
            pub const fn bits(self) -> u32 {
                match self { $(Self::$variant => $bits,)* }
            }

            /// The layout of a floating-point type.
            #[inline]
            pub const fn float_format(self) -> Option<FloatFormat> {
                match self {
                    $($(Self::$variant => Some(FloatFormat::new($bits, $($format)*)),)?)*
                    _ => None,
                }
            }
        }
    };
}

// A float lists the widths of its sign, exponent and mantissa.
scalar_types! {
    I1 "i1" 1,
    I4 "i4" 4,
    I8 "i8" 8,
    I16 "i16" 16,
    I32 "i32" 32,
    I64 "i64" 64,
    F16 "f16" 16 ([1, 5, 10], Ieee),
    BF16 "bf16" 16 ([1, 8, 7], Ieee),
    TF32 "tf32" 32 ([1, 8, 10], Ieee),
    F32 "f32" 32 ([1, 8, 23], Ieee),
    F64 "f64" 64 ([1, 11, 52], Ieee),
    F8E4M3FN "f8E4M3FN" 8 ([1, 4, 3], SaturatingNanOnly),
    F8E5M2 "f8E5M2" 8 ([1, 5, 2], SaturatingIeee),
    F8E8M0FNU "f8E8M0FNU" 8 ([0, 8, 0], SaturatingNanOnly),
    F8E5M3FNU "f8E5M3FNU" 8 ([0, 5, 3], SaturatingNanOnly),
    F4E2M1FN "f4E2M1FN" 4 ([1, 2, 1], Finite),
}

impl ScalarType {
    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<ScalarType> {
        Self::ALL.iter().copied().find(|ty| ty.name() == name)
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.float_format().is_some()
    }

    /// The bytes that one element takes alone. In GPU memory, two 4-bit elements share a byte.
    #[inline]
    pub const fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The value with every bit of this type set.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// How many low bits are zero in every value: 13 for tf32, and otherwise none.
    pub const fn spare_bits(self) -> u32 {
        match self.float_format() {
            Some(format) => format.spare_bits,
            None => 0,
        }
    }

    /// Whether `bits` are those of a value of this type, zero-extended.
    pub const fn holds(self, bits: u64) -> bool {
        bits <= self.mask() && bits.trailing_zeros() >= self.spare_bits()
    }

    /// Reads the low bits of `bits` as a two's-complement integer of this width.
    #[inline]
    pub const fn sign_extend(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        (bits << spare).cast_signed() >> spare
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
