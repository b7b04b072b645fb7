//! Everything that can go wrong between a launcher and a result.

use std::fmt;

use warptile_target::{Diagnostics, Located, Plain, Refusal, Span};

use crate::{BundleError, KernelError, TensorError};

/// A result whose error is warptile's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! errors {
    ($($(#[$doc:meta])* $variant:ident($cause:ty) $(if $feature:literal)?,)*) => {
        /// Why an operation failed.
        ///
        /// It is a [`miette::Diagnostic`], with the source line and the remedy. `Debug` prints those
        /// too, so returning it from `main` is enough.
        #[derive(thiserror::Error, miette::Diagnostic)]
        #[non_exhaustive]
        pub enum Error {$(
            $(#[$doc])*
            $(#[cfg(feature = $feature)])?
            #[error(transparent)]
            #[diagnostic(transparent)]
            $variant(#[from] $cause),
        )*}
    };
}

errors! {
    /// A mistake in a kernel or in its arguments.
    Kernel(Diagnostics<KernelError>),
    /// A tensor that cannot be made or used.
    Tensor(Located<TensorError>),
    /// Something that the GPU or its assembler does not allow.
    Target(Diagnostics<Refusal>),
    /// Something in a thread-level kernel that the GPU does not allow.
    Threads(warptile_simt::Faults),
    /// A tile kernel that the native back end cannot compile.
    Native(warptile_codegen::Faults),
    /// `WARPTILE_BACKEND` names no back end.
    Backend(warptile_target::ParseBackendError),
    /// Something that the selected bytecode cannot hold.
    Encode(Diagnostics<warptile_bytecode::EncodeError>),
    /// The assembler is missing, too old, or failed.
    Toolchain(warptile_toolchain::Error),
    /// A bundle that cannot be read, or that lacks a kernel where there is no assembler.
    Bundle(BundleError),
    /// A space with no candidate to choose.
    Tune(Located<crate::TuneError>) if "tune",
    /// A profiler's environment is wrong, or a capture cannot be written.
    Recording(crate::RecordingError),
    /// The driver is missing, or the GPU failed. A kernel's panic shows here, at the next wait.
    Driver(warptile_driver::Error),
    /// A kernel panicked on the interpreter, or failed one of its checks.
    Interpreter(warptile_interp::Report),
    /// A thread-level kernel panicked on the CPU, or failed one of the simulator's checks.
    Simulator(warptile_sim::Report),
}

impl Error {
    /// The user's line, if the error has one.
    pub fn span(&self) -> Option<&Span> {
        match self {
            Error::Kernel(errors) => errors.first().span(),
            Error::Tensor(error) => error.span(),
            #[cfg(feature = "tune")]
            Error::Tune(error) => error.span(),
            Error::Target(errors) => errors.first().span(),
            Error::Threads(errors) => errors.first().span(),
            Error::Native(errors) => errors.first().span(),
            Error::Encode(errors) => errors.first().span(),
            Error::Interpreter(report) => report.span(),
            Error::Simulator(report) => report.span(),
            Error::Backend(_)
            | Error::Toolchain(_)
            | Error::Bundle(_)
            | Error::Recording(_)
            | Error::Driver(_) => None,
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        Error::Target(Located::new(refusal, None).into())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Plain(self), f)
    }
}
