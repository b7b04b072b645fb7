//! Why a kernel did not run.

use std::fmt;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a kernel did not run. `Debug` prints the remedy too, so returning it from `main` is enough.
#[derive(thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the message says what the fields are")]
pub enum Error {
    /// The tensors do not fit each other.
    #[error("`{kernel}` takes {expected}, not {found}")]
    #[diagnostic(help("change the tensors' shapes, or pass views of them"))]
    Shapes { kernel: &'static str, expected: &'static str, found: String },

    /// Compiling or launching failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Launch(#[from] warptile::Error),
}

impl Error {
    pub(crate) fn shapes(
        kernel: &'static str,
        expected: &'static str,
        found: &[&[usize]],
    ) -> Error {
        let found: Vec<String> = found.iter().map(|shape| format!("{shape:?}")).collect();
        Error::Shapes { kernel, expected, found: found.join(", ") }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&warptile::target::Plain(self), f)
    }
}
