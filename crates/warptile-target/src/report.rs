//! Diagnostics as plain text.

use std::fmt;

use miette::{Diagnostic, LabeledSpan, Severity, SourceCode};

/// Displays a diagnostic in rustc's layout, with no colour. It is for a library's `Debug`, which
/// `main` prints: miette's own drawing would cost every user its dependencies.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Plain<'a>(pub &'a dyn Diagnostic);

impl fmt::Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plain(diagnostic) = *self;
        write!(f, "{diagnostic}")?;
        if let Some(source) = diagnostic.source_code() {
            let mut labels = diagnostic.labels().into_iter().flatten();
            labels.try_for_each(|label| write_line(f, source, &label))?;
        }
        for cause in std::iter::successors(diagnostic.source(), |cause| cause.source()) {
            write!(f, "\n     = cause: {cause}")?;
        }
        if let Some(help) = diagnostic.help() {
            write!(f, "\n     = help: {help}")?;
        }
        diagnostic.related().into_iter().flatten().try_for_each(|other| {
            let kind = match other.severity().unwrap_or_default() {
                Severity::Advice => "note",
                Severity::Warning => "warning",
                Severity::Error => "error",
            };
            write!(f, "\n{kind}: {}", Plain(other))
        })
    }
}

/// The line that `label` starts on, with the label underlined.
fn write_line(
    f: &mut fmt::Formatter<'_>,
    source: &dyn SourceCode,
    label: &LabeledSpan,
) -> fmt::Result {
    // With no lines around it, miette gives only the label's own bytes.
    let Ok(lines) = source.read_span(label.inner(), 1, 1) else { return Ok(()) };
    let (before, after) = lines.data().split_at(label.offset() - lines.span().offset());
    let [before, after] = [before, after].map(String::from_utf8_lossy);
    let number = lines.line() + before.matches('\n').count() + 1;
    let head = before.rsplit('\n').next().unwrap_or_default();
    let tail = after.lines().next().unwrap_or_default();
    let (file, column) = (lines.name().unwrap_or_default(), head.chars().count() + 1);
    let head = head.trim_start().replace('\t', " ");
    let indent = " ".repeat(head.chars().count());
    let marks = "^".repeat(tail.char_indices().take_while(|(at, _)| *at < label.len()).count());
    write!(
        f,
        "\n    --> {file}:{number}:{column}\n{number:4} | {head}{tail}\n     | {indent}{marks}"
    )
}
