//! Running one of NVIDIA's tools, apart from the user's environment and under a time limit.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::Error;
use crate::temporary::Temporary;

/// No more than this of what a tool prints is kept.
const OUTPUT_LIMIT: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(2);

/// A private folder for a tool's input, output and temporary files. Dropping it removes them.
pub(crate) struct Scratch(Temporary);

pub(crate) struct Ended {
    /// `None` if the tool was stopped at the time limit.
    pub(crate) status: Option<ExitStatus>,
    /// Its standard output and standard error.
    pub(crate) output: String,
}

impl Scratch {
    pub(crate) fn new() -> Result<Scratch, Error> {
        let parent = std::env::temp_dir();
        Temporary::new(&parent, "warptile-")
            .map(Scratch)
            .map_err(Error::io("make a folder in", &parent))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs `program`, which is an absolute path, in this folder.
    pub(crate) fn run(&self, program: &Path, args: &[&str], limit: Duration) -> io::Result<Ended> {
        // Unlike a pipe, a file never fills up, and a grandchild that holds it open delays nothing.
        let logs = Temporary::new(self.path(), "log-")?;
        let mut log = File::create_new(logs.path().join("log"))?;
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        // CUDA_ROOT, CUDA_HOME or CUDA_PATH would silently swap in another release's ptxas.
        command.env_clear().env(if cfg!(windows) { "TMP" } else { "TMPDIR" }, self.path());
        #[cfg(windows)]
        command.envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));

        let mut group = group::spawn(command)?;
        let status = wait(&mut group, limit);
        if !matches!(status, Ok(Some(status)) if status.success()) {
            // A tool that hung or failed may leave children running. This fails if it left none.
            let _ = group::kill(&mut group);
        }

        let mut output = Vec::new();
        log.rewind()?;
        log.take(OUTPUT_LIMIT).read_to_end(&mut output)?;
        Ok(Ended { status: status?, output: String::from_utf8_lossy(&output).trim().to_owned() })
    }
}

fn wait(child: &mut group::Leader, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        let status = child.try_wait()?;
        if status.is_some() || start.elapsed() >= limit {
            return Ok(status);
        }
        std::thread::sleep(POLL);
    }
}

/// A process and all that it starts.
#[cfg(unix)]
mod group {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    pub type Leader = std::process::Child;

    pub fn spawn(mut command: Command) -> io::Result<Leader> {
        command.process_group(0).spawn()
    }

    #[expect(unsafe_code)]
    pub fn kill(leader: &mut Leader) -> io::Result<()> {
        // SAFETY: The call takes two numbers, and touches no memory of this process.
        match unsafe { libc::killpg(leader.id().cast_signed(), libc::SIGKILL) } {
            0 => leader.wait().map(drop),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

#[cfg(windows)]
mod group {
    use std::io;
    use std::process::Command;

    use process_wrap::std::{ChildWrapper, CommandWrap, JobObject};

    pub type Leader = Box<dyn ChildWrapper>;

    pub fn spawn(command: Command) -> io::Result<Leader> {
        CommandWrap::from(command).wrap(JobObject).spawn()
    }

    pub fn kill(leader: &mut Leader) -> io::Result<()> {
        leader.kill()
    }
}
