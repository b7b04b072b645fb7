//! Running one of NVIDIA's tools, apart from the user's environment and under a time limit.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use process_wrap::std::{ChildWrapper, CommandWrap};
use tempfile::TempDir;

use crate::Error;

/// No more than this of what a tool prints is kept.
const OUTPUT_LIMIT: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(2);

/// A private folder for a tool's input, output and temporary files. Dropping it removes them.
pub(crate) struct Scratch(TempDir);

pub(crate) struct Ended {
    /// `None` if the tool was stopped at the time limit.
    pub(crate) status: Option<ExitStatus>,
    /// Its standard output and standard error.
    pub(crate) output: String,
}

/// A new temporary folder that only this user can enter.
pub(crate) fn private_folder(prefix: &str) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(prefix).tempdir()
}

impl Scratch {
    pub(crate) fn new() -> Result<Scratch, Error> {
        private_folder("warptile-")
            .map(Scratch)
            .map_err(Error::io("make a folder in", &std::env::temp_dir()))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs `program`, which is an absolute path, in this folder.
    pub(crate) fn run(&self, program: &Path, args: &[&str], limit: Duration) -> io::Result<Ended> {
        // Unlike a pipe, a file never fills up, and a grandchild that holds it open delays nothing.
        let mut log = tempfile::tempfile_in(self.path())?;
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        // CUDA_ROOT, CUDA_HOME or CUDA_PATH would silently swap in another release's ptxas.
        command.env_clear().env(if cfg!(windows) { "TMP" } else { "TMPDIR" }, self.path());
        #[cfg(windows)]
        command.envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));

        let mut group = CommandWrap::from(command);
        #[cfg(unix)]
        group.wrap(process_wrap::std::ProcessGroup::leader());
        #[cfg(windows)]
        group.wrap(process_wrap::std::JobObject);
        let mut group = group.spawn()?;
        let status = wait(&mut *group, limit);
        if !matches!(status, Ok(Some(status)) if status.success()) {
            // A tool that hung or failed may leave children running. This fails if it left none.
            let _ = group.kill();
        }

        let mut output = Vec::new();
        log.rewind()?;
        log.take(OUTPUT_LIMIT).read_to_end(&mut output)?;
        Ok(Ended { status: status?, output: String::from_utf8_lossy(&output).trim().to_owned() })
    }
}

fn wait(child: &mut dyn ChildWrapper, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        let status = child.try_wait()?;
        if status.is_some() || start.elapsed() >= limit {
            return Ok(status);
        }
        std::thread::sleep(POLL);
    }
}
