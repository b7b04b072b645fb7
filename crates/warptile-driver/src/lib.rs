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
//!
//! # Features
//!
//! - `cudarc` shares streams and memory with cudarc, and so with cuBLAS, candle and NCCL.
//! - `cuda-driver-sys` converts to and from that crate's handles, and asserts that the layouts
//!   agree. It cannot be the base of this crate: it makes every program link `libcuda`, it predates
//!   `cuLaunchKernelEx`, and its status enum lacks 30 current codes, so that receiving one would be
//!   undefined behaviour.

mod abi;
mod arg;
mod buffer;
mod context;
mod copy;
#[cfg(feature = "cudarc")]
mod cudarc;
mod driver;
mod error;
mod event;
mod fault;
mod ffi;
mod function;
mod graph;
mod launch;
mod module;
mod order;
mod pending;
mod pinned;
mod status;
mod stream;
#[cfg(feature = "cuda-driver-sys")]
mod sys;
mod tensor_map;

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arg::Arg;
pub use buffer::Buffer;
pub use context::Context;
pub use driver::{DeviceInfo, Driver};
pub use error::Error;
pub use event::Event;
pub use function::{Attributes, Function, Param};
pub use graph::{Capture, Graph};
pub use launch::{AsyncKernelLaunch, LaunchConfig, launch_kernel_pdl};
pub use module::Module;
pub use order::Access;
pub use pending::Pending;
pub use pinned::Pinned;
pub use status::Status;
pub use stream::Stream;
pub use tensor_map::{Interleave, L2Promotion, MapElement, MapLayout, Swizzle, TensorMap};

#[cfg(feature = "cudarc")]
pub use self::cudarc::Lent;

/// What keeps another library's stream or memory alive. It is only ever dropped.
struct Owner {
    _value: AssertUnwindSafe<Box<dyn Send + Sync>>,
}

impl Owner {
    fn new(value: impl Send + Sync + 'static) -> Owner {
        Owner { _value: AssertUnwindSafe(Box::new(value)) }
    }
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
