//! What names stand for: registers, variables, functions and labels.

use std::sync::Arc;

use super::{
    Attribute, Directive, FunctionDirective, Linkage, Place, Statement, StatementKind, Variable,
};
use crate::{RegisterType, Typed};

/// One declaration in a module. Two that have the same name in different blocks have different ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SymbolId(pub(crate) u32);

impl SymbolId {
    /// A small number for indexing side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A register of one function, or one lane of a vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterId {
    pub(crate) index: u32,
    pub(crate) declaration: SymbolId,
    /// Its number among those that `%r<8>` declares.
    pub(crate) number: u32,
    pub(crate) ty: RegisterType,
    pub(crate) lanes: u8,
    /// The lane of its declaration that it is.
    pub(crate) lane: Option<u8>,
}

impl RegisterId {
    /// Its place in [`Function::registers`]. A vector register has its first lane's.
    pub fn index(self) -> usize {
        self.index as usize
    }

    /// The `.reg` declaration that it comes from.
    pub fn declaration(self) -> SymbolId {
        self.declaration
    }

    /// One lane of a vector register.
    pub fn lane(self, lane: u8) -> Option<RegisterId> {
        let index = self.index + u32::from(lane);
        (self.lanes > lane.max(1)).then_some(RegisterId {
            index,
            lanes: 1,
            lane: Some(lane),
            ..self
        })
    }
}

impl Typed for RegisterId {
    fn ty(&self) -> RegisterType {
        self.ty
    }

    fn lanes(&self) -> u8 {
        self.lanes
    }
}

/// A name, and what it is declared as.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// Its name. For `%r<8>` it is `%r`.
    pub name: Arc<str>,
    /// What it stands for.
    pub kind: SymbolKind,
    pub(crate) definition: Option<SymbolId>,
    /// A parameter's declaration, or a function's text up to its name.
    pub(crate) place: Place,
}

/// What a [`Symbol`] stands for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A variable, a parameter, or registers.
    Variable(Box<Variable>),
    /// A kernel, a function or a `.callprototype`.
    Function(Box<Function>),
    /// A label.
    Label,
    /// The labels that `brx.idx` chooses among.
    BranchTargets(Vec<SymbolId>),
    /// The functions that an indirect call may go to.
    CallTargets(Vec<SymbolId>),
    /// A name with no valid declaration. A module that passes its check has none.
    Undeclared,
}

impl Symbol {
    /// The variable, if it is one.
    pub fn variable(&self) -> Option<&Variable> {
        if let SymbolKind::Variable(variable) = &self.kind { Some(variable) } else { None }
    }

    /// The function, if it is one.
    pub fn function(&self) -> Option<&Function> {
        if let SymbolKind::Function(function) = &self.kind { Some(function) } else { None }
    }
}

/// How a [`Function`] is entered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FunctionKind {
    /// `.entry`: the host launches it.
    #[default]
    Entry,
    /// `.func`: device code calls it.
    Func,
    /// `.callprototype`: the signature of an indirect call. Its name is its label.
    Prototype,
}

/// A kernel or a function.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Function {
    /// How it is entered.
    pub kind: FunctionKind,
    /// Which other modules can see it.
    pub linkage: Option<Linkage>,
    /// What `.attribute` says of it.
    pub attributes: Vec<Attribute>,
    /// The variables or registers that it returns.
    pub results: Vec<SymbolId>,
    /// The variables or registers that it takes.
    pub parameters: Vec<SymbolId>,
    /// The directives between its parameters and its body.
    pub directives: Vec<Statement>,
    /// Its code, unless this only declares it.
    pub body: Option<Vec<Statement>>,
    /// The registers that it uses, by [`RegisterId::index`]: first its `.reg` results and
    /// parameters, and then the others in order of first use. Each lane has an entry.
    pub registers: Vec<RegisterId>,
}

impl Function {
    /// The numbers after one of its directives, if it has that directive.
    pub fn directive(&self, wanted: FunctionDirective) -> Option<&[u64]> {
        self.directives.iter().rev().find_map(|statement| match &statement.kind {
            StatementKind::Directive(Directive::Function(own, values)) if *own == wanted => {
                Some(&values[..])
            }
            _ => None,
        })
    }

    /// The statements of its body in order, with those of each inner block in the block's place.
    ///
    /// Names are resolved, so nothing depends on the braces.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let mut open = vec![self.body.as_deref().unwrap_or_default().iter()];
        std::iter::from_fn(move || {
            loop {
                match open.last_mut()?.next() {
                    Some(Statement { kind: StatementKind::Block(inner), .. }) => {
                        open.push(inner.iter());
                    }
                    Some(statement) => return Some(statement),
                    None => _ = open.pop(),
                }
            }
        })
    }
}
