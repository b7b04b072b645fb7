//! Instruction selection: turns lowered kernels into a PTX module. It optimises nothing.

mod calls;
mod control;
mod memory;
mod scalar;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warptile_ptx::{
    self as ptx, Directive, FunctionDirective, Linkage, Loc, RegisterId, RegisterType,
    ResolvedOperand as Selected, Signature, SymbolId, Variable,
};
use warptile_target::{Located, Span};

use self::calls::Runtime;
use self::control::Loop;
use crate::ir::walk;
use crate::layout::{Layout, TENSOR_MAP_BYTES};
use crate::strings::{printf_format, without_nul};
use crate::{
    Action, Faults, Instrumentation, IsaVersion, Kernel, Module, Numbering, Op, Operand, Pass,
    Scalar, Space, Statement, Target, Type, Var,
};

/// A module's PTX.
#[derive(Clone, Debug)]
pub struct Ptx {
    text: String,
    module: Arc<ptx::Module>,
}

impl Ptx {
    /// The text. It is all ASCII.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The same as data.
    pub fn module(&self) -> &Arc<ptx::Module> {
        &self.module
    }

    /// Its `.target`.
    pub fn target(&self) -> Target {
        self.module.target()
    }

    /// Its `.version`: the lowest that has all it uses.
    pub fn version(&self) -> IsaVersion {
        self.module.version()
    }
}

impl PartialEq for Ptx {
    fn eq(&self, other: &Ptx) -> bool {
        self.text == other.text
    }
}

impl Eq for Ptx {}

impl Module {
    /// The module as PTX for `target`, with line information. It refuses what [`check`](Self::check) does.
    pub fn ptx(&self, target: Target) -> Result<Ptx, Faults> {
        let (mut kernels, version) = self.lowered(target)?;
        self.run(Pass::OPTIMIZATION, &mut kernels, target)?;
        let mut builder = ptx::Builder::new(target, version);
        if self.instrumentation == Instrumentation::RunIket {
            builder.declarations(&self.events().ptx());
        }
        let files = declare_files(&mut builder, &kernels);
        let runtime = Runtime::declare(&mut builder, &kernels);
        kernels.iter().for_each(|kernel| select(&mut builder, kernel, &files, &runtime));
        // What is left to go wrong is a kernel with the name of a function that it calls.
        let module = builder.finish().map_err(|faults| {
            Located::new(faults.first().cause().clone().into(), kernels[0].span.clone())
        })?;
        Ok(Ptx { text: module.to_string(), module: module.into() })
    }
}

fn declare_files(builder: &mut ptx::Builder, kernels: &[Kernel]) -> Numbering {
    let (mut files, mut last) = (Numbering::default(), None);
    for kernel in kernels {
        let mut note = |span: &Option<Span>| {
            let file = span.as_ref().map(Span::file);
            if let Some(file) =
                file.filter(|file| last.replace(file.as_ptr()) != Some(file.as_ptr()))
            {
                files.number(file);
            }
        };
        note(&kernel.span);
        walk(&kernel.body, &mut |statement| note(&statement.span));
    }
    for (number, path) in (1..).zip(files.ordered()) {
        builder.directive(Directive::File(number, path.to_owned(), Vec::new()));
    }
    files
}

struct Selector<'a> {
    ptx: &'a mut ptx::Builder,
    kernel: &'a Kernel,
    layout: Layout<'a>,
    files: &'a Numbering,
    runtime: &'a Runtime,
    /// The symbol that each array is at an offset from.
    arrays: FxHashMap<Var, SymbolId>,
    /// Each variable's register, once it has been used.
    registers: Vec<Option<RegisterId>>,
    /// For each variable, whether anything but its declaration gives it a value.
    assigned: Vec<bool>,
    /// How many temporaries and labels have been named.
    names: usize,
    loops: Vec<Loop>,
    span: Option<&'a Span>,
}

fn select(builder: &mut ptx::Builder, kernel: &Kernel, files: &Numbering, runtime: &Runtime) {
    let layout = Layout::of(kernel);
    let dynamic = layout.dynamic_align().map(|align| {
        let mut memory = Variable::bytes_in(ptx::Space::Shared, None, align);
        memory.linkage = Some(Linkage::Extern);
        builder.variable(&format!("{}$dynamic", kernel.name), memory)
    });
    let entry = builder.begin_function(&kernel.name, signature(kernel));
    let parameters = builder.symbol(entry).function().expect("it is a kernel").parameters.clone();
    let arrays = layout.0.iter().map(|array| {
        let space = match (array.storage, dynamic) {
            (Op::DynamicShared, Some(memory)) => return (array.var, memory),
            (Op::Registers, _) => ptx::Space::Local,
            _ => ptx::Space::Shared,
        };
        let memory = Variable::bytes_in(space, Some(array.bytes()), array.align);
        (array.var, builder.variable(&format!("$array{}", array.var.index()), memory))
    });
    let mut selector = Selector {
        arrays: arrays.collect(),
        ptx: builder,
        kernel,
        layout,
        files,
        runtime,
        registers: vec![None; kernel.types.len()],
        assigned: kernel.assigned(),
        names: 0,
        loops: Vec::new(),
        span: None,
    };
    selector.locate(kernel.span.as_ref());
    kernel.params.iter().zip(parameters).for_each(|(var, symbol)| selector.receive(*var, symbol));
    selector.block(&kernel.body);
    selector.emit("ret", []);
    builder.end();
}

