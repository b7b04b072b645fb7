//! Why a kernel is refused.

use warptile_ptx::Target;

/// Something that this back end cannot compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum Error {
    #[error("the native back end cannot compile {what}")]
    #[diagnostic(help("compile this kernel with tileiras"))]
    Unsupported { what: String },

    #[error("this tile gives each thread {elements} elements, and the limit is {limit}")]
    #[diagnostic(help("use smaller tiles, and a loop or a larger grid"))]
    TileTooLarge { elements: usize, limit: usize },

    #[error("the kernel needs {bytes} bytes of shared memory, and {target} has {limit}")]
    #[diagnostic(help("use smaller tiles, or allocate less"))]
    TooMuchShared { bytes: u64, limit: u32, target: Target },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Threads(#[from] warptile_simt::Error),
}

/// Every fault that was found, each at its place in the source.
pub type Faults = warptile_target::Diagnostics<Error>;
