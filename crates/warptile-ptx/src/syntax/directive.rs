//! Parses directives, and the sections of data for debuggers.

use super::lex::Kind;
use super::parse::{Parsed, Parser};
use super::{Fault, List, StatementKind};
use crate::check::invalid;
use crate::{Directive, FunctionDirective, InlinedAt, Loc};

/// What `.language` may name, in any case. It may also give a number up to [`LAST_LANGUAGE`].
const LANGUAGES: [&str; 9] = [
    "unknown",
    "ptx",
    "nvvm",
    "cuda c++",
    "cuda c++ tile",
    "tile ir",
    "python-cutile",
    "fortran",
    "optix",
];
const LAST_LANGUAGE: u64 = 10;

/// The text of a string, with each `\\` and each octal escape undone.
fn unescaped(quoted: &str) -> String {
    let (mut rest, mut bytes) = (&quoted.as_bytes()[1..quoted.len() - 1], Vec::new());
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

impl<'a> Parser<'a> {
    pub(super) fn header(&mut self) -> Parsed<'a, StatementKind<'a>> {
        let keyword = self.advance();
        let words = match keyword {
            ".target" => self.list(Self::name)?,
            _ => vec![self.take(Kind::Number, "a number")?],
        };
        Ok(StatementKind::Header(keyword, words))
    }

    pub(super) fn name_list(&mut self, label: Option<&'a str>) -> Parsed<'a, StatementKind<'a>> {
        let keyword = self.advance();
        let names = self.list(|parser| Ok((parser.name()?, parser.count()?)))?;
        self.expect(";", "`,` or `;`")?;
        Ok(StatementKind::List(Box::new(List { label, keyword, names })))
    }

    /// `.pragma`, `.file`, `.loc` or `.loc_intermediate`.
    pub(super) fn directive(&mut self) -> Parsed<'a, Directive> {
        let start = self.token.start;
        match self.advance() {
            ".loc" => self.location(),
            ".file" => self.file(),
            ".pragma" => {
                let strings = self.list(|parser| parser.string("a string"))?;
                self.expect(";", "`,` or `;`").map(|()| Directive::Pragma(strings))
            }
            _ => {
                while !self.token.starts_line && !matches!(self.token.kind, Kind::End | Kind::Stray)
                {
                    self.advance();
                }
                Ok(Directive::Debug(self.since(start).to_owned()))
            }
        }
    }

    /// The next directive of a function's head, if there is one.
    pub(super) fn function_directive(&mut self) -> Parsed<'a, Option<Directive>> {
        let start = self.token.start;
        Ok(Some(match self.token.text {
            ".pragma" => self.directive()?,
            ".language" => {
                self.advance();
                self.list(Self::language)?;
                Directive::Debug(self.since(start).to_owned())
            }
            keyword if let Some(directive) = FunctionDirective::named(keyword) => {
                self.advance();
                let has_values = directive.most_values() > 0;
                let values = if has_values { self.list(Self::integer)? } else { Vec::new() };
                Directive::Function(directive, values)
            }
            _ => return Ok(None),
        }))
    }

    fn language(&mut self) -> Parsed<'a, ()> {
        let at = self.token.text;
        let is_known = match self.token.kind {
            Kind::String => LANGUAGES.contains(&&*self.string("")?.to_lowercase()),
            _ => self.integer()? <= LAST_LANGUAGE,
        };
        if !is_known {
            let remedy = "use a number from 0 to 10, or a name such as \"cuda c++\"";
            self.note(Fault::new(at, invalid("ptxas knows no such language", remedy)));
        }
        Ok(())
    }

    fn string(&mut self, expected: &'static str) -> Parsed<'a, String> {
        let text = self.take(Kind::String, expected)?;
        if !text.is_ascii() {
            let remedy =
                "write each byte of the character as an octal escape, such as `\\303\\251`";
            self.note(Fault::new(text, invalid("ptxas takes only ASCII in a string", remedy)));
        }
        Ok(unescaped(text))
    }

    fn file(&mut self) -> Parsed<'a, Directive> {
        let (number, mut path) = (self.small_integer()?, self.string("a file's name in quotes")?);
        // LLVM may write the folder and the file apart.
        if self.token.kind == Kind::String {
            path = format!("{path}/{}", self.string("")?);
        }
        let stamp = if self.eat(",") { self.list(Self::integer)? } else { Vec::new() };
        Ok(Directive::File(number, path, stamp))
    }

    fn loc(&mut self) -> Parsed<'a, Loc> {
        let mut next = || self.small_integer();
        Ok(Loc { file: next()?, line: next()?, column: next()? })
    }

    fn location(&mut self) -> Parsed<'a, Directive> {
        let loc = self.loc()?;
        if !self.eat(",") {
            return Ok(Directive::Loc(loc, None));
        }
        self.expect("function_name", "`function_name`")?;
        let start = self.token.start;
        self.datum()?;
        let function_name = self.since(start).to_owned();
        self.expect(",", "`,`")?;
        self.expect("inlined_at", "`inlined_at`")?;
        Ok(Directive::Loc(loc, Some(Box::new(InlinedAt { function_name, call: self.loc()? }))))
    }

    pub(super) fn section(&mut self) -> Parsed<'a, StatementKind<'a>> {
        self.advance();
        Ok(StatementKind::Section(self.section_name()?, self.braces(Self::section_line)?))
    }

    fn section_line(&mut self) -> Parsed<'a, StatementKind<'a>> {
        let start = self.token.start;
        if matches!(self.token.text, ".b8" | ".b16" | ".b32" | ".b64") {
            self.advance();
            self.list(Self::datum)?;
        } else {
            self.take(Kind::Word, "a label, `.b8`, `.b16`, `.b32` or `.b64`")?;
            self.expect(":", "`:`")?;
        }
        Ok(StatementKind::Directive(Directive::Debug(self.since(start).to_owned())))
    }

    fn section_name(&mut self) -> Parsed<'a, &'a str> {
        let start = self.token.start;
        self.take(Kind::Word, "").or_else(|_| self.take(Kind::Dotted, "a section's name"))?;
        while self.token.kind == Kind::Dotted && self.token.start == self.end {
            self.advance();
        }
        Ok(self.since(start))
    }

    /// A number, or a sum or difference of labels, sections and numbers.
    fn datum(&mut self) -> Parsed<'a, ()> {
        while matches!(self.token.kind, Kind::Word | Kind::Dotted) {
            self.section_name()?;
            if !self.eat("+") && !self.eat("-") {
                return Ok(());
            }
        }
        self.constant().map(drop)
    }

    /// A section whose contents are not PTX.
    pub(super) fn verbatim(&mut self) -> Parsed<'a, StatementKind<'a>> {
        let (start, mut depth) = (self.token.start, 0);
        while self.token.text != "}" || depth > 1 {
            if self.token.kind == Kind::End {
                return Err(self.unexpected("`}`"));
            }
            let passed = self.advance();
            depth += i32::from(passed == "{") - i32::from(passed == "}");
        }
        self.comments.clear();
        self.advance();
        Ok(StatementKind::Directive(Directive::Debug(self.since(start).to_owned())))
    }
}
