//! Why text is not a module.

use super::{FORMAT_VERSION, SIGNATURE};
use crate::VerifyError;

/// A mistake and its byte offset.
pub(super) type SpannedError = Box<(usize, ParseError)>;
pub(super) type Result<T, E = SpannedError> = std::result::Result<T, E>;

/// A mistake in the text of a module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum ParseError {
    /// Another kind of file.
    #[error("this is not warptile's Tile IR text")]
    #[diagnostic(help(
        "the text starts with `{SIGNATURE} {FORMAT_VERSION}`; `warptile tile print` makes it from bytecode"
    ))]
    Signature,

    /// The MLIR syntax that NVIDIA's tools print.
    #[error("this is NVIDIA's MLIR text form of Tile IR, which warptile does not read")]
    #[diagnostic(help(
        "give the bytecode instead: the file that `tileirdisasm` was given, or what \
         `cuda-tile-translate --mlir-to-cudatilebc --no-implicit-module` makes of this text. \
         warptile's own text starts with `{SIGNATURE} {FORMAT_VERSION}`"
    ))]
    Mlir,

    /// Text from another release of warptile.
    #[error("the text is in format {0}, and this warptile reads format {FORMAT_VERSION}")]
    #[diagnostic(help("update warptile"))]
    Format(u32),

    /// A token that cannot stand here.
    #[error("expected {expected}, found {found}")]
    Expected { expected: String, found: String },

    /// A string that its line does not close.
    #[error("this string does not end on its line")]
    #[diagnostic(help("close it with `\"`, and write a line break as `\\n`"))]
    OpenString,

    /// A backslash before the wrong character.
    #[error("this is not an escape")]
    #[diagnostic(help("{}", r#"use \n, \r, \t, \0, \", \\ or \u{HEX}"#))]
    Escape,

    /// A value, scope or location that is used before its definition, or outside its block.
    #[error("`{0}` is not defined here")]
    #[diagnostic(help("define it above, in this block or in one around it"))]
    Undefined(String),

    /// A name or an option that comes twice.
    #[error("`{0}` is given twice")]
    #[diagnostic(help("rename or remove one of them"))]
    Twice(String),

    /// An operand or an option that has no default.
    #[error("cuda_tile.{op} needs `{field}`")]
    #[diagnostic(help("its fields are {fields}"))]
    MissingField { op: &'static str, field: &'static str, fields: String },

    /// Results that do not match their types in number.
    #[error("the operation has {names} results before `=` and {types} types after `:`")]
    #[diagnostic(help("give each result one name and one type"))]
    Results { names: usize, types: usize },

    /// A size or depth past one of the limits.
    #[error("{what} exceeds the limit of {limit}")]
    #[diagnostic(help("no real kernel comes near this: check the program that wrote the file"))]
    Limit { what: &'static str, limit: usize },

    /// Code that the verifier refuses.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Unverified(VerifyError),
}
