//! Parses statements, and goes on after an error.

use super::lex::{Kind, Lexer, Token};
use super::{Directive, Fault, FunctionKind, Instruction, Operand, Statement};
use crate::Error;
use crate::error::quoted;

const MAX_BYTES: usize = 1 << 30;
const MAX_DEPTH: usize = 200;

pub(super) type Parsed<'a, T> = Result<T, Fault<'a>>;

pub(super) struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    pub token: Token<'a>,
    /// Where the token before `token` ended.
    end: usize,
    depth: usize,
    /// The operands of the lists that are still open, so that each gets just the memory it needs.
    pub open: Vec<Operand<'a>>,
    /// Comments passed since the last statement.
    comments: Vec<Statement<'a>>,
    faults: Vec<Fault<'a>>,
}

/// The statements that could be read, and the faults in the rest.
pub(crate) fn parse(text: &str) -> (Vec<Statement<'_>>, Vec<Fault<'_>>) {
    if text.len() > MAX_BYTES {
        let error = Error::Limit { what: "bytes in one module", limit: MAX_BYTES };
        return (Vec::new(), vec![Fault::new(text, error)]);
    }
    let mut parser = Parser::new(text);
    if parser.token.text == "\u{feff}" {
        parser.faults.push(parser.unexpected("`.version`"));
        parser.advance();
    }
    let statements = parser.statements(Parser::module_statement, false);
    (statements, parser.faults)
}

pub(crate) fn parse_instruction(text: &str) -> Result<Instruction<'_>, Fault<'_>> {
    Parser::new(text).instruction()
}

