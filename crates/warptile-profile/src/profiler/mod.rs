//! Running a program under a profiler, and making a report of it.

mod error;
mod folder;
mod process;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use error::ProfileError;

use warptile_iket::capture::Limits;

use self::folder::Staging;
use self::process::Ending;
use crate::environment::{BYTES, EVENTS, FOLDER, claims};
use crate::{Summary, Trace};

/// run-iket runs the program twice, and shows nothing until a run ends.
const RUN_IKET_TIMEOUT: Duration = Duration::from_secs(600);

/// Profiles a program's kernels. `warptile profile` is this.
///
/// ```no_run
/// let profiled = warptile_profile::Profiler::new("out").run(std::process::Command::new("./gemm"))?;
/// print!("{}", profiled.summary);
/// # Ok::<(), warptile_profile::ProfileError>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profiler {
    /// Gets the [report's files](Trace::REPORT_FILES), and in `raw` what they were made from. The
    /// rest of it is left alone, and so is an earlier report if there is no new one.
    pub folder: PathBuf,
    /// NVIDIA's `run-iket`, to use that in place of warptile's own capture.
    pub run_iket: Option<PathBuf>,
    /// When to end the program and all that it started. By default, never, or for `run-iket` 600 s.
    pub timeout: Option<Duration>,
    /// How much each launch may record, with warptile's own capture.
    pub limits: Limits,
    /// Ends the program once it is set, as a signal's handler may do.
    pub interrupt: Arc<AtomicBool>,
}

/// What a profiled run gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profiled {
    /// All that was recorded.
    pub trace: Trace,
    /// Its table.
    pub summary: Summary,
}

impl Profiler {
    /// A profiler that uses warptile's own capture, and writes into `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Profiler {
        let (limits, interrupt) = Default::default();
        Profiler { folder: folder.into(), run_iket: None, timeout: None, limits, interrupt }
    }

    /// Runs `command` to its end, and writes the report.
    ///
    /// If it fails or is ended, that is an error, but what it had captured is still reported. Under
    /// `run-iket`, only its program, arguments, variables and working directory are passed on.
    pub fn run(&self, mut command: Command) -> Result<Profiled, ProfileError> {
        let variable = |name: &str| match command.get_envs().find(|(key, _)| *key == name) {
            Some((_, value)) => value.map(OsString::from),
            None => std::env::var_os(name),
        };
        if let Some(variable) = claims(&variable).next() {
            return Err(ProfileError::Nested { variable });
        }
        let (staging, mut timeout) = (Staging::new(&self.folder)?, self.timeout);
        if let Some(tool) = &self.run_iket {
            timeout = timeout.or(Some(RUN_IKET_TIMEOUT));
            command = wrapped(tool, &staging.raw(), &command);
        } else {
            staging.make_raw()?;
            command.env(FOLDER, staging.raw()).env(EVENTS, self.limits.events_per_warp.to_string());
            command.env(BYTES, self.limits.launch_bytes.to_string());
        }
        let program = command.get_program().to_string_lossy().into_owned();
        let ending = match process::run(command, timeout, &self.interrupt) {
            Ok(ending) => ending,
            Err(source) if self.run_iket.is_some() => {
                return Err(ProfileError::NoRunIket { program, source });
            }
            Err(source) => return Err(ProfileError::Start { program, source }),
        };
        let has_succeeded = matches!(ending, Ending::Exited(status) if status.success());
        let files =
            staging.traces(if self.run_iket.is_some() { ".trace.json" } else { ".capture" });
        let is_usable = match self.run_iket {
            Some(_) => has_succeeded && !files.is_empty(),
            None => has_succeeded || !files.is_empty(),
        };
        let report = || {
            let trace = Trace::open(staging.keep(&files)?)?;
            Ok::<_, ProfileError>(Profiled { summary: trace.write_report(&self.folder)?, trace })
        };
        let partial = is_usable.then(report).transpose()?;
        match (ending, partial.map(Box::new)) {
            (_, Some(whole)) if has_succeeded => Ok(*whole),
            _ if has_succeeded => Err(ProfileError::NoTrace { program }),
            (Ending::Exited(status), partial) => {
                Err(ProfileError::Failed { program, status, partial })
            }
            (Ending::Stopped(after), partial) => {
                Err(ProfileError::Stopped { program, after, partial })
            }
        }
    }
}

/// `command` under `run-iket`. `output` does not exist yet, so nothing has to be clobbered.
fn wrapped(tool: &Path, output: &Path, command: &Command) -> Command {
    let mut wrapper = Command::new(tool);
    wrapper.arg("--output-dir").arg(output).stdin(Stdio::null());
    if let Some(folder) = command.get_current_dir() {
        wrapper.arg("--working-dir").arg(folder);
    }
    wrapper.args(["profile", "--postprocess", "json", "--"]);
    wrapper.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapper.env(name, value),
            None => wrapper.env_remove(name),
        };
    }
    wrapper
}
