//! The PTX instruction set as one table, and what follows from it: a parser, a checker and a
//! printer for whole modules, a typed builder, and CUDA inline assembly.
//!
//! A [`Form`] is one operand shape of an instruction with one choice of modifiers. It knows its
//! [`Parameter`]s, its [`TargetSet`] and its first [`IsaVersion`]. Nothing here needs CUDA.
//!
//! ```
//! let text = "\
//! .version 8.0
//! .target sm_80
//! .address_size 64
//! .entry leader() {
//!     .reg .pred %p;
//!     elect.sync _|%p, 0xffffffff;
//! }";
//! let errors = warptile_ptx::check("leader.ptx", text).unwrap_err();
//! assert_eq!(errors.to_string(), "`elect.sync` requires sm_90 or later; selected sm_80");
//! assert_eq!(errors.first().span().unwrap().to_string(), "leader.ptx:6:5");
//! ```

#![forbid(unsafe_code)]

mod check;
mod error;
mod example;
mod form;
mod inline_asm;
mod instruction;
mod module;
mod nearest;
mod parameter;
mod syntax;
mod table;
mod target;
mod types;
mod version;

pub use error::Error;
pub use form::{Form, spellings};
pub use instruction::{Instruction, Operand, Register};
pub use module::{Module, check};
pub use nearest::nearest_spellings;
pub use parameter::{Access, Parameter, ParameterKind};
pub use table::{Section, SpecialRegister};
pub use target::{Target, TargetSet};
pub use types::{RegisterType, Space};
pub use version::IsaVersion;
