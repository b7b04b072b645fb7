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

    /// This driver, GPU or compiled kernel cannot do something. Nothing was queued.
    #[error("{what} is not supported: {reason}")]
    Unsupported { what: &'static str, reason: String },

    /// The driver refused a call.
    #[error("{call} failed: {status}")]
    #[diagnostic(forward(status))]
    Call { call: &'static str, status: Status },

    /// Earlier work faulted, and the context is lost. `kernels` are the latest that were launched
    /// and not yet waited for, newest first.
    #[error("{}{call} failed: {status}", blame(kernels))]
    #[diagnostic(help(
        "the GPU's context is lost: restart the process. \
         With CUDA_LAUNCH_BLOCKING=1 the kernel that is named is certain"
    ))]
    Fault { call: &'static str, status: Status, kernels: Box<[String]> },

    /// The driver's compiler refused PTX. `log` is what it said.
    #[error("{status}\n{log}")]
    #[diagnostic(forward(status))]
    Jit { status: Status, log: String },

    /// The ordinal is not below the number of GPUs.
    #[error("there is no GPU {ordinal}: the driver sees {count}")]
    #[diagnostic(help("GPUs count from 0, among those that CUDA_VISIBLE_DEVICES leaves"))]
    NoSuchDevice { ordinal: usize, count: usize },

    /// The module has no kernel of this name.
    #[error("the module has no kernel named {name:?}")]
    #[diagnostic(help("give the symbol exactly as the module spells it"))]
    NoSuchFunction { name: String },

    /// The module has no variable of this name.
    #[error("the module has no global named {name:?}")]
    #[diagnostic(help("give the symbol exactly as the module spells it, and make it visible"))]
    NoSuchGlobal { name: String },

    /// A launch has too few or too many arguments.
    #[error("`{kernel}` has {expected} parameters, and was given {given} arguments")]
    #[diagnostic(help("`Function::params` lists the parameters"))]
    ArgumentCount { kernel: Box<str>, expected: usize, given: usize },

    /// An argument is narrower or wider than its parameter. `index` counts from 0.
    #[error("parameter {index} of `{kernel}` has {expected} bytes, and its argument has {given}")]
    #[diagnostic(help("pass a value of the parameter's own type"))]
    ArgumentSize { kernel: Box<str>, index: usize, expected: usize, given: usize },

    /// A launch's grid, block, cluster or shared memory is beyond its limit.
    #[error("`{kernel}` cannot be launched: {reason}")]
    #[diagnostic(help("`Context::device` and `Function::attributes` give the limits"))]
    Shape { kernel: Box<str>, reason: String },

    /// A tensor map's layout breaks one of the hardware's rules.
    #[error("a tensor map cannot be made: {reason}")]
    #[diagnostic(help("axis 0 is the innermost, and strides count bytes"))]
    TensorMap { reason: String },

    /// Something that a graph cannot hold was asked for during a capture.
    #[error("{what} cannot be part of a graph")]
    #[diagnostic(help("do it before the capture, or between launches of the graph"))]
    Capturing { what: &'static str },

    /// A capture's stream was used after the capture.
    #[error("the stream belongs to a capture that has ended")]
    #[diagnostic(help("launch the graph on an ordinary stream, or start another capture"))]
    CaptureEnded,

    /// Another library is capturing a stream that is shared with it.
    #[error("another library is capturing this stream, and its graph cannot hold this work")]
    #[diagnostic(help(
        "allocate, wait and copy outside the capture. \
         A launch can go into it after `Stream::join_foreign_captures`"
    ))]
    ForeignCapture,

    /// Work would write to memory that was borrowed for reading.
    #[error("the buffer was borrowed only for reading")]
    #[diagnostic(help("borrow it mutably, or write to another buffer"))]
    ReadOnly,

    /// Borrowed memory was used after it had been given back.
    #[error("the buffer was borrowed, and has been given back")]
    #[diagnostic(help("use it only inside the borrow, or take it over for good"))]
    LoanEnded,

    /// A copy's source and destination share bytes.
    #[error("a copy's source and destination overlap")]
    #[diagnostic(help("copy by way of another buffer"))]
    Overlap,

    /// A copy, an argument or a tensor map reaches past the end of its buffer.
    #[error("{bytes} bytes at offset {offset} do not fit in a buffer of {len} bytes")]
    #[diagnostic(help("the offset and the size both count bytes"))]
    OutOfBounds { offset: usize, bytes: usize, len: usize },

    /// Two handles that must share a context do not.
    #[error("the {what} belongs to another GPU's context")]
    #[diagnostic(help(
        "make each stream, buffer, module and event from the context that it is used with"
    ))]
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
            Error::Call { status, .. }
            | Error::Fault { status, .. }
            | Error::Jit { status, .. }
            | Error::DriverMismatch { status } => Some(status),
            Error::StubLibrary => Some(Status::STUB_LIBRARY),
            Error::NoDevice => Some(Status::NO_DEVICE),
            _ => None,
        }
    }

    /// Whether a wait that ended so shows that the work is over: it finished, or can never run.
    pub(crate) fn is_over(waited: &Result<(), Error>) -> bool {
        matches!(waited, Ok(()) | Err(Error::Fault { .. }))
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

fn blame(kernels: &[String]) -> String {
    match kernels {
        [] => String::new(),
        [only] => format!("the GPU faulted, likely in `{only}`: "),
        [last, rest @ ..] => {
            format!("the GPU faulted, likely in `{last}` or else in `{}`: ", rest.join("`, `"))
        }
    }
}

impl std::error::Error for Status {}

impl miette::Diagnostic for Status {
    fn help(&self) -> Option<Box<dyn std::fmt::Display + '_>> {
        Some(Box::new(self.remedy()?))
    }
}
