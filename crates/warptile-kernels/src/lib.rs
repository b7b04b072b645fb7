//! Tuned kernels, each behind a safe function that picks the best version for the device and shape.
//!
//! They are written against `warptile`'s public API alone, and run on its interpreter too.

mod error;

pub use error::{Error, Result};
