//! Places in a module's text, and their lines and columns.

use std::sync::{Arc, OnceLock};

use warptile_target::{Diagnostics, Located, Source, Span};

use crate::Error;

/// A longer line is named but not shown, so that many faults on it take linear time to print.
const LONGEST_SHOWN_LINE: usize = 2000;

/// A range of bytes in the text. It is empty for what was built from data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub start: u32,
    pub end: u32,
}

impl Place {
    /// The place of `part`, which is a slice of `text`.
    pub fn of(part: &str, text: &str) -> Place {
        let start = (part.as_ptr().addr() - text.as_ptr().addr()) as u32;
        Place { start, end: start + part.len() as u32 }
    }
}

/// An error, and the offset in the text that it is at.
pub(crate) type Fault = (u32, Error);

/// The text that a module was parsed from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text {
    file: String,
    text: Option<String>,
    line_starts: OnceLock<Vec<u32>>,
}

impl Text {
    pub fn new(file: &str, text: &str) -> Text {
        Text { file: file.to_owned(), text: Some(text.to_owned()), line_starts: OnceLock::new() }
    }

    pub fn at(&self, place: Place) -> Option<&str> {
        let text = self.text.as_ref().filter(|_| place.start < place.end)?;
        text.get(place.start as usize..place.end as usize)
    }

    pub fn span(&self, place: Place) -> Option<Span> {
        let text = self.at(place).and(self.text.as_ref())?;
        let starts = self.line_starts.get_or_init(|| line_starts(text));
        Some(Cursor::new(&self.file, text, starts).advance(place.start))
    }

    pub fn locate(&self, faults: Vec<Fault>) -> Result<(), Diagnostics<Error>> {
        let Some(text) = &self.text else {
            let errors = faults.into_iter().map(|(_, error)| Located::new(error, None));
            return Diagnostics::check(errors.collect());
        };
        locate(&self.file, text, faults)
    }
}

/// Where each line starts. In a file with no LF at all, a CR ends a line.
fn line_starts(text: &str) -> Vec<u32> {
    let ends = text.match_indices(if text.contains('\n') { '\n' } else { '\r' });
    [0].into_iter().chain(ends.map(|(at, _)| at as u32 + 1)).collect()
}

/// Turns offsets that never decrease into spans, reading each line once.
struct Cursor<'a> {
    file: &'a str,
    text: &'a str,
    line_starts: &'a [u32],
    source: Option<Arc<Source>>,
    line: usize,
    offset: usize,
    column: u32,
}

impl<'a> Cursor<'a> {
    fn new(file: &'a str, text: &'a str, line_starts: &'a [u32]) -> Self {
        Cursor { file, text, line_starts, source: None, line: 0, offset: 0, column: 1 }
    }

    fn advance(&mut self, to: u32) -> Span {
        let line = self.line_starts.partition_point(|start| *start <= to);
        let start = self.line_starts[line - 1] as usize;
        if line != self.line {
            (self.source, self.line, self.offset, self.column) = (None, line, start, 1);
        }
        let source = self.source.get_or_insert_with(|| {
            let end = self.line_starts.get(line).map_or(self.text.len(), |end| *end as usize);
            let shown =
                Some(&self.text[start..end]).filter(|text| text.len() <= LONGEST_SHOWN_LINE);
            let shown = shown.map(str::trim_end).filter(|text| !text.is_empty());
            Source::excerpt(self.file, line as u32, shown.unwrap_or("\n"))
        });
        self.column += self.text[self.offset..to as usize].chars().count() as u32;
        self.offset = to as usize;
        Span::new(source.clone(), line as u32, self.column)
    }
}

/// Gives each fault its line and column, and sorts them by place.
pub(super) fn locate(
    file: &str,
    text: &str,
    mut all: Vec<Fault>,
) -> Result<(), Diagnostics<Error>> {
    if all.is_empty() {
        return Ok(());
    }
    all.sort_by_key(|(offset, _)| *offset);
    let starts = line_starts(text);
    let mut cursor = Cursor::new(file, text, &starts);
    let located = all.into_iter().map(|(at, error)| Located::new(error, cursor.advance(at)));
    Diagnostics::check(located.collect())
}
