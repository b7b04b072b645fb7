//! The two version axes: the release of NVIDIA's tools, and the layout of a bytecode file.

use std::fmt;
use std::str::FromStr;

/// A CUDA release, such as 13.4: the version of an assembler or of a driver's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaVersion {
    /// 13 in 13.4.
    pub major: u32,
    /// 4 in 13.4.
    pub minor: u32,
}

impl CudaVersion {
    /// CUDA 13.2.
    pub const V13_2: Self = Self::new(13, 2);
    /// CUDA 13.3.
    pub const V13_3: Self = Self::new(13, 3);
    /// CUDA 13.4.
    pub const V13_4: Self = Self::new(13, 4);
    /// CUDA 13.5.
    pub const V13_5: Self = Self::new(13, 5);

    /// The releases of `tileiras` that the capability table was measured on, oldest first.
    /// A newer one is taken to allow what the last of these does.
    pub const ASSEMBLERS: &[Self] = &[Self::V13_2, Self::V13_3, Self::V13_4, Self::V13_5];

    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

/// A layout of Tile IR bytecode. It decides which opcodes, types and fields a file can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum BytecodeVersion {
    /// Tile IR 13.1.
    V13_1 = 1,
    /// Tile IR 13.2.
    V13_2 = 2,
    /// Tile IR 13.3.
    V13_3 = 3,
    /// Tile IR 13.4.
    V13_4 = 4,
    /// Tile IR 13.5.
    V13_5 = 5,
}

impl BytecodeVersion {
    /// Every version that warptile reads and writes, oldest first.
    pub const ALL: &[Self] = &[Self::V13_1, Self::V13_2, Self::V13_3, Self::V13_4, Self::V13_5];

    /// The release that introduced this layout.
    pub const fn release(self) -> CudaVersion {
        CudaVersion::new(13, self as u32)
    }

    /// The layout that `release` introduced, if warptile knows it.
    pub fn from_release(release: CudaVersion) -> Option<Self> {
        Self::ALL.iter().copied().find(|version| version.release() == release)
    }

    /// The newest layout that both warptile and `assembler` know.
    pub fn newest_for(assembler: CudaVersion) -> Option<Self> {
        Self::ALL.iter().copied().rfind(|version| version.release() <= assembler)
    }
}

impl fmt::Display for BytecodeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.release().fmt(f)
    }
}

/// Text that does not name a version.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("`{0}` is not a CUDA release")]
#[diagnostic(help("write the major and minor version, such as 13.4"))]
pub struct ParseVersionError(String);

impl FromStr for CudaVersion {
    type Err = ParseVersionError;

    fn from_str(text: &str) -> Result<Self, ParseVersionError> {
        text.split_once('.')
            .and_then(|(major, minor)| Some(Self::new(major.parse().ok()?, minor.parse().ok()?)))
            .ok_or_else(|| ParseVersionError(text.to_owned()))
    }
}
