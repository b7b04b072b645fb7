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
mod warp;

pub use failure::{Failure, FailureKind, Report, Thread};
pub use launch::{Launch, MAX_GRID, Options};
pub use memory::{Buffer, address};
pub use program::{Param, Program};
pub use tensor_map::{MapElement, TensorMap};
