//! The CUDA driver, loaded at run time.
//!
//! Nothing is linked, so a program that uses this crate builds and starts on any machine.
//! [`Driver::load`] finds the library, and its [`Error`] says what to install when there is none.
//!
//! ```
//! use warptile_driver::{Buffer, Context, Driver, Stream};
//!
//! match Driver::load() {
//!     Ok(driver) => {
//!         let stream = Stream::new(&Context::primary(&driver, 0)?)?;
//!         let buffer = Buffer::zeroed(&stream, 4)?;
//!         buffer.write(1, &[7, 8])?;
//!         let mut bytes = [0xff; 4];
//!         buffer.read(0, &mut bytes)?;
//!         assert_eq!(bytes, [0, 7, 8, 0]);
//!     }
//!     Err(error) if error.is_absent() => println!("no GPU here: {error}"),
//!     Err(error) => return Err(error),
//! }
//! # Ok::<(), warptile_driver::Error>(())
//! ```
//!
//! Every handle is `Send` and `Sync`, and keeps alive what it was made from. Each call makes the
//! handle's context current on the calling thread, then puts back the one that was there. Dropping
//! a handle never panics: what a failed context cannot release is left to the end of the process.

mod buffer;
mod context;
mod driver;
mod error;
mod event;
mod ffi;
mod launch;
mod module;
mod status;
mod stream;

pub use buffer::Buffer;
pub use context::Context;
pub use driver::{DeviceInfo, Driver};
pub use error::Error;
pub use event::Event;
pub use launch::LaunchConfig;
pub use module::{Function, Module};
pub use status::Status;
pub use stream::Stream;
