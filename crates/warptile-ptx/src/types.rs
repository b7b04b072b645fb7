//! The types of registers, the types that instructions name, and state spaces.

use std::fmt;

/// How a type's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Predicate,
    Bits,
    Integer,
    Float,
    HalfPair,
    /// A format that has no registers of its own, and so lives in `.b` registers.
    Packed,
}

/// A type that an instruction names, such as `.u32` or `.e4m3x2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub bits: u16,
    pub class: Class,
    signed: bool,
}

const PACKED: &[(u16, &str)] = &[
    (4, "e2m1"),
    (8, "e4m3 e5m2 e3m2 e2m3 ue8m0 ue4m3 e2m1x2"),
    (16, "bf16 e4m3x2 e5m2x2 e2m3x2 e3m2x2 ue8m0x2 ue5m3x2 s2f6x2 e2m1x4"),
    (32, "tf32 bf16x2 u16x2 s16x2 u8x4 s8x4 e4m3x4 e5m2x4 e2m3x4 e3m2x4 e2m1p4x4 ue8m0x4"),
    (64, "f32x2"),
];

impl Type {
    /// The type called `name`, without its dot.
    pub fn named(name: &str) -> Option<Type> {
        let sized = |letter| name.strip_prefix(letter)?.parse().ok();
        let packed = || PACKED.iter().find(|(_, names)| names.split(' ').any(|n| n == name));
        let (bits, class) = match name {
            "pred" => (1, Class::Predicate),
            "f16x2" => (32, Class::HalfPair),
            _ => (sized('b').map(|bits| (bits, Class::Bits)))
                .or(sized('u').or(sized('s')).map(|bits| (bits, Class::Integer)))
                .or(sized('f').map(|bits| (bits, Class::Float)))
                .or_else(|| packed().map(|(bits, _)| (*bits, Class::Packed)))?,
        };
        Some(Type { bits, class, signed: class == Class::Integer && name.starts_with('s') })
    }

    pub fn doubled(self) -> Type {
        Type { bits: self.bits * 2, ..self }
    }

    /// Whether a register of the type can hold this. With `wider`, it may have bits to spare.
    pub fn fits(self, register: RegisterType, wider: bool) -> bool {
        let held = register.as_type();
        let same_size = held.bits == self.bits;
        match (self.class, held.class) {
            (Class::Predicate, _) | (_, Class::Predicate) => self.class == held.class,
            (Class::Bits, _) | (_, Class::Bits) | (Class::Integer, Class::Integer) => {
                same_size || wider && held.bits > self.bits
            }
            (wanted, held) => wanted == held && same_size,
        }
    }

    /// The register that one would declare for this type.
    pub fn register(self) -> RegisterType {
        let all = || RegisterType::ALL.iter().copied();
        (all().find(|register| register.as_type() == self))
            .or(all().find(|register| register.bits() >= u32::from(self.bits.max(8))))
            .unwrap_or(RegisterType::B128)
    }
}

macro_rules! register_types {
    ($($variant:ident $name:literal $bits:literal $class:ident,)*) => {
        /// A type that `.reg` can declare.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum RegisterType {
            $(#[doc = concat!("`.", $name, "`")] $variant,)*
        }

        impl RegisterType {
            /// Every register type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name, without its dot.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            pub(crate) fn as_type(self) -> Type {
                let (bits, class) = match self { $(Self::$variant => ($bits, Class::$class),)* };
                let signed = matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64);
                Type { bits, class, signed }
            }
        }
    };
}

register_types! {
    Pred "pred" 1 Predicate,
    B8 "b8" 8 Bits, B16 "b16" 16 Bits, B32 "b32" 32 Bits, B64 "b64" 64 Bits, B128 "b128" 128 Bits,
    U8 "u8" 8 Integer, U16 "u16" 16 Integer, U32 "u32" 32 Integer, U64 "u64" 64 Integer,
    S8 "s8" 8 Integer, S16 "s16" 16 Integer, S32 "s32" 32 Integer, S64 "s64" 64 Integer,
    F16 "f16" 16 Float, F16x2 "f16x2" 32 HalfPair, F32 "f32" 32 Float, F64 "f64" 64 Float,
}

impl RegisterType {
    /// The width. A predicate has one bit.
    pub fn bits(self) -> u32 {
        self.as_type().bits.into()
    }
}

impl fmt::Display for RegisterType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", self.name())
    }
}

/// The memory that an address points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// Any of global, shared, local and constant memory, told apart by the address.
    Generic,
    /// `.global`
    Global,
    /// `.shared`, of the block or of the cluster.
    Shared,
    /// `.local`
    Local,
    /// `.const`
    Const,
    /// `.param`
    Param,
    /// The tensor memory of `tcgen05`.
    Tensor,
}

const SPACES: [(Space, &str); 7] = [
    (Space::Generic, "generic"),
    (Space::Global, "global"),
    (Space::Shared, "shared"),
    (Space::Local, "local"),
    (Space::Const, "const"),
    (Space::Param, "param"),
    (Space::Tensor, "tmem"),
];

impl Space {
    /// The space called `name`, without its dot and with any `::` qualifier.
    pub(crate) fn named(name: &str) -> Option<Space> {
        let name = name.split(':').next()?;
        SPACES.iter().find(|(_, known)| *known == name).map(|(space, _)| *space)
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SPACES[*self as usize].1)
    }
}
