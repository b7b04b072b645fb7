#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod abi;
pub mod capture;
mod environment;
mod error;

pub use abi::cubin::{Cubin, KernelSites, Vanished};
pub use abi::metadata::Global;
pub use abi::payload::{Payload, PayloadType};
pub use abi::placeholder::Site;
pub use abi::record::Record;
pub use abi::schema::{Declaration, Kind, MAX_EVENTS, MAX_NAME_BYTES, Mode, Schema, SchemaBuilder};
pub use environment::{Environment, Release};
pub use error::{EnvironmentError, Error};
pub use warptile_target as target;

#[cfg(feature = "profile")]
mod profile;
#[cfg(feature = "profile")]
mod report;
#[cfg(feature = "profile")]
mod trace;

#[cfg(feature = "profile")]
pub use {
    profile::{ProfileError, Profiled, Profiler},
    report::{Summary, SummaryRow},
    trace::{Event, Launch, Trace, TraceError, Warp},
};
