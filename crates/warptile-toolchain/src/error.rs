//! What can go wrong, and how to mend it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warptile_target::{Arch, CudaVersion, Refusal};

use crate::releases::{PYTHON, releases};
use crate::search::OVERRIDE;
use crate::{Failure, RECOMMENDED};

/// Why an assembler could not be found, installed or run.
#[derive(Clone, Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// No working assembler is installed. `skipped` has the fault of each one that does not work.
    #[error("no Tile IR assembler (tileiras) was found")]
    #[diagnostic(help(
        "install one with `warptile toolchain install {RECOMMENDED}`, \
         or set {OVERRIDE} to the path of one"
    ))]
    NotFound {
        #[related]
        skipped: Vec<Error>,
    },

    /// The newest assembler that was found does not know the architecture.
    #[error("{refusal} (at {})", path.display())]
    #[diagnostic(forward(refusal))]
    TooOld { path: PathBuf, refusal: Refusal },

    /// The newest assembler that was found is older than any in the capability table.
    #[error("tileiras {version} is too old for any kernel (at {})", path.display())]
    #[diagnostic(help("install a newer one with `warptile toolchain install {RECOMMENDED}`"))]
    Obsolete { path: PathBuf, version: CudaVersion },

    /// No assembler at all knows the architecture.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Refused(Refusal),

    /// The assembler that `CUTILE_TILEIRAS_PATH` names cannot be used, and no other is tried.
    #[error("{OVERRIDE} names an assembler that cannot be used: {cause}")]
    #[diagnostic(help(
        "point it at another tileiras, \
         or unset it and run `warptile toolchain install {RECOMMENDED}`"
    ))]
    Overridden { cause: Box<Error> },

    /// The file did not answer `--version` as tileiras does.
    #[error("{} is not a working tileiras: {reason}", path.display())]
    #[diagnostic(help(
        "name the executable itself, or get one with `warptile toolchain install {RECOMMENDED}`"
    ))]
    NotAnAssembler { path: PathBuf, reason: String },

    /// The assembler ran and made no cubin. `output` is what it printed. After a crash, a hang or a
    /// failure of its code generator, `reproducer` is a folder with the input and a `run.sh`.
    #[error(
        "tileiras {version} could not compile for {arch}: {failure}{}{}",
        saved(reproducer.as_deref()),
        below(output)
    )]
    #[diagnostic(forward(failure))]
    Assemble {
        version: CudaVersion,
        arch: Arch,
        failure: Failure,
        output: String,
        reproducer: Option<PathBuf>,
    },

    /// There is no ptxas, or none new enough.
    #[error("no ptxas of CUDA {least} or later was found")]
    #[diagnostic(help("install one with `warptile toolchain install {}`", *least.max(&RECOMMENDED)))]
    NoPtxas { least: CudaVersion },

    /// No NVRTC could be loaded. `reason` is about the last that was tried.
    #[error("no NVRTC of CUDA 13.0 or later could be loaded: {reason}")]
    #[diagnostic(help(
        "install one with `warptile toolchain install --nvrtc {RECOMMENDED}`, \
         or set WARPTILE_NVRTC_PATH to the library"
    ))]
    NoNvrtc { reason: String },

    /// ptxas or NVRTC refused its input, crashed or hung. `output` is what it printed.
    #[error(
        "{tool} {version} could not compile for {target}: {outcome}{}{}",
        saved(reproducer.as_deref()),
        below(output)
    )]
    #[diagnostic(help("mend what it names, or try another release"))]
    Compile {
        tool: &'static str,
        version: CudaVersion,
        target: String,
        outcome: String,
        output: String,
        reproducer: Option<PathBuf>,
    },

    /// An environment variable holds something other than a number.
    #[error("{name} is {value:?}, which is not a whole number")]
    #[diagnostic(help("give digits with no unit, or unset it"))]
    Variable { name: &'static str, value: String },

    /// There are no packages for this release.
    #[error("there is no assembler {version} to install")]
    #[diagnostic(help("choose one of {}; {RECOMMENDED} is recommended", releases()))]
    UnknownRelease { version: CudaVersion },

    /// Python could not be started.
    #[error("could not run `{PYTHON}`, whose pip fetches NVIDIA's packages: {cause}")]
    #[diagnostic(help("install Python 3 with pip, and put it on PATH"))]
    NoPython { cause: Arc<io::Error> },

    /// pip failed. `output` is what it printed.
    #[error("pip could not install NVIDIA's packages of CUDA {version}{}", below(output))]
    #[diagnostic(help(
        "`{PYTHON} -m pip` must work (Debian's package is python3-pip) and reach an index, \
         and the cache needs 1 GB free; NVIDIA's packages are for Linux and Windows"
    ))]
    Pip { version: CudaVersion, output: String },

    /// The user has no home folder.
    #[error("there is no home folder to keep a cache in")]
    #[diagnostic(help("set WARPTILE_CACHE_DIR to a writable folder"))]
    NoCacheFolder,

    /// The operating system refused something.
    #[error("could not {action} {}: {cause}", path.display())]
    #[diagnostic(help(
        "check permissions and free space; \
         WARPTILE_CACHE_DIR moves the cache, and TMPDIR moves temporary files"
    ))]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
}

impl Error {
    /// Whether there is no assembler, or none new enough: the cases that installing one mends.
    pub fn is_unusable(&self) -> bool {
        match self {
            Error::NoPtxas { .. }
            | Error::NoNvrtc { .. }
            | Error::NotFound { .. }
            | Error::TooOld { .. }
            | Error::Obsolete { .. } => true,
            Error::Overridden { cause } => cause.is_unusable(),
            _ => false,
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io { action, path: path.to_owned(), cause: Arc::new(cause) }
    }
}

/// A tool's words, on lines of their own.
pub(crate) fn below(output: &str) -> String {
    if output.is_empty() { String::new() } else { format!("\n{output}") }
}

/// Where a reproducer is, as the end of a sentence.
pub(crate) fn saved(reproducer: Option<&Path>) -> String {
    reproducer.map_or(String::new(), |folder| format!("; a reproducer is in {}", folder.display()))
}
