//! Reading debug information.

use std::collections::HashMap;
use std::sync::Arc;

use warptile_target::{Source, Span};

use super::Parser;
use crate::text::ParseError;
use crate::text::error::Result;
use crate::text::lexer::brief;
use crate::{DebugFile, Location, Scope, ScopeId, SpanId};

#[derive(Clone, Copy)]
enum Labelled {
    Scope(ScopeId),
    Location(SpanId),
}

#[derive(Default)]
pub struct Labels<'a> {
    defined: HashMap<&'a str, Labelled>,
    sources: HashMap<String, Arc<Source>>,
}

impl<'a> Parser<'a> {
    fn label(&mut self) -> Result<&'a str> {
        self.input.expect(b'#')?;
        self.input.word("a label", Some)
    }

    fn labelled<T>(&mut self, expected: &str, select: fn(Labelled) -> Option<T>) -> Result<T> {
        let (start, label) = (self.input, self.label()?);
        let undefined = || start.error(ParseError::Undefined(format!("#{}", brief(label))));
        let found = *self.labels.defined.get(label).ok_or_else(undefined)?;
        select(found).ok_or_else(|| {
            let found = format!("`#{}`", brief(label));
            start.error(ParseError::Expected { expected: expected.into(), found })
        })
    }

    fn scope(&mut self) -> Result<ScopeId> {
        self.labelled("a scope", |it| if let Labelled::Scope(id) = it { Some(id) } else { None })
    }

    fn location(&mut self) -> Result<Option<SpanId>> {
        let select = |it| if let Labelled::Location(id) = it { Some(id) } else { None };
        (!self.input.eat(b'?')).then(|| self.labelled("a location", select)).transpose()
    }

    /// Reads `at` and a location, if they come next.
    pub(super) fn stated_location(&mut self) -> Result<Option<SpanId>> {
        if self.input.eat_word("at") { self.location() } else { Ok(None) }
    }

    fn file(&mut self, key: &str) -> Result<DebugFile> {
        let name = self.next_key(key)?.input.string()?.into();
        self.input.expect_word("in")?;
        Ok(DebugFile { name, directory: self.input.string()?.into() })
    }

    fn keyed_number(&mut self, key: &str) -> Result<u32> {
        self.next_key(key)?.input.number("a number")
    }

    fn span(&mut self) -> Result<Span> {
        let source = self.labels.sources.entry(self.input.string()?);
        let source = source.or_insert_with_key(|name| Source::named(name)).clone();
        let mut number = |what| self.input.expect(b':').and_then(|()| self.input.number(what));
        Ok(Span::new(source, number("a line")?, number("a column")?))
    }

    pub(super) fn debug_definition(&mut self) -> Result<()> {
        if self.input.peek() != Some(b'#') {
            return Err(self
                .input
                .expected("`#`, since only debug information follows its first line"));
        }
        let (start, label) = (self.input, self.label()?);
        self.input.expect(b'=')?;
        let labelled = if let Some(scope) = self.new_scope()? {
            Labelled::Scope(self.builder.intern_scope(scope))
        } else {
            let location = self.new_location()?;
            Labelled::Location(self.builder.intern_location(location))
        };
        match self.labels.defined.insert(label, labelled) {
            Some(_) => Err(start.error(ParseError::Twice(format!("#{}", brief(label))))),
            None => Ok(()),
        }
    }

    fn new_scope(&mut self) -> Result<Option<Scope>> {
        Ok(if self.input.eat_word("subprogram") {
            Some(Scope::Subprogram {
                name: self.input.string()?.into(),
                linkage_name: self.next_key("linkage_name")?.input.string()?.into(),
                file: self.file("file")?,
                line: self.keyed_number("line")?,
                scope_line: self.keyed_number("scope_line")?,
                unit: self.file("unit")?,
                flags: self.keyed_number("flags")?,
            })
        } else if self.input.eat_word("block") {
            Some(Scope::Block {
                parent: self.scope()?,
                file: self.file("file")?,
                line: self.keyed_number("line")?,
                column: self.keyed_number("column")?,
            })
        } else {
            None
        })
    }

    fn new_location(&mut self) -> Result<Location> {
        if self.input.eat_word("inlined") {
            let callee = self.location()?;
            self.input.expect_word("at")?;
            return Ok(Location::CallSite { callee, caller: self.location()? });
        }
        if self.input.peek() != Some(b'"') {
            return Err(self.input.expected("`subprogram`, `block`, `inlined` or a file's name"));
        }
        let span = self.span()?;
        Ok(if self.input.eat_word("in") {
            Location::Scoped(span, self.scope()?)
        } else {
            Location::Plain(span)
        })
    }
}
