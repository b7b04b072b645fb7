//! Installing NVIDIA's wheels into the user's cache.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use warptile_target::CudaVersion;

use crate::assembler::executable;
use crate::{Assembler, Error, cache_dir};

/// The release to install when there is no reason to want another.
pub const RECOMMENDED: CudaVersion = CudaVersion::V13_4;

pub(crate) const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// The assembler, ptxas and libnvvm. Parts of different releases do not work together.
const PACKAGES: [&str; 3] = ["nvidia-cuda-tileiras", "nvidia-cuda-nvcc", "nvidia-nvvm"];

struct Release {
    version: CudaVersion,
    /// The version of each of [`PACKAGES`].
    pins: [&'static str; PACKAGES.len()],
}

const RELEASES: [Release; CudaVersion::ASSEMBLERS.len()] = [
    Release { version: CudaVersion::V13_2, pins: ["13.2.86", "13.2.86", "13.2.86"] },
    Release { version: CudaVersion::V13_3, pins: ["13.3.36", "13.3.73", "13.3.73"] },
    Release { version: CudaVersion::V13_4, pins: ["13.4.92", "13.4.92", "13.4.92"] },
    Release { version: CudaVersion::V13_5, pins: ["13.5.37", "13.5.37", "13.5.37"] },
];

/// Puts the assembler of CUDA `version` in the [cache](cache_dir), unless a whole one is there.
///
/// It is fetched by pip, under pip's own settings, and takes about 400 MB. Other processes see
/// all of it or none of it, and installs of one release take turns.
pub fn install(version: CudaVersion) -> Result<Assembler, Error> {
    let release = Release::of(version).ok_or(Error::UnknownRelease { version })?;
    let packages = PACKAGES.iter().zip(release.pins).map(|(name, pin)| format!("{name}=={pin}"));
    install_once(&release.home()?, version, packages.collect(), &|folder| release.check(folder))
}

/// Has pip put `packages` in `home`, unless what is there passes `check`.
pub(crate) fn install_once<T>(
    home: &Path,
    version: CudaVersion,
    packages: Vec<String>,
    check: &dyn Fn(&Path) -> Result<T, Error>,
) -> Result<T, Error> {
    if let Ok(tool) = check(home) {
        return Ok(tool);
    }
    let _span = tracing::info_span!("install", %version).entered();
    let _turn = take_turn(&home.with_added_extension("lock"))?;
    if let Ok(tool) = check(home) {
        return Ok(tool);
    }

    // Whatever is in `partial` now was left by an install that was interrupted. That one's pip may
    // still be running, so this one works under a new name.
    let partial = home.with_added_extension("partial");
    let _ = fs::remove_dir_all(&partial);
    let work = fs::create_dir_all(&partial)
        .and_then(|()| tempfile::tempdir_in(&partial))
        .map_err(Error::io("make a folder in", &partial))?;
    let result = fetch(work.path(), version, packages).and_then(|fetched| {
        check(&fetched)?;
        replace(&fetched, home, &work.path().join("damaged")).map_err(Error::io("create", home))
    });
    let _ = fs::remove_dir_all(&partial);
    result.and_then(|()| check(home))
}

/// The assemblers that [`install`] has put in the cache, oldest first.
pub fn installed() -> Vec<Assembler> {
    RELEASES.iter().filter_map(Release::installed).collect()
}

impl Assembler {
    /// The assembler of CUDA `version`, if [`install`] has put it in the cache and it is whole.
    pub fn installed(version: CudaVersion) -> Option<Assembler> {
        Release::of(version)?.installed()
    }
}

impl Release {
    fn of(version: CudaVersion) -> Option<&'static Release> {
        RELEASES.iter().find(|release| release.version == version)
    }

    fn home(&self) -> Result<PathBuf, Error> {
        Ok(cache_dir()?.join("toolchains").join(self.pins[0]))
    }

    fn installed(&self) -> Option<Assembler> {
        self.check(&self.home().ok()?).ok()
    }

    /// The assembler in the pip target `folder`, if it runs, is of this release and is whole.
    fn check(&self, folder: &Path) -> Result<Assembler, Error> {
        let assembler = Assembler::at(executable_in(folder))?;
        let reason = match assembler.missing_part() {
            Some(part) => format!("its installation has no {part}"),
            None if assembler.version() == self.version => return Ok(assembler),
            None => format!("it is release {}, not {}", assembler.version(), self.version),
        };
        Err(Error::NotAnAssembler { path: assembler.path().to_owned(), reason })
    }
}

/// Runs pip, and returns the folder in `work` that holds the packages.
fn fetch(work: &Path, version: CudaVersion, packages: Vec<String>) -> Result<PathBuf, Error> {
    let target = work.join("packages");
    let pip = Command::new(PYTHON)
        .args(["-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check"])
        .args(["--no-deps", "--no-user", "--only-binary=:all:", "--target"])
        .arg(&target)
        .args(packages)
        // pip unpacks in the temporary folder, which is often too small for these.
        .env("TMPDIR", work)
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| Error::NoPython { cause: Arc::new(cause) })?;
    if !pip.status.success() {
        let output = String::from_utf8_lossy(&[pip.stdout, pip.stderr].concat()).trim().into();
        return Err(Error::Pip { version, output });
    }
    Ok(target)
}

/// Where each release's assembler would be in the cache: the recommended, then from the newest.
pub(crate) fn cached_executables() -> Vec<PathBuf> {
    let mut releases: Vec<&Release> = RELEASES.iter().rev().collect();
    releases.sort_by_key(|release| release.version != RECOMMENDED);
    releases.iter().filter_map(|release| Some(executable_in(&release.home().ok()?))).collect()
}

/// The releases that can be installed, as a list in a sentence.
pub(crate) fn releases() -> String {
    RELEASES.map(|release| release.version.to_string()).join(", ")
}

fn executable_in(pip_target: &Path) -> PathBuf {
    executable(&pip_target.join("nvidia/cu13/bin"), "tileiras")
}

/// Waits for the lock at `path`. The system releases it with the file, even if the process dies.
fn take_turn(path: &Path) -> Result<File, Error> {
    let lock = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::create(path)?;
        file.lock().map(|()| file)
    };
    lock().map_err(Error::io("lock", path))
}

/// Renames `new` to `home`, first moving anything that is there to `aside`.
fn replace(new: &Path, home: &Path, aside: &Path) -> io::Result<()> {
    match fs::rename(home, aside) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => fs::rename(new, home),
    }
}
