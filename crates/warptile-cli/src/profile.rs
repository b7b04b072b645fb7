//! `warptile profile`: where a program's kernels spend their time.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use miette::{IntoDiagnostic, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use warptile_profile::{Profiler, Summary, Trace};

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for timeline.html, trace.pftrace, summary.txt and raw/
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Use NVIDIA's run-iket, from PATH or as --run-iket=TOOL, and not warptile's own capture
    #[arg(long, value_name = "TOOL", num_args = 0..=1, require_equals = true, default_missing_value = "run-iket")]
    run_iket: Option<PathBuf>,
    /// End the program after this long [default: never, or 600 with --run-iket]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// The most events that a warp keeps in one launch; a range is two [default: 4096]
    #[arg(long, value_name = "N", conflicts_with = "run_iket")]
    events_per_warp: Option<u64>,
    /// The most GPU memory for one launch's events [default: 256]
    #[arg(long, value_name = "MIB", conflicts_with = "run_iket")]
    buffer_mib: Option<u32>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut profiler = Profiler::new(&arguments.output);
    (profiler.run_iket, profiler.timeout) = (arguments.run_iket, arguments.timeout);
    let limits = &mut profiler.limits;
    limits.events_per_warp = arguments.events_per_warp.unwrap_or(limits.events_per_warp);
    limits.launch_bytes =
        arguments.buffer_mib.map_or(limits.launch_bytes, |mib| u64::from(mib) << 20);
    // The first signal ends the program and reports what it had, and the second ends this too.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, profiler.interrupt.clone())
            .into_diagnostic()?;
        signal_hook::flag::register(signal, profiler.interrupt.clone()).into_diagnostic()?;
    }
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    let outcome = profiler.run(command);
    if let Some(profiled) = outcome.as_ref().map_or_else(|error| error.partial(), Some) {
        show(&profiled.summary, &arguments.output)?;
    }
    Ok(outcome.map(drop)?)
}

pub fn show(summary: &Summary, folder: &Path) -> Result<()> {
    output::stream(summary)?;
    output::note(format_args!("wrote {} in {}", Trace::REPORT_FILES.join(", "), folder.display()));
    Ok(())
}
