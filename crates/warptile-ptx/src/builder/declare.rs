//! Declaring variables and functions, and linking declarations to their definitions.

use rustc_hash::FxHashMap;

use super::Builder;
use crate::check::{declaration, invalid};
use crate::error::quoted;
use crate::module::Place;
use crate::{
    Directive, Error, Function, FunctionDirective, FunctionKind, Initializer, Linkage, Role,
    Statement, StatementKind, SymbolId, SymbolKind, Variable,
};

/// The head of a kernel or a function, for a [`Builder`].
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// How it is entered.
    pub kind: FunctionKind,
    /// Which other modules can see it.
    pub linkage: Option<Linkage>,
    /// The name and the type of each result.
    pub results: Vec<(String, Variable)>,
    /// The name and the type of each parameter.
    pub parameters: Vec<(String, Variable)>,
    /// Its directives, each with its numbers.
    pub directives: Vec<(FunctionDirective, Vec<u64>)>,
}

impl Signature {
    /// A kernel that the driver can find by its name.
    pub fn kernel(parameters: Vec<(String, Variable)>) -> Signature {
        Signature { linkage: Some(Linkage::Visible), parameters, ..Signature::default() }
    }
}

/// A parameter or a result, with the places of its name and of its whole declaration.
pub(crate) struct Named<'a> {
    pub name: &'a str,
    /// `None` if its type is unknown, which has been reported.
    pub variable: Option<Variable>,
    pub at: Place,
    pub place: Place,
}

/// The head of a function, from text or from a [`Signature`].
pub(crate) struct Head<'a> {
    pub name: &'a str,
    pub at: Place,
    /// The text up to the end of the name.
    pub place: Place,
    /// It has no results or parameters yet.
    pub function: Function,
    pub results: Vec<Named<'a>>,
    pub parameters: Vec<Named<'a>>,
}

impl Builder {
    /// Appends the declaration of a variable.
    pub fn variable(&mut self, name: &str, variable: Variable) -> SymbolId {
        self.require_name(name);
        let variable = Variable { role: Role::Declared, ..variable };
        let symbol = self.add_variable(name, variable, Place::default());
        self.append(StatementKind::Declaration(vec![symbol]), Place::default());
        symbol
    }

    /// Appends the declaration of a function that has no body here.
    pub fn declare_function(&mut self, name: &str, signature: Signature) -> SymbolId {
        let head = self.head(name, &signature);
        let symbol = self.add_function(head, false);
        self.append(StatementKind::Function(symbol), Place::default());
        symbol
    }

    /// Starts the body of a kernel or a function, which [`end`](Self::end) closes.
    ///
    /// Its [`Function`] lists the symbols of its parameters.
    pub fn begin_function(&mut self, name: &str, signature: Signature) -> SymbolId {
        let head = self.head(name, &signature);
        self.add_function(head, true)
    }

