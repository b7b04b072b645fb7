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

mod error;
mod lexer;
mod numbers;
mod parse;
mod print;

use std::fmt::Display;

use warptile_target::{BytecodeVersion, Diagnostics};

pub use self::error::ParseError;
use self::parse::{Locations, Parser};
use crate::{FieldInfo, FieldKind, Module};

/// The first word of every file. The version of the text form follows it.
const SIGNATURE: &str = "tile_ir_text";
const FORMAT_VERSION: u32 = 1;

/// A mistake and its byte offset.
type Slip = Box<(usize, ParseError)>;
type Result<T, E = Slip> = std::result::Result<T, E>;

/// `module` as text, which records that its bytecode is of `version`.
pub fn print(module: &Module, version: BytecodeVersion) -> impl Display {
    std::fmt::from_fn(move |out| print::module(out, module, version))
}

/// Reads and verifies the module in `text`, and tells which bytecode version it records.
///
/// The text need not be trusted: time and memory grow linearly with its length. A mistake of
/// syntax stops the reading. The verifier's faults come together. Each error is located in the
/// text, under the name `file`.
pub fn parse(file: &str, text: &str) -> Result<(Module, BytecodeVersion), Diagnostics<ParseError>> {
    // Only faulty text pays for the line and column of every operation.
    Parser::run(file, text, Locations::Stated)?.or_else(|faults| {
        // A fault of the debug information itself does not come up again.
        parse_in_place(file, text).and(Err(faults))
    })
}

/// Like [`parse`], but the text itself is the source: each operation is located at its own line,
/// whatever debug information it states. Refusals of [`Module::check`] then point into the text.
pub fn parse_in_place(
    file: &str,
    text: &str,
) -> Result<(Module, BytecodeVersion), Diagnostics<ParseError>> {
    Parser::run(file, text, Locations::InText)?
}

/// Whether the field is written in its turn and with no name: an operand that is always there.
fn is_positional(field: &FieldInfo) -> bool {
    matches!(field.kind, FieldKind::Value | FieldKind::Values) && !field.optional
}
