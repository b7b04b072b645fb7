//! What a kernel is compiled for, and what that target allows.
//!
//! A [`TileTarget`] names an architecture, an assembler and a bytecode version. One capability
//! table says which [`Feature`]s each allows. A [`Refusal`] says what was needed, what was selected
//! and what to change, and [`Located`] ties any diagnostic to a [`Span`] of the user's source.
//!
//! ```
//! use warptile_target::{Arch, CudaVersion, Feature, TileTarget};
//!
//! let target = TileTarget::new(Arch::SM_80, CudaVersion::V13_4)?;
//! let refusal = target.require(Feature::Fp8, "f8E4M3FN").unwrap_err();
//! assert!(refusal.to_string().starts_with("f8E4M3FN requires sm_90, sm_100"));
//! # Ok::<(), warptile_target::Refusal>(())
//! ```

#![forbid(unsafe_code)]

mod arch;
mod capability;
mod located;
mod span;
mod tile_target;
mod version;

pub use arch::{Arch, ArchSet, ParseArchError};
pub use capability::Feature;
pub use located::{Diagnostics, Located};
pub use span::{Source, Span};
pub use tile_target::{Refusal, TileTarget, Warning};
pub use version::{BytecodeVersion, CudaVersion, ParseVersionError};
