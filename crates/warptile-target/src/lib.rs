#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arch;
mod backend;
mod capability;
mod located;
mod overlap;
mod report;
mod span;
mod tile_target;
mod version;

pub use arch::{Arch, ArchSet, MAX_STATIC_SHARED_BYTES, ParseArchError};
pub use backend::{Backend, ParseBackendError};
pub use capability::Feature;
pub use located::{Diagnostics, Located};
pub use overlap::{EarlyAccess, Overlap, OverlapError, Use};
pub use report::Plain;
pub use span::{Source, Span};
pub use tile_target::{Refusal, TileTarget, Warning};
pub use version::{BytecodeVersion, CudaVersion, ParseVersionError};
