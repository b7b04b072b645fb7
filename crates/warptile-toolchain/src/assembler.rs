//! One installed assembler: where it is, and which release.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::time::Duration;

use warptile_target::{Arch, CudaVersion, Refusal, TileTarget};

use crate::error::below;
use crate::process::{Ended, Scratch};
use crate::{Digest, Error};

pub(crate) const VERSION_TIMEOUT: Duration = Duration::from_secs(60);

/// Where tileiras looks for libnvvm on Linux, below its root: in a toolkit, and in a wheel.
const LIBNVVM: [&str; 2] = ["nvvm/lib64/libnvvm.so", "lib/libnvvm.so.4"];

/// A `tileiras` executable that has run and told its version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assembler {
    path: PathBuf,
    version: CudaVersion,
    build: String,
}

impl Assembler {
    /// The assembler whose executable is at `path`. This runs it, to learn its version.
    pub fn at(path: impl AsRef<Path>) -> Result<Assembler, Error> {
        let given = path.as_ref();
        let refuse = |reason| Error::NotAnAssembler { path: given.to_owned(), reason };
        // tileiras looks for its parts beside its real file, and so does `tool`.
        let path = given.canonicalize().map_err(|error| refuse(error.to_string()))?;
        if path.is_dir() {
            return Err(refuse("it is a folder".to_owned()));
        }
        let Ended { status, output } = Scratch::new()?
            .run(&path, &["--version"], VERSION_TIMEOUT)
            .map_err(|error| refuse(error.to_string()))?;
        let fault = match (status, parse_version(&output, "Tile IR")) {
            (Some(status), Some((version, build))) if status.success() => {
                return Ok(Assembler { path, version, build: build.to_owned() });
            }
            (Some(status), _) if status.success() => "named no release of tileiras".to_owned(),
            (Some(status), _) => format!("failed ({status})"),
            (None, _) => format!("did not finish within {VERSION_TIMEOUT:?}"),
        };
        Err(refuse(format!("`--version` {fault}{}", below(&output))))
    }

    /// The CUDA release, such as 13.4.
    pub fn version(&self) -> CudaVersion {
        self.version
    }

    /// The full version, such as `13.4.92`.
    pub fn build(&self) -> &str {
        &self.build
    }

    /// The executable's absolute path, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Another tool of the same installation, such as `ptxas` or `tileirdisasm`, if it has it.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        Some(executable(self.path.parent()?, name)).filter(|path| path.is_file())
    }

    /// What tells this installation from any other, and from itself after a change: its build, and
    /// the place, size and time of tileiras, ptxas and libnvvm.
    pub fn identity(&self) -> Digest {
        let root = self.path.ancestors().nth(2).unwrap_or(&self.path);
        let parts = [self.path.clone()].into_iter().chain(self.tool("ptxas"));
        let stamps = parts.chain(LIBNVVM.map(|place| root.join(place))).map(|part| stamp(&part));
        Digest::of(&[self.build.as_bytes(), stamps.collect::<String>().as_bytes()])
    }

    /// What to compile for, to run on `arch` by way of this assembler.
    pub fn target(&self, arch: Arch) -> Result<TileTarget, Refusal> {
        TileTarget::new(arch, self.version)
    }

    /// The name of a part that the assembler needs, and that is not where it looks.
    pub fn missing_part(&self) -> Option<&'static str> {
        if self.tool("ptxas").is_none() {
            return Some("ptxas");
        }
        let root = self.path.parent()?.parent()?;
        let found = LIBNVVM.iter().any(|place| root.join(place).is_file());
        (cfg!(target_os = "linux") && !found).then_some("libnvvm")
    }
}

/// A file's place, size and time.
pub(crate) fn stamp(file: &Path) -> String {
    let facts = file.metadata().ok().map(|facts| (facts.len(), facts.modified().ok()));
    format!("{file:?} {facts:?}\n")
}

/// The path that the program `name` would have in `folder`.
pub(crate) fn executable(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}{EXE_SUFFIX}"))
}

/// Reads `release 13.4, V13.4.92`. All the tools print that, so the tool's title must match.
pub(crate) fn parse_version<'a>(output: &'a str, title: &str) -> Option<(CudaVersion, &'a str)> {
    let (_, rest) = output.split_once(title)?;
    let (release, rest) = rest.split_once("release ")?.1.split_once(", V")?;
    Some((release.parse().ok()?, rest.split_whitespace().next()?))
}
