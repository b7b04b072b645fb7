//! The two compilers of tile kernels.

use std::fmt;
use std::str::FromStr;

/// What compiles a tile kernel for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Backend {
    /// warptile's own back end, which needs only the driver. It is written `native`.
    Native,
    /// NVIDIA's assembler. It is written `tileiras`.
    Tileiras,
}

/// Text that names no [`Backend`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("{0:?} is not a back end")]
#[diagnostic(help("choose `native` or `tileiras`"))]
pub struct ParseBackendError(String);

impl Backend {
    /// Both of them.
    pub const ALL: [Backend; 2] = [Backend::Native, Backend::Tileiras];

    /// How it is written.
    pub const fn name(self) -> &'static str {
        match self {
            Backend::Native => "native",
            Backend::Tileiras => "tileiras",
        }
    }

    /// The one that this is not.
    pub const fn other(self) -> Backend {
        Backend::ALL[1 - self as usize]
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = ParseBackendError;

    fn from_str(text: &str) -> Result<Backend, ParseBackendError> {
        let known = Backend::ALL.into_iter().find(|backend| backend.name() == text);
        known.ok_or_else(|| ParseBackendError(text.to_owned()))
    }
}
