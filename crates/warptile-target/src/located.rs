//! Diagnostics that point at the user's source.

use std::collections::HashSet;
use std::error::Error;
use std::fmt::{self, Display};

use miette::{Diagnostic, LabeledSpan, Severity, SourceCode};

use crate::Span;

/// A typed cause, the place that it concerns, and notes about other places.
///
/// It displays as its cause. As a [`Diagnostic`] it shows the source line, or names the place in
/// its help when the file's text is not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located<E>(Box<Parts<E>>);

/// Boxed, so that a `Result` that may hold a diagnostic stays small.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Parts<E> {
    cause: E,
    span: Option<Span>,
    notes: Vec<Located<Note>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Diagnostic)]
#[error("{0}")]
#[diagnostic(severity(Advice))]
struct Note(String);

impl<E> Located<E> {
    /// `cause`, at `span` if there is one.
    pub fn new(cause: E, span: impl Into<Option<Span>>) -> Self {
        let span = span.into().map(Span::with_text);
        Self(Box::new(Parts { cause, span, notes: Vec::new() }))
    }

    /// Adds a remark about a second place.
    #[must_use]
    pub fn with_note(mut self, span: Span, note: impl Into<String>) -> Self {
        self.0.notes.push(Located::new(Note(note.into()), span));
        self
    }

    /// What went wrong.
    pub fn cause(&self) -> &E {
        &self.0.cause
    }

    /// Where it went wrong.
    pub fn span(&self) -> Option<&Span> {
        self.0.span.as_ref()
    }

    /// The other places, each with its remark.
    pub fn notes(&self) -> impl Iterator<Item = (&Span, &str)> {
        self.0.notes.iter().filter_map(|note| Some((note.span()?, note.cause().0.as_str())))
    }
}

impl<E: Display> Display for Located<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause().fmt(f)
    }
}

impl<E: Error> Error for Located<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause().source()
    }
}

type Help<'a> = Option<Box<dyn Display + 'a>>;
type Related<'a> = Option<Box<dyn Iterator<Item = &'a dyn Diagnostic> + 'a>>;

/// A span with no text to show is named in the help.
fn placed<'a>(span: Option<&Span>, help: Help<'a>) -> Help<'a> {
    match (span.filter(|span| span.token().is_none()), help) {
        (None, help) => help,
        (Some(span), None) => Some(Box::new(format!("at {span}"))),
        (Some(span), Some(help)) => Some(Box::new(format!("at {span}: {help}"))),
    }
}

fn label(span: &Span) -> Option<Box<dyn Iterator<Item = LabeledSpan>>> {
    Some(Box::new(std::iter::once(LabeledSpan::new_primary_with_span(None, span.token()?))))
}

fn related<'a>(first: Related<'a>, rest: Vec<&'a dyn Diagnostic>) -> Related<'a> {
    let mut all = first.map_or(Vec::new(), Vec::from_iter);
    all.extend(rest);
    Some(Box::new(all.into_iter()))
}

impl<E: Diagnostic> Diagnostic for Located<E> {
    fn severity(&self) -> Option<Severity> {
        self.cause().severity()
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        placed(self.span(), self.cause().help())
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.span()?.source())
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        label(self.span()?)
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn Diagnostic> + '_>> {
        related(None, self.0.notes.iter().map(|note| note as &dyn Diagnostic).collect())
    }
}

/// Every independent fault that one pass found: at least one, in the order found.
///
/// It displays as the first. As a [`Diagnostic`] it shows them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostics<E>(Vec<Located<E>>);

impl<E> Diagnostics<E> {
    /// Succeeds if `found` is empty. A fault that repeats an earlier one's place and message is
    /// dropped, since a helper that is called many times would repeat its line's.
    pub fn check(mut found: Vec<Located<E>>) -> Result<(), Self>
    where
        E: Display,
    {
        let mut seen = HashSet::new();
        found.retain(|fault| seen.insert((fault.span().cloned(), fault.to_string())));
        Self::check_with_repeats(found)
    }

    /// Like [`check`](Self::check), for faults that something besides their place tells apart.
    pub fn check_with_repeats(found: Vec<Located<E>>) -> Result<(), Self> {
        if found.is_empty() { Ok(()) } else { Err(Self(found)) }
    }

    /// The first fault.
    pub fn first(&self) -> &Located<E> {
        &self.0[0]
    }

    /// All the faults.
    pub fn all(&self) -> &[Located<E>] {
        &self.0
    }
}

impl<E> From<Located<E>> for Diagnostics<E> {
    fn from(only: Located<E>) -> Self {
        Self(vec![only])
    }
}

impl<E: Display> Display for Diagnostics<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first().fmt(f)
    }
}

impl<E: Error> Error for Diagnostics<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.first().source()
    }
}

impl<E: Diagnostic> Diagnostic for Diagnostics<E> {
    fn severity(&self) -> Option<Severity> {
        self.first().severity()
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        self.first().help()
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        self.first().source_code()
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        self.first().labels()
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn Diagnostic> + '_>> {
        let others = self.0[1..].iter().map(|other| other as &dyn Diagnostic);
        related(self.first().related(), others.collect())
    }
}