    fn head<'a>(&mut self, name: &'a str, signature: &'a Signature) -> Head<'a> {
        let nowhere = Place::default();
        self.require_name(name);
        let mut named = |(name, variable): &'a (String, Variable)| {
            self.require_name(name);
            Named { name, variable: Some(variable.clone()), at: nowhere, place: nowhere }
        };
        let directives =
            signature.directives.iter().cloned().map(|(directive, values)| Statement {
                kind: StatementKind::Directive(Directive::Function(directive, values)),
                place: nowhere,
            });
        let Signature { kind, linkage, .. } = *signature;
        Head {
            name,
            at: nowhere,
            place: nowhere,
            function: Function {
                kind,
                linkage,
                directives: directives.collect(),
                ..Function::default()
            },
            results: signature.results.iter().map(&mut named).collect(),
            parameters: signature.parameters.iter().map(&mut named).collect(),
        }
    }

    /// The kind of the function that is open.
    fn within(&self) -> Option<FunctionKind> {
        let id = self.open.iter().find_map(|open| open.function)?;
        self.symbol(id).function().map(|function| function.kind)
    }

    /// Adds a symbol to the innermost block.
    pub(crate) fn add_symbol(&mut self, name: &str, kind: SymbolKind, at: Place) -> SymbolId {
        let id = self.new_symbol(name.into(), kind);
        self.bring_into_scope(id, at);
        id
    }

    pub(crate) fn add_variable(&mut self, name: &str, variable: Variable, at: Place) -> SymbolId {
        let id = self.add_symbol(name, SymbolKind::Variable(Box::new(variable)), at);
        self.check_variable(id, self.within(), at);
        id
    }

    /// Gives a variable that is in scope its initial value, and checks it.
    pub(crate) fn initialize(&mut self, id: SymbolId, value: Option<Initializer>, at: Place) {
        if let SymbolKind::Variable(variable) = &mut self.module.symbols[id.index()].kind {
            variable.initializer = value;
        }
        self.check_variable(id, self.within(), at);
    }

    fn check_variable(&mut self, id: SymbolId, within: Option<FunctionKind>, at: Place) {
        let (symbol, symbols) = (self.symbol(id), &self.module.symbols);
        let verdict = symbol.variable().map_or(Ok(()), |variable| {
            declaration::variable(&symbol.name, variable, within, self.header(), symbols)
        });
        self.judge(at, verdict);
    }

    fn bring_into_scope(&mut self, id: SymbolId, at: Place) {
        let symbol = self.symbol(id);
        let (name, count) = (symbol.name.clone(), symbol.variable().and_then(|v| v.count));
        if let Some(earlier) = self.scopes.clash(&name, count).filter(|_| &*name != "_") {
            let earlier = self.symbol(earlier);
            let is_definition = match &earlier.kind {
                SymbolKind::Function(function) => function.body.is_some(),
                SymbolKind::Variable(variable) => variable.linkage != Some(Linkage::Extern),
                _ => true,
            };
            if is_definition && symbol.variable().is_none_or(|v| v.linkage != Some(Linkage::Extern))
            {
                return self.fault(at, Error::Duplicate { name: quoted(&name) });
            }
            self.judge(at, declaration::redeclaration(earlier, symbol, &self.module.symbols));
        }
        self.scopes.declare(name, count, id);
    }

    /// Declares a function. If it has a body, that is left open.
    pub(crate) fn add_function(&mut self, head: Head<'_>, has_body: bool) -> SymbolId {
        let Head { name, at, place, mut function, results, parameters } = head;
        let (kind, header) = (function.kind, self.header());
        if has_body && !self.open.is_empty() {
            let problem = format!("`{}` is defined inside a function", quoted(name));
            self.fault(at, invalid(problem, "close the function before it with `}`"));
        }
        let mut inner = Vec::new();
        let mut add = |Named { name, variable, at, place }, role| {
            let declared = variable.map(|variable| Box::new(Variable { role, ..variable }));
            let id = self.new_symbol(
                name.into(),
                declared.map_or(SymbolKind::Undeclared, SymbolKind::Variable),
            );
            self.module.symbols[id.index()].place = place;
            self.check_variable(id, Some(kind), at);
            inner.push((id, at));
            id
        };
        function.results = results.into_iter().map(|named| add(named, Role::Result)).collect();
        function.parameters = parameters.into_iter().map(|named| add(named, Role::Input)).collect();
        for statement in &function.directives {
            if let StatementKind::Directive(Directive::Function(one, values)) = &statement.kind {
                self.judge(statement.place, declaration::directive(*one, values, kind, header));
            }
        }
        self.judge(
            at,
            declaration::function(name, &function, has_body, header, &self.module.symbols),
        );
        let is_awaited = !has_body
            && kind != FunctionKind::Prototype
            && function.linkage != Some(Linkage::Extern);
        let id = self.add_symbol(name, SymbolKind::Function(Box::new(function)), at);
        self.module.symbols[id.index()].place = place;
        self.awaited.extend(is_awaited.then_some((id, at)));
        if has_body {
            self.enter(Some(id));
            for (parameter, at) in inner {
                self.bring_into_scope(parameter, at);
                self.register_id((parameter, 0));
            }
        }
        id
    }

    /// Points each declaration at its definition, and reports the functions that have none.
    pub(crate) fn link(&mut self) {
        let module = &self.module;
        let mut definitions = FxHashMap::default();
        let mut declarations = Vec::new();
        for (id, symbol) in module.symbols() {
            let is_defined = match &symbol.kind {
                SymbolKind::Function(function) if function.kind != FunctionKind::Prototype => {
                    function.body.is_some()
                }
                SymbolKind::Variable(variable) if let Some(linkage) = variable.linkage => {
                    linkage != Linkage::Extern
                }
                _ => continue,
            };
            if is_defined {
                _ = definitions.insert(symbol.name.clone(), id)
            } else {
                declarations.push(id)
            }
        }
        // An alias stands for whatever defines the function that it names.
        for alias in declarations.iter().map(|id| module.symbol(*id)) {
            let named = alias.definition.map(|id| &module.symbol(id).name);
            if let Some(definition) = named.and_then(|name| definitions.get(name)).copied() {
                definitions.insert(alias.name.clone(), definition);
            }
        }
        for id in declarations {
            let symbol = &mut self.module.symbols[id.index()];
            symbol.definition = definitions.get(&symbol.name).copied();
        }
        for (id, at) in std::mem::take(&mut self.awaited) {
            if self.symbol(id).definition.is_none() {
                let problem = format!("`{}` is never defined", quoted(&self.symbol(id).name));
                self.fault(at, invalid(problem, "give it a body, or declare it `.extern`"));
            }
        }
    }
}
