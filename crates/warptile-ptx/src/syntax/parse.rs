//! Parses statements, and goes on after an error.

use super::lex::{Kind, Lexer, Token};
use super::{Fault, Function, Operand, Statement, StatementKind};
use crate::error::quoted;
use crate::{Error, FunctionKind};

const MAX_BYTES: usize = 1 << 30;
const MAX_DEPTH: usize = 200;

pub(super) type Parsed<'a, T> = Result<T, Fault<'a>>;

pub(super) struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    pub token: Token<'a>,
    /// Where the token before `token` ended.
    pub end: usize,
    pub depth: usize,
    /// The operands of the lists that are still open, so that each gets just the memory it needs.
    pub open: Vec<Operand<'a>>,
    /// Comments passed since the last statement.
    pub comments: Vec<Statement<'a>>,
    faults: Vec<Fault<'a>>,
    notes: Vec<Fault<'a>>,
}

/// Hands each top-level statement that can be read to `receive`.
///
/// Gives the syntax errors, and the other faults that the parser came across.
pub(crate) fn parse<'a>(
    text: &'a str,
    receive: &mut dyn FnMut(Statement<'a>),
) -> (Vec<Fault<'a>>, Vec<Fault<'a>>) {
    if text.len() > MAX_BYTES {
        let error = Error::Limit { what: "bytes in one module", limit: MAX_BYTES };
        return (vec![Fault::new(&text[..0], error)], Vec::new());
    }
    let mut parser = Parser::new(text);
    if parser.token.text == "\u{feff}" {
        parser.faults.push(parser.unexpected("`.version`"));
        parser.advance();
    }
    parser.statements(Parser::module_statement, receive);
    (parser.faults, parser.notes)
}

type ReadStatement<'a> = fn(&mut Parser<'a>) -> Parsed<'a, StatementKind<'a>>;

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        let token = Token { kind: Kind::End, text: &text[..0], start: 0, starts_line: true };
        let (lexer, (open, comments, faults, notes)) = (Lexer::new(text), Default::default());
        let mut parser =
            Parser { text, lexer, token, end: 0, depth: 0, open, comments, faults, notes };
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
            let kind = StatementKind::Comment { trailing: !starts_line };
            self.comments.push(Statement { text, kind });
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

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.token.text == text;
        if found {
            self.advance();
        }
        found
    }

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

    /// Records a fault that does not keep the statement from being read and printed.
    pub fn note(&mut self, fault: Fault<'a>) {
        self.notes.push(fault);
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

    fn statements(&mut self, read: ReadStatement<'a>, mut receive: impl FnMut(Statement<'a>)) {
        loop {
            self.comments.drain(..).for_each(&mut receive);
            if self.token.kind == Kind::End || self.depth > 0 && self.token.text == "}" {
                return;
            }
            let start = self.token.start;
            match read(self) {
                Ok(kind) => receive(Statement { text: self.since(start), kind }),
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
        let mut statements = Vec::new();
        self.nested(|parser| {
            parser.statements(read, |statement| statements.push(statement));
            Ok(())
        })?;
        if let Err(fault) = self.expect("}", "`}`") {
            self.recover(fault, 0);
        }
        Ok(statements)
    }

    fn module_statement(&mut self) -> Parsed<'a, StatementKind<'a>> {
        match self.token.text {
            ".version" | ".target" | ".address_size" => self.header(),
            ".file" | ".pragma" => self.directive().map(StatementKind::Directive),
            ".alias" => self.name_list(None),
            ".section" => self.section(),
            ".nv_intermediate_source_section" | ".metadata_section" => self.verbatim(),
            text if super::declaration::begins_module_statement(text) => self.definition(),
            _ => Err(self.unexpected("a directive, a variable or a function")),
        }
    }

    pub fn body_statement(&mut self) -> Parsed<'a, StatementKind<'a>> {
        match (self.token.kind, self.token.text) {
            (Kind::Word, word)
                if !word.bytes().any(|byte| byte == b'.') && self.peek().text == ":" =>
            {
                self.labelled()
            }
            (Kind::Word, _) | (_, "@") => self.instruction().map(StatementKind::Instruction),
            (_, "{") => self.braces(Self::body_statement).map(StatementKind::Block),
            (_, ".loc" | ".pragma" | ".file" | ".loc_intermediate") => {
                self.directive().map(StatementKind::Directive)
            }
            (Kind::Dotted, _) => self.definition(),
            _ => Err(self.unexpected("an instruction or a declaration")),
        }
    }

    fn labelled(&mut self) -> Parsed<'a, StatementKind<'a>> {
        let start = self.token.start;
        let name = self.advance();
        self.advance();
        match self.token.text {
            ".branchtargets" | ".calltargets" => self.name_list(Some(name)),
            ".callprototype" => {
                let prototype = self.function(start, FunctionKind::Prototype)?;
                Ok(StatementKind::Function(Box::new(Function { name, ..prototype })))
            }
            _ => Ok(StatementKind::Label(name)),
        }
    }
}
