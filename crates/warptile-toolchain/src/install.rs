//! Installing NVIDIA's wheels into the user's cache.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use warptile_target::CudaVersion;

use crate::releases::{PACKAGES, PYTHON, Release};
use crate::{Assembler, Error};

const WHEELS: &str = include_str!("wheels.txt");

/// Does what `python -m pip` does, but imports nothing from the working folder. That folder stays
/// pip's own, since its settings may hold relative paths.
const RUN_PIP: &str = "import sys; sys.path[:] = filter(None, sys.path); \
    import runpy; runpy.run_module('pip', run_name='__main__', alter_sys=True)";

/// Puts the assembler of CUDA `version` in the [cache](crate::cache_dir), unless a whole one is there.
///
/// It is fetched by pip, under pip's own settings, is checked against pinned hashes, and takes
/// about 400 MB. Other processes see all of it or none of it, and installs of one release take
/// turns.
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

/// Runs pip, and returns the folder in `work` that holds the packages.
fn fetch(work: &Path, version: CudaVersion, packages: Vec<String>) -> Result<PathBuf, Error> {
    let (target, requirements) = (work.join("packages"), work.join("requirements.txt"));
    let pinned: String = packages.iter().map(|package| with_hashes(package)).collect();
    fs::write(&requirements, pinned).map_err(Error::io("write", &requirements))?;
    let pip = Command::new(PYTHON)
        .args(["-c", RUN_PIP, "install", "--quiet", "--no-input", "--disable-pip-version-check"])
        .args([
            "--no-deps",
            "--no-user",
            "--only-binary=:all:",
            "--require-hashes",
            "--requirement",
        ])
        .arg(&requirements)
        .arg("--target")
        .arg(&target)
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

/// The lines of [`WHEELS`] for `package`, which is a name, `==` and a version.
fn with_hashes(package: &str) -> String {
    let lines = WHEELS.lines().skip_while(|line| line.split(' ').next() != Some(package));
    let entry: String = lines.take_while(|it| !it.is_empty()).flat_map(|it| [it, "\n"]).collect();
    assert!(!entry.is_empty(), "wheels.txt lists every package that can be installed");
    entry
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
