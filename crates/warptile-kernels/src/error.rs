//! Why a kernel did not run.

use std::fmt;
use std::panic::Location;

use warptile::target::{Diagnostics, Located, Span};
use warptile::{Element, KernelError, Tensor};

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

/// Refuses an output that shares memory with another tensor, as a launch would, but by the names
/// that the caller knows.
#[track_caller]
pub(crate) fn require_apart<'a, T: Element, U: Element>(
    (name, output): (&'static str, &Tensor<T>),
    others: impl IntoIterator<Item = (&'static str, &'a Tensor<U>)>,
) -> Result<()> {
    let Some((other, _)) = others.into_iter().find(|(_, it)| output.overlaps(it)) else {
        return Ok(());
    };
    let error = Located::new(KernelError::Aliased { name, other }, Span::from(Location::caller()));
    Err(warptile::Error::from(Diagnostics::from(error)).into())
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&warptile::target::Plain(self), f)
    }
}
