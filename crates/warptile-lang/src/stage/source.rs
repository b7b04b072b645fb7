//! From the locations that `#[track_caller]` gives to spans that carry their text.

use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warptile_target::{Source, Span};

use super::At;

/// A function's body, as the macros embed it.
#[doc(hidden)]
pub struct Excerpt {
    pub file: &'static str,
    pub line: u32,
    pub text: &'static str,
}

#[derive(Default)]
pub(super) struct Sources {
    /// Each function that has run, with its last line.
    functions: Vec<(&'static Excerpt, u32, Arc<Source>)>,
    spans: FxHashMap<*const Location<'static>, Span>,
}

impl Sources {
    pub fn add(&mut self, excerpt: &'static Excerpt) {
        if !self.functions.iter().any(|(known, ..)| std::ptr::eq(*known, excerpt)) {
            let last_line = excerpt.line + excerpt.text.matches('\n').count() as u32;
            self.functions.push((
                excerpt,
                last_line,
                Source::excerpt(excerpt.file, excerpt.line, excerpt.text),
            ));
        }
    }

    pub fn span(&self, at: At) -> Span {
        let holder = self.functions.iter().find(|(excerpt, last_line, _)| {
            // Of the first line, an excerpt has only what follows the signature.
            let first_column = excerpt.text.find('{').unwrap_or(0) as u32 + 1;
            let after_start = (excerpt.line, first_column) <= (at.line(), at.column());
            after_start && at.line() <= *last_line && excerpt.file == at.file()
        });
        holder.map_or_else(
            || at.into(),
            |(.., source)| Span::new(source.clone(), at.line(), at.column()),
        )
    }

    /// Like [`span`](Self::span), for the places that operations are recorded at again and again.
    pub fn cached_span(&mut self, at: At) -> &Span {
        let key = std::ptr::from_ref(at);
        if !self.spans.contains_key(&key) {
            self.spans.insert(key, self.span(at));
        }
        &self.spans[&key]
    }
}
