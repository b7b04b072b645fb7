//! Why bytes are not a module.

use warptile_target::{BytecodeVersion, CudaVersion};
use warptile_tile_ir::VerifyError;

/// What is wrong with a file, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset}: {damage}")]
pub struct DecodeError {
    offset: usize,
    damage: Box<Damage>,
}

impl DecodeError {
    pub(super) fn new(offset: usize, damage: Damage) -> DecodeError {
        DecodeError { offset, damage: Box::new(damage) }
    }

    /// The place, in bytes from the start of the file.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// What is wrong there.
    pub fn damage(&self) -> &Damage {
        &self.damage
    }
}

impl miette::Diagnostic for DecodeError {
    fn help(&self) -> Option<Box<dyn std::fmt::Display + '_>> {
        let remake = "the file is damaged: write it again, and copy it as binary data";
        match self.damage() {
            Damage::Unverified(error) => error.help(),
            damage => damage.help().or_else(|| Some(Box::new(remake))),
        }
    }
}

/// A way in which bytes fail to be a module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Damage {
    /// Another kind of file.
    #[error("this is not Tile IR bytecode")]
    #[diagnostic(help("bytecode starts with the byte 7F and `TileIR`"))]
    Magic,

    /// A layout that this crate does not know.
    #[error("Tile IR {0} is not a version that warptile reads")]
    #[diagnostic(help("update warptile, or write the file as an older version from 13.1 on"))]
    Version(CudaVersion),

    /// Content that is well formed, but that a module cannot hold.
    #[error("warptile does not read {0}")]
    #[diagnostic(help("write a file of plain kernels"))]
    Unsupported(&'static str),

    /// The file, a section or an item ends early.
    #[error("the data is cut short: it needs {needed} more bytes and has {left}")]
    Truncated { needed: usize, left: usize },

    /// More items than the bytes that follow could hold.
    #[error("a count of {count} does not fit in the {left} bytes that follow")]
    Count { count: u64, left: usize },

    /// An integer of more than 64 bits.
    #[error("an integer runs past 64 bits")]
    Overlong,

    /// A code that is not assigned, or an index that leads nowhere or to the wrong kind of item.
    #[error("{value} is not a valid {what}")]
    Invalid { what: &'static str, value: i128 },

    /// Bytes that belong to nothing.
    #[error("bytes follow the end of {what}")]
    Trailing { what: &'static str },

    /// A section that every file has.
    #[error("the {0} section is missing")]
    MissingSection(&'static str),

    /// A string in another encoding.
    #[error("a string is not UTF-8")]
    Utf8,

    /// An operation from a later version than the file's.
    #[error("cuda_tile.{op} requires Tile IR {needed} or newer; the file is Tile IR {version}")]
    TooNew { op: &'static str, needed: BytecodeVersion, version: BytecodeVersion },

    /// A size or depth past one of the limits.
    #[error("{what} exceeds the limit of {limit}")]
    #[diagnostic(help("no real kernel comes near this: check the program that wrote the file"))]
    Limit { what: &'static str, limit: usize },

    /// Code that the verifier refuses.
    #[error("{0}")]
    Unverified(VerifyError),
}
