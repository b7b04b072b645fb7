//! The text form of a module, which holds all that bytecode does.
//!
//! ```
//! use warptile_tile_ir::text;
//!
//! let source = "\
//! tile_ir_text 1
//! bytecode 13.4
//!
//! entry @double(%0: tile<f32>) {
//!   %1 = addf %0, %0, rounding=nearest_even : tile<f32>
//!   return
//! }
//! ";
//! let (module, version) = text::parse("double.tile", source)?;
//! assert_eq!(text::print(&module, version).to_string(), source);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "parse")]
mod error;
#[cfg(feature = "parse")]
mod lexer;
mod numbers;
#[cfg(feature = "parse")]
mod parse;
mod print;

use std::fmt::Display;

use warptile_target::BytecodeVersion;

#[cfg(feature = "parse")]
pub use self::error::ParseError;
#[cfg(feature = "parse")]
pub use self::parse::{parse, parse_in_place};
use crate::{FieldInfo, FieldKind, Module};

/// The first word of every file. The version of the text form follows it.
const SIGNATURE: &str = "tile_ir_text";
const FORMAT_VERSION: u32 = 1;

/// `module` as text, which records that its bytecode is of `version`.
pub fn print(module: &Module, version: BytecodeVersion) -> impl Display {
    std::fmt::from_fn(move |out| print::module(out, module, version))
}

/// Whether the field is written in its turn and with no name: an operand that is always there.
fn is_positional(field: &FieldInfo) -> bool {
    matches!(field.kind, FieldKind::Value | FieldKind::Values) && !field.optional
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$.+-".contains(&byte)
}

/// Whether `name` needs no quotes.
fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii() && is_word(byte))
}
