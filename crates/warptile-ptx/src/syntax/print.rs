//! Prints statements in one layout. Literals, the order of modifiers and comments stay as written.

use std::fmt::{self, Write};

use super::lex::{Kind, Lexer};
use super::{Directive, Function, FunctionKind, Statement};

pub(crate) fn print(statements: &[Statement<'_>], out: &mut dyn Write) -> fmt::Result {
    let mut printer = Printer { out, is_empty: true, takes_comment: false, wants_gap: false };
    printer.statements(statements, 0)?;
    if printer.is_empty { Ok(()) } else { printer.out.write_char('\n') }
}

struct Printer<'a> {
    out: &'a mut dyn Write,
    is_empty: bool,
    /// Whether the current line can take a trailing comment.
    takes_comment: bool,
    /// Whether an empty line goes before the next one.
    wants_gap: bool,
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, text: &str) -> fmt::Result {
        if !self.is_empty {
            self.out.write_str(if self.wants_gap { "\n\n" } else { "\n" })?;
        }
        (self.is_empty, self.takes_comment, self.wants_gap) = (false, true, false);
        (0..depth).try_for_each(|_| self.out.write_char('\t'))?;
        self.out.write_str(text)
    }

    fn statements(&mut self, statements: &[Statement<'_>], depth: usize) -> fmt::Result {
        statements.iter().try_for_each(|statement| self.statement(statement, depth))
    }

    fn statement(&mut self, statement: &Statement<'_>, depth: usize) -> fmt::Result {
        match statement {
            Statement::Comment { text, trailing } => {
                match *trailing && self.takes_comment {
                    true => self.out.write_char(' ')?,
                    false => self.line(depth, "")?,
                }
                self.takes_comment = false;
                self.verbatim(text)
            }
            Statement::Verbatim(text) => self.line(depth, "").and_then(|()| self.verbatim(text)),
            Statement::Directive(directive) => self.directive(directive, depth),
            Statement::Declaration(declaration) => {
                self.line(depth, "")?;
                self.tokens(declaration.text)?;
                self.out.write_char(';')
            }
            Statement::Function(function) => self.function(function, depth),
            Statement::Section { name, body } => {
                self.wants_gap = true;
                self.line(depth, ".section ")?;
                self.out.write_str(name)?;
                self.block(body, depth)
            }
            Statement::Label(name) => {
                self.line(depth.saturating_sub(1), name)?;
                self.out.write_char(':')
            }
            Statement::Block(body) => self.block(body, depth),
            Statement::Instruction(instruction) => {
                self.line(depth, "")?;
                if let Some(guard) = instruction.guard {
                    self.out.write_char('@')?;
                    self.tokens(guard)?;
                    self.out.write_char(' ')?;
                }
                self.out.write_str(&instruction.opcode)?;
                for (index, operand) in instruction.operands.iter().enumerate() {
                    self.out.write_str(if index == 0 { " " } else { ", " })?;
                    self.tokens(operand.text)?;
                }
                self.out.write_char(';')
            }
        }
    }

    fn verbatim(&mut self, text: &str) -> fmt::Result {
        for (index, line) in text.lines().enumerate() {
            self.out.write_str(if index == 0 { "" } else { "\n" })?;
            self.out.write_str(line.trim_end())?;
        }
        Ok(())
    }

    fn block(&mut self, body: &[Statement<'_>], depth: usize) -> fmt::Result {
        self.line(depth, "{")?;
        self.statements(body, depth + 1)?;
        self.line(depth, "}")?;
        self.wants_gap = depth == 0;
        Ok(())
    }

    fn directive(&mut self, directive: &Directive<'_>, depth: usize) -> fmt::Result {
        self.line(depth, "")?;
        if let Some(label) = directive.label {
            write!(self.out, "{label}: ")?;
        }
        self.out.write_str(directive.name)?;
        self.out.write_str(if directive.rest.is_empty() { "" } else { " " })?;
        // A section's name may have several dotted parts, which must stay together.
        self.spaced(directive.rest, true)
    }

    fn function(&mut self, function: &Function<'_>, depth: usize) -> fmt::Result {
        self.wants_gap = depth == 0;
        self.line(depth, "")?;
        self.tokens(function.head)?;
        let is_prototype = function.kind == FunctionKind::Prototype;
        if let Some(parameters) = &function.parameters {
            self.out.write_str(if is_prototype { " (" } else { "(" })?;
            for (index, parameter) in parameters.iter().enumerate() {
                self.out.write_str(if index == 0 { "" } else { "," })?;
                self.line(depth + 1, "")?;
                self.tokens(parameter.text)?;
            }
            if parameters.is_empty() { self.out.write_char(')')? } else { self.line(depth, ")")? }
        }
        function.attributes.iter().try_for_each(|attribute| self.directive(attribute, depth))?;
        match &function.body {
            Some(body) => self.block(body, depth),
            None => self.out.write_char(';'),
        }
    }

    fn tokens(&mut self, text: &str) -> fmt::Result {
        self.spaced(text, false)
    }

    /// Writes the tokens of `text` with the usual spaces between them, and without its comments.
    fn spaced(&mut self, text: &str, join_dotted: bool) -> fmt::Result {
        let mut lexer = Lexer::new(text);
        let mut previous = None;
        loop {
            let token = lexer.token();
            match token.kind {
                Kind::End => return Ok(()),
                Kind::Comment => continue,
                _ => {}
            }
            let is_tight = previous.replace(token).is_none_or(|before| {
                let is_call = token.text == "("
                    && (matches!(before.kind, Kind::Word | Kind::Number)
                        || matches!(before.text, ".attribute" | ".unified"));
                let is_index = token.text == "[" && before.text != ",";
                let is_name =
                    join_dotted && token.kind == Kind::Dotted && before.end() == token.start;
                let is_sign = matches!(token.text, "+" | "-") && before.kind != Kind::Symbol;
                is_call
                    || is_index
                    || is_name
                    || is_sign
                    || matches!(before.text, "(" | "[" | "{" | "<" | "+" | "-" | "!" | "~" | "|")
                    || matches!(token.text, "," | ";" | ":" | ")" | "]" | "}" | "<" | ">" | "|")
                    || token.text == ".unified"
            });
            self.out.write_str(if is_tight { "" } else { " " })?;
            self.out.write_str(token.text)?;
        }
    }
}
