//! The text form: a statement a line, as `docs/simt-ir.md` describes.

mod lex;
mod parse;
mod print;

/// The newest version. It added vectors, the math functions and `mul_high`.
///
/// A module is printed as version 1 unless it uses those, so that older releases can read it.
pub(crate) const VERSION: u32 = 2;

/// What a kernel's head calls each of its [`Bounds`](crate::Bounds).
const BOUNDS: [&str; 5] = ["threads", "max_threads", "min_blocks", "max_registers", "cluster"];
