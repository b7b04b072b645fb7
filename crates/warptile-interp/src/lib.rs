//! Runs Tile IR on the CPU, and reports what a GPU would leave undefined.
//!
//! Blocks take turns in a fixed order, so results are deterministic. A run stops at the first
//! [`Failure`], such as a stray access, a race or a use of an undefined value. Its report names the
//! block, the element and the source line. [`run`] is the short form of a [`Launch`].
//!
//! ```
//! use warptile_interp::{Arg, FailureKind, Options, run};
//! use warptile_tile_ir::{Builder, Op, ScalarType, Signedness, Type};
//!
//! let mut builder = Builder::new("remainder");
//! let int = builder.intern(Type::scalar(ScalarType::I32));
//! let (lhs, rhs) = (builder.arg(int), builder.arg(int));
//! builder.push(Op::RemI { signedness: Signedness::Signed, lhs, rhs }, &[int]);
//! builder.push(Op::Return { values: [].into() }, &[]);
//! let module = builder.finish()?;
//!
//! let args = [Arg::Scalar(7), Arg::Scalar(0)];
//! let outcome = run(&module, "remainder", [1, 1, 1], &args, &mut [], &Options::default());
//! assert_eq!(outcome.unwrap_err().cause().kind, FailureKind::DivisionByZero);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod access;
mod code;
mod failure;
mod launch;
mod layout;
mod machine;
mod memory;
mod number;
mod ops;
mod order;
mod schedule;
mod tile;
mod undefined;

pub use access::Use;
pub use failure::{Failure, FailureKind, Origin, Report};
pub use launch::{Arg, Launch, MAX_GRID, Options, Summary, run};
pub use memory::{Buffer, Globals};
