//! Prints a module in one layout.
//!
//! This file breaks the lines and indents them. What is on a line is [`written`] as it was in the
//! text, if there was any, or else spelled from the [`data`].

mod data;
mod written;

use std::fmt::{self, Write};

use crate::module::Place;
use crate::{Directive, FunctionKind, Module, Statement, StatementKind, SymbolId};

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            module: self,
            keeps_text: !f.alternate(),
            out: f,
            is_empty: true,
            takes_comment: false,
            wants_gap: false,
        };
        printer.statements(&self.statements, 0)?;
        if printer.is_empty { Ok(()) } else { printer.out.write_char('\n') }
    }
}

struct Printer<'a> {
    module: &'a Module,
    keeps_text: bool,
    out: &'a mut dyn Write,
    is_empty: bool,
    /// Whether the current line can take a trailing comment.
    takes_comment: bool,
    /// Whether an empty line goes before the next one.
    wants_gap: bool,
}

impl<'a> Printer<'a> {
    fn line(&mut self, depth: usize, text: &str) -> fmt::Result {
        if !self.is_empty {
            self.out.write_str(if self.wants_gap { "\n\n" } else { "\n" })?;
        }
        (self.is_empty, self.takes_comment, self.wants_gap) = (false, true, false);
        (0..depth).try_for_each(|_| self.out.write_char('\t'))?;
        self.out.write_str(text)
    }

    /// Starts a line with the text at `place`, or failing that with what `spell` writes.
    fn either(
        &mut self,
        depth: usize,
        place: Place,
        spell: impl FnOnce(&Module, &mut dyn Write) -> fmt::Result,
    ) -> fmt::Result {
        self.line(depth, "")?;
        match self.module.text.at(place).filter(|_| self.keeps_text) {
            Some(text) => written::statement(text, false, self.out),
            None => spell(self.module, self.out),
        }
    }

    fn statements(&mut self, statements: &[Statement], depth: usize) -> fmt::Result {
        statements.iter().try_for_each(|statement| self.statement(statement, depth))
    }

    fn statement(&mut self, statement: &Statement, depth: usize) -> fmt::Result {
        let (place, text) = (statement.place, self.module.source(statement));
        match &statement.kind {
            StatementKind::Instruction(one) => {
                self.either(depth, place, |m, out| one.write(m, out))
            }
            StatementKind::Declaration(all) => {
                self.either(depth, place, |m, out| m.write_declaration(all, out))
            }
            StatementKind::Targets(list) => {
                self.either(depth, place, |m, out| m.write_targets(*list, out))
            }
            StatementKind::Directive(Directive::Debug(text)) => self.debug(text, depth),
            StatementKind::Directive(one) => {
                self.either(depth, place, |m, out| m.write_directive(one, out))
            }
            StatementKind::Label(label) => {
                self.line(depth.saturating_sub(1), &self.module.symbol(*label).name)?;
                self.out.write_char(':')
            }
            StatementKind::Block(body) => self.block(body, depth),
            StatementKind::Function(function) => self.function(*function, depth),
            StatementKind::Section(name, lines) => {
                self.wants_gap = true;
                self.line(depth, ".section ")?;
                self.out.write_str(name)?;
                self.block(lines, depth)
            }
            StatementKind::Comment { trailing } => match text.filter(|_| self.keeps_text) {
                Some(text) => self.comment(text, *trailing, depth),
                None => Ok(()),
            },
            StatementKind::Refused => {
                self.line(depth, "")?;
                written::statement(text.unwrap_or_default(), false, self.out)
            }
        }
    }

    fn comment(&mut self, text: &str, trailing: bool, depth: usize) -> fmt::Result {
        match trailing && self.takes_comment {
            true => self.out.write_char(' ')?,
            false => self.line(depth, "")?,
        }
        self.takes_comment = false;
        written::verbatim(text, self.out)
    }

    fn debug(&mut self, text: &str, depth: usize) -> fmt::Result {
        let is_label = !text.starts_with('.');
        self.line(depth.saturating_sub(is_label.into()), "")?;
        match text.ends_with('}') {
            true => written::verbatim(text, self.out),
            false => written::statement(text, true, self.out),
        }
    }

    fn block(&mut self, body: &[Statement], depth: usize) -> fmt::Result {
        self.line(depth, "{")?;
        self.statements(body, depth + 1)?;
        self.line(depth, "}")?;
        self.wants_gap = depth == 0;
        Ok(())
    }

    fn function(&mut self, id: SymbolId, depth: usize) -> fmt::Result {
        let symbol = self.module.symbol(id);
        let Some(function) = symbol.function() else { return Ok(()) };
        self.wants_gap = depth == 0;
        self.either(depth, symbol.place, |m, out| m.write_head(&symbol.name, function, out))?;
        self.out.write_str(if function.kind == FunctionKind::Prototype { " (" } else { "(" })?;
        for (index, parameter) in function.parameters.iter().enumerate() {
            self.out.write_str(if index == 0 { "" } else { "," })?;
            let place = self.module.symbol(*parameter).place;
            self.either(depth + 1, place, |m, out| m.write_variables(&[*parameter], out))?;
        }
        if function.parameters.is_empty() {
            self.out.write_char(')')?
        } else {
            self.line(depth, ")")?
        }
        self.statements(&function.directives, depth)?;
        match (&function.body, function.directives.last().map(|last| &last.kind)) {
            (Some(body), _) => self.block(body, depth),
            // The pragma's own semicolon ends the declaration.
            (None, Some(StatementKind::Directive(Directive::Pragma(_))))
                if depth == 0 && function.kind == FunctionKind::Func =>
            {
                Ok(())
            }
            (None, _) => self.out.write_char(';'),
        }
    }
}
