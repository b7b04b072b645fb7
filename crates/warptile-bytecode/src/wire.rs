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
#[derive(Clone, Copy)]
pub struct Section(pub u8, pub usize);

impl Section {
    pub const STRINGS: Self = Self(1, 4);
    pub const FUNCTIONS: Self = Self(2, 8);
    pub const DEBUG: Self = Self(3, 8);
    pub const CONSTANTS: Self = Self(4, 8);
    pub const TYPES: Self = Self(5, 4);
}

bitflags::bitflags! {
    pub struct FunctionFlags: u8 {
        const KERNEL = 2;
        const HAS_HINTS = 4;
    }
}

pub enum TypeTag {
    Pointer = 12,
    Tile = 13,
    TensorView = 14,
    PartitionView = 15,
    Function = 16,
    Token = 17,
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
    (ScalarType::F64, 9),
    (ScalarType::F8E4M3FN, 10),
    (ScalarType::F8E5M2, 11),
];

pub enum AttributeTag {
    Integer = 1,
    Float = 2,
    Bool = 3,
    DivBy = 8,
    Dictionary = 10,
    Hints = 11,
    Bounded = 12,
}

pub enum DebugTag {
    CompileUnit = 1,
    File = 2,
    LexicalBlock = 3,
    Location = 4,
    Subprogram = 5,
}
