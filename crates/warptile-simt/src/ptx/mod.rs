//! Writing PTX.

mod calls;
mod control;
mod divide;
mod memory;
mod scalar;

use std::fmt::{self, Write};

use warptile_ptx::RegisterType;
use warptile_target::Span;

use self::calls::Data;
use crate::layout::Layout;
use crate::{
    Action, Faults, IsaVersion, Kernel, Module, Op, Operand, Scalar, Space, Statement, Target,
    Type, Var, joined, quoted,
};

/// A module's PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ptx {
    text: String,
    target: Target,
    version: IsaVersion,
}

impl Ptx {
    /// The text. It is all ASCII.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its `.target`.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Its `.version`: the lowest that has all it uses.
    pub fn version(&self) -> IsaVersion {
        self.version
    }
}

impl Module {
    /// The module as PTX for `target`, with line information. It refuses what [`check`](Self::check) does.
    pub fn ptx(&self, target: Target) -> Result<Ptx, Faults> {
        let allowed = self.allowed_on(target)?;
        let (mut data, mut entries) = (Data::default(), String::new());
        for kernel in &allowed.kernels {
            let layout = Layout::of(kernel);
            let none = vec![false; kernel.types.len()];
            let mut writer = Writer::write(kernel, &layout, &mut data, none);
            if writer.in_memory.contains(&true) {
                let in_memory = writer.in_memory;
                writer = Writer::write(kernel, &layout, &mut data, in_memory);
            }
            _ = writer.entry(&mut entries);
        }
        let (version, events) = (allowed.version, self.metadata(warptile_iket::Schema::ptx));
        let text = format!(
            ".version {version}\n.target {target}\n.address_size 64\n{events}{data}{entries}"
        );
        Ok(Ptx { text, target, version })
    }
}

/// What is known of a variable that is never assigned, in the pass that is being written.
#[derive(Clone, Copy)]
enum Known {
    Nothing,
    Const(Operand),
    /// It points at this element of an array that is held in registers, and has no value of its own.
    Element(Var, i128),
}

struct Writer<'a> {
    kernel: &'a Kernel,
    layout: &'a Layout<'a>,
    has_register_arrays: bool,
    data: &'a mut Data,
    code: String,
    assigned: Vec<bool>,
    known: Vec<Known>,
    /// For each variable, whether it is a thread's array that has been found to need addresses.
    in_memory: Vec<bool>,
    temporaries: Vec<RegisterType>,
    /// Where `continue` and `break` go, in each loop around the current statement.
    loops: Vec<[Label; 2]>,
    /// For each label, whether some jump names it.
    taken: Vec<bool>,
    span: Option<&'a Span>,
}

#[derive(Clone, Copy)]
struct Label(usize);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$L{}", self.0)
    }
}

/// Appends a line of code.
macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format_args!($($format)*);
        $writer.line(line);
    }};
}
use emit;

/// The name that moves a value of the type unchanged.
fn raw(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool | Scalar::F32 | Scalar::F64 => ty.register().name(),
        _ => ty.unsigned().register().name(),
    }
}

fn literal(ty: Scalar, bits: u64) -> String {
    match ty {
        Scalar::F32 => format!("0f{bits:08X}"),
        Scalar::F64 => format!("0d{bits:016X}"),
        _ if ty.is_integer() && i32::try_from(ty.integer(bits)).is_ok() => {
            ty.integer(bits).to_string()
        }
        _ => format!("{bits:#x}"),
    }
}

