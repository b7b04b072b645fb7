//! The value that an event may carry.

use std::fmt;

macro_rules! payload_types {
    ($($variant:ident $code:literal $name:literal $bits:literal $is_written:literal,)*) => {
        /// The type of a payload. A `bool` travels as a `u8`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum PayloadType {
            $(#[doc = concat!("`", $name, "`.")] $variant = $code,)*
        }

        impl PayloadType {
            /// Every one that the ABI names.
            pub const ALL: &[PayloadType] = &[$(PayloadType::$variant),*];

            fn row(self) -> (&'static str, u32, bool) {
                match self { $(PayloadType::$variant => ($name, $bits, $is_written),)* }
            }
        }
    };
}

payload_types! {
    I8 1 "i8" 8 true,
    U8 2 "u8" 8 true,
    I16 3 "i16" 16 true,
    U16 4 "u16" 16 true,
    I32 5 "i32" 32 true,
    U32 6 "u32" 32 true,
    I64 7 "i64" 64 true,
    U64 16 "u64" 64 true,
    F32 13 "f32" 32 true,
    F64 14 "f64" 64 true,
    Fp4 9 "fp4" 4 false,
    Fp8 10 "fp8" 8 false,
    F16 11 "f16" 16 false,
    BF16 12 "bf16" 16 false,
    Pointer 15 "pointer" 64 false,
}

impl PayloadType {
    /// Its number in the metadata, where 0 stands for no payload.
    pub fn code(self) -> u32 {
        self as u32
    }

    /// The type that has this number.
    pub fn from_code(code: u32) -> Option<PayloadType> {
        Self::ALL.iter().copied().find(|ty| ty.code() == code)
    }

    /// Its name in Rust.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// Its width.
    pub fn bits(self) -> u32 {
        self.row().1
    }

    /// The width of the register that holds it at a site: 32, zero-extended, or 64.
    pub fn register_bits(self) -> u32 {
        self.bits().max(32)
    }

    /// Whether an event can be declared with it. The others are only read, from other producers.
    pub fn is_supported(self) -> bool {
        self.row().2
    }
}

impl fmt::Display for PayloadType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A payload's value. It displays as a number of its type, and a Rust number converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Payload {
    ty: PayloadType,
    bits: u64,
}

impl Payload {
    /// The value that the low bits of `bits` stand for. Some producers leave others above them.
    pub fn new(ty: PayloadType, bits: u64) -> Payload {
        Payload { ty, bits: bits & (u64::MAX >> (64 - ty.bits())) }
    }

    /// Its type.
    pub fn ty(self) -> PayloadType {
        self.ty
    }

    /// Its bits, zero-extended.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// Its value, if it is an integer.
    pub fn integer(self) -> Option<i128> {
        use PayloadType::{I8, I16, I32, I64, U8, U16, U32, U64};
        let spare = 64 - self.ty.bits();
        match self.ty {
            I8 | I16 | I32 | I64 => Some(((self.bits << spare).cast_signed() >> spare).into()),
            U8 | U16 | U32 | U64 => Some(self.bits.into()),
            _ => None,
        }
    }

    /// Its value, if it is an `f32` or an `f64`.
    pub fn float(self) -> Option<f64> {
        match self.ty {
            PayloadType::F32 => Some(f32::from_bits(self.bits as u32).into()),
            PayloadType::F64 => Some(f64::from_bits(self.bits)),
            _ => None,
        }
    }
}

impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.integer(), self.float()) {
            (Some(integer), _) => integer.fmt(f),
            (_, Some(float)) if self.ty == PayloadType::F32 => write!(f, "{:?}", float as f32),
            (_, Some(float)) => write!(f, "{float:?}"),
            _ => write!(f, "{:#x}", self.bits),
        }
    }
}

macro_rules! conversions {
    ($($rust:ty => $ty:ident $(.$bits:ident())?),*) => {$(
        impl From<$rust> for Payload {
            fn from(value: $rust) -> Payload {
                Payload::new(PayloadType::$ty, value$(.$bits())? as u64)
            }
        }
    )*};
}
conversions!(bool => U8, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32);
conversions!(i64 => I64, u64 => U64, f32 => F32.to_bits(), f64 => F64.to_bits());
