//! Resolves declarations: variables, functions, aliases and lists of targets.

use std::borrow::Cow;

use super::Resolver;
use crate::builder::{Head, Named};
use crate::check::invalid;
use crate::error::quoted;
use crate::module::Place;
use crate::syntax::{self, Declaration, List};
use crate::{
    Directive, Error, Function, Initializer, Statement, StatementKind, SymbolId, SymbolKind,
    Variable, VariableType,
};

/// The most names that `x<8>` may stand for in one module, outside register declarations.
const MAX_EXPANDED_NAMES: usize = 1 << 20;

impl<'a> Resolver<'a, '_> {
    /// The names that `name` with any `<count>` stands for.
    fn expand(&mut self, name: &'a str, count: Option<u32>) -> Vec<Cow<'a, str>> {
        let Some(count) = count else { return vec![name.into()] };
        self.expanded_names += u64::from(count);
        if self.expanded_names > MAX_EXPANDED_NAMES as u64 {
            let what = "numbered variables and labels";
            self.report(name, Error::Limit { what, limit: MAX_EXPANDED_NAMES });
            return Vec::new();
        }
        (0..count).map(|number| format!("{name}{number}").into()).collect()
    }

    /// What the variables of a declaration have in common, unless its type is unknown.
    fn common(&mut self, declaration: &Declaration<'a>) -> Option<Variable> {
        let ty = VariableType::named(&declaration.ty[1..]);
        if ty.is_none() {
            let problem = format!("`{}` is not a type for a declaration", quoted(declaration.ty));
            let remedy = "use a `.b`, `.u`, `.s` or `.f` type, or `.reg .pred`";
            self.report(declaration.ty, invalid(problem, remedy));
        }
        Some(Variable { ty: ty?, ..declaration.common.clone() })
    }

    pub(super) fn declaration(&mut self, declaration: Declaration<'a>) -> Option<StatementKind> {
        let (common, mut symbols) = (self.common(&declaration), Vec::new());
        let is_register = declaration.common.space.is_none();
        for syntax::Variable { name, count, dimensions, initializer } in declaration.variables {
            let at = self.place(name);
            let Some(common) = &common else {
                let symbol = self.builder.new_symbol(name.into(), SymbolKind::Undeclared);
                self.builder.scopes.declare(name.into(), count, symbol);
                continue;
            };
            let (count, copies) = if is_register { (count, None) } else { (None, count) };
            for name in self.expand(name, copies) {
                let variable = Variable { count, dimensions: dimensions.clone(), ..common.clone() };
                let id = self.builder.add_symbol(&name, SymbolKind::Variable(variable.into()), at);
                // The variable is in scope in its own initial value.
                let initializer = initializer.as_ref().map(|values| self.initializer(values));
                self.builder.initialize(id, initializer, at);
                symbols.push(id);
            }
        }
        common.map(|_| StatementKind::Declaration(symbols))
    }

    fn symbol(&mut self, name: &str, at: &'a str) -> SymbolId {
        let found = self.builder.scopes.find(name);
        found.map_or_else(|| self.undeclared(name, at), |(symbol, _)| symbol)
    }

    fn initializer(&mut self, parsed: &Initializer<&'a str>) -> Initializer {
        match *parsed {
            Initializer::Integer(value) => Initializer::Integer(value),
            Initializer::F32(value) => Initializer::F32(value),
            Initializer::F64(value) => Initializer::F64(value),
            Initializer::Field(ref field) => Initializer::Field(field.clone()),
            Initializer::Address { symbol, offset, is_generic } => {
                Initializer::Address { symbol: self.symbol(symbol, symbol), offset, is_generic }
            }
            Initializer::Masked(mask, ref whole) => {
                Initializer::Masked(mask, self.initializer(whole).into())
            }
            Initializer::List(ref items) => {
                Initializer::List(items.iter().map(|item| self.initializer(item)).collect())
            }
        }
    }

    fn parameter(&mut self, mut declaration: Declaration<'a>) -> Named<'a> {
        let syntax::Variable { name, count, dimensions, initializer } =
            declaration.variables.swap_remove(0);
        let initializer = initializer.map(|values| self.initializer(&values));
        let common = self.common(&declaration);
        let variable = common.map(|common| Variable { count, dimensions, initializer, ..common });
        Named { name, variable, at: self.place(name), place: self.place(declaration.text) }
    }

    pub(super) fn function(&mut self, parsed: syntax::Function<'a>, place: Place) {
        let syntax::Function { kind, linkage, attributes, head, name, .. } = parsed;
        let mut function = Function { kind, linkage, attributes, ..Function::default() };
        for (text, directive) in parsed.directives {
            self.admit(text, &directive);
            let kind = StatementKind::Directive(directive);
            function.directives.push(Statement { kind, place: self.place(text) });
        }
        let [results, parameters] = [parsed.results, parsed.parameters]
            .map(|list| list.into_iter().map(|one| self.parameter(one)).collect());
        let (at, head) = (self.place(name), self.place(head));
        let head = Head { name, at, place: head, function, results, parameters };
        let symbol = self.builder.add_function(head, parsed.body.is_some());
        match parsed.body {
            Some(body) => self.block(body, place),
            None => self.builder.append(StatementKind::Function(symbol), place),
        }
    }

    pub(super) fn list(&mut self, List { label, keyword, names }: &List<'a>, place: Place) {
        let (is_branch, mut listed) = (*keyword == ".branchtargets", Vec::new());
        for (text, count) in names {
            for name in self.expand(text, *count) {
                let symbol = self.symbol(&name, text);
                match (&self.builder.symbol(symbol).kind, is_branch) {
                    (SymbolKind::Label, true) | (SymbolKind::Function(_), false) => {}
                    (SymbolKind::Undeclared, _) => break,
                    _ => {
                        let problem = format!("`{keyword}` cannot list `{}`", quoted(&name));
                        let remedy = "list labels for a branch, and functions otherwise";
                        self.report(text, invalid(problem, remedy));
                    }
                }
                listed.push(symbol);
            }
        }
        match (label, &listed[..]) {
            (Some(label), _) => {
                let kind =
                    if is_branch { SymbolKind::BranchTargets } else { SymbolKind::CallTargets };
                let symbol = self.builder.add_symbol(label, kind(listed), self.place(label));
                self.builder.append(StatementKind::Targets(symbol), place);
            }
            (None, [alias, function]) => {
                self.builder.add_directive(Directive::Alias(*alias, *function), place);
            }
            (None, _) => {
                if names.len() != 2 || listed.len() > 2 || names.iter().any(|n| n.1.is_some()) {
                    let remedy = "write `.alias new_name, function;`";
                    self.report(keyword, invalid("`.alias` takes two functions", remedy));
                }
                self.builder.append(StatementKind::Refused, place);
            }
        }
    }
}
