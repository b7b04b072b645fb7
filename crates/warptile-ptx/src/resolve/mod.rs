//! Turns the syntax tree into a module, one top-level statement at a time.

mod declaration;
mod header;
mod instruction;

use crate::module::{Fault, Place};
use crate::syntax::{self, Statement, StatementKind as Syntax};
use crate::{Builder, Directive, Error, Module, StatementKind, SymbolId, SymbolKind};

struct Resolver<'a, 'b> {
    text: &'a str,
    builder: &'b mut Builder,
    progress: header::Progress,
    /// The first comment that runs on over a line end, because that is a CR alone.
    runaway_comment: Option<Place>,
    /// How many names `x<8>` has stood for, outside register declarations.
    expanded_names: u64,
}

/// The module, which holds the checker's faults, and the syntax errors.
pub(crate) fn module(text: &str) -> (Module, Vec<Fault>) {
    let mut builder = Builder::default();
    let mut resolver = Resolver::new(text, &mut builder, header::Progress::Start);
    let mut faults = resolver.all();
    let is_blank = resolver.progress == header::Progress::Start;
    let gave_up = faults.iter().any(|(_, error)| matches!(error, Error::Limit { .. }));
    resolver.end_header();
    let runaway_comment = resolver.runaway_comment;
    if faults.is_empty() {
        builder.link();
    } else if gave_up || is_blank {
        builder.module.faults.clear();
    }
    // Where all lines end so, the comment runs to the end of the file and every other fault is its doing.
    let is_all_cr = !text.trim_end().contains('\n');
    let has_faults = !faults.is_empty() || !builder.module.faults.is_empty();
    if let Some(comment) = runaway_comment.filter(|_| is_all_cr || has_faults) {
        if is_all_cr {
            (faults, builder.module.faults) = Default::default();
        }
        faults.push((comment.start, Error::LineEnds));
    }
    (builder.module, faults)
}

impl Builder {
    /// Appends the variables and functions that `text` declares, outside any function.
    pub fn declarations(&mut self, text: &str) {
        let faults = Resolver::new(text, self, header::Progress::Body).all();
        self.module.faults.extend(faults);
    }
}

impl<'a, 'b> Resolver<'a, 'b> {
    fn new(text: &'a str, builder: &'b mut Builder, progress: header::Progress) -> Self {
        Resolver { text, builder, progress, runaway_comment: None, expanded_names: 0 }
    }

    /// Resolves the whole text, and gives its syntax errors.
    fn all(&mut self) -> Vec<Fault> {
        let (errors, notes) = syntax::parse(self.text, &mut |statement| {
            if !matches!(statement.kind, Syntax::Comment { .. } | Syntax::Header(..)) {
                self.end_header();
            }
            self.statement(statement);
        });
        notes.into_iter().for_each(|fault| self.report(fault.at, *fault.error));
        errors.into_iter().map(|fault| (self.place(fault.at).start, *fault.error)).collect()
    }

    fn place(&self, part: &str) -> Place {
        Place::of(part, self.text)
    }

    fn report(&mut self, at: &str, error: Error) {
        self.builder.fault(self.place(at), error);
    }

    /// Reports `name`, and gives a symbol that draws no more errors.
    fn undeclared(&mut self, name: &str, at: &str) -> SymbolId {
        self.report(at, Error::Undeclared { name: crate::error::quoted(name) });
        self.builder.new_symbol("".into(), SymbolKind::Undeclared)
    }

    /// Resolves the statements of the open block, and closes it. Its labels are known throughout.
    fn block(&mut self, body: Vec<Statement<'a>>, place: Place) {
        for statement in &body {
            if let Syntax::Label(name) = statement.kind {
                self.builder.add_symbol(name, SymbolKind::Label, self.place(name));
            }
        }
        self.builder.module.statements.reserve_exact(body.len());
        body.into_iter().for_each(|statement| self.statement(statement));
        self.builder.leave(place);
    }

    fn statement(&mut self, Statement { text, kind }: Statement<'a>) {
        let place = self.place(text);
        let kind = match kind {
            Syntax::Instruction(instruction) => self.instruction(&instruction),
            Syntax::Comment { trailing } => {
                self.runaway_comment = self.runaway_comment.or(hides_code(text).then_some(place));
                Some(StatementKind::Comment { trailing })
            }
            Syntax::Directive(directive) => {
                self.admit(text, &directive);
                return self.builder.add_directive(directive, place);
            }
            Syntax::Header(keyword, words) => match self.header(keyword, &words) {
                Some(directive) => return self.builder.add_directive(directive, place),
                None => None,
            },
            Syntax::List(list) => return self.list(&list, place),
            Syntax::Declaration(declaration) => self.declaration(*declaration),
            Syntax::Function(function) => return self.function(*function, place),
            Syntax::Label(name) => {
                self.builder.scopes.find(name).map(|(label, _)| StatementKind::Label(label))
            }
            Syntax::Block(body) => {
                self.builder.enter(None);
                return self.block(body, place);
            }
            Syntax::Section(name, lines) => {
                let outer = std::mem::take(&mut self.builder.module.statements);
                lines.into_iter().for_each(|line| self.statement(line));
                let lines = std::mem::replace(&mut self.builder.module.statements, outer);
                Some(StatementKind::Section(name.to_owned(), lines))
            }
        };
        self.builder.append(kind.unwrap_or(StatementKind::Refused), place);
    }

    /// Refuses a directive for debuggers that the target or the version lacks.
    fn admit(&mut self, text: &str, directive: &Directive) {
        if let Directive::Debug(_) = directive {
            let keyword = syntax::lex::Lexer::new(text).token().text;
            self.builder.judge(self.place(text), self.builder.header().admit_keyword(keyword));
        }
    }
}

/// Whether a `//` comment runs on past a CR, over something that is not a comment.
fn hides_code(comment: &str) -> bool {
    let mut later_lines = comment.split('\r').skip(1).map(str::trim);
    comment.starts_with("//") && later_lines.any(|line| !line.is_empty() && !line.starts_with("//"))
}
