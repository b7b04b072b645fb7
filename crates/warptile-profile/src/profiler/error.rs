//! Why a program could not be profiled.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use crate::{Profiled, TraceError};

/// Why a profiled run did not succeed. `partial` is the report of what it had captured by then.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum ProfileError {
    #[error("{variable} is set, so this is already inside a profiler")]
    #[diagnostic(help("use one profiler at a time, or unset the variable"))]
    Nested { variable: &'static str },

    #[error("{} is in the way, and is not from an earlier profile", path.display())]
    #[diagnostic(help("move it, or choose another output folder"))]
    Occupied { path: PathBuf },

    #[error("could not start `{program}`")]
    #[diagnostic(help("check its path, and that it is executable"))]
    Start { program: String, source: io::Error },

    #[error("could not start `{program}`")]
    #[diagnostic(help(
        "run `pip install nvidia-cutlass-dsl==4.6.0` (or 4.8.1) and put its run-iket on PATH, or use \
         warptile's own capture, which needs no tool"
    ))]
    NoRunIket { program: String, source: io::Error },

    #[error("`{program}` failed ({status})")]
    #[diagnostic(help("its own output, above, should say why"))]
    Failed { program: String, status: ExitStatus, partial: Option<Box<Profiled>> },

    /// `after` is the timeout, or `None` for an interrupt.
    #[error("`{program}` {}", after.map_or("was interrupted".into(), |after| format!("timed out after {after:?}, and was ended")))]
    #[diagnostic(help("give it less work, or a longer --timeout"))]
    Stopped { program: String, after: Option<Duration>, partial: Option<Box<Profiled>> },

    #[error("`{program}` succeeded, but wrote no trace")]
    #[diagnostic(help(
        "the program may have no annotations, or may have launched no thread-level kernel on a GPU"
    ))]
    NoTrace { program: String },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Trace(#[from] TraceError),
}

impl ProfileError {
    /// The report that was written although the program did not succeed.
    pub fn partial(&self) -> Option<&Profiled> {
        match self {
            ProfileError::Failed { partial, .. } | ProfileError::Stopped { partial, .. } => {
                partial.as_deref()
            }
            _ => None,
        }
    }
}
