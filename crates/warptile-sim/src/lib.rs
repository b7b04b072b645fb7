#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod alu;
mod cluster;
mod exec;
mod failure;
mod launch;
mod memory;
mod order;
mod program;
mod schedule;
mod tensor_map;
mod warning;
mod warp;
mod wmma;

pub use failure::{Failure, FailureKind, Report, Thread};
pub use launch::{Launch, MAX_GRID, Options, Summary};
pub use memory::{Buffer, Globals, address};
pub use program::{Param, Program};
pub use tensor_map::{MapElement, TensorMap};
pub use warning::{Warning, WarningKind, Warnings};
pub use warptile_target::Use;
