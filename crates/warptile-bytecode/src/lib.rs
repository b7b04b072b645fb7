#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "decode")]
mod decode;
mod encode;
mod wire;

#[cfg(feature = "decode")]
pub use decode::{Damage, DecodeError, decode, is_bytecode};
pub use encode::{EncodeError, encode};
#[doc(no_inline)]
pub use warptile_target::BytecodeVersion;
pub use {warptile_target as target, warptile_tile_ir as ir};
