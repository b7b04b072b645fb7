//! CUDA Tile IR as plain Rust data.
//!
//! One table defines every [`Op`]. A [`Builder`] makes a [`Module`], which is verified and then
//! immutable, so whatever reads one can trust it. [`Module::check`] says whether a target accepts it.
//!
//! ```
//! use warptile_tile_ir::{Builder, Op, ScalarType, Type};
//!
//! let mut builder = Builder::new("lanes");
//! let lanes = builder.intern(Type::tile(ScalarType::I32, [64]));
//! builder.push(Op::Iota {}, &[lanes]);
//! builder.push(Op::Return { values: [].into() }, &[]);
//! let module = builder.finish()?;
//! assert_eq!(module.kernels()[0].body().ops[0].op.info().name, "iota");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod attributes;
mod builder;
mod debug;
mod enums;
mod field;
mod gate;
mod hints;
mod limits;
mod module;
mod ops;
mod overlap;
pub mod text;
mod types;
mod verify;

pub use attributes::*;
pub use builder::Builder;
pub use debug::{DebugFile, Location, Scope};
pub use enums::*;
pub use field::{Field, FieldInfo, FieldKind, FieldValue};
pub use hints::{Hint, HintError, HintGroup, Hints};
pub use limits::{MAX_ATTRIBUTE_NESTING, MAX_RANK};
pub use module::{Block, Global, Inst, Kernel, Module, Results, ScopeId, SpanId, TypeId, Value};
pub use ops::{Effect, Op, OpInfo, ResultCount};
pub use overlap::{EarlyAccess, Overlap, OverlapError};
pub use types::*;
pub use verify::{Fault, MAX_NESTING, VerifyError};
pub use warptile_dtype::ScalarType;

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

/// The map behind every table here: ordered by insertion, so that output is reproducible.
type Interner<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
