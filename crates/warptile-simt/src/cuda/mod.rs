//! Writing CUDA C++.

mod expression;
mod instruction;

use std::fmt::Write;

use warptile_target::Span;

use self::expression::{name, type_name};
use crate::ir::{extent, globals};
use crate::layout::Layout;
use crate::strings::{printf_format, quoted, without_nul};
use crate::{
    Action, Faults, Global, Instrumentation, Kernel, LoopKind, Module, Op, Operand, Scalar,
    Statement, Target, Type, Unroll, Var, joined,
};

/// How CUDA C++ shows where its statements came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lines {
    /// In comments, for people.
    Comments,
    /// In `#line` directives, so that a compiler's line information names the original source.
    Directives,
}

const PRELUDE: &str = "
struct alignas(128) TensorMap { u64 opaque[16]; };

template <class T, int N> struct alignas(sizeof(T) * N) Vector { T at[N]; };

template <class To, class From> __device__ __forceinline__ To bit_cast(From from) {
    union { From from; To to; } both = {from};
    return both.to;
}
";

/// What nvcc declares only if a header asks.
const CALLS: &str = r#"
#ifndef __CUDACC_RTC__
#include <stdio.h>
#endif
extern "C" __host__ __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);
"#;

impl Module {
    /// The module as CUDA C++ for NVRTC or nvcc. It refuses what [`check`](Self::check) does.
    ///
    /// Each kernel is `extern "C"`, with the parameters that it has in PTX. Small floats are held as
    /// their bits. NVRTC needs `--device-int128` if a kernel has a `b128`.
    pub fn cuda(&self, target: Target, lines: Lines) -> Result<String, Faults> {
        let kernels = self.lowered(target)?.0;
        let mut out = format!("// Compile for {target}.\n\n");
        let is_used = |scalar: &&Scalar| {
            let has = |ty: &Type| ty.pointer().map_or(ty.carrier(), |(_, of)| of) == **scalar;
            scalar.is_integer()
                || **scalar != Scalar::Bool && kernels.iter().any(|k| k.types.iter().any(has))
        };
        for scalar in Scalar::ALL.iter().filter(is_used) {
            _ = writeln!(out, "using {scalar} = {};", scalar.cuda());
        }
        out += PRELUDE;
        if self.instrumentation == Instrumentation::RunIket {
            out += &self.events().cuda();
        }
        let is_call = |action: &Action| {
            matches!(action, Action::Assert { .. } | Action::Print { .. } | Action::Printf { .. })
        };
        out += if kernels.iter().any(|kernel| kernel.has(is_call)) { CALLS } else { "" };
        for Global { name, size, align, initial } in globals(&kernels) {
            let bytes = joined(initial);
            _ = writeln!(
                out,
                "extern \"C\" {{ __device__ __align__({align}) u8 {name}[{size}] = {{{bytes}}}; }}"
            );
        }
        for kernel in &kernels {
            let mut writer = Writer {
                kernel,
                layout: Layout::of(kernel),
                assigned: kernel.assigned(),
                asynchronous: instruction::asynchronous(kernel),
                in_flight: Vec::new(),
                out: &mut out,
                lines,
                depth: 0,
                span: None,
                shown: None,
            };
            writer.kernel();
        }
        Ok(out)
    }
}

fn printf(format: &str, values: &[Operand]) -> String {
    let values = values.iter().map(|value| name(*value));
    format!("printf({});", joined([quoted(format)].into_iter().chain(values)))
}

struct Writer<'a> {
    kernel: &'a Kernel,
    layout: Layout<'a>,
    assigned: Vec<bool>,
    /// The variables that instructions write after they have returned, and those that are in scope.
    asynchronous: Vec<bool>,
    in_flight: Vec<Var>,
    out: &'a mut String,
    lines: Lines,
    depth: usize,
    /// The place of the current statement, and the last that a comment named.
    span: Option<&'a Span>,
    shown: Option<(&'a str, u32)>,
}

