//! Rewrites a verified kernel into the part of the IR that both outputs can write directly.
//!
//! Afterwards every `for` is serial or unrolled, arithmetic has 32 or 64 bits, all that depends on
//! the target is an instruction, and a print's text is a `printf` format for 64-bit values.

mod narrow;
mod teams;
mod vectorize;

use warptile_target::Located;

use self::vectorize::Alignments;
use crate::types::Class;
use crate::{
    Action, Block, Builder, Error, Kernel, LoopKind, Op, Operand, PtxOperand, Range, Scalar,
    Statement,
};

struct Simplifier {
    ir: Builder,
    alignments: Option<Alignments>,
    /// Whether a call would make the assembler serialise `wgmma` or ignore `setmaxnreg`.
    avoids_calls: bool,
}

pub(crate) fn kernel(kernel: &Kernel) -> Kernel {
    simplified(kernel).kernel
}

/// Why loops that ask to be vectorized cannot be.
pub(crate) fn vectorizer_faults(kernel: &Kernel) -> Vec<Located<Error>> {
    if kernel.has(is_vectorized) { simplified(kernel).faults } else { Vec::new() }
}

fn is_vectorized(action: &Action) -> bool {
    matches!(action, Action::For { kind: LoopKind::Vectorized, .. })
}

fn simplified(kernel: &Kernel) -> Builder {
    let Kernel { name, params, bounds, span, types, body } = kernel;
    let (name, params, span, types) = (name.clone(), params.clone(), span.clone(), types.clone());
    let mut simplifier = Simplifier {
        ir: Builder::resuming(Kernel {
            name,
            params,
            bounds: *bounds,
            span,
            types,
            body: Default::default(),
        }),
        alignments: kernel.has(is_vectorized).then(|| Alignments::of(kernel)),
        avoids_calls: kernel.has(|action| action.is_among(&["wgmma.mma_async", "setmaxnreg"])),
    };
    body.iter().for_each(|statement| simplifier.statement(statement));
    simplifier.ir
}

impl Simplifier {
    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) -> Block {
        let outer = self.ir.open();
        inside(self);
        self.ir.close(outer)
    }

    fn block(&mut self, block: &[Statement]) -> Block {
        self.scoped(|this| block.iter().for_each(|statement| this.statement(statement)))
    }

    fn statement(&mut self, statement: &Statement) {
        self.ir.set_span(statement.span.clone());
        let action = match statement.action {
            Action::Let { var, op: Op::Id(id), .. } => return self.define_id(var, id),
            Action::Let { var, op, ref operands } => return self.define(var, op, operands),
            Action::If { condition, ref then, ref otherwise } => {
                Action::If { condition, then: self.block(then), otherwise: self.block(otherwise) }
            }
            Action::For { var, start, end, kind: LoopKind::Parallel(team), unroll, ref body } => {
                return self.spread(team, var, Range { unroll, ..Range::new(start, end) }, body);
            }
            Action::For { var, start, end, kind: LoopKind::Vectorized, ref body, .. } => {
                return self.vectorize(var, start, end, body);
            }
            Action::For { var, start, end, kind, unroll, ref body } => {
                Action::For { var, start, end, kind, unroll, body: self.block(body) }
            }
            Action::Loop { unroll, ref body } => Action::Loop { unroll, body: self.block(body) },
            Action::Scope(ref body) => Action::Scope(self.block(body)),
            Action::Assert { condition, .. } if self.avoids_calls => {
                let otherwise = self.ir.block(|ir| ir.call("trap", &[], &[]));
                Action::If { condition, then: Vec::new(), otherwise }
            }
            Action::Print { ref text, ref values } => self.printf(text, values),
            ref simple => simple.clone(),
        };
        self.ir.push(action);
    }

    fn printf(&mut self, text: &str, values: &[Operand]) -> Action {
        let text = text.replace('%', "%%").replace('\0', "\\0");
        let mut pieces = text.split("{}");
        let mut format = pieces.next().unwrap_or_default().to_owned();
        let widened = values.iter().zip(pieces).map(|(value, piece)| {
            let ty = self.ir.type_of(*value).carrier();
            let (wide, conversion) = match ty.class() {
                Class::Signed => (Scalar::I64, "%lld"),
                Class::Unsigned | Class::Bool => (Scalar::U64, "%llu"),
                _ if ty == Scalar::F64 => (ty, "%.17g"),
                _ => (Scalar::F64, "%.9g"),
            };
            format.extend([conversion, piece]);
            self.convert(*value, wide)
        });
        Action::Print { values: widened.collect(), text: format }
    }

    /// `value` as an input of an instruction.
    fn input(&mut self, value: Operand) -> PtxOperand {
        let var = self.ir.hold(value);
        self.ir.register(var).into()
    }

    /// The result of an instruction that has one.
    fn call(&mut self, opcode: &str, ty: Scalar, inputs: &[Operand]) -> Operand {
        let inputs: Vec<PtxOperand> = inputs.iter().map(|input| self.input(*input)).collect();
        let result = self.ir.declare(&[ty.into()]);
        self.ir.call(opcode, &result, &inputs);
        result[0].into()
    }
}
