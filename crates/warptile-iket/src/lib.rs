#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod abi;
pub mod capture;
mod error;

pub use abi::cubin::{Cubin, KernelSites, Vanished};
pub use abi::metadata::Global;
pub use abi::payload::{Payload, PayloadType};
pub use abi::placeholder::Site;
pub use abi::record::Record;
pub use abi::schema::{Declaration, Kind, MAX_EVENTS, MAX_NAME_BYTES, Mode, Schema, SchemaBuilder};
pub use error::Error;
pub use warptile_target as target;
