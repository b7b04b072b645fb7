//! Printing the text form.

use std::fmt::{self, Display, Write};

use warptile_target::Span;

use super::{BOUNDS, VERSION};
use crate::ir::{extent, walk};
use crate::{
    Action, Annotation, Global, Kernel, LoopKind, Module, Numbering, Op, Operand, Scalar,
    Statement, Unroll, Var, joined,
};

impl Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ty, bits) = match *self {
            Operand::Var(var) => return var.fmt(f),
            Operand::Const(ty, bits) => (ty, bits),
        };
        match (ty, f32::from_bits(bits as u32), f64::from_bits(bits)) {
            (Scalar::Bool, ..) => write!(f, "{}", bits == 1),
            (Scalar::F32, single, _) if single.is_finite() => write!(f, "{single:?}_{ty}"),
            (Scalar::F64, _, double) if double.is_finite() => write!(f, "{double:?}_{ty}"),
            _ if ty.is_integer() => write!(f, "{}_{ty}", ty.integer(bits)),
            _ => write!(f, "{bits:#x}_{ty}"),
        }
    }
}

/// With `{:#}`, it leaves out the source locations.
impl Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            out: String::new(),
            files: Numbering::default(),
            origin: self.origin.as_deref(),
            has_locations: !f.alternate(),
            depth: 0,
        };
        self.kernels.iter().for_each(|kernel| printer.kernel(kernel));
        writeln!(
            f,
            "simt {}",
            if self.kernels.iter().any(is_beyond_version_1) { VERSION } else { 1 }
        )?;
        for (number, file) in printer.files.ordered().enumerate() {
            writeln!(f, "file {number} {}", string(file))?;
        }
        f.write_str(&printer.out)
    }
}

fn is_beyond_version_1(kernel: &Kernel) -> bool {
    kernel.has(|action| {
        action.is_math(kernel)
            || matches!(action, Action::Let { op: Op::MulHigh | Op::LargeShared, .. })
            || matches!(action, Action::Printf { .. } | Action::Global { .. })
            || action.declared().iter().any(|var| kernel.type_of(*var).lanes().is_some())
    })
}

fn string(text: &str) -> String {
    let mut out = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => _ = write!(out, "\\{letter}"),
            '\n' => out += "\\n",
            _ if letter.is_control() => _ = write!(out, "{}", letter.escape_unicode()),
            _ => out.push(letter),
        }
    }
    out + "\""
}

fn unrolling(unroll: Unroll) -> String {
    match unroll {
        Unroll::Auto => String::new(),
        Unroll::Never => " unroll(never)".to_owned(),
        Unroll::By(count) => format!(" unroll({count})"),
    }
}

struct Printer<'a> {
    out: String,
    files: Numbering,
    origin: Option<&'a str>,
    has_locations: bool,
    depth: usize,
}

fn typed(kernel: &Kernel, vars: &[Var]) -> String {
    joined(vars.iter().map(|var| format!("{var}: {}", kernel.type_of(*var))))
}

impl Printer<'_> {
    fn line(&mut self, text: &str, span: Option<&Span>) {
        _ = write!(self.out, "{:1$}{text}", "", self.depth * 2);
        if let Some(span) =
            span.filter(|span| self.has_locations && Some(span.file()) != self.origin)
        {
            _ = write!(
                self.out,
                "  at {}:{}:{}",
                self.files.number(span.file()),
                span.line(),
                span.column()
            );
        }
        self.out.push('\n');
    }

    fn kernel(&mut self, kernel: &Kernel) {
        // Variables are printed with numbers that go by order of declaration.
        let (mut declared, mut numbers) = (kernel.params.clone(), vec![None; kernel.types.len()]);
        walk(&kernel.body, &mut |statement| declared.extend(statement.action.declared()));
        (0..).zip(declared).for_each(|(number, var)| numbers[var.index()] = Some(Var(number)));
        let kernel = &mut kernel.clone();
        kernel.renumber(&numbers);
        let mut head = format!("\nkernel {}({})", kernel.name, typed(kernel, &kernel.params));
        for (name, values) in BOUNDS.iter().zip(kernel.bounds.values()) {
            if !values.is_empty() {
                _ = write!(head, " {name}({})", joined(values));
            }
        }
        self.line(&(head + " {"), kernel.span.as_ref());
        self.block(kernel, &kernel.body);
        self.line("}", None);
    }

    fn block(&mut self, kernel: &Kernel, block: &[Statement]) {
        self.depth += 1;
        for Statement { action, span } in block {
            let text = match action {
                Action::Assert { message: text, .. }
                | Action::Print { text, .. }
                | Action::Printf { format: text, .. }
                | Action::Annotate(Annotation { name: Some(text), .. }) => {
                    format!(" {}", string(text))
                }
                _ => String::new(),
            };
            self.line(&(head(kernel, action) + &text), span.as_ref());
            let mut blocks = action.blocks();
            let Some(first) = blocks.next() else { continue };
            self.block(kernel, first);
            if let Some(second) = blocks.find(|second| !second.is_empty()) {
                self.line("} else {", None);
                self.block(kernel, second);
            }
            self.line("}", None);
        }
        self.depth -= 1;
    }
}

/// A statement's first line, up to its string or its location.
fn head(kernel: &Kernel, action: &Action) -> String {
    let declared = typed(kernel, action.declared());
    match action {
        Action::Declare(_) => format!("let {declared}").trim_end().to_owned(),
        Action::Let { op, operands, .. } => {
            format!("let {declared} = {} {}", op.name(), joined(operands)).trim_end().to_owned()
        }
        Action::Set { var, value } => format!("set {var} = {value}"),
        Action::Load { pointer, .. } => format!("let {declared} = load {pointer}"),
        Action::Store { pointer, values } => format!("store {pointer}, {}", joined(values)),
        Action::Ptx(instruction) => format!("ptx {instruction}"),
        Action::If { condition, .. } => format!("if {condition} {{"),
        Action::For { start, end, kind, unroll, .. } => {
            let kind = match kind {
                LoopKind::Serial => String::new(),
                LoopKind::Unrolled => format!(" unrolled({})", extent(*start, *end).unwrap_or(0)),
                LoopKind::Parallel(team) => format!(" parallel({team})"),
                LoopKind::Vectorized => " vectorized".to_owned(),
            };
            format!("for {declared} in {start} to {end}{kind}{} {{", unrolling(*unroll))
        }
        Action::Loop { unroll, .. } => format!("loop{} {{", unrolling(*unroll)),
        Action::Scope(_) => "{".to_owned(),
        Action::Annotate(Annotation { intrinsic, operands, result, .. }) => {
            let result = result.map(|_| format!("let {declared} = ")).unwrap_or_default();
            format!("{result}{intrinsic} {}", joined(operands)).trim_end().to_owned()
        }
        Action::Break => "break".to_owned(),
        Action::Continue => "continue".to_owned(),
        Action::Return => "return".to_owned(),
        Action::Assert { condition, .. } => format!("assert {condition}"),
        Action::Printf { values, .. } => format!("printf {}", joined(values)).trim_end().to_owned(),
        Action::Global { global, .. } => {
            let Global { name, size, align, initial } = &**global;
            format!(
                "let {declared} = global {}, {size}, {align}, [{}]",
                string(name),
                joined(initial)
            )
        }
        Action::Print { values, .. } => format!("print {}", joined(values)).trim_end().to_owned(),
    }
}
