//! Builds a module and checks each part as it arrives. The parser builds through it too.

mod declare;
mod scope;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use warptile_target::Diagnostics;

pub use self::declare::Signature;
pub(crate) use self::declare::{Head, Named};
use self::scope::{Found, Scopes};
use crate::check::{self, At, Header, invalid};
use crate::error::quoted;
use crate::module::Place;
use crate::{
    Directive, Error, Guard, Instruction, IsaVersion, Module, RegisterId, RegisterType,
    ResolvedInstruction, ResolvedOperand, Statement, StatementKind, Symbol, SymbolId, SymbolKind,
    Target, Variable, VariableType,
};

/// The most registers that the builder declares on one line.
const REGISTERS_A_LINE: usize = 12;

/// Builds a [`Module`] from data, with the checks that [`check`](crate::check()) makes of text.
///
/// Statements go to the end of the innermost open block. Faults are kept until
/// [`finish`](Self::finish). A register or a label belongs to the block that was open when it was
/// made, and must not be used after that block's end.
///
/// ```
/// use warptile_ptx::{Builder, RegisterType, Signature, Special};
///
/// let mut ptx = Builder::new("sm_80".parse()?, "7.0".parse()?);
/// ptx.begin_function("lanes", Signature::kernel(Vec::new()));
/// let lane = ptx.register("%lane", RegisterType::B32);
/// ptx.instruction(None, "mov.u32", vec![lane.into(), Special::named("%laneid").unwrap().into()]);
/// ptx.end();
/// assert!(ptx.finish()?.to_string().contains("\t.reg .b32 %lane;\n\tmov.u32 %lane, %laneid;"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Builder {
    /// Its statements are those of the innermost open block.
    pub(crate) module: Module,
    pub(crate) scopes: Scopes,
    open: Vec<Open>,
    /// The current function's registers, and the id of each that has been used.
    registers: Vec<RegisterId>,
    register_ids: FxHashMap<Found, RegisterId>,
    /// The labels that have been made and not placed.
    unplaced: FxHashSet<SymbolId>,
    /// The functions that must get a body or an alias in this module, each with its place.
    awaited: Vec<(SymbolId, Place)>,
    files: FxHashSet<u32>,
}

/// A function or a block that has not ended.
struct Open {
    function: Option<SymbolId>,
    /// The statements before it in the block around it.
    outer: Vec<Statement>,
    outer_scope: usize,
    /// What [`Builder::register`] has made in it, to be declared at its start.
    registers: Vec<(RegisterType, SymbolId)>,
}

impl Builder {
    /// Starts a module with this `.target` and `.version`, and with 64-bit addresses.
    pub fn new(target: Target, version: IsaVersion) -> Builder {
        let mut builder = Builder::default();
        builder.directive(Directive::Version(version));
        builder.directive(Directive::Target(Some(target), Vec::new()));
        builder.directive(Directive::AddressSize);
        builder
    }

