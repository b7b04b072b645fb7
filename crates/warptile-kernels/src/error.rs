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
    /// An argument does not fit the call, or the other arguments.
    #[error("`{kernel}` needs `{argument}` to have {expected}, not {found}")]
    #[diagnostic(help("change `{argument}`, or pass a view of it"))]
    Shapes { kernel: &'static str, argument: &'static str, expected: String, found: String },

    /// Compiling or launching failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Launch(#[from] warptile::Error),
}

/// Checks the arguments of the call with this name.
#[derive(Clone, Copy)]
pub(crate) struct Check(pub &'static str);

impl Check {
    pub fn that(
        self,
        holds: bool,
        argument: &'static str,
        expected: impl fmt::Display,
        found: impl fmt::Debug,
    ) -> Result<()> {
        if holds {
            return Ok(());
        }
        let (expected, found) = (expected.to_string(), format!("{found:?}"));
        Err(Error::Shapes { kernel: self.0, argument, expected, found })
    }

    /// The sizes of a tensor that must have these `axes`.
    pub fn sizes<T: Element, const N: usize>(
        self,
        argument: &'static str,
        tensor: &Tensor<T>,
        axes: [&str; N],
    ) -> Result<[usize; N]> {
        let expected = fmt::from_fn(|f| write!(f, "shape [{}]", axes.join(", ")));
        self.that(tensor.shape().len() == N, argument, expected, tensor.shape())?;
        Ok(crate::views::last(tensor.shape()))
    }

    pub fn shape<T: Element>(
        self,
        argument: &'static str,
        tensor: &Tensor<T>,
        shape: &[usize],
    ) -> Result<()> {
        self.that(
            tensor.shape() == shape,
            argument,
            format_args!("shape {shape:?}"),
            tensor.shape(),
        )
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
