//! Choosing among the assemblers on this machine.

use std::env;
use std::path::PathBuf;

use warptile_target::{Arch, CudaVersion, Refusal, TileTarget};

use crate::assembler::executable;
use crate::cache::path_variable;
use crate::releases::cached_executables;
use crate::{Assembler, Error, RECOMMENDED};

/// The variable that names the one assembler to use.
pub(crate) const OVERRIDE: &str = "CUTILE_TILEIRAS_PATH";

const ROOT_VARIABLES: [&str; 3] = ["CUDA_ROOT", "CUDA_HOME", "CUDA_PATH"];
const USUAL_ROOTS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

impl Assembler {
    /// The first assembler of [`Assembler::search`] that knows `arch`. With `None`, the first that
    /// reads warptile's bytecode.
    pub fn find(arch: Option<Arch>) -> Result<Assembler, Error> {
        if let Some(arch) = arch
            && let Err(refusal @ Refusal::UnknownArch { .. }) = TileTarget::new(arch, RECOMMENDED)
        {
            return Err(Error::Refused(refusal));
        }
        if let Some(path) = path_variable(OVERRIDE) {
            let chosen = Assembler::at(path).and_then(|only| only.check(arch).map(|()| only));
            return chosen.map_err(overridden);
        }
        let (mut too_old, mut skipped) = (Vec::new(), Vec::new());
        for found in Assembler::search() {
            match found {
                Ok(assembler) => match assembler.check(arch) {
                    Ok(()) => return Ok(assembler),
                    Err(error) => too_old.push((assembler.version(), error)),
                },
                // Not the candidate's fault, so the next would fare no better.
                Err(error @ Error::Io { .. }) => return Err(error),
                Err(error) => skipped.push(error),
            }
        }
        let newest = too_old.into_iter().max_by_key(|(version, _)| *version);
        Err(newest.map_or(Error::NotFound { skipped }, |(_, error)| error))
    }

    /// Every assembler on this machine, or why it does not work, in order of preference. Each is
    /// run only when the iterator reaches it.
    ///
    /// If `CUTILE_TILEIRAS_PATH` is set, that file is the only one. Otherwise the order is:
    ///
    /// 1. warptile's cache: the [`RECOMMENDED`] release, then the others from the newest;
    /// 2. the folders of `PATH`;
    /// 3. `bin` under `CUDA_ROOT`, `CUDA_HOME`, `CUDA_PATH`, `/usr/local/cuda` and `/opt/cuda`.
    pub fn search() -> impl Iterator<Item = Result<Assembler, Error>> {
        let only = path_variable(OVERRIDE);
        let others = if only.is_some() { Vec::new() } else { candidates("tileiras") };
        let only = only.into_iter().map(|path| Assembler::at(path).map_err(overridden));
        only.chain(others.into_iter().map(Assembler::at))
    }

    fn check(&self, arch: Option<Arch>) -> Result<(), Error> {
        let (path, version) = (self.path().to_owned(), self.version());
        match arch.map(|arch| self.target(arch)) {
            Some(Err(refusal)) => Err(Error::TooOld { path, refusal }),
            _ if version < CudaVersion::ASSEMBLERS[0] => Err(Error::Obsolete { path, version }),
            _ => Ok(()),
        }
    }
}

fn overridden(cause: Error) -> Error {
    match cause {
        Error::Io { .. } => cause,
        _ => Error::Overridden { cause: Box::new(cause) },
    }
}

/// The toolkits that the environment names, and the usual ones.
pub(crate) fn roots() -> impl Iterator<Item = PathBuf> {
    ROOT_VARIABLES.into_iter().filter_map(path_variable).chain(USUAL_ROOTS.map(PathBuf::from))
}

/// The files that might be the tool `name`, each once.
pub(crate) fn candidates(name: &str) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let cached =
        cached_executables().into_iter().filter_map(|file| Some(file.parent()?.to_owned()));
    let folders = cached
        .chain(env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty()))
        .chain(roots().map(|root| root.join("bin")));
    let (mut files, mut seen) = (Vec::new(), Vec::new());
    for file in folders.map(|folder| executable(&folder, name)) {
        if let Ok(real) = file.canonicalize()
            && real.is_file()
            && !seen.contains(&real)
        {
            seen.push(real);
            files.push(file);
        }
    }
    files
}
