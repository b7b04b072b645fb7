//! Laying out a kernel's variables, and decoding the functions that it reaches.

use rustc_hash::FxHashMap;
use warptile_ptx::{
    Directive, FunctionDirective, FunctionKind, Initializer, Linkage, Loc, Module, RegisterType,
    Space, StatementKind, SymbolId, Typed, VariableType,
};
use warptile_target::{Source, Span};

use super::operands::Operands;
use super::*;
use crate::FailureKind;
use crate::launch::volume;
use crate::memory::{FUNCTION_WINDOW, SHARED_START, variable_address};

/// What a block can have where the architecture's own limit is not known.
const MOST_SHARED_BYTES: u32 = 227 << 10;

pub(super) struct Loader<'a> {
    pub module: &'a Module,
    program: Program,
    /// The address of each symbol that has been used, with the space that it is an address in.
    addresses: FxHashMap<SymbolId, (Input, Space)>,
    /// The functions and variables that have an address, in the order of their numbers.
    functions: Vec<SymbolId>,
    variables: Vec<SymbolId>,
    dynamic_alignment: u64,
    sources: FxHashMap<u32, Option<std::sync::Arc<Source>>>,
    /// For the function being decoded: where each of its registers starts, and its local memory.
    pub registers: Vec<u32>,
    frame: Layout,
}

/// Variables that lie one after another.
#[derive(Clone, Copy, Default)]
struct Layout {
    bytes: u64,
    alignment: u64,
}

impl Layout {
    /// Adds `variable`, and gives its offset. A size that overflows is refused later, as too large.
    fn add(&mut self, variable: &warptile_ptx::Variable) -> u64 {
        let alignment = variable.effective_alignment().max(1);
        let offset = self.bytes.checked_next_multiple_of(alignment).unwrap_or(u64::MAX);
        self.bytes = offset.saturating_add(variable.bytes().unwrap_or(0));
        self.alignment = self.alignment.max(alignment);
        offset
    }
}

pub(super) fn load(module: &Module, name: &str) -> Result<Program, Report> {
    let kernels =
        || module.functions().filter(|(_, function)| function.kind == FunctionKind::Entry);
    let name_of = |id| module.symbol(id).name.to_string();
    let Some((id, kernel)) = kernels().find(|(id, _)| name_of(*id) == name) else {
        let kernels = kernels().map(|(id, _)| name_of(id)).collect();
        return Err(FailureKind::NoKernel { name: name.to_owned(), kernels }.at(None));
    };
    let sizes = |directive| {
        let numbers = kernel.directive(directive)?;
        Some([0, 1, 2].map(|axis| numbers.get(axis).map_or(1, |size| *size as u32)))
    };
    let is_kernel = |statement: &&warptile_ptx::Statement| matches!(statement.kind, StatementKind::Function(own) if own == id);
    let program = Program {
        name: name.to_owned(),
        span: module.statements().iter().find(is_kernel).and_then(|it| module.span(it)),
        params: Vec::new(),
        code: Vec::new(),
        functions: Vec::new(),
        variables: Vec::new(),
        static_shared: 0,
        reserved_shared: None,
        max_shared: module.target().arch().max_shared_bytes().unwrap_or(MOST_SHARED_BYTES).into(),
        block: sizes(FunctionDirective::RequiredThreads),
        max_threads: sizes(FunctionDirective::MaxThreads).map(volume),
        cluster: sizes(FunctionDirective::RequiredClusterShape),
        max_registers: sizes(FunctionDirective::MaxRegisters)
            .map_or(256, volume)
            .next_multiple_of(8),
        min_blocks: sizes(FunctionDirective::MinBlocksPerSm).map_or(1, volume),
    };
    let (addresses, variables, sources, registers, frame) = Default::default();
    let functions = vec![id];
    let mut loader = Loader {
        module,
        program,
        addresses,
        functions,
        variables,
        dynamic_alignment: 16,
        sources,
        registers,
        frame,
    };
    loader.kernel_params(&kernel.parameters);
    Ok(loader.finish())
}