impl<'a> Writer<'a> {
    fn write(
        kernel: &'a Kernel,
        layout: &'a Layout<'a>,
        data: &'a mut Data,
        in_memory: Vec<bool>,
    ) -> Writer<'a> {
        let mut writer = Writer {
            kernel,
            layout,
            has_register_arrays: layout.0.iter().any(|array| array.storage == Op::Registers),
            data,
            code: String::new(),
            assigned: kernel.assigned(),
            known: vec![Known::Nothing; kernel.types.len()],
            in_memory,
            temporaries: Vec::new(),
            loops: Vec::new(),
            taken: Vec::new(),
            span: None,
        };
        writer.locate(kernel.span.as_ref());
        kernel.params.iter().for_each(|param| writer.receive(*param));
        writer.block(&kernel.body);
        emit!(writer, "ret");
        writer
    }

    fn line(&mut self, code: fmt::Arguments<'_>) {
        _ = writeln!(self.code, "    {code};");
    }

    fn receive(&mut self, var: Var) {
        let (ty, number) = (self.kernel.type_of(var), var.index());
        match ty {
            Type::TensorMap => {
                emit!(self, "mov.b64 {var}, $param{number}");
                emit!(self, "cvta.param.u64 {var}, {var}");
            }
            Type::Scalar(Scalar::Bool) => {
                let byte = self.temporary(RegisterType::B16);
                emit!(self, "ld.param.u8 {byte}, [$param{number}]");
                emit!(self, "setp.ne.b16 {var}, {byte}, 0");
            }
            _ => emit!(self, "ld.param.{} {var}, [$param{number}]", raw(ty.carrier())),
        }
        if let Type::Pointer(Space::Global, _) = ty {
            emit!(self, "cvta.to.global.u64 {var}, {var}");
        }
    }

    /// The declarations, which only writing the code has settled, and then the code.
    fn entry(&self, out: &mut String) -> fmt::Result {
        let Kernel { name, bounds, .. } = self.kernel;
        if let Some(align) = self.layout.dynamic_align() {
            write!(out, "\n.extern .shared .align {align} .b8 {name}$dynamic[];")?;
        }
        let params = self.kernel.params.iter().map(|var| match self.kernel.type_of(*var) {
            Type::TensorMap => format!("\n    .param .align 128 .b8 $param{}[128]", var.index()),
            ty => format!("\n    .param .b{} $param{}", ty.carrier().bytes() * 8, var.index()),
        });
        writeln!(out, "\n.visible .entry {name}({}\n)", params.collect::<Vec<_>>().join(","))?;
        let directives = ["reqntid", "maxntid", "minnctapersm", "maxnreg", "reqnctapercluster"];
        for (directive, value) in directives.iter().zip(bounds.texts()) {
            value.map_or(Ok(()), |value| writeln!(out, ".{directive} {value}"))?;
        }
        out.push_str("{\n");
        let mut registers = vec![Vec::new(); RegisterType::ALL.len()];
        for (number, ty) in self.kernel.types.iter().enumerate() {
            registers[ty.carrier().register() as usize].push(format!("%v{number}"));
        }
        for (number, ty) in self.temporaries.iter().enumerate() {
            registers[*ty as usize].push(format!("%t{number}"));
        }
        for ty in RegisterType::ALL {
            for names in registers[*ty as usize].chunks(12) {
                writeln!(out, "    .reg {ty} {};", names.join(", "))?;
            }
        }
        for array in &self.layout.0 {
            let (number, align, bytes) = (array.var.index(), array.align, array.bytes());
            match array.storage {
                Op::Shared => {
                    writeln!(out, "    .shared .align {align} .b8 $array{number}[{bytes}];")?
                }
                Op::Registers if self.in_memory[number] => {
                    writeln!(out, "    .local .align {align} .b8 $array{number}[{bytes}];")?;
                }
                Op::Registers => {
                    writeln!(
                        out,
                        "    .reg {} %a{number}_<{}>;",
                        array.element.register(),
                        array.length
                    )?;
                }
                _ => {}
            }
        }
        write!(out, "\n{}}}\n", self.code)
    }

    fn temporary(&mut self, ty: RegisterType) -> String {
        self.temporaries.push(ty);
        format!("%t{}", self.temporaries.len() - 1)
    }

    /// The constant that `operand` is known to be, or else itself.
    fn settled(&self, operand: Operand) -> Operand {
        match operand.var().map(|var| self.known[var.index()]) {
            Some(Known::Const(constant)) => constant,
            _ => operand,
        }
    }

    /// `operand` as text. To use a pointer's value is to need its array in memory.
    fn value(&mut self, operand: impl Into<Operand>) -> String {
        match self.settled(operand.into()) {
            Operand::Const(ty, bits) => literal(ty, bits),
            Operand::Var(var) => {
                if let Known::Element(array, _) = self.known[var.index()] {
                    self.in_memory[array.index()] = true;
                }
                var.to_string()
            }
        }
    }

    /// `operand` in a register.
    fn held(&mut self, operand: Operand) -> String {
        let Operand::Const(ty, bits) = self.settled(operand) else { return self.value(operand) };
        let register = self.temporary(ty.register());
        self.copy(ty, &register, &literal(ty, bits));
        register
    }

    fn copy(&mut self, ty: Scalar, to: &dyn fmt::Display, from: &str) {
        match ty.bits() {
            // PTX has no `mov` of a byte.
            8 if from.starts_with('%') => emit!(self, "cvt.u8.u8 {to}, {from}"),
            8 => emit!(self, "cvt.u8.s32 {to}, {from}"),
            _ => emit!(self, "mov.{} {to}, {from}", raw(ty)),
        }
    }

    fn locate(&mut self, span: Option<&'a Span>) {
        if let Some(at) = span.filter(|_| span != self.span) {
            let file = self.data.file(at.file());
            _ = writeln!(self.code, "    .loc {file} {} {}", at.line(), at.column());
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
            Action::Set { var, value } => {
                let value = self.value(*value);
                self.copy(self.kernel.type_of(*var).carrier(), var, &value);
            }
            Action::Load { vars, pointer } => self.load(vars, *pointer),
            Action::Store { pointer, values } => self.store(*pointer, values),
            Action::Ptx(instruction) => {
                if self.has_register_arrays {
                    action.reads().into_iter().for_each(|operand| _ = self.value(operand));
                }
                _ = writeln!(self.code, "    {instruction}");
            }
            Action::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            Action::For { var, start, end, kind, unroll, body } => {
                self.counted(*var, [*start, *end], *kind, *unroll, body);
            }
            Action::Loop { unroll, body } => self.endless(*unroll, body),
            Action::Scope(body) => self.block(body),
            Action::Continue | Action::Break => self.leave("", action),
            Action::Return => emit!(self, "ret"),
            Action::Assert { condition, message } => {
                self.assert(*condition, message, span.as_ref())
            }
            Action::Print { text, values } => self.print(text, values),
            Action::Assembly(assembly) => _ = writeln!(self.code, "    {}", assembly.ptx()),
            Action::Annotate(_) => unreachable!("annotations are stripped or lowered first"),
        }
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, file) in self.files.ordered().enumerate() {
            writeln!(f, ".file {} {}", number + 1, quoted(file))?;
        }
        for (number, text) in self.strings.ordered().enumerate() {
            let (length, bytes) = (text.len() + 1, joined(text.bytes().chain([0])));
            writeln!(f, ".global .align 1 .b8 $text{number}[{length}] = {{{bytes}}};")?;
        }
        self.functions
            .ordered()
            .try_for_each(|declaration| writeln!(f, ".extern .func {declaration};"))
    }
}
