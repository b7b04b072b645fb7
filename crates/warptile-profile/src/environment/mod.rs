//! Which profiler started this process, if any did.

mod error;

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde_json::Value;
use warptile_iket::capture::Limits;
use warptile_target::CudaVersion;

pub use self::error::EnvironmentError;
use self::error::EnvironmentError as Error;

const INJECTION: &str = "CUDA_INJECTION64_PATH";
pub(crate) const FOLDER: &str = "WARPTILE_CAPTURE_DIR";
pub(crate) const EVENTS: &str = "WARPTILE_CAPTURE_EVENTS";
pub(crate) const BYTES: &str = "WARPTILE_CAPTURE_BYTES";

/// run-iket's configuration has a few hundred bytes.
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// A release of `run-iket` that warptile is tested with. It displays as its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Release {
    /// That of CUTLASS DSL 4.6.0, the locked contract.
    V4_6_0,
    /// That of CUTLASS DSL 4.8.1.
    V4_8_1,
}

impl Release {
    /// Every one.
    pub const ALL: &[Release] = &[Release::V4_6_0, Release::V4_8_1];

    /// The NVRTC that compiles placeholders in CUDA C++, for either release.
    pub const NVRTC: CudaVersion = CudaVersion::V13_2;

    /// Refuses any NVRTC but that one. `path` is where it was found.
    pub fn check_nvrtc(found: CudaVersion, path: &Path) -> Result<(), Error> {
        if found == Release::NVRTC {
            Ok(())
        } else {
            Err(Error::Nvrtc { found, path: path.to_owned() })
        }
    }

    /// Its version, the variable that names its configuration, and the library that it injects.
    fn row(self) -> [&'static str; 3] {
        match self {
            Release::V4_6_0 => ["4.6.0", "SMODEL_INJECTION_CONFIG", "libsmodel_injection.so"],
            Release::V4_8_1 => ["4.8.1", "IKET_INJECTION_CONFIG", "libiket_injection.so"],
        }
    }

    pub(crate) fn variable(self) -> &'static str {
        self.row()[1]
    }

    fn check_library(self, library: &Path) -> Result<(), String> {
        let [version, _, name] = self.row();
        if library.file_name() != Some(name.as_ref()) {
            return Err(format!("which is not that release's {name}"));
        }
        if !library.is_file() {
            return Err("which does not exist".to_owned());
        }
        // It is in nvidia_cutlass_dsl/dsl_packages/iket/profiler, and pip's record is beside that.
        let packages = library.ancestors().nth(5).and_then(|folder| fs::read_dir(folder).ok());
        let version_of = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let rest = name.strip_prefix("nvidia_cutlass_dsl_libs_base-")?;
            Some(rest.strip_suffix(".dist-info")?.to_owned())
        };
        let found: Vec<String> =
            packages.into_iter().flatten().flatten().filter_map(version_of).collect();
        match found.first() {
            _ if found.iter().any(|found| found == version) => Ok(()),
            Some(other) => Err(format!("which is from release {other}")),
            None => Err("which is not inside an installed nvidia-cutlass-dsl-libs-base".to_owned()),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row()[0])
    }
}

/// What a process's environment asks of its kernels' annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Environment {
    /// Nothing: they are stripped.
    Plain,
    /// `warptile profile` started it.
    Capture {
        /// Where its capture files go.
        folder: PathBuf,
        /// How much a launch may record.
        limits: Limits,
    },
    /// `run-iket` started it, and all that it sets has been checked.
    RunIket(Release),
}

impl Environment {
    /// Reads and checks this process's environment.
    pub fn current() -> Result<Environment, Error> {
        Environment::of(&|name| std::env::var_os(name))
    }

    /// Reads and checks the environment that `variable` looks up. An empty value counts as none.
    pub fn of(variable: &dyn Fn(&str) -> Option<OsString>) -> Result<Environment, Error> {
        let get = |name: &str| variable(name).filter(|value| !value.is_empty());
        let mut claims = claims(&get);
        if let (Some(first), Some(second)) = (claims.next(), claims.next()) {
            return Err(Error::Nested { first, second });
        }
        for &release in Release::ALL {
            let variable = release.variable();
            let Some(config) = get(variable).map(PathBuf::from) else { continue };
            let missing = Error::HalfSet { set: variable, missing: INJECTION };
            let path = PathBuf::from(get(INJECTION).ok_or(missing)?);
            release.check_library(&path).map_err(|reason| Error::Library {
                release,
                path,
                reason,
            })?;
            check_config(&config).map_err(|reason| Error::Config {
                variable,
                path: config,
                reason,
            })?;
            return Ok(Environment::RunIket(release));
        }
        let Some(folder) = get(FOLDER).map(PathBuf::from) else { return Ok(Environment::Plain) };
        if !folder.is_dir() {
            let reason = "which is not a folder".to_owned();
            return Err(Error::Config { variable: FOLDER, path: folder, reason });
        }
        let number = |variable, default| {
            let Some(found) = get(variable) else { return Ok(default) };
            let found = found.to_string_lossy().into_owned();
            found.parse().map_err(|_| Error::Number { variable, found })
        };
        let mut limits = Limits::default();
        limits.events_per_warp = number(EVENTS, limits.events_per_warp)?;
        limits.launch_bytes = number(BYTES, limits.launch_bytes)?;
        Ok(Environment::Capture { folder, limits })
    }
}

/// The variables that are set of those by which a profiler claims a process.
pub(crate) fn claims(get: &dyn Fn(&str) -> Option<OsString>) -> impl Iterator<Item = &'static str> {
    let all = Release::ALL.iter().map(|release| release.variable()).chain([FOLDER]);
    all.filter(|name| get(name).is_some_and(|value| !value.is_empty()))
}

fn check_config(path: &Path) -> Result<(), String> {
    let mut text = String::new();
    let read =
        fs::File::open(path).and_then(|file| file.take(MAX_CONFIG_BYTES).read_to_string(&mut text));
    read.map_err(|error| format!("which cannot be read: {error}"))?;
    let config: Value = text.parse().map_err(|error| format!("which is not JSON: {error}"))?;
    match config["toolName"].as_str() {
        Some("tracker") => Ok(()),
        Some("iket") => match config["toolConfig"]["appInstrument"].as_str() {
            Some(manifest) if Path::new(manifest).is_file() => Ok(()),
            Some(manifest) => Err(format!("whose appInstrument, {manifest}, does not exist")),
            None => Err("whose toolConfig has no appInstrument".to_owned()),
        },
        Some(other) => Err(format!("whose toolName is {other:?}, not \"tracker\" or \"iket\"")),
        None => Err("which is not a JSON object with a toolName".to_owned()),
    }
}
