//! What a module declares outside its kernels: its variables, and the driver's functions that asserts
//! and prints call.

use rustc_hash::FxHashMap;
use warptile_ptx::RegisterType::{B32, B64, F64};
use warptile_ptx::{
    Builder, FunctionKind, Initializer, Linkage, RegisterType, ResolvedOperand, Signature, Space,
    SymbolId, Variable,
};
use warptile_target::Span;

use super::{Selector, raw};
use crate::ir::{globals, walk};
use crate::strings::{printf_format, without_nul};
use crate::{Action, Global, Kernel, Operand, Scalar, Statement, Var};

/// The name of a function of the driver's, and the types of its results and its parameters.
type Provided = (&'static str, &'static [RegisterType], &'static [RegisterType]);

/// It takes the message, the file, the line, the function and the size of a character.
const ASSERT_FAIL: Provided = ("__assertfail", &[], &[B64, B64, B32, B64, B64]);
/// It takes the format, and the address of the values.
const PRINTF: Provided = ("vprintf", &[B32], &[B64, B64]);

/// A module's variables, and the strings and functions that its asserts and prints need, each
/// declared once.
#[derive(Default)]
pub(super) struct Runtime {
    globals: FxHashMap<String, SymbolId>,
    strings: FxHashMap<String, SymbolId>,
    functions: FxHashMap<&'static str, SymbolId>,
}

/// The message, the file and the function that a failed assert prints.
fn assert_strings(kernel: &Kernel, message: &str, span: &Option<Span>) -> [String; 3] {
    [message, span.as_ref().map_or("", Span::file), &kernel.name].map(without_nul)
}

impl Runtime {
    pub fn declare(ptx: &mut Builder, kernels: &[Kernel]) -> Runtime {
        let mut runtime = Runtime::default();
        for kernel in kernels {
            walk(&kernel.body, &mut |Statement { action, span }| match action {
                Action::Assert { message, .. } => {
                    let strings = assert_strings(kernel, message, span);
                    strings.into_iter().for_each(|text| runtime.string(ptx, text));
                    runtime.function(ptx, ASSERT_FAIL);
                }
                Action::Print { text, values } => {
                    runtime.string(ptx, printf_format(kernel, text, values));
                    runtime.function(ptx, PRINTF);
                }
                Action::Printf { format, .. } => {
                    runtime.string(ptx, without_nul(format));
                    runtime.function(ptx, PRINTF);
                }
                _ => {}
            });
        }
        for Global { name, size, align, initial } in globals(kernels) {
            let mut array = Variable::bytes_in(Space::Global, Some(*size), *align);
            let bytes = initial.iter().map(|byte| Initializer::Integer((*byte).into()));
            array.initializer = (!initial.is_empty()).then(|| Initializer::List(bytes.collect()));
            array.linkage = Some(Linkage::Visible);
            runtime.globals.insert(name.clone(), ptx.variable(name, array));
        }
        runtime
    }

    fn string(&mut self, ptx: &mut Builder, text: String) {
        let number = self.strings.len();
        self.strings.entry(text).or_insert_with_key(|text| {
            let mut array = Variable::bytes_in(Space::Global, Some(text.len() as u64 + 1), 1);
            let bytes = text.bytes().chain([0]).map(|byte| Initializer::Integer(byte.into()));
            array.initializer = Some(Initializer::List(bytes.collect()));
            ptx.variable(&format!("$text{number}"), array)
        });
    }

    fn function(&mut self, ptx: &mut Builder, (name, results, parameters): Provided) {
        self.functions.entry(name).or_insert_with(|| {
            let [results, parameters] =
                [("result", results), ("argument", parameters)].map(|(stem, types)| {
                    let named = |(at, ty): (usize, &_)| {
                        (format!("{stem}{at}"), Variable::new(Space::Param, *ty))
                    };
                    types.iter().enumerate().map(named).collect()
                });
            let (kind, linkage) = (FunctionKind::Func, Some(Linkage::Extern));
            ptx.declare_function(
                name,
                Signature { kind, linkage, results, parameters, directives: Vec::new() },
            )
        });
    }
}

impl Selector<'_> {
    /// The generic address of `text`.
    fn string(&mut self, text: &str) -> ResolvedOperand {
        let address = self.temporary(B64);
        self.emit(
            "cvta.global.u64",
            [address.into(), ResolvedOperand::Symbol(self.runtime.strings[text])],
        );
        address.into()
    }

    fn call(&mut self, (name, results, parameters): Provided, arguments: Vec<ResolvedOperand>) {
        self.ptx.begin_block();
        let mut declare = |stem: &str, types: &[RegisterType]| -> Vec<ResolvedOperand> {
            let variable = |(at, ty): (usize, &RegisterType)| {
                self.ptx.variable(&format!("{stem}{at}"), Variable::new(Space::Param, *ty))
            };
            types.iter().enumerate().map(variable).map(ResolvedOperand::Symbol).collect()
        };
        let (returned, passed) = (declare("$result", results), declare("$argument", parameters));
        for ((variable, ty), value) in passed.iter().zip(parameters).zip(arguments) {
            self.emit(
                &format!("st.param{ty}"),
                [ResolvedOperand::address(variable.clone(), 0), value],
            );
        }
        let returned = (!returned.is_empty()).then_some(ResolvedOperand::List(returned));
        let rest =
            [ResolvedOperand::Symbol(self.runtime.functions[name]), ResolvedOperand::List(passed)];
        self.ptx.instruction(None, "call", returned.into_iter().chain(rest).collect());
        self.ptx.end();
    }

    pub(super) fn assert(&mut self, condition: Operand, message: &str, span: &Option<Span>) {
        let (guard, holds) = (self.guard(condition, true), self.label());
        self.jump(guard, holds);
        let [message, file, function] =
            assert_strings(self.kernel, message, span).map(|text| self.string(&text));
        let line = span.as_ref().map_or(0, Span::line);
        self.call(ASSERT_FAIL, vec![message, file, line.into(), function, 1.into()]);
        self.ptx.place(holds);
    }

    pub(super) fn global_address(&mut self, var: Var, global: &Global) {
        let (to, symbol) = (self.register(var), self.runtime.globals[&global.name]);
        self.emit("mov.u64", [to.into(), ResolvedOperand::Symbol(symbol)]);
    }

    pub(super) fn print(&mut self, format: &str, values: &[Operand]) {
        let format = self.string(format);
        // Each value takes 8 bytes, and C passes an `f32` as an `f64`.
        let widened = values.iter().map(|value| match self.kernel.type_of(*value).carrier() {
            Scalar::F32 => {
                let (wide, single) = (self.temporary(F64), self.held(*value));
                self.emit("cvt.f64.f32", [wide.into(), single.into()]);
                (Scalar::F64, wide.into())
            }
            ty => (ty, self.value(*value)),
        });
        let (widened, address): (Vec<_>, _) = (widened.collect(), self.temporary(B64));
        self.ptx.begin_block();
        let memory = Variable::bytes_in(Space::Local, Some(values.len().max(1) as u64 * 8), 8);
        let buffer = ResolvedOperand::Symbol(self.ptx.variable("$values", memory));
        for ((ty, value), offset) in widened.into_iter().zip((0..).step_by(8)) {
            self.emit(
                &format!("st.local.{}", raw(ty)),
                [ResolvedOperand::address(buffer.clone(), offset), value],
            );
        }
        self.emit("cvta.local.u64", [address.into(), buffer]);
        self.call(PRINTF, vec![format, address.into()]);
        self.ptx.end();
    }
}
