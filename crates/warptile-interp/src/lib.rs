//! Runs Tile IR on the CPU, and reports what a GPU would leave undefined.
//!
//! [`run`] takes the blocks of a grid one after another, so its results are deterministic. It stops
//! at the first [`Failure`], which names the block, the element and the source line.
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

mod failure;
mod launch;
mod layout;
mod machine;
mod memory;
mod number;
mod ops;
mod tile;

pub use failure::{Failure, FailureKind, Report};
pub use launch::{Arg, Options, run};
pub use memory::Buffer;
