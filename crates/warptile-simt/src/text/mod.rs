//! The text form: a statement a line, as `docs/simt-ir.md` describes.

mod lex;
mod parse;
mod print;

/// The version that is printed, and the newest that is read.
pub(crate) const VERSION: u32 = 1;

/// What a kernel's head calls each of its [`Bounds`](crate::Bounds).
const BOUNDS: [&str; 5] = ["threads", "max_threads", "min_blocks", "max_registers", "cluster"];
