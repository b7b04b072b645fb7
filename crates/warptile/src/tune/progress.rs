//! The progress bar of one stage of tuning.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar that shows only on a terminal, and erases itself when it is dropped.
pub(super) fn bar(is_quiet: bool, stage: &str, kernel: &str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{bar:20}] {pos}/{len}");
    let bar = if is_quiet { ProgressBar::hidden() } else { ProgressBar::new(steps as u64) };
    bar.with_style(style.expect("the template is valid").progress_chars("= "))
        .with_message(format!("{stage:>9} {kernel:.30}"))
        .with_finish(ProgressFinish::AndClear)
}
