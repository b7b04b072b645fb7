//! Whole modules: parsing, checking and printing.

use std::fmt;

use warptile_target::{Diagnostics, Located, Source, Span};

use crate::Error;
use crate::syntax::{self, Fault, Statement};

/// A longer line is named but not shown, so that many faults on it take linear time to print.
const LONGEST_SHOWN_LINE: usize = 2000;

/// A parsed module, which borrows its text. It displays in the canonical layout.
#[derive(Debug)]
pub struct Module<'a> {
    file: &'a str,
    text: &'a str,
    statements: Vec<Statement<'a>>,
}

impl<'a> Module<'a> {
    /// Parses `text`, or gives every syntax error. Errors name it as `file`.
    pub fn parse(file: &'a str, text: &'a str) -> Result<Self, Diagnostics<Error>> {
        let (statements, faults) = syntax::parse(text);
        locate(file, text, faults).map(|()| Module { file, text, statements })
    }

    /// Checks the module for its own `.target` and `.version`.
    pub fn check(&self) -> Result<(), Diagnostics<Error>> {
        locate(self.file, self.text, crate::check::module(self.text, &self.statements))
    }
}

impl fmt::Display for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        syntax::print(&self.statements, f)
    }
}

/// Parses and checks `text`, and gives the errors of both steps in the order of their places.
pub fn check(file: &str, text: &str) -> Result<(), Diagnostics<Error>> {
    let (statements, mut faults) = syntax::parse(text);
    let gave_up = faults.iter().any(|fault| matches!(*fault.error, Error::Limit { .. }));
    if !gave_up && (faults.is_empty() || !statements.is_empty()) {
        faults.extend(crate::check::module(text, &statements));
    }
    locate(file, text, faults)
}

fn locate(file: &str, text: &str, mut faults: Vec<Fault<'_>>) -> Result<(), Diagnostics<Error>> {
    let offset = |fault: &Fault| fault.at.as_ptr().addr() - text.as_ptr().addr();
    faults.sort_by_key(offset);
    let mut lines = text.split('\n').zip(1..);
    let (mut source, mut number) = (Source::named(file), 0);
    let (mut next_line, mut counted, mut column) = (0, 0, 1);
    let mut located = Vec::with_capacity(faults.len());
    for fault in faults {
        let at = offset(&fault);
        while at >= next_line
            && let Some((line, index)) = lines.next()
        {
            (counted, column, number) = (next_line, 1, index);
            next_line += line.len() + 1;
            if at < next_line {
                let shown = if line.len() <= LONGEST_SHOWN_LINE { line.trim_end() } else { "" };
                source = Source::excerpt(file, number, if shown.is_empty() { "\n" } else { shown });
            }
        }
        column += text[counted..at].chars().count() as u32;
        counted = at;
        located.push(Located::new(*fault.error, Span::new(source.clone(), number, column)));
    }
    Diagnostics::check(located)
}
