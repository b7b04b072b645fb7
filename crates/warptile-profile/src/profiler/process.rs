//! Running the program, and ending it if need be.

use std::io;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use process_wrap::std::CommandWrap;

const POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Exited(ExitStatus),
    /// At this timeout, or else by an interrupt.
    Stopped(Option<Duration>),
}

pub(super) fn run(
    command: Command,
    timeout: Option<Duration>,
    interrupt: &AtomicBool,
) -> io::Result<Ending> {
    let mut command = CommandWrap::from(command);
    // A group can be ended whole, but cannot read the terminal, so only a timed run gets one.
    if timeout.is_some() {
        #[cfg(unix)]
        command.wrap(process_wrap::std::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::std::JobObject);
    }
    let (mut child, start) = (command.spawn()?, Instant::now());
    let ending = loop {
        match child.try_wait()? {
            Some(status) => break Ending::Exited(status),
            None if interrupt.load(Ordering::Relaxed) => break Ending::Stopped(None),
            None if timeout.is_some_and(|limit| start.elapsed() >= limit) => {
                break Ending::Stopped(timeout);
            }
            None => std::thread::sleep(POLL),
        }
    };
    if !matches!(ending, Ending::Exited(status) if status.success()) {
        // This fails if nothing is left running.
        _ = child.kill();
    }
    Ok(ending)
}
