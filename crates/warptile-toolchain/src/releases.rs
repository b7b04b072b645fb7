//! The releases that can be installed, and where each lies in the user's cache.

use std::path::{Path, PathBuf};

use warptile_target::CudaVersion;

use crate::assembler::executable;
use crate::{Assembler, Error, cache_dir};

/// The release to install when there is no reason to want another.
pub const RECOMMENDED: CudaVersion = CudaVersion::V13_4;

pub(crate) const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// The assembler, ptxas and libnvvm. Parts of different releases do not work together.
pub(crate) const PACKAGES: [&str; 3] = ["nvidia-cuda-tileiras", "nvidia-cuda-nvcc", "nvidia-nvvm"];

pub(crate) struct Release {
    version: CudaVersion,
    /// The version of each of [`PACKAGES`].
    pub pins: [&'static str; PACKAGES.len()],
}

const RELEASES: [Release; CudaVersion::ASSEMBLERS.len()] = [
    Release { version: CudaVersion::V13_2, pins: ["13.2.86", "13.2.86", "13.2.86"] },
    Release { version: CudaVersion::V13_3, pins: ["13.3.36", "13.3.73", "13.3.73"] },
    Release { version: CudaVersion::V13_4, pins: ["13.4.92", "13.4.92", "13.4.92"] },
    Release { version: CudaVersion::V13_5, pins: ["13.5.37", "13.5.37", "13.5.37"] },
];

/// The assemblers that `install` has put in the cache, oldest first.
pub fn installed() -> Vec<Assembler> {
    RELEASES.iter().filter_map(Release::installed).collect()
}

impl Assembler {
    /// The assembler of CUDA `version`, if `install` has put it in the cache and it is whole.
    pub fn installed(version: CudaVersion) -> Option<Assembler> {
        Release::of(version)?.installed()
    }
}

impl Release {
    pub fn of(version: CudaVersion) -> Option<&'static Release> {
        RELEASES.iter().find(|release| release.version == version)
    }

    pub fn home(&self) -> Result<PathBuf, Error> {
        Ok(cache_dir()?.join("toolchains").join(self.pins[0]))
    }

    fn installed(&self) -> Option<Assembler> {
        self.check(&self.home().ok()?).ok()
    }

    /// The assembler in the pip target `folder`, if it runs, is of this release and is whole.
    pub fn check(&self, folder: &Path) -> Result<Assembler, Error> {
        let assembler = Assembler::at(executable_in(folder))?;
        let reason = match assembler.missing_part() {
            Some(part) => format!("its installation has no {part}"),
            None if assembler.version() == self.version => return Ok(assembler),
            None => format!("it is release {}, not {}", assembler.version(), self.version),
        };
        Err(Error::NotAnAssembler { path: assembler.path().to_owned(), reason })
    }
}

/// Where each release's assembler would be in the cache: the recommended, then from the newest.
pub(crate) fn cached_executables() -> Vec<PathBuf> {
    let (recommended, others): (Vec<&Release>, _) =
        RELEASES.iter().rev().partition(|release| release.version == RECOMMENDED);
    recommended
        .iter()
        .chain(&others)
        .filter_map(|release| Some(executable_in(&release.home().ok()?)))
        .collect()
}

/// The releases that can be installed, as a list in a sentence.
pub(crate) fn releases() -> String {
    RELEASES.map(|release| release.version.to_string()).join(", ")
}

fn executable_in(pip_target: &Path) -> PathBuf {
    executable(&pip_target.join("nvidia/cu13/bin"), "tileiras")
}
