//! The table of scalar types.

use std::fmt;

use crate::FloatFormat;
use crate::float::Specials::{Ieee, SaturatingIeee, SaturatingNanOnly};

macro_rules! scalar_types {
    ($($variant:ident $name:literal $bits:literal $(($exponent:literal, $specials:ident))?,)*) => {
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

            /// The width of a value.
            pub const fn bits(self) -> u32 {
                match self { $(Self::$variant => $bits,)* }
            }

            /// The layout of a floating-point type.
            pub const fn float_format(self) -> Option<FloatFormat> {
                match self {
                    $($(Self::$variant => Some(FloatFormat::new($bits, $exponent, $specials)),)?)*
                    _ => None,
                }
            }
        }
    };
}

scalar_types! {
    I1 "i1" 1,
    I8 "i8" 8,
    I16 "i16" 16,
    I32 "i32" 32,
    I64 "i64" 64,
    F16 "f16" 16 (5, Ieee),
    BF16 "bf16" 16 (8, Ieee),
    F32 "f32" 32 (8, Ieee),
    F64 "f64" 64 (11, Ieee),
    F8E4M3FN "f8E4M3FN" 8 (4, SaturatingNanOnly),
    F8E5M2 "f8E5M2" 8 (5, SaturatingIeee),
}

impl ScalarType {
    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        self.float_format().is_some()
    }

    /// The bytes that one element takes in memory.
    pub const fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The value with every bit of this type set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Reads the low bits of `bits` as a two's-complement integer of this width.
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
