//! In-kernel event tracing, for anyone who generates PTX or CUDA C++.
//!
//! A [`Schema`] numbers a module's events. It writes the metadata and the placeholders that
//! NVIDIA's `run-iket` looks for, and [`Cubin`] reads both back. [`capture`] records the same events
//! with no other tool. Nothing here needs CUDA.
//!
//! ```
//! use warptile_iket::{Kind, PayloadType, SchemaBuilder};
//! use warptile_target::Arch;
//!
//! let mut events = SchemaBuilder::default();
//! let step = events.declare("step", Kind::Stack, Some(PayloadType::U32))?;
//! let schema = events.finish();
//!
//! let head = schema.ptx(); // goes after `.address_size`
//! let push = schema.placeholder(Arch::SM_90, schema.events()[step].site("%r1"))?;
//! let pop = schema.placeholder(Arch::SM_90, warptile_iket::Site::POP)?;
//! assert!(head.contains("__iket_evt_decl_step_1_attrs"));
//! assert!(push.contains("pmevent.mask 1;") && pop.contains("pmevent.mask 31;"));
//! # Ok::<(), warptile_iket::Error>(())
//! ```
//!
//! The feature `profile` adds `Trace`, which reads either tool's output and writes a Perfetto
//! trace, a table and a timeline, and `Profiler`, which runs a program under either tool.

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