impl<'a> Writer<'a> {
    fn plain_line(&mut self, text: &str) {
        _ = writeln!(self.out, "{:1$}{text}", "", self.depth * 4);
    }

    fn locate(&mut self) {
        let Some(place @ (file, line)) = self.span.map(|span| (span.file(), span.line())) else {
            return;
        };
        match self.lines {
            Lines::Directives => {
                _ = writeln!(self.out, "#line {} {}", line.clamp(1, i32::MAX as u32), quoted(file))
            }
            Lines::Comments if self.shown.replace(place) != Some(place) => {
                self.plain_line(&format!("// {}:{line}", quoted(file).trim_matches('"')));
            }
            Lines::Comments => {}
        }
    }

    fn line(&mut self, text: &str) {
        self.locate();
        self.plain_line(text);
    }

    fn kernel(&mut self) {
        let Kernel { name: symbol, params, bounds, span, body, .. } = self.kernel;
        self.out.push('\n');
        if let Some(align) = self.layout.dynamic_align() {
            self.plain_line(&format!(
                "extern __shared__ __align__({align}) u8 {symbol}_dynamic[];"
            ));
        }
        let threads = bounds.threads.map(|shape| shape.iter().product()).or(bounds.max_threads);
        // CUDA takes a register limit or launch bounds, but not both.
        let mut attributes = match (bounds.max_registers, threads) {
            (Some(most), _) => format!("__maxnreg__({most}) "),
            (None, Some(threads)) => {
                format!(
                    "__launch_bounds__({}) ",
                    joined([threads].into_iter().chain(bounds.min_blocks))
                )
            }
            (None, None) => String::new(),
        };
        attributes
            .extend(bounds.cluster.map(|shape| format!("__cluster_dims__({}) ", joined(shape))));
        let is_map = |param: &&Var| self.kernel.type_of(**param) == Type::TensorMap;
        let maps: Vec<&Var> = params.iter().filter(is_map).collect();
        let params = joined(params.iter().map(|param| match self.kernel.type_of(*param) {
            Type::TensorMap => format!("const __grid_constant__ TensorMap map{}", param.index()),
            ty => format!("{} {}", type_name(ty), name(*param)),
        }));
        self.span = span.as_ref();
        self.line(&format!("extern \"C\" __global__ void {attributes}{symbol}({params}) {{"));
        for map in maps {
            self.plain_line(&format!("    const TensorMap* {} = &map{};", name(*map), map.index()));
        }
        self.block(body, "}");
    }

    fn block(&mut self, block: &'a [Statement], close: &str) {
        let in_scope = self.in_flight.len();
        self.depth += 1;
        for Statement { action, span } in block {
            self.span = span.as_ref();
            self.statement(action);
            self.in_flight
                .extend(action.declared().iter().filter(|var| self.asynchronous[var.index()]));
        }
        self.depth -= 1;
        self.in_flight.truncate(in_scope);
        self.plain_line(close);
    }

    fn declaration(&self, var: Var) -> String {
        format!("{} {}", type_name(self.kernel.type_of(var)), name(var))
    }

    fn repeat(&mut self, head: &str, count: Option<u64>, body: &'a [Statement]) {
        self.locate();
        if let Some(count) = count {
            self.plain_line(&format!("#pragma unroll {}", count.max(1)));
        }
        self.plain_line(&format!("{head} {{"));
        self.block(body, "}");
    }

