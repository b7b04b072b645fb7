#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
// A lone instruction goes through part of the parser and checker. The rest is then never compiled.
#![cfg_attr(not(feature = "modules"), allow(dead_code, unused_imports))]

#[cfg(feature = "instructions")]
mod check;
mod error;
#[cfg(feature = "modules")]
mod example;
mod form;
#[cfg(feature = "inline-asm")]
mod inline_asm;
#[cfg(feature = "instructions")]
mod instruction;
#[cfg(feature = "modules")]
mod module;
#[cfg(feature = "nearest")]
mod nearest;
mod parameter;
mod split;
#[cfg(feature = "instructions")]
mod syntax;
mod table;
mod target;
mod types;
mod version;

pub use error::Error;
pub use form::{Form, spellings};
#[cfg(feature = "instructions")]
pub use instruction::{Instruction, Operand, Register};
#[cfg(feature = "modules")]
pub use module::{Module, check};
#[cfg(feature = "nearest")]
pub use nearest::nearest_spellings;
pub use parameter::{Access, Parameter, ParameterKind};
pub use table::{Section, SpecialRegister};
pub use target::{Target, TargetSet};
pub use types::{RegisterType, Space};
pub use version::IsaVersion;
