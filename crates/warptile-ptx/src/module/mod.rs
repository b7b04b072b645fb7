//! The resolved module: PTX as data, with an id in place of every name.

mod directive;
mod source;
mod symbol;
mod variable;

use warptile_target::{Diagnostics, Span};

pub use self::directive::{Directive, FunctionDirective, InlinedAt, Loc};
pub(crate) use self::source::{Fault, Place, Text};
pub use self::symbol::{Function, FunctionKind, RegisterId, Symbol, SymbolId, SymbolKind};
pub use self::variable::{Attribute, Initializer, Linkage, Pointee, Role, Variable, VariableType};
use crate::check::Header;
use crate::{Error, Instruction, IsaVersion, Operand, Target, resolve};

/// An instruction of a [`Module`].
pub type ResolvedInstruction = Instruction<RegisterId, SymbolId>;

/// An operand in a [`Module`].
pub type ResolvedOperand = Operand<RegisterId, SymbolId>;

/// A PTX module in which every name is resolved and every instruction has its form.
///
/// [`parse`](Self::parse) reads one from text, and a [`Builder`](crate::Builder) makes one from
/// data. It displays in the canonical layout, with comments, literals and the order of modifiers
/// as they were written. With `{:#}` those are written from the data, and comments are left out.
///
/// ```
/// use warptile_ptx::{Module, Opcode, Operand};
///
/// let text = ".version 8.0\n.target sm_80\n.entry k(.param .u64 p) {
///     .reg .b64 %rd<2>;
///     ld.param.u64 %rd1, [p + 2 * 4];
/// }";
/// let module = Module::parse("k.ptx", text)?;
/// module.check()?;
/// let (_, kernel) = module.functions().next().unwrap();
/// let load = kernel.statements().find_map(|statement| statement.instruction()).unwrap();
/// assert_eq!(load.form().opcode(), Opcode::Ld);
/// assert_eq!(load.operands()[1], Operand::address(Operand::Symbol(kernel.parameters[0]), 8));
/// # Ok::<(), warptile_target::Diagnostics<warptile_ptx::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub(crate) header: Header,
    pub(crate) statements: Vec<Statement>,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) text: Text,
    /// What the checker found while the module was being made.
    pub(crate) faults: Vec<Fault>,
}

/// A statement of a module, of a function's body, or of a section.
#[derive(Clone, Debug)]
pub struct Statement {
    /// What it is.
    pub kind: StatementKind,
    pub(crate) place: Place,
}

/// What a [`Statement`] is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StatementKind {
    /// An instruction.
    Instruction(ResolvedInstruction),
    /// The place of a label.
    Label(SymbolId),
    /// Statements in braces, whose declarations end with them.
    Block(Vec<Statement>),
    /// Variables or registers of one type.
    Declaration(Vec<SymbolId>),
    /// A function's declaration or definition, or a `.callprototype`.
    Function(SymbolId),
    /// A labelled `.branchtargets` or `.calltargets` list.
    Targets(SymbolId),
    /// Any other directive.
    Directive(Directive),
    /// A `.section` of data for debuggers: its name and its lines.
    Section(String, Vec<Statement>),
    /// A comment, whose text [`Module::source`] gives.
    Comment {
        /// Whether it follows other text on its line.
        trailing: bool,
    },
    /// A statement that the checker refused. A module that passes [`Module::check`] has none.
    Refused,
}

impl Statement {
    /// The instruction, if it is one.
    pub fn instruction(&self) -> Option<&ResolvedInstruction> {
        if let StatementKind::Instruction(one) = &self.kind { Some(one) } else { None }
    }
}

/// Parses and checks `text`, and gives the errors of both steps in the order of their places.
pub fn check(file: &str, text: &str) -> Result<(), Diagnostics<Error>> {
    let (module, mut faults) = resolve::module(text);
    faults.extend(module.faults);
    source::locate(file, text, faults)
}

impl Module {
    /// Parses `text`, or gives every syntax error. Errors name it as `file`.
    ///
    /// The module may still break other rules. Call [`check`](Self::check) before relying on it.
    pub fn parse(file: &str, text: &str) -> Result<Module, Diagnostics<Error>> {
        let (module, faults) = resolve::module(text);
        source::locate(file, text, faults)?;
        Ok(Module { text: Text::new(file, text), ..module })
    }

    /// Checks the module for its own `.target` and `.version`.
    pub fn check(&self) -> Result<(), Diagnostics<Error>> {
        self.text.locate(self.faults.clone())
    }

    /// Its `.target`, or the oldest one if it names none.
    pub fn target(&self) -> Target {
        self.header.target.unwrap_or(Target::OLDEST)
    }

    /// Its `.version`, or the oldest one if it names none.
    pub fn version(&self) -> IsaVersion {
        self.header.version.unwrap_or(IsaVersion::OLDEST)
    }

    /// Its statements outside any function.
    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }

    /// Every declaration, in functions too.
    pub fn symbols(&self) -> impl Iterator<Item = (SymbolId, &Symbol)> {
        (0..).map(SymbolId).zip(&self.symbols)
    }

    /// The declaration that `id` stands for. See also [`definition`](Self::definition).
    ///
    /// # Panics
    /// It may, for an id of another module.
    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.symbols[id.index()]
    }

    /// The definition of a function or a variable that was declared earlier, or the function that
    /// an `.alias` stands for. For any other symbol it is `id` itself.
    pub fn definition(&self, id: SymbolId) -> SymbolId {
        self.symbol(id).definition.unwrap_or(id)
    }

    /// The kernels and functions that have bodies, in order.
    pub fn functions(&self) -> impl Iterator<Item = (SymbolId, &Function)> {
        let functions = self.symbols().filter_map(|(id, symbol)| Some((id, symbol.function()?)));
        functions.filter(|(_, function)| function.body.is_some())
    }

    /// The path that `.file` gives for the number in a [`Loc`].
    pub fn file(&self, number: u32) -> Option<&str> {
        self.statements.iter().find_map(|statement| match &statement.kind {
            StatementKind::Directive(Directive::File(own, path, _)) if *own == number => {
                Some(path.as_str())
            }
            _ => None,
        })
    }

    /// The text that a statement was parsed from.
    pub fn source(&self, statement: &Statement) -> Option<&str> {
        self.text.at(statement.place)
    }

    /// Where in the PTX text a statement is, if it was parsed.
    pub fn span(&self, statement: &Statement) -> Option<Span> {
        self.text.span(statement.place)
    }

    /// A register's name in PTX.
    pub fn register_name(&self, register: RegisterId) -> String {
        let mut name = String::new();
        _ = crate::operand::Names::register(self, &register, &mut name);
        name
    }
}
