//! Places in the user's source.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use miette::{MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};

/// The largest file that is read to show a line of it.
const MAX_SOURCE_BYTES: u64 = 1 << 20;

/// The longest line that is shown. It helps nobody beyond this, and the renderer fails at 65,536.
const MAX_SHOWN_LINE_BYTES: usize = 4096;

/// A source file's name, with as much of its text as is known.
#[derive(Debug)]
pub struct Source {
    name: String,
    first_line: u32,
    text: String,
}

impl Source {
    /// A file whose text is not at hand.
    pub fn named(name: impl Into<String>) -> Arc<Source> {
        Self::excerpt(name, 1, "")
    }

    /// A run of whole lines from a file, the first of which has the number `first_line`.
    pub fn excerpt(
        name: impl Into<String>,
        first_line: u32,
        text: impl Into<String>,
    ) -> Arc<Source> {
        Arc::new(Source { name: name.into(), first_line, text: text.into() })
    }

    /// Looks for the file where Cargo would have compiled it: relative to a folder above this one.
    fn read_from_disk(&self) -> Option<Arc<Source>> {
        let here = std::env::current_dir().ok()?;
        // A decoded module can name anything, such as a device or a huge file.
        let is_source = |file: std::fs::Metadata| file.is_file() && file.len() <= MAX_SOURCE_BYTES;
        let mut paths = here.ancestors().map(|dir| dir.join(&self.name));
        let path = paths.find(|path| path.metadata().is_ok_and(is_source))?;
        Some(Self::excerpt(&self.name, 1, std::fs::read_to_string(path).ok()?))
    }
}

impl SourceCode for Source {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        lines_before: usize,
        lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let found = self.text.read_span(span, lines_before, lines_after)?;
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            found.data(),
            *found.span(),
            found.line() + self.first_line.saturating_sub(1) as usize,
            found.column(),
            found.line_count(),
        )))
    }
}

/// A line and column of a file. Both count from 1, and columns count characters.
///
/// Spans are equal when they name the same place, whatever text they carry.
#[derive(Clone)]
pub struct Span {
    source: Arc<Source>,
    line: u32,
    column: u32,
}

impl Span {
    /// The place at `line` and `column` of `source`.
    pub fn new(source: Arc<Source>, line: u32, column: u32) -> Span {
        Span { source, line, column }
    }

    /// The file's name.
    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The line.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The column.
    pub fn column(&self) -> u32 {
        self.column
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// This span, with the file's text if it carried none and the file is still there.
    pub(crate) fn with_text(self) -> Span {
        match self.source.text.is_empty().then(|| self.source.read_from_disk()).flatten() {
            Some(source) => Span { source, ..self },
            None => self,
        }
    }

    /// The bytes of the word or symbol that starts here, if the text is known.
    pub(crate) fn token(&self) -> Option<SourceSpan> {
        let mut lines = self.source.text.split_inclusive('\n');
        let skipped = self.line.checked_sub(self.source.first_line)? as usize;
        let line_start: usize = lines.by_ref().take(skipped).map(str::len).sum();
        let line = lines.next().filter(|line| line.len() <= MAX_SHOWN_LINE_BYTES)?;
        let (start, first) = line.char_indices().nth(self.column.checked_sub(1)? as usize)?;
        let word = line[start..].chars().take_while(|c| c.is_alphanumeric() || *c == '_');
        let length = word.map(char::len_utf8).sum::<usize>().max(first.len_utf8());
        Some((line_start + start, length).into())
    }

    fn place(&self) -> (&str, u32, u32) {
        (self.file(), self.line, self.column)
    }
}

impl From<&std::panic::Location<'_>> for Span {
    fn from(location: &std::panic::Location<'_>) -> Span {
        Span::new(Source::named(location.file()), location.line(), location.column())
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Span) -> bool {
        self.place() == other.place()
    }
}

impl Eq for Span {}

impl Hash for Span {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.place().hash(state);
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line, self.column)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