    fn statement(&mut self, action: &'a Action) {
        let count = |unroll: &Unroll| match unroll {
            Unroll::Auto => None,
            Unroll::Never => Some(1),
            Unroll::By(count) => Some(u64::from(*count)),
        };
        let text = match action {
            Action::Declare(vars) => {
                for few in vars.chunks(6) {
                    let all: Vec<String> =
                        few.iter().map(|var| self.declaration(*var) + ";").collect();
                    self.plain_line(&all.join(" "));
                }
                return;
            }
            Action::Let {
                var,
                op: storage @ (Op::Registers | Op::Shared | Op::LargeShared),
                ..
            } => {
                let array = self.layout.array(*var);
                let shared = if *storage == Op::Registers { "" } else { "__shared__ " };
                format!(
                    "{shared}__align__({}) {} {}[{}];",
                    array.align,
                    array.element,
                    name(*var),
                    array.length
                )
            }
            Action::Let { var, op, operands } => {
                format!("{} = {};", self.declaration(*var), self.expression(*var, *op, operands))
            }
            Action::Set { var, value } => {
                format!("{} = {value};", name(*var), value = name(*value))
            }
            Action::Load { vars, pointer } => match vars[..] {
                [var] => format!("{} = *{};", self.declaration(var), name(*pointer)),
                _ => {
                    let (element, whole) =
                        (self.kernel.type_of(vars[0]), format!("vector{}", vars[0].index()));
                    self.line(&format!(
                        "auto {whole} = *(Vector<{element}, {}>*){};",
                        vars.len(),
                        name(*pointer)
                    ));
                    let lanes = vars
                        .iter()
                        .enumerate()
                        .map(|(at, var)| format!("{} = {whole}.at[{at}]", name(*var)));
                    format!("{element} {};", joined(lanes))
                }
            },
            Action::Store { pointer, values } => match values[..] {
                [value] => format!("*{} = {};", name(*pointer), name(value)),
                _ => {
                    let (element, lanes) = (
                        self.kernel.type_of(values[0]),
                        joined(values.iter().map(|value| name(*value))),
                    );
                    format!(
                        "*(Vector<{element}, {}>*){} = {{{{{lanes}}}}};",
                        values.len(),
                        name(*pointer)
                    )
                }
            },
            Action::Ptx(instruction) => return self.instruction(instruction),
            Action::If { condition, then, otherwise } => {
                let (not, first, second) =
                    if then.is_empty() { ("!", otherwise, then) } else { ("", then, otherwise) };
                self.line(&format!("if ({not}{}) {{", name(*condition)));
                if !second.is_empty() {
                    self.block(first, "} else {");
                }
                return self.block(if second.is_empty() { first } else { second }, "}");
            }
            Action::For { var, start, end, kind, unroll, body } => {
                let (counter, mut last) = (name(*var), name(*end));
                let mut first = format!("{} = {}", self.declaration(*var), name(*start));
                if end.var().is_some_and(|end| self.assigned[end.index()]) {
                    first += &format!(", {counter}_end = {last}");
                    last = format!("{counter}_end");
                }
                let count =
                    if *kind == LoopKind::Unrolled { extent(*start, *end) } else { count(unroll) };
                return self.repeat(
                    &format!("for ({first}; {counter} < {last}; ++{counter})"),
                    count,
                    body,
                );
            }
            Action::Loop { unroll, body } => {
                return self.repeat("while (true)", count(unroll), body);
            }
            Action::Scope(body) => {
                self.plain_line("{");
                return self.block(body, "}");
            }
            Action::Annotate(_) => unreachable!("annotations are stripped or instrumented first"),
            Action::Break => "break;".to_owned(),
            Action::Continue => "continue;".to_owned(),
            Action::Return => "return;".to_owned(),
            Action::Assert { condition, message } => {
                let (file, line) = self.span.map_or(("", 0), |span| (span.file(), span.line()));
                let [message, file, kernel] =
                    [message, file, &self.kernel.name].map(|text| quoted(&without_nul(text)));
                format!(
                    "if (!{}) __assertfail({message}, {file}, {line}, {kernel}, 1);",
                    name(*condition)
                )
            }
            Action::Print { text, values } => {
                printf(&printf_format(self.kernel, text, values), values)
            }
            Action::Printf { format, values } => printf(&without_nul(format), values),
            Action::Global { var, global } => {
                let ty = type_name(self.kernel.type_of(*var));
                format!("{} = ({ty}){};", self.declaration(*var), global.name)
            }
        };
        self.line(&text);
    }
}
