//! The numbers that the format assigns, apart from opcodes.

use warptile_tile_ir::ScalarType;

pub const MAGIC: &[u8] = b"\x7fTileIR\0";
pub const PADDING: u8 = 0xCB;
pub const END_OF_FILE: u8 = 0;
/// Set in a section's id when an alignment follows its length.
pub const ALIGNED: u8 = 0x80;
/// A size or stride that is given at run time.
pub const DYNAMIC: i64 = i64::MIN;

/// A section's id, and the alignment of its payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Section(pub u8, pub usize);

impl Section {
    pub const STRINGS: Self = Self(1, 4);
    pub const FUNCTIONS: Self = Self(2, 8);
    pub const DEBUG: Self = Self(3, 8);
    pub const CONSTANTS: Self = Self(4, 8);
    pub const TYPES: Self = Self(5, 4);
    pub const GLOBALS: Self = Self(6, 1);
    pub const PRODUCER: Self = Self(7, 1);
}

bitflags::bitflags! {
    pub struct FunctionFlags: u8 {
        const PRIVATE = 1;
        const KERNEL = 2;
        /// Before 13.5. From then on a kernel always has hints, and must not set this.
        const HAS_HINTS = 4;
    }
}

/// Defines enums of tags, each with its lookup by number.
macro_rules! tags {
    ($($name:ident { $($variant:ident = $code:literal,)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant = $code,)* }

        impl $name {
            #[cfg(feature = "decode")]
            pub fn from_code(code: u64) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }
        }
    )*};
}

tags! {
    TypeTag {
        Pointer = 12, Tile = 13, TensorView = 14, PartitionView = 15, Function = 16, Token = 17,
        GatherScatterView = 20, StridedView = 21,
    }
    AttributeTag {
        Integer = 1, Float = 2, Bool = 3, Type = 4, String = 5, Array = 6, Elements = 7, DivBy = 8,
        SameElements = 9, Dictionary = 10, Hints = 11, Bounded = 12,
    }
    DebugTag {
        CompileUnit = 1, File = 2, LexicalBlock = 3, Location = 4, Subprogram = 5, CallSite = 6,
    }
}

pub const SCALAR_TAGS: &[(ScalarType, u64)] = &[
    (ScalarType::I1, 0),
    (ScalarType::I8, 1),
    (ScalarType::I16, 2),
    (ScalarType::I32, 3),
    (ScalarType::I64, 4),
    (ScalarType::F16, 5),
    (ScalarType::BF16, 6),
    (ScalarType::F32, 7),
    (ScalarType::TF32, 8),
    (ScalarType::F64, 9),
    (ScalarType::F8E4M3FN, 10),
    (ScalarType::F8E5M2, 11),
    (ScalarType::F8E8M0FNU, 18),
    (ScalarType::F4E2M1FN, 19),
    (ScalarType::I4, 22),
    (ScalarType::F8E5M3FNU, 130),
];

/// The bytes of one element of a constant. Constants and literals leave out a type's
/// [spare bits](ScalarType::spare_bits), so tf32 takes three.
pub fn constant_bytes(ty: ScalarType) -> usize {
    (ty.bits() - ty.spare_bits()).div_ceil(8) as usize
}
