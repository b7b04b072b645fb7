#![doc = include_str!("../README.md")]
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

pub use failure::{Failure, FailureKind, Origin, Report};
pub use launch::{Arg, Launch, MAX_GRID, Options, Summary, run};
pub use memory::{Buffer, Globals};
pub use warptile_target::Use;
pub use {warptile_target as target, warptile_tile_ir as ir};
