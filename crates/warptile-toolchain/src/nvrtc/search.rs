//! Finding and installing NVRTC.

use std::path::{Path, PathBuf};

use warptile_target::CudaVersion;

use super::Nvrtc;
use crate::cache::path_variable;
use crate::search::roots;
use crate::{Error, cache_dir};

/// The library's name, and the folders of a toolkit or a wheel that may hold it.
const LIBRARY: &str = if cfg!(windows) { "nvrtc64_130_0.dll" } else { "libnvrtc.so.13" };
const FOLDERS: &[&str] = if cfg!(windows) { &["bin/x64", "bin/x86_64"] } else { &["lib64", "lib"] };

/// The version of NVIDIA's package for each release that can be installed, best first.
const PINS: [(CudaVersion, &str); 5] = [
    (CudaVersion::V13_4, "13.4.92"),
    (CudaVersion::V13_5, "13.5.37"),
    (CudaVersion::V13_3, "13.3.33"),
    (CudaVersion::V13_2, "13.2.78"),
    (CudaVersion::new(13, 0), "13.0.88"),
];

fn in_root(root: &Path) -> Option<PathBuf> {
    FOLDERS.iter().map(|folder| root.join(folder).join(LIBRARY)).find(|file| file.is_file())
}

fn home(pin: &str) -> Result<PathBuf, Error> {
    Ok(cache_dir()?.join("toolchains").join(format!("nvrtc-{pin}")))
}

fn in_home(home: &Path) -> Result<PathBuf, Error> {
    in_root(&home.join("nvidia/cu13"))
        .ok_or_else(|| Error::NoNvrtc { reason: format!("{} has no {LIBRARY}", home.display()) })
}

impl Nvrtc {
    /// The library that `WARPTILE_NVRTC_PATH` names. If that is not set: the first in warptile's
    /// cache, in a toolkit where [`Assembler::search`](crate::Assembler::search) looks, or where the
    /// system looks for libraries.
    pub fn find() -> Result<Nvrtc, Error> {
        let cached = || PINS.iter().find_map(|(_, pin)| in_home(&home(pin).ok()?).ok());
        let path = path_variable("WARPTILE_NVRTC_PATH")
            .or_else(cached)
            .or_else(|| roots().find_map(|root| in_root(&root)));
        // SAFETY: Whoever set up this machine put NVIDIA's library there, as with the driver.
        unsafe { Nvrtc::at(path.unwrap_or_else(|| LIBRARY.into())) }
    }

    /// As [`find`](Self::find), but of those in the cache it takes `version` first.
    pub fn find_preferring(version: CudaVersion) -> Result<Nvrtc, Error> {
        let cached =
            path_variable("WARPTILE_NVRTC_PATH").is_none().then(|| Nvrtc::installed(version));
        cached.flatten().map_or_else(Nvrtc::find, Ok)
    }

    /// Puts the NVRTC of CUDA `version` in the cache as [`install`](crate::install) does, and loads it.
    #[cfg(feature = "install")]
    pub fn install(version: CudaVersion) -> Result<Nvrtc, Error> {
        let pin = PINS
            .iter()
            .find(|(known, _)| *known == version)
            .ok_or(Error::UnknownRelease { version })?
            .1;
        let path = crate::install::install_once(
            &home(pin)?,
            version,
            vec![format!("nvidia-cuda-nvrtc=={pin}")],
            &in_home,
        )?;
        // SAFETY: It came from NVIDIA's own package.
        unsafe { Nvrtc::at(path) }
    }

    /// The NVRTC of CUDA `version`, if `install` has put it in the cache.
    pub fn installed(version: CudaVersion) -> Option<Nvrtc> {
        let (_, pin) = PINS.iter().find(|(known, _)| *known == version)?;
        // SAFETY: It came from NVIDIA's own package.
        unsafe { Nvrtc::at(in_home(&home(pin).ok()?).ok()?) }.ok()
    }
}