    /// The declaration that `id` stands for.
    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        self.module.symbol(id)
    }

    /// Makes a register, which the innermost block will declare.
    pub fn register(&mut self, name: &str, ty: RegisterType) -> RegisterId {
        self.require_name(name);
        let symbol = self.add_variable(name, Variable::register(ty), Place::default());
        self.open.last_mut().into_iter().for_each(|open| open.registers.push((ty, symbol)));
        self.register_id((symbol, 0)).expect("the symbol declares a register")
    }

    /// Makes a label in the innermost block. It must be [placed](Self::place) there once.
    pub fn label(&mut self, name: &str) -> SymbolId {
        self.require_name(name);
        let label = self.add_symbol(name, SymbolKind::Label, Place::default());
        self.unplaced.insert(label);
        label
    }

    /// Puts a label before the next statement.
    pub fn place(&mut self, label: SymbolId) {
        if !self.unplaced.remove(&label) {
            let name = quoted(&self.symbol(label).name);
            self.fault(Place::default(), Error::Duplicate { name });
        }
        self.append(StatementKind::Label(label), Place::default());
    }

    /// Appends a directive.
    pub fn directive(&mut self, directive: Directive) {
        self.add_directive(directive, Place::default());
    }

    /// Appends the form of `opcode` that takes these operands.
    pub fn instruction(
        &mut self,
        guard: Option<Guard<RegisterId>>,
        opcode: &str,
        operands: Vec<ResolvedOperand>,
    ) {
        let module = &self.module;
        let quote = |at: At| match (at.operand(&operands), guard) {
            (Some(operand), _) => module.operand_text(operand),
            (None, guard) => guard.map(|g| module.register_name(g.predicate)).unwrap_or_default(),
        };
        match self.checked(guard.as_ref(), opcode, &operands, &quote) {
            Ok((form, parameters)) => {
                let instruction = Instruction { form, parameters, guard, operands };
                self.append(StatementKind::Instruction(instruction), Place::default());
            }
            Err(faults) => faults.into_iter().for_each(|(_, e)| self.fault(Place::default(), e)),
        }
    }

    /// Appends an instruction that was made elsewhere and [mapped](Instruction::map) to this module.
    pub fn push(&mut self, instruction: ResolvedInstruction) {
        self.instruction(instruction.guard, &instruction.form.spelling(), instruction.operands);
    }

    /// Opens a block in braces, which [`end`](Self::end) closes.
    pub fn begin_block(&mut self) {
        if self.open.is_empty() {
            self.fault(
                Place::default(),
                invalid("a block outside any function", "begin one first"),
            );
        }
        self.enter(None);
    }

    /// Ends the innermost block or function.
    pub fn end(&mut self) {
        self.leave(Place::default());
    }

    /// Ends whatever is open, and gives the module or every fault in it.
    pub fn finish(mut self) -> Result<Module, Diagnostics<Error>> {
        while !self.open.is_empty() {
            self.end();
        }
        let mut unplaced = Vec::from_iter(std::mem::take(&mut self.unplaced));
        unplaced.sort_unstable();
        for label in unplaced {
            let name = quoted(&self.symbol(label).name);
            self.fault(Place::default(), Error::Undeclared { name });
        }
        self.link();
        self.module.check().map(|()| self.module)
    }

    pub(crate) fn header(&self) -> Header {
        self.module.header
    }

    pub(crate) fn fault(&mut self, at: Place, error: Error) {
        self.module.faults.push((at.start, error));
    }

    /// Records the fault, if there is one.
    pub(crate) fn judge(&mut self, at: Place, verdict: Result<(), Error>) {
        verdict.unwrap_or_else(|error| self.fault(at, error));
    }

    fn require_name(&mut self, name: &str) {
        self.judge(Place::default(), crate::instruction::require_identifier(name));
    }

    pub(crate) fn append(&mut self, kind: StatementKind, place: Place) {
        self.module.statements.push(Statement { kind, place });
    }

    pub(crate) fn checked(
        &self,
        guard: Option<&Guard<RegisterId>>,
        opcode: &str,
        operands: &[ResolvedOperand],
        quote: &dyn Fn(At) -> String,
    ) -> check::Verdict {
        let (header, symbols) = (self.header(), &self.module.symbols);
        check::Statement { opcode, guard, operands, header, symbols, id: |id| Some(*id), quote }
            .check()
    }

    pub(crate) fn add_directive(&mut self, directive: Directive, place: Place) {
        match directive {
            Directive::Version(version) => self.module.header.version = Some(version),
            Directive::Target(Some(target), _) => self.module.header.target = Some(target),
            Directive::File(number, ..) if !self.files.insert(number) => {
                let problem = format!("a second `.file {number}`");
                self.fault(place, invalid(problem, "give each file its own number"));
            }
            Directive::Alias(alias, function) => {
                self.module.symbols[alias.index()].definition = Some(function);
            }
            _ => {}
        }
        self.append(StatementKind::Directive(directive), place);
    }

    /// The id of a register, which gets the next index when it is first asked for.
    pub(crate) fn register_id(
        &mut self,
        found @ (declaration, number): Found,
    ) -> Option<RegisterId> {
        let variable = self.module.symbol(declaration).variable()?;
        let (None, VariableType::Data(ty)) = (variable.space, variable.ty) else { return None };
        let lanes = variable.lanes;
        Some(*self.register_ids.entry(found).or_insert_with(|| {
            let index = self.registers.len() as u32;
            let whole = RegisterId { index, declaration, number, ty, lanes, lane: None };
            self.registers.extend((0..lanes).map(|lane| whole.lane(lane).unwrap_or(whole)));
            whole
        }))
    }

    pub(crate) fn enter(&mut self, function: Option<SymbolId>) {
        let (outer, outer_scope) =
            (std::mem::take(&mut self.module.statements), self.scopes.enter());
        self.open.push(Open { function, outer, outer_scope, registers: Vec::new() });
    }

    pub(crate) fn leave(&mut self, place: Place) {
        let Some(Open { function, outer, outer_scope, mut registers }) = self.open.pop() else {
            return self.fault(place, invalid("an end with nothing open", "remove it"));
        };
        self.scopes.leave(outer_scope);
        let mut body = std::mem::replace(&mut self.module.statements, outer);
        registers.sort_by_key(|(ty, _)| *ty as u8);
        let lines =
            registers.chunk_by(|a, b| a.0 == b.0).flat_map(|all| all.chunks(REGISTERS_A_LINE));
        let declarations = lines.map(|line| Statement {
            kind: StatementKind::Declaration(line.iter().map(|(_, symbol)| *symbol).collect()),
            place: Place::default(),
        });
        body.splice(0..0, declarations);
        let Some(id) = function else { return self.append(StatementKind::Block(body), place) };
        if let SymbolKind::Function(function) = &mut self.module.symbols[id.index()].kind {
            (function.body, function.registers) = (Some(body), std::mem::take(&mut self.registers));
        }
        self.register_ids = FxHashMap::default();
        self.append(StatementKind::Function(id), place);
    }

    /// Adds a symbol that no scope has yet.
    pub(crate) fn new_symbol(&mut self, name: Arc<str>, kind: SymbolKind) -> SymbolId {
        self.module.symbols.push(Symbol { name, kind, definition: None, place: Place::default() });
        SymbolId(self.module.symbols.len() as u32 - 1)
    }
}
