//! A line on the terminal that shows how far tuning has come.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Mutex;

const WIDTH: usize = 20;
const ERASE_LINE: &str = "\r\x1b[2K";

/// One stage of the work. It erases itself when it is dropped.
pub(super) struct Bar {
    /// `None` if it is not shown.
    title: Option<String>,
    steps: usize,
    done: Mutex<usize>,
}

impl Bar {
    pub fn new(is_quiet: bool, stage: &str, kernel: &str, steps: usize) -> Bar {
        let is_dumb = std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
        // A line that wraps cannot be erased.
        let title = (!is_quiet && !is_dumb && stderr().is_terminal())
            .then(|| format!("{stage:>9} {kernel:.30}"));
        let bar = Bar { title, steps, done: Mutex::new(0) };
        bar.advance(0);
        bar
    }

    pub fn advance(&self, steps: usize) {
        let (Some(title), Ok(mut done)) = (&self.title, self.done.lock()) else { return };
        *done += steps;
        let filled = "=".repeat(*done * WIDTH / self.steps.max(1));
        let line = format!("{ERASE_LINE}{title} [{filled:WIDTH$}] {done}/{}", self.steps);
        _ = stderr().write_all(line.as_bytes());
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.title.is_some() {
            _ = stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}
