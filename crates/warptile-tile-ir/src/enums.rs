//! Options that are one of a fixed list.

use std::fmt;

use warptile_target::BytecodeVersion;

use crate::field::{Field, FieldKind, FieldType};
#[cfg(feature = "field-values")]
use crate::field_value::{FieldValue, FromValue};
use crate::{ScalarType, since};

/// The values of an option. A value's code is its place in each list.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnumInfo {
    /// The name of the Rust type.
    pub name: &'static str,
    /// Each value's name.
    pub values: &'static [&'static str],
    /// The first bytecode version that has each value.
    pub since: &'static [BytecodeVersion],
    /// The code that a bytecode version without the field implies.
    pub default: Option<u8>,
}

impl EnumInfo {
    /// The code of the value called `name`.
    pub fn code(&self, name: &str) -> Option<u8> {
        self.values.iter().position(|value| *value == name).map(|code| code as u8)
    }
}

/// Defines enums whose variants stand in wire order, each with its first version if it came later.
macro_rules! enums {
    (@default) => { None };
    (@default $default:ident) => { Some(Self::$default as u8) };
    ($(
        $(#[$doc:meta])* $name:ident $(default $default:ident)? {
            $($variant:ident $text:literal $($since:ident)?),* $(,)?
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $variant,)*
        }

        impl $name {
            /// Every value, in order of code.
            pub const ALL: &[$name] = &[$(Self::$variant),*];

            const INFO: &EnumInfo = &EnumInfo {
                name: stringify!($name),
                values: &[$($text),*],
                since: &[$(since!($($since)?)),*],
                default: enums!(@default $($default)?),
            };

            /// The name in Tile IR.
            pub const fn name(self) -> &'static str {
                Self::INFO.values[self as usize]
            }

            /// The first bytecode version that has this value.
            pub const fn since(self) -> BytecodeVersion {
                Self::INFO.since[self as usize]
            }

            /// The value with this code in bytecode.
            pub fn from_code(code: u8) -> Option<Self> {
                Self::ALL.get(usize::from(code)).copied()
            }

            /// The value with this name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::from_code(Self::INFO.code(name)?)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FieldType for $name {
            const KIND: FieldKind = FieldKind::Enum(Self::INFO);

            fn view(&self) -> Field<'_> {
                let code = *self as u8;
                let is_default = Self::INFO.default == Some(code);
                Field::Enum { code, name: self.name(), is_default }
            }
        }

        #[cfg(feature = "field-values")]
        impl FromValue for $name {
            fn from_value(value: FieldValue) -> Option<Self> {
                match value {
                    FieldValue::Enum(code) => Self::from_code(code),
                    FieldValue::Absent => Self::from_code(Self::INFO.default?),
                    _ => None,
                }
            }
        }
    )*};
}

enums! {
    /// How a result is rounded, or how closely it is approximated.
    Rounding default Full {
        NearestEven "nearest_even", Zero "zero", NegativeInf "negative_inf",
        PositiveInf "positive_inf", Approx "approx", Full "full",
        NearestIntToZero "nearest_int_to_zero", NearestAway "nearest_away" V13_4,
    }
    /// A promise that an integer operation does not wrap.
    Overflow default None {
        None "none", NoSignedWrap "no_signed_wrap", NoUnsignedWrap "no_unsigned_wrap",
        NoWrap "no_wrap",
    }
    /// How an operation reads its integers.
    Signedness { Unsigned "unsigned", Signed "signed" }
    /// What a comparison asks.
    Comparison {
        Equal "equal", NotEqual "not_equal", LessThan "less_than",
        LessThanOrEqual "less_than_or_equal", GreaterThan "greater_than",
        GreaterThanOrEqual "greater_than_or_equal",
    }
    /// Whether a comparison with NaN is true (unordered) or false (ordered).
    NanOrdering { Unordered "unordered", Ordered "ordered" }
    /// The end from which a scan starts.
    Direction { Forward "forward", Reverse "reverse" }
    /// What a memory access promises about other accesses.
    MemoryOrder {
        Weak "weak", Relaxed "relaxed", Acquire "acquire", Release "release", AcqRel "acq_rel",
    }
    /// The threads to which a memory order applies.
    MemoryScope { TileBlock "tl_blk", Device "device", System "sys" }
    /// What a load gives beyond the edge of a tensor. All but zero are for floats.
    Padding { Zero "zero", NegZero "neg_zero", Nan "nan", PosInf "pos_inf", NegInf "neg_inf" }
    /// How an atomic operation combines a value with memory. `max` and `min` are signed.
    AtomicMode {
        And "and", Or "or", Xor "xor", Add "add", AddF "addf", Max "max", Min "min", UMax "umax",
        UMin "umin", Exchange "xchg",
    }
    /// How the copies of multicast memory are combined. `max` and `min` are signed.
    Reduction {
        Add "add", Min "min", Max "max", And "and", Or "or", Xor "xor", UMin "umin", UMax "umax",
    }
    /// The kind of memory behind a pointer. `default` is a class of its own, apart from having none.
    PointerClass { Default "default" V13_4, Unicast "unicast" V13_5, Multicast "multicast" V13_5 }
    /// Whether the host can look a global up by name.
    Visibility default Public { Public "public", Private "private" V13_3 }
}

impl Padding {
    /// The padding as an element of type `ty`, if that type has such a value.
    pub fn bits(self, ty: ScalarType) -> Option<u64> {
        let format = ty.float_format();
        let sign = format.map(|format| format.sign_bit()).filter(|sign| *sign != 0);
        Some(match self {
            Padding::Zero => 0,
            Padding::NegZero => sign?,
            Padding::Nan => format.filter(|format| format.has_nan())?.encode(f64::NAN),
            Padding::PosInf => format?.infinity()?,
            Padding::NegInf => format?.infinity()? | sign?,
        })
    }
}
