#![doc = include_str!("../README.md")]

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
mod foreign_capture;
mod function;
mod graph;
mod launch;
mod loan;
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
pub use loan::Loan;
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