fn signature(kernel: &Kernel) -> Signature {
    let parameter = |var: &Var| {
        let variable = match kernel.type_of(*var) {
            Type::TensorMap => {
                Variable::bytes_in(ptx::Space::Param, Some(TENSOR_MAP_BYTES), TENSOR_MAP_BYTES)
            }
            Type::Scalar(Scalar::Bool) => Variable::new(ptx::Space::Param, RegisterType::B8),
            ty => Variable::new(ptx::Space::Param, ty.carrier().unsigned().register()),
        };
        (format!("$param{}", var.index()), variable)
    };
    let directives = [
        FunctionDirective::RequiredThreads,
        FunctionDirective::MaxThreads,
        FunctionDirective::MinBlocksPerSm,
        FunctionDirective::MaxRegisters,
        FunctionDirective::RequiredClusterShape,
    ];
    let bounds = directives.into_iter().zip(kernel.bounds.values());
    let directives = bounds.filter(|(_, values)| !values.is_empty()).collect();
    Signature { directives, ..Signature::kernel(kernel.params.iter().map(parameter).collect()) }
}

/// The type name that moves a value of the type unchanged.
fn raw(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool | Scalar::F32 | Scalar::F64 => ty.register().name(),
        _ => ty.unsigned().register().name(),
    }
}

fn literal(ty: Scalar, bits: u64) -> Selected {
    match ty {
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F64 => f64::from_bits(bits).into(),
        _ => (ty.integer(bits) as i64).into(),
    }
}

impl<'a> Selector<'a> {
    fn emit<const N: usize>(&mut self, opcode: &str, operands: [Selected; N]) {
        self.ptx.instruction(None, opcode, operands.into());
    }

    fn register(&mut self, var: Var) -> RegisterId {
        let ty = self.kernel.type_of(var).carrier().register();
        *self.registers[var.index()].get_or_insert_with(|| self.ptx.register(&var.to_string(), ty))
    }

    fn fresh_name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names - 1)
    }

    fn temporary(&mut self, ty: RegisterType) -> RegisterId {
        let name = self.fresh_name("%t");
        self.ptx.register(&name, ty)
    }

    /// `operand` as a register or a constant.
    fn value(&mut self, operand: impl Into<Operand>) -> Selected {
        match operand.into() {
            Operand::Const(ty, bits) => literal(ty, bits),
            Operand::Var(var) => self.register(var).into(),
        }
    }

    /// `operand` in a register.
    fn held(&mut self, operand: Operand) -> RegisterId {
        match operand {
            Operand::Var(var) => self.register(var),
            Operand::Const(ty, bits) => {
                let register = self.temporary(ty.register());
                self.copy(ty, register, literal(ty, bits));
                register
            }
        }
    }

    fn copy(&mut self, ty: Scalar, to: RegisterId, from: Selected) {
        match (ty.bits(), &from) {
            // PTX has no `mov` of a byte.
            (8, Selected::Register(_)) => self.emit("cvt.u8.u8", [to.into(), from]),
            (8, _) => self.emit("cvt.u8.s32", [to.into(), from]),
            _ => self.emit(&["mov.", raw(ty)].concat(), [to.into(), from]),
        }
    }

    /// Loads a kernel's parameter into its variable.
    fn receive(&mut self, var: Var, parameter: SymbolId) {
        let (ty, to) = (self.kernel.type_of(var), self.register(var));
        let address = Selected::address(Selected::Symbol(parameter), 0);
        match ty {
            Type::TensorMap => {
                self.emit("mov.b64", [to.into(), Selected::Symbol(parameter)]);
                self.emit("cvta.param.u64", [to.into(), to.into()]);
            }
            Type::Scalar(Scalar::Bool) => {
                let byte = self.temporary(RegisterType::B16);
                self.emit("ld.param.u8", [byte.into(), address]);
                self.emit("setp.ne.b16", [to.into(), byte.into(), 0.into()]);
            }
            _ => self.emit(&format!("ld.param.{}", raw(ty.carrier())), [to.into(), address]),
        }
        if let Type::Pointer(Space::Global, _) = ty {
            self.emit("cvta.to.global.u64", [to.into(), to.into()]);
        }
    }

    fn locate(&mut self, span: Option<&'a Span>) {
        if let Some(at) = span.filter(|_| span != self.span) {
            let file = self.files.get(at.file()) as u32 + 1;
            let loc = Loc { file, line: at.line(), column: at.column() };
            self.ptx.directive(Directive::Loc(loc, None));
            self.span = span;
        }
    }

    fn block(&mut self, block: &'a [Statement]) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, Statement { action, span }: &'a Statement) {
        if !matches!(action, Action::Declare(_)) {
            self.locate(span.as_ref());
        }
        match action {
            Action::Declare(_) => {}
            Action::Let { var, op, operands } => self.define(*var, *op, operands),
            Action::Set { var, value } => self.define(*var, Op::Copy, &[*value]),
            Action::Load { vars, pointer } => self.load(vars, *pointer),
            Action::Store { pointer, values } => self.store(*pointer, values),
            Action::Ptx(instruction) => {
                let no_symbol = |_: &String| unreachable!("the verifier refuses symbols");
                let instruction =
                    instruction.map(|register| self.register(register.var), no_symbol);
                self.ptx.push(instruction);
            }
            Action::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            Action::For { var, start, end, unroll, body, .. } => {
                self.counted_loop(*var, [*start, *end], *unroll, body);
            }
            Action::Loop { unroll, body } => self.endless_loop(*unroll, body),
            Action::Scope(body) => self.block(body),
            Action::Continue | Action::Break => self.leave(None, action),
            Action::Return => self.emit("ret", []),
            Action::Assert { condition, message } => self.assert(*condition, message, span),
            Action::Print { text, values } => {
                self.print(&printf_format(self.kernel, text, values), values)
            }
            Action::Printf { format, values } => self.print(&without_nul(format), values),
            Action::Global { var, global } => self.global_address(*var, global),
            Action::Annotate(_) => unreachable!("annotations are stripped or instrumented first"),
        }
    }
}