impl Loader<'_> {
    fn kernel_params(&mut self, params: &[SymbolId]) {
        let mut layout = Layout::default();
        for (id, symbol) in params.iter().map(|id| (*id, self.module.symbol(*id))) {
            let Some(variable) = symbol.variable() else { continue };
            let (offset, bytes) = (layout.add(variable), variable.bytes().unwrap_or(0));
            let (name, is_array) = (symbol.name.to_string(), !variable.dimensions.is_empty());
            self.program.params.push(Param { name, ty: variable.ty, is_array, bytes, offset });
            self.addresses.insert(id, (Input::constant(offset), Space::Param));
        }
    }

    /// Decoding a function or an initial value can name more of either.
    fn finish(mut self) -> Program {
        loop {
            if let Some(id) = self.functions.get(self.program.functions.len()) {
                let function = self.function(*id);
                self.program.functions.push(function);
            } else if let Some(id) = self.variables.get(self.program.variables.len()) {
                let variable = self.variable(*id);
                self.program.variables.push(variable);
            } else {
                let end = self.program.static_shared.saturating_add(SHARED_START);
                let start =
                    end.checked_next_multiple_of(self.dynamic_alignment).unwrap_or(u64::MAX);
                return Program { static_shared: start - SHARED_START, ..self.program };
            }
        }
    }

    /// The address of a function or a variable, and the space that it is an address in.
    pub fn address(&mut self, id: SymbolId) -> Option<(Input, Space)> {
        let id = self.module.definition(id);
        if let Some(known) = self.addresses.get(&id) {
            return Some(*known);
        }
        let symbol = self.module.symbol(id);
        let address = if symbol.function().is_some() {
            self.functions.push(id);
            (Input::constant(FUNCTION_WINDOW + self.functions.len() as u64 - 1), Space::Generic)
        } else {
            let variable = symbol.variable().filter(|variable| !variable.is_handle())?;
            match variable.space? {
                Space::Shared if variable.linkage == Some(Linkage::Extern) => {
                    self.dynamic_alignment =
                        self.dynamic_alignment.max(variable.effective_alignment());
                    (Base::DynamicShared.into(), Space::Shared)
                }
                Space::Shared => {
                    let mut layout = Layout {
                        bytes: self.program.static_shared.saturating_add(SHARED_START),
                        alignment: 1,
                    };
                    let offset = layout.add(variable) - SHARED_START;
                    self.program.static_shared = layout.bytes - SHARED_START;
                    (Input { base: Base::Shared, offset }, Space::Shared)
                }
                Space::Local | Space::Param => {
                    (Input { base: Base::Frame, offset: self.frame.add(variable) }, Space::Local)
                }
                space => {
                    self.variables.push(id);
                    (Input::constant(variable_address(self.variables.len() - 1)), space)
                }
            }
        };
        self.addresses.insert(id, address);
        Some(address)
    }

    /// The shared memory that a GPU reserves for cooperative groups. Only a kernel that asks has it,
    /// so that any other's access there is out of bounds.
    pub fn reserved_shared(&mut self) -> Input {
        let offset = *self.program.reserved_shared.get_or_insert_with(|| {
            let offset = self.program.static_shared.saturating_add(15) & !15;
            self.program.static_shared = offset.saturating_add(SHARED_START);
            self.program.max_shared += SHARED_START;
            offset
        });
        Input { base: Base::Shared, offset }
    }

    fn variable(&mut self, id: SymbolId) -> Variable {
        let symbol = self.module.symbol(id);
        let variable = symbol.variable().expect("only a variable is given a variable's address");
        let width = (variable.element_bytes() / u64::from(variable.lanes)).min(8) as usize;
        let values = variable.initial_values().into_iter().map(|(offset, value)| {
            (offset, self.initial_bits(value, variable.ty).to_le_bytes()[..width].to_vec())
        });
        let (bytes, is_constant) =
            (variable.bytes().unwrap_or(0), variable.space == Some(Space::Const));
        Variable { name: symbol.name.to_string(), bytes, is_constant, values: values.collect() }
    }

    fn initial_bits(&mut self, value: &Initializer, ty: VariableType) -> u64 {
        let VariableType::Data(register) = ty else { return 0 };
        match value {
            Initializer::Integer(number)
                if matches!(register, RegisterType::F32 | RegisterType::F64) =>
            {
                float_bits(*number as f64, register)
            }
            Initializer::Integer(number) => *number as u64,
            Initializer::F32(number) if register != RegisterType::F64 => number.to_bits().into(),
            Initializer::F32(number) => float_bits((*number).into(), register),
            Initializer::F64(number) => float_bits(*number, register),
            Initializer::Address { symbol, offset, .. } => {
                self.address(*symbol).map_or(0, |(it, _)| it.offset.wrapping_add_signed(*offset))
            }
            Initializer::Masked(mask, whole) => {
                (self.initial_bits(whole, ty) & mask).unbounded_shr(mask.trailing_zeros())
            }
            _ => 0,
        }
    }

    fn function(&mut self, id: SymbolId) -> Function {
        let symbol = self.module.symbol(id);
        let function = symbol.function().expect("only a function is given a function's address");
        let (entry, mut registers) = (self.program.code.len() as u32, FIRST_REGISTER);
        self.frame = Layout { bytes: 0, alignment: 16 };
        self.registers.clear();
        for register in &function.registers {
            self.registers.push(registers);
            registers += register.ty().bits().div_ceil(64);
        }
        let [params, results] =
            [&function.parameters, &function.results].map(|ids| match function.kind {
                FunctionKind::Entry => Vec::new(),
                _ => ids.iter().map(|id| self.slot(*id, function)).collect(),
            });
        let body = match &*symbol.name {
            _ if function.body.is_some() => Body::Code,
            "vprintf" => Body::Printf,
            "malloc" => Body::Malloc,
            "free" => Body::Free,
            "__assertfail" => Body::AssertFail,
            name => Body::Missing(name.to_owned()),
        };
        self.body(function);
        let Layout { bytes: frame_bytes, alignment: frame_alignment } = self.frame;
        Function { entry, registers, frame_bytes, frame_alignment, params, results, body }
    }

    /// Where a parameter or a result of `function` lies.
    fn slot(&mut self, id: SymbolId, function: &warptile_ptx::Function) -> Slot {
        let own = function.registers.iter().filter(|register| register.declaration() == id);
        let values = Vec::from_iter(own.flat_map(|register| self.words(*register)));
        self.frame_slot(id).unwrap_or(Slot::Values(values))
    }

    /// Where a `.param` variable lies.
    pub fn frame_slot(&mut self, id: SymbolId) -> Option<Slot> {
        let bytes = self.module.symbol(id).variable()?.bytes().unwrap_or(0) as usize;
        let (address, _) = self.address(id).filter(|(_, space)| *space == Space::Local)?;
        Some(Slot::Frame { offset: address.offset, bytes })
    }

    /// Each 64-bit word of each lane of a register, with its size in bytes.
    pub fn words(
        &self,
        register: warptile_ptx::RegisterId,
    ) -> impl Iterator<Item = (Input, usize)> + use<> {
        let (first, bits) = (self.registers[register.index()], register.ty().bits());
        let count = bits.div_ceil(64) * u32::from(register.lanes());
        (first..first + count)
            .map(move |number| (Base::Register(number).into(), bits.min(64).div_ceil(8) as usize))
    }

    fn body(&mut self, function: &warptile_ptx::Function) {
        let (mut labels, mut branches, mut loc) = (FxHashMap::default(), Vec::new(), None);
        let mut callers = FxHashMap::default();
        for statement in function.statements() {
            match &statement.kind {
                StatementKind::Label(label) => {
                    _ = labels.insert(*label, self.program.code.len() as u32)
                }
                StatementKind::Directive(Directive::Loc(own, inlined)) if own.line > 0 => {
                    // A line of a header is of less use than the line that called it.
                    let is_header = self.module.file(own.file).is_some_and(is_library);
                    let call = inlined.as_ref().filter(|_| is_header).map(|it| it.call);
                    let shown = call.map_or(*own, |call| *callers.get(&call).unwrap_or(&call));
                    callers.insert(*own, shown);
                    loc = Some(shown);
                }
                StatementKind::Instruction(instruction) => {
                    let span = loc
                        .and_then(|loc| self.source_span(loc))
                        .or_else(|| self.module.span(statement));
                    let mut operands =
                        Operands { loader: self, instruction, span, labels: Vec::new() };
                    let (decoded, targets) = (operands.decode(), operands.labels);
                    branches.extend(
                        (!targets.is_empty()).then_some((self.program.code.len(), targets)),
                    );
                    self.program.code.extend(decoded);
                }
                _ => {}
            }
        }
        let (span, inputs, outputs) = (self.program.span.clone(), Vec::new(), Vec::new());
        self.program.code.push(Instr { op: Op::Return, guard: None, inputs, outputs, span });
        for (pc, targets) in branches {
            let targets: Option<_> =
                targets.iter().map(|label| labels.get(label).copied()).collect();
            let missing = || Op::Unsupported("a branch out of its function".to_owned());
            self.program.code[pc].op = targets.map_or_else(missing, Op::Branch);
        }
    }

    fn source_span(&mut self, loc: Loc) -> Option<Span> {
        let source = self
            .sources
            .entry(loc.file)
            .or_insert_with(|| self.module.file(loc.file).map(Source::named));
        Some(Span::new(source.clone()?, loc.line, loc.column.max(1)))
    }
}

/// Whether `path` is that of a C++ header or of Triton's own library.
fn is_library(path: &str) -> bool {
    ["/include/", "/triton/language/"].iter().any(|part| path.contains(part))
}

/// The bits of a floating-point constant in a register of type `ty`.
pub(super) fn float_bits(value: f64, ty: RegisterType) -> u64 {
    if ty.bits() == 64 { value.to_bits() } else { (value as f32).to_bits().into() }
}
