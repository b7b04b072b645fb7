//! Reading a module: the file, its globals and kernels here, and their parts in the submodules.

mod attributes;
mod debug;
mod ops;
mod types;

use std::sync::Arc;

use indexmap::IndexMap;
use warptile_target::{BytecodeVersion, Diagnostics, Located, Source, Span};

use self::debug::Labels;
use super::error::Result;
use super::lexer::Lexer;
use super::{FORMAT_VERSION, ParseError, SIGNATURE};
use crate::{Builder, Global, Module, SpanId, Value, Visibility};

/// Reads and verifies the module in `text`, and tells which bytecode version it records.
///
/// The text need not be trusted: time and memory grow linearly with its length. A mistake of
/// syntax stops the reading. The verifier's faults come together. Each error is located in the
/// text, under the name `file`.
pub fn parse(file: &str, text: &str) -> Result<(Module, BytecodeVersion), Diagnostics<ParseError>> {
    // Only faulty text pays for the line and column of every operation.
    Parser::run(file, text, Locations::Stated)?.or_else(|faults| {
        // A fault of the debug information itself does not come up again.
        parse_in_place(file, text).and(Err(faults))
    })
}

/// Like [`parse`], but the text itself is the source: each operation is located at its own line,
/// whatever debug information it states. Refusals of [`Module::check`] then point into the text.
pub fn parse_in_place(
    file: &str,
    text: &str,
) -> Result<(Module, BytecodeVersion), Diagnostics<ParseError>> {
    Parser::run(file, text, Locations::InText)?
}

/// Where operations are said to come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Locations {
    Stated,
    InText,
}

/// Turns rising byte offsets into lines and columns, passing over each byte once.
struct Places<'a> {
    source: Arc<Source>,
    text: &'a str,
    offset: usize,
    line: u32,
    column: u32,
}

impl<'a> Places<'a> {
    fn new(file: &str, text: &'a str) -> Self {
        // A source with no text at all would be looked for on disk.
        let source = Source::excerpt(file, 1, if text.is_empty() { "\n" } else { text });
        Places { source, text, offset: 0, line: 1, column: 1 }
    }

    fn span(&mut self, offset: usize) -> Span {
        let mut passed = &self.text[self.offset..offset];
        if let Some((lines, rest)) = passed.rsplit_once('\n') {
            self.line = self.line.saturating_add(1 + lines.matches('\n').count() as u32);
            (self.column, passed) = (1, rest);
        }
        self.column = self.column.saturating_add(passed.chars().count() as u32);
        self.offset = offset;
        Span::new(self.source.clone(), self.line, self.column)
    }
}

pub struct Parser<'a> {
    input: Lexer<'a>,
    builder: Builder,
    /// The values in scope, in order of definition.
    values: IndexMap<&'a str, Value>,
    labels: Labels<'a>,
    /// Set when operations are located in the text.
    places: Option<Places<'a>>,
}

/// Whether a file that starts at `input` is MLIR: a module, an entry or a global, with or without the
/// dialect's name or quotes, or the definition of an alias such as `#loc` or `!type`.
fn is_mlir(mut input: Lexer<'_>) -> bool {
    input.eat(b'"');
    let word = input.peek_word().split('.').next();
    matches!(input.peek(), Some(b'#' | b'!')) && input.rest().contains("entry")
        || matches!(word, Some("cuda_tile" | "builtin" | "module" | "entry" | "global"))
}

type Outcome<T> = Result<T, Diagnostics<ParseError>>;

impl<'a> Parser<'a> {
    /// Fails on a mistake of syntax. Otherwise it gives the verifier's verdict.
    pub fn run(
        file: &str,
        text: &'a str,
        locations: Locations,
    ) -> Outcome<Outcome<(Module, BytecodeVersion)>> {
        let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
        let mut parser = Parser {
            input: Lexer::new(text),
            builder: Builder::empty(),
            values: IndexMap::new(),
            labels: Labels::default(),
            places: (locations == Locations::InText).then(|| Places::new(file, text)),
        };
        let version = parser.module().map_err(|error| {
            let (offset, cause) = *error;
            // The end of the file is shown where its last token ends.
            let offset = offset.min(text.trim_end().len());
            Located::new(cause, Places::new(file, text).span(offset))
        })?;
        Ok(parser.builder.finish().map(|module| (module, version)).map_err(|faults| {
            let wrap = |fault: &Located<_>| {
                let cause = ParseError::Unverified(Clone::clone(fault.cause()));
                Located::new(cause, fault.span().cloned())
            };
            Diagnostics::check(faults.all().iter().map(wrap).collect()).expect_err("one for each")
        }))
    }

