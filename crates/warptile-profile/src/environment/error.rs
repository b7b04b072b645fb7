//! Why a profiler's environment is refused.

use std::path::PathBuf;

use warptile_target::CudaVersion;

use super::Release;

const RERUN: &str = "start the program with `warptile profile`, or unset the variable";

/// A profiler's environment that is wrong or half set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum EnvironmentError {
    #[error("{set} is set, as run-iket sets it, but {missing} is not")]
    #[diagnostic(help("{RERUN}"))]
    HalfSet { set: &'static str, missing: &'static str },

    #[error("{first} and {second} are both set, so one profiler runs inside another")]
    #[diagnostic(help("use one profiler at a time, and unset the other's variable"))]
    Nested { first: &'static str, second: &'static str },

    #[error("{} is set, as run-iket {release} sets it, but CUDA_INJECTION64_PATH names {}, {reason}", release.variable(), path.display())]
    #[diagnostic(help(
        "use the run-iket that `pip install nvidia-cutlass-dsl-libs-base==4.6.0` or `==4.8.1` gives"
    ))]
    Library { release: Release, path: PathBuf, reason: String },

    #[error("{variable} names {}, {reason}", path.display())]
    #[diagnostic(help("{RERUN}"))]
    Config { variable: &'static str, path: PathBuf, reason: String },

    #[error("{variable} must be a whole number, not {found:?}")]
    #[diagnostic(help("{RERUN}"))]
    Number { variable: &'static str, found: String },

    #[error("IKET through CUDA C++ needs NVRTC {}, and {} is NVRTC {found}", Release::NVRTC, path.display())]
    #[diagnostic(help(
        "run `pip install nvidia-cuda-nvrtc==13.2.78` and name its library in WARPTILE_NVRTC_PATH, \
         or compile the kernel as PTX"
    ))]
    Nvrtc { found: CudaVersion, path: PathBuf },
}
