//! The ways in which a run of the assembler fails.

use std::process::ExitStatus;
use std::time::Duration;

use warptile_target::{Arch, CudaVersion, Refusal};

use crate::{Assembler, RECOMMENDED};

/// Why the assembler made no cubin.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Failure {
    /// This release does not know the architecture.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Target(Box<Refusal>),

    /// Exit 1: it could not read the input, or does not know a flag.
    #[error("it refused its command line")]
    #[diagnostic(help("`warptile toolchain install {RECOMMENDED}` gets a release that is known"))]
    CommandLine,

    /// Exit 2: an option has a value that it refuses, or the output could not be written.
    #[error("it refused its options, or could not write its output")]
    #[diagnostic(help("check that the temporary folder (TMPDIR) has free space"))]
    Options,

    /// The bytecode is of a later release than the assembler.
    #[error("the bytecode is Tile IR {bytecode}, which is newer than it reads")]
    #[diagnostic(help(
        "write older bytecode, or get its assembler with `warptile toolchain install {bytecode}`"
    ))]
    BytecodeTooNew { bytecode: CudaVersion },

    /// Exit 3: the input is malformed, or the assembler's verifier refused it.
    #[error("the input is not valid Tile IR bytecode")]
    #[diagnostic(help("if warptile wrote the bytecode, report this as a bug in warptile"))]
    InvalidBytecode,

    /// Exit 5, naming something that the architecture lacks.
    #[error("the kernel uses something that this architecture lacks")]
    #[diagnostic(help("compile for a newer architecture, or write the kernel without it"))]
    Incompatible,

    /// Exit 5, from an installation that lacks a part which the assembler runs.
    #[error("its installation has no {missing}")]
    #[diagnostic(help("`warptile toolchain install {RECOMMENDED}` gets a whole one"))]
    Incomplete { missing: &'static str },

    /// Exit 5 for any other reason, which the assembler seldom gives.
    #[error("its code generator failed")]
    #[diagnostic(help(
        "try smaller tiles or another release, and check that ptxas and libnvvm are of its release"
    ))]
    Backend,

    /// A signal ended it, or it exited in a way that no known release does.
    #[error("it ended abnormally ({status})")]
    #[diagnostic(help(
        "this is a fault in NVIDIA's tool, or a lack of memory: try another release"
    ))]
    Crashed { status: ExitStatus },

    /// It was stopped, with every process that it had started.
    #[error("it did not finish within {limit:?}")]
    #[diagnostic(help(
        "try smaller tiles or another release, or allow more seconds in WARPTILE_TOOL_TIMEOUT"
    ))]
    TimedOut { limit: Duration },

    /// It reported success, and left no cubin, or only a part of one.
    #[error("it reported success, but wrote no whole cubin")]
    #[diagnostic(help("check that the temporary folder (TMPDIR) has free space"))]
    NoCubin,
}

impl Failure {
    /// Whether the fault is in NVIDIA's tool, so that its makers would want the input.
    pub(crate) fn is_the_tools(&self) -> bool {
        matches!(self, Failure::Crashed { .. } | Failure::TimedOut { .. } | Failure::Backend)
    }

    /// Reads the exit of a run that was given `bytecode` and `arch`, and printed `output`.
    pub(crate) fn diagnose(
        assembler: &Assembler,
        bytecode: &[u8],
        arch: Arch,
        status: ExitStatus,
        output: &str,
    ) -> Failure {
        let too_new = release_of(bytecode).filter(|release| *release > assembler.version());
        match (status.code(), assembler.target(arch), too_new) {
            (Some(1 | 2), Err(refusal), _) => Failure::Target(Box::new(refusal)),
            // 13.2 exits with 2 for newer bytecode, and blames the architecture.
            (Some(2 | 3), _, Some(bytecode)) => Failure::BytecodeTooNew { bytecode },
            (Some(1), ..) => Failure::CommandLine,
            (Some(2), ..) => Failure::Options,
            (Some(3), ..) => Failure::InvalidBytecode,
            (Some(5), ..) if output.contains("Incompatibility with") => Failure::Incompatible,
            (Some(5), ..) => match assembler.missing_part() {
                Some(missing) => Failure::Incomplete { missing },
                None => Failure::Backend,
            },
            _ => Failure::Crashed { status },
        }
    }
}

/// The version in a bytecode file's header.
fn release_of(bytecode: &[u8]) -> Option<CudaVersion> {
    let [major, minor] = *bytecode.strip_prefix(b"\x7fTileIR\0")?.first_chunk()?;
    Some(CudaVersion::new(major.into(), minor.into()))
}