    fn module(&mut self) -> Result<BytecodeVersion> {
        if !self.input.eat_word(SIGNATURE) {
            let cause = if is_mlir(self.input) { ParseError::Mlir } else { ParseError::Signature };
            return Err(self.input.error(cause));
        }
        let (start, format) = (self.input, self.input.number("the version of the text form")?);
        if format != FORMAT_VERSION {
            return Err(start.error(ParseError::Format(format)));
        }
        self.input.expect_word("bytecode")?;
        let known: Vec<_> = BytecodeVersion::ALL.iter().map(ToString::to_string).collect();
        let version = self.input.word(&format!("one of {}", known.join(", ")), |word| {
            BytecodeVersion::from_release(word.parse().ok()?)
        })?;
        if self.input.eat_word("producer") {
            self.builder.set_producer(self.input.string()?);
        }

        // The debug information stands last, where it is out of a reader's way, but is needed first.
        let (code, debug) = (self.input, self.input.at_line_starting_with('#'));
        self.input = debug;
        while self.input.peek().is_some() {
            self.debug_definition()?;
        }
        self.input = code;
        while self.input.offset() < debug.offset() {
            let here = self.here();
            match self
                .input
                .word("`entry` or `global`", |w| ["entry", "global"].contains(&w).then_some(w))?
            {
                "entry" => self.kernel(here)?,
                _ => self.global(here)?,
            }
        }
        Ok(version)
    }

    /// The place of the next token, if operations are located in the text.
    fn here(&mut self) -> Option<SpanId> {
        let span = self.places.as_mut()?.span(self.input.offset());
        Some(self.builder.intern_span(span))
    }

    /// Reads items up to the closing bracket, with commas between.
    fn list<T>(
        &mut self,
        [open, close]: &[u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.input.expect(*open)?;
        let mut items = Vec::new();
        while !self.input.eat(*close) {
            items.push(item(self)?);
            if !self.input.eat(b',') && self.input.peek() != Some(*close) {
                return Err(self.input.expected(format!("`,` or `{}`", *close as char)));
            }
        }
        Ok(items)
    }

    /// Reads `name=`.
    fn key(&mut self, name: &str) -> Result<&mut Self> {
        self.input.expect_word(name)?;
        self.input.expect(b'=').map(|()| self)
    }

    /// Reads `, name=`.
    fn next_key(&mut self, name: &str) -> Result<&mut Self> {
        self.input.expect(b',')?;
        self.key(name)
    }

    /// Reads `, name=` and a value, if they come next.
    fn optional<T>(&mut self, name: &str, value: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let mut ahead = self.input;
        (ahead.eat(b',') && ahead.eat_word(name)).then(|| value(self.next_key(name)?)).transpose()
    }

    fn global(&mut self, here: Option<SpanId>) -> Result<()> {
        self.input.expect(b'@')?;
        let name = self.input.name()?;
        let (private, constant) = (self.input.eat_word("private"), self.input.eat_word("constant"));
        let mut alignment = 0;
        if self.input.peek_word() == "alignment" {
            alignment = self.key("alignment")?.input.number("an alignment")?;
        }
        self.input.expect(b'=')?;
        let ty = self.value_type()?;
        let mut global = Global::new(name, ty, self.elements(ty)?);
        global.visibility = if private { Visibility::Private } else { Visibility::Public };
        (global.constant, global.alignment) = (constant, alignment);
        global.span = here.or(self.stated_location()?);
        self.builder.add_global(global);
        Ok(())
    }

    fn kernel(&mut self, here: Option<SpanId>) -> Result<()> {
        self.input.expect(b'@')?;
        self.builder.next_kernel(self.input.name()?);
        self.forget_values(0);
        let attributes = self.list(b"()", |parser| {
            parser.argument()?;
            (parser.input.peek() == Some(b'{')).then(|| parser.dictionary(0)).transpose()
        })?;
        if attributes.iter().any(Option::is_some) {
            self.builder
                .describe_params(attributes.into_iter().map(Option::unwrap_or_default).collect());
        }
        let mut hints = Box::default();
        if self.input.peek_word() == "hints" {
            hints = self.key("hints")?.hints(0)?;
        }
        let span = here.or(self.stated_location()?);
        self.builder.describe_kernel(hints, span);
        self.block(0)
    }
}
