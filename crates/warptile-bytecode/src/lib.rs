//! Tile IR bytecode: the file that NVIDIA's assembler reads.
//!
//! Each [`BytecodeVersion`] is written in its exact layout. What a version cannot say is refused,
//! never dropped. The same module always gives the same bytes.
//!
//! ```
//! use warptile_bytecode::{BytecodeVersion, encode};
//! use warptile_tile_ir::{Builder, Op};
//!
//! let mut builder = Builder::new("idle");
//! builder.push(Op::Return { values: [].into() }, &[]);
//! let bytes = encode(&builder.finish()?, BytecodeVersion::V13_4)?;
//! assert!(bytes.starts_with(b"\x7fTileIR\0\x0d\x04"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod decode;
mod encode;
mod wire;

pub use decode::{Damage, DecodeError, decode, is_bytecode};
pub use encode::{EncodeError, encode};
pub use warptile_target::BytecodeVersion;
