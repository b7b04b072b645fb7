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
mod field;
mod gate;
mod module;
mod ops;
mod types;
mod verify;

pub use attributes::*;
pub use builder::Builder;
pub use field::{Field, FieldInfo};
pub use module::{Block, Inst, Kernel, Module, Results, SpanId, TypeId, Value};
pub use ops::{Effect, Op, OpInfo, ResultCount};
pub use types::*;
pub use verify::{Fault, MAX_NESTING, VerifyError};
pub use warptile_dtype::ScalarType;

/// The map behind every table here: ordered by insertion, so that output is reproducible.
type Interner<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;
