#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod assumptions;
mod attributes;
mod builder;
mod debug;
mod defaults;
mod enums;
mod field;
#[cfg(feature = "field-values")]
mod field_value;
mod gate;
mod hints;
mod interner;
mod legalise;
mod limits;
mod module;
mod ops;
mod overlap;
pub mod text;
mod types;
mod verify;

pub use assumptions::Assumption;
pub use attributes::*;
pub use builder::Builder;
pub use debug::{DebugFile, Location, Scope};
pub use enums::*;
pub use field::{Field, FieldInfo, FieldKind};
#[cfg(feature = "field-values")]
pub use field_value::FieldValue;
pub use hints::{Hint, HintError, HintGroup, Hints};
use interner::Interner;
pub use limits::{MAX_ATTRIBUTE_NESTING, MAX_RANK};
pub use module::{Block, Global, Inst, Kernel, Module, Results, ScopeId, SpanId, TypeId, Value};
pub use ops::{Effect, Op, OpInfo, ResultCount};
pub use types::*;
pub use verify::{Fault, MAX_NESTING, VerifyError};
pub use warptile_dtype::ScalarType;
pub use warptile_target as target;

/// The bytecode version that a row of a table names, or else the first.
macro_rules! since {
    () => {
        warptile_target::BytecodeVersion::V13_1
    };
    ($version:ident) => {
        warptile_target::BytecodeVersion::$version
    };
}
use since;