type ReadStatement<'a> = fn(&mut Parser<'a>) -> Parsed<'a, Statement<'a>>;

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        let token = Token { kind: Kind::End, text: &text[..0], start: 0, starts_line: true };
        let (lexer, open, comments, faults) = (Lexer::new(text), vec![], vec![], vec![]);
        let mut parser = Parser { text, lexer, token, end: 0, depth: 0, open, comments, faults };
        parser.advance();
        parser
    }

    /// Moves on by one token, and gives the one passed.
    pub fn advance(&mut self) -> &'a str {
        let passed = self.token.text;
        self.end = self.token.end();
        self.token = self.lexer.token();
        if self.token.kind == Kind::Comment {
            self.pass_comments();
        }
        passed
    }

    #[inline(never)]
    fn pass_comments(&mut self) {
        while self.token.kind == Kind::Comment {
            let Token { text, starts_line, .. } = self.token;
            self.comments.push(Statement::Comment { text, trailing: !starts_line });
            self.token = self.lexer.token();
            self.token.starts_line |= starts_line;
        }
    }

    /// The token after the current one.
    pub fn peek(&self) -> Token<'a> {
        let mut lexer = self.lexer.clone();
        loop {
            match lexer.token() {
                Token { kind: Kind::Comment, .. } => {}
                token => return token,
            }
        }
    }

    /// The text from `start` to the end of the last token passed.
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.end.max(start)]
    }

    #[inline]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.token.text == text;
        if found {
            self.advance();
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, text: &str, expected: &'static str) -> Parsed<'a, ()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    pub fn take(&mut self, kind: Kind, expected: &'static str) -> Parsed<'a, &'a str> {
        if self.token.kind == kind { Ok(self.advance()) } else { Err(self.unexpected(expected)) }
    }

    pub fn name(&mut self) -> Parsed<'a, &'a str> {
        if self.token.text.contains('.') {
            return Err(self.unexpected("a name"));
        }
        self.take(Kind::Word, "a name")
    }

    #[cold]
    pub fn unexpected(&self, expected: &'static str) -> Fault<'a> {
        let Token { kind, text, starts_line, .. } = self.token;
        let found = match (kind, text.chars().next()) {
            (_, None) => "the end of the file".to_owned(),
            (Kind::Stray, Some('"')) => "a string that never ends".to_owned(),
            (Kind::Stray, Some('/')) => "a comment that never ends".to_owned(),
            (Kind::Stray, Some('\u{feff}')) => "a byte-order mark, which ptxas refuses".to_owned(),
            (Kind::Stray, Some(stray)) if !stray.is_ascii_graphic() => {
                format!("the character U+{:04X}", u32::from(stray))
            }
            _ => format!("`{}`", quoted(text)),
        };
        // What is missing belongs at the end of the line before.
        let missing = kind == Kind::End || starts_line && expected.contains("`;`");
        let last = self.text.floor_char_boundary(self.end.saturating_sub(1));
        Fault::new(
            if missing { &self.text[last..] } else { text },
            Error::Syntax { expected, found },
        )
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<'a, T>) -> Parsed<'a, T> {
        if self.depth == MAX_DEPTH {
            let error = Error::Limit { what: "levels of nesting", limit: MAX_DEPTH };
            return Err(Fault::new(self.token.text, error));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// One or more items with commas between.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Parsed<'a, T>,
    ) -> Parsed<'a, Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    fn statements(&mut self, read: ReadStatement<'a>, in_braces: bool) -> Vec<Statement<'a>> {
        let mut statements = Vec::new();
        loop {
            statements.append(&mut self.comments);
            if self.token.kind == Kind::End || in_braces && self.token.text == "}" {
                return statements;
            }
            let start = self.token.start;
            match read(self) {
                Ok(statement) => statements.push(statement),
                Err(fault) => self.recover(fault, start),
            }
        }
    }

    /// Records a fault in the statement at `start`, and skips to where another may begin.
    fn recover(&mut self, fault: Fault<'a>, start: usize) {
        let last = self.faults.last().map(|last| &*last.error);
        let gave_up = matches!(last, Some(Error::Limit { .. }));
        if self.token.kind == Kind::End && (gave_up || last == Some(&fault.error)) {
            return;
        }
        let give_up = matches!(*fault.error, Error::Limit { .. });
        self.faults.push(fault);
        let (failed_at, mut braces) = (self.token.start, 0);
        while self.token.kind != Kind::End {
            let Token { kind, text, starts_line, .. } = self.token;
            let begins = match kind {
                _ if self.depth == 0 => super::declaration::begins_module_statement(text),
                Kind::Word if text.starts_with('%') => false,
                Kind::Word => text.contains('.') || self.token.start == failed_at,
                _ => kind == Kind::Dotted || matches!(text, "@" | "}"),
            };
            let inside = give_up || braces > 0;
            if !inside && starts_line && begins && self.token.start > start {
                return;
            }
            match self.advance() {
                "{" if self.depth == 0 => braces += 1,
                "}" if braces > 0 => braces -= 1,
                ";" if !inside => return,
                _ => {}
            }
        }
    }

    pub fn braces(&mut self, read: ReadStatement<'a>) -> Parsed<'a, Vec<Statement<'a>>> {
        self.expect("{", "`{`")?;
        let statements = self.nested(|parser| Ok(parser.statements(read, true)))?;
        if let Err(fault) = self.expect("}", "`}`") {
            self.recover(fault, 0);
        }
        Ok(statements)
    }

    fn module_statement(&mut self) -> Parsed<'a, Statement<'a>> {
        match self.token.text {
            ".version" | ".target" | ".address_size" | ".file" | ".pragma" | ".alias"
            | ".language" => self.directive(None).map(Statement::Directive),
            ".section" => {
                self.advance();
                let name = self.section_name()?;
                Ok(Statement::Section { name, body: self.braces(Self::section_statement)? })
            }
            ".nv_intermediate_source_section" | ".metadata_section" => self.verbatim(),
            text if super::declaration::begins_module_statement(text) => self.definition(),
            _ => Err(self.unexpected("a directive, a variable or a function")),
        }
    }

    pub fn body_statement(&mut self) -> Parsed<'a, Statement<'a>> {
        match (self.token.kind, self.token.text) {
            (Kind::Word, word)
                if !word.bytes().any(|byte| byte == b'.') && self.peek().text == ":" =>
            {
                self.labelled()
            }
            (Kind::Word, _) | (_, "@") => self.instruction().map(Statement::Instruction),
            (_, "{") => self.braces(Self::body_statement).map(Statement::Block),
            (_, ".loc" | ".pragma" | ".file" | ".loc_intermediate") => {
                self.directive(None).map(Statement::Directive)
            }
            (Kind::Dotted, _) => self.definition(),
            _ => Err(self.unexpected("an instruction or a declaration")),
        }
    }

    fn labelled(&mut self) -> Parsed<'a, Statement<'a>> {
        let start = self.token.start;
        let label = self.advance();
        self.advance();
        match self.token.text {
            ".branchtargets" | ".calltargets" => {
                self.directive(Some(label)).map(Statement::Directive)
            }
            ".callprototype" => {
                let mut prototype = self.function(start, FunctionKind::Prototype)?;
                prototype.name = label;
                Ok(Statement::Function(prototype))
            }
            _ => Ok(Statement::Label(label)),
        }
    }

    fn section_statement(&mut self) -> Parsed<'a, Statement<'a>> {
        if matches!(self.token.text, ".b8" | ".b16" | ".b32" | ".b64") {
            return self.directive(None).map(Statement::Directive);
        }
        let label = self.take(Kind::Word, "a label, `.b8`, `.b16`, `.b32` or `.b64`")?;
        self.expect(":", "`:`").map(|()| Statement::Label(label))
    }

    fn section_name(&mut self) -> Parsed<'a, &'a str> {
        let start = self.token.start;
        self.take(Kind::Word, "").or_else(|_| self.take(Kind::Dotted, "a section's name"))?;
        while self.token.kind == Kind::Dotted && self.token.start == self.end {
            self.advance();
        }
        Ok(self.since(start))
    }

    fn verbatim(&mut self) -> Parsed<'a, Statement<'a>> {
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
        Ok(Statement::Verbatim(self.since(start)))
    }

    pub fn directive(&mut self, label: Option<&'a str>) -> Parsed<'a, Directive<'a>> {
        let name = self.advance();
        let (start, mut words) = (self.token.start, Vec::new());
        match name {
            ".version" | ".address_size" => words.push(self.take(Kind::Number, "a number")?),
            ".target" => words = self.list(Self::name)?,
            ".alias" | ".calltargets" | ".branchtargets" => {
                words = self.list(Self::listed_name)?.into_iter().flatten().collect();
                self.expect(";", "`,` or `;`")?;
            }
            ".pragma" => {
                self.list(|parser| parser.take(Kind::String, "a string"))?;
                self.expect(";", "`,` or `;`")?;
            }
            ".file" => {
                self.integer()?;
                self.take(Kind::String, "a file's name in quotes")?;
                // LLVM may write the folder and the file apart.
                self.take(Kind::String, "").ok();
                if self.eat(",") {
                    self.list(Self::integer)?;
                }
            }
            ".loc" => self.location()?,
            ".b8" | ".b16" | ".b32" | ".b64" => drop(self.list(Self::datum)?),
            ".language" | ".loc_intermediate" => {
                while !self.token.starts_line && !matches!(self.token.kind, Kind::End | Kind::Stray)
                {
                    self.advance();
                }
            }
            ".noreturn" | ".explicitcluster" | ".blocksareclusters" => {}
            _ => drop(self.list(Self::integer)?),
        }
        Ok(Directive { label, name, rest: self.since(start), words })
    }

    /// A name, or `None` for a run of labels such as `L<4>`.
    fn listed_name(&mut self) -> Parsed<'a, Option<&'a str>> {
        let name = self.name()?;
        Ok(self.count()?.is_none().then_some(name))
    }

    fn location(&mut self) -> Parsed<'a, ()> {
        let place = |parser: &mut Self| (0..3).try_for_each(|_| parser.integer().map(drop));
        place(self)?;
        if self.eat(",") {
            self.expect("function_name", "`function_name`")?;
            self.datum()?;
            self.expect(",", "`,`")?;
            self.expect("inlined_at", "`inlined_at`")?;
            place(self)?;
        }
        Ok(())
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
}
