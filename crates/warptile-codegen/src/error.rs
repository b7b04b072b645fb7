//! Why a kernel is refused.

use warptile_dtype::ScalarType;
use warptile_ptx::Target;
use warptile_target::Located;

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

    #[error("`{conversion}` cannot print {ty}")]
    #[diagnostic(help("use a conversion such as `%d` for integers, and `%f` for floats"))]
    Format { conversion: String, ty: ScalarType },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Threads(#[from] warptile_simt::Error),
}

/// Every fault that was found, each at its place in the source.
pub type Faults = warptile_target::Diagnostics<Error>;

/// The same faults as this crate's.
pub(crate) fn from_threads(faults: warptile_simt::Faults) -> Faults {
    let own = faults
        .all()
        .iter()
        .map(|fault| Located::new(fault.cause().clone().into(), fault.span().cloned()));
    Faults::check(own.collect()).expect_err("there is at least one")
}
