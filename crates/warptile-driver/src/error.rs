//! What can go wrong, and how to mend it.

use crate::Status;

/// Why the driver could not be loaded, or could not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The system's loader could not open the library.
    #[error("no CUDA driver could be loaded: {reason}")]
    #[diagnostic(help(
        "install NVIDIA's driver, release 580 or newer (for WSL, install it in Windows); \
         start a container with the GPU, such as by `docker run --gpus all`"
    ))]
    NoLibrary { reason: String },

    /// The library is the toolkit's stand-in for linking, which can do nothing.
    #[error("the CUDA library that was loaded is the toolkit's stub, not a driver")]
    #[diagnostic(help(
        "take the toolkit's `stubs` folder out of LD_LIBRARY_PATH, \
         and install NVIDIA's driver, release 580 or newer"
    ))]
    StubLibrary,

    /// The driver works, and has no GPU.
    #[error("the CUDA driver sees no GPU")]
    #[diagnostic(help(
        "install an NVIDIA GPU, or check that `nvidia-smi` lists it \
         and that CUDA_VISIBLE_DEVICES does not hide it"
    ))]
    NoDevice,

    /// The library cannot work with the kernel module that is running.
    #[error("the CUDA library does not match NVIDIA's kernel module: {status}")]
    #[diagnostic(help(
        "reboot if the driver was just updated; otherwise install the driver again, \
         and take any `compat` folder out of LD_LIBRARY_PATH"
    ))]
    DriverMismatch { status: Status },

    /// The library lacks an entry point. Calls that do not need it still work.
    #[error("the CUDA driver has no `{call}`")]
    #[diagnostic(help("install NVIDIA's driver, release 580 or newer"))]
    MissingSymbol { call: &'static str },

    /// The driver refused a call, or reported the failure of earlier work.
    #[error("{call} failed: {status}")]
    #[diagnostic(forward(status))]
    Call { call: &'static str, status: Status },

    /// The ordinal is not below the number of GPUs.
    #[error("there is no GPU {ordinal}: the driver sees {count}")]
    #[diagnostic(help("GPUs count from 0, among those that CUDA_VISIBLE_DEVICES leaves"))]
    NoSuchDevice { ordinal: usize, count: usize },

    /// The module has no kernel of this name.
    #[error("the module has no kernel named {name:?}")]
    #[diagnostic(help("give the symbol exactly as the module spells it"))]
    NoSuchFunction { name: String },

    /// A copy reaches past the end of its buffer.
    #[error("{bytes} bytes at offset {offset} do not fit in a buffer of {len} bytes")]
    #[diagnostic(help("the offset and the size both count bytes"))]
    OutOfBounds { offset: usize, bytes: usize, len: usize },

    /// Two handles that must share a context do not.
    #[error("the {what} belongs to another GPU's context")]
    #[diagnostic(help("make each stream, module and event from the context that it is used with"))]
    WrongContext { what: &'static str },
}

impl Error {
    /// Whether this machine simply has no GPU to use: no library, the stub, or no device.
    ///
    /// Any other error from [`Driver::load`](crate::Driver::load) is a broken installation, which
    /// a program should report instead of falling back to the CPU.
    pub fn is_absent(&self) -> bool {
        matches!(self, Error::NoLibrary { .. } | Error::StubLibrary | Error::NoDevice)
    }

    /// The driver's status, where the error stands for one.
    pub fn status(&self) -> Option<Status> {
        match *self {
            Error::Call { status, .. } | Error::DriverMismatch { status } => Some(status),
            Error::StubLibrary => Some(Status::STUB_LIBRARY),
            Error::NoDevice => Some(Status::NO_DEVICE),
            _ => None,
        }
    }

    /// Names the fault in the installation, if that is what a failed start means.
    pub(crate) fn at_start(self) -> Error {
        match self.status() {
            Some(Status::STUB_LIBRARY) => Error::StubLibrary,
            Some(Status::NO_DEVICE) => Error::NoDevice,
            Some(status @ (Status::DRIVER_MISMATCH | Status::NO_FORWARD_COMPAT)) => {
                Error::DriverMismatch { status }
            }
            _ => self,
        }
    }
}

impl std::error::Error for Status {}

impl miette::Diagnostic for Status {
    fn help(&self) -> Option<Box<dyn std::fmt::Display + '_>> {
        Some(Box::new(self.remedy()?))
    }
}
