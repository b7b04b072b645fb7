//! Versions of the PTX instruction set.

use std::fmt;
use std::str::FromStr;

use warptile_target::CudaVersion;

use crate::Error;

/// The last minor version of each major version, from 1 on.
const LAST_MINOR: [u8; 9] = [5, 3, 2, 3, 1, 5, 8, 8, 5];

/// A version of the PTX ISA: what a module's `.version` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IsaVersion {
    major: u8,
    minor: u8,
}

impl IsaVersion {
    /// The first version that has `sm_75`. The table dates nothing earlier than this.
    pub const OLDEST: Self = Self::of(6, 3);
    /// The newest version that the table describes.
    pub const NEWEST: Self = Self::of(LAST_MINOR.len() as u8, LAST_MINOR[LAST_MINOR.len() - 1]);

    pub(crate) const fn of(major: u8, minor: u8) -> Self {
        Self { major, minor }
    }

    /// Every version up to [`Self::NEWEST`], oldest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        (1..=Self::NEWEST.major).flat_map(|major| {
            (0..=LAST_MINOR[usize::from(major) - 1]).map(move |minor| Self::of(major, minor))
        })
    }

    /// The first CUDA release that reads it, and no earlier than 12.4.
    pub fn first_release(self) -> CudaVersion {
        let Self { major, minor } = self.max(Self::of(8, 4));
        // CUDA 12.6 brought no new version.
        let skipped = u32::from(major == 8 && minor > 5);
        CudaVersion::new(u32::from(major) + 4, u32::from(minor) + skipped)
    }

    /// The newest version that the `ptxas` or the driver of a CUDA release reads.
    /// Releases before CUDA 12.4 give `None`.
    pub fn newest_for(release: CudaVersion) -> Option<Self> {
        Self::all().rfind(|version| version.first_release() <= release)
    }
}

impl fmt::Display for IsaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for IsaVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.split_once('.')
            .and_then(|(major, minor)| Some(Self::of(major.parse().ok()?, minor.parse().ok()?)))
            .filter(|version| Self::all().any(|known| known == *version))
            .ok_or_else(|| Error::UnknownVersion { text: text.to_owned() })
    }
}
