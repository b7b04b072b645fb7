//! Arithmetic on narrow types, done in wide ones, and the conversions that need an instruction.

use super::Simplifier;
use crate::ops::Rule;
use crate::types::Class;
use crate::{Action, Op, Operand, Scalar, Space, Type, Var};

fn whole(ty: Scalar, value: u8) -> Operand {
    let format = ty.layout().and_then(|layout| layout.float_format());
    Operand::Const(ty, format.map_or(value.into(), |format| format.encode(value.into())))
}

/// Whether both outputs convert it with no help.
fn is_plain(ty: Scalar) -> bool {
    ty.is_integer() || matches!(ty, Scalar::F32 | Scalar::F64)
}

impl Simplifier {
    pub(super) fn define(&mut self, var: Var, op: Op, operands: &[Operand]) {
        let ty = self.ir.type_of(var);
        let first = operands.first().map_or(ty, |first| self.ir.type_of(*first)).carrier();
        let (op, operands) = match (op.rule(), ty) {
            (Rule::Convert, Type::Scalar(to)) if !is_plain(first) || !is_plain(to) => {
                (Op::Copy, vec![self.convert(operands[0], to)])
            }
            (Rule::Same(3, _), Type::Scalar(half @ (Scalar::F16 | Scalar::BF16))) => {
                (Op::Copy, vec![self.call(&format!("fma.rn.{half}"), half, operands)])
            }
            (Rule::Same(..), Type::Scalar(narrow))
                if op != Op::Copy && narrow != Scalar::Bool && narrow != narrow.widened() =>
            {
                let wide = self.widen(operands);
                let result = self.ir.compute(narrow.widened(), op, wide);
                (Op::Copy, vec![self.convert(result.into(), narrow)])
            }
            (Rule::Compare, _) => (op, self.widen(operands)),
            // PTX selects among 16 bits or more.
            (Rule::Select, Type::Scalar(narrow)) if narrow.bits() < 16 => {
                let bits = narrow.unsigned();
                let [a, b] = [1, 2].map(|at| self.ir.evaluate(bits, Op::Bitcast, &[operands[at]]));
                let [a, b] = [a, b].map(|side| self.convert(side, Scalar::U32));
                let chosen = self.ir.compute(Scalar::U32, op, [operands[0], a, b]);
                (Op::Bitcast, vec![self.convert(chosen.into(), bits)])
            }
            (Rule::Offset, Type::Pointer(space, _)) => {
                let by = self.ir.type_of(operands[1]).carrier();
                let wide = if space == Space::Shared && by.bits() > 32 {
                    Scalar::I32
                } else {
                    by.widened()
                };
                (op, vec![operands[0], self.convert(operands[1], wide)])
            }
            _ => (op, operands.to_vec()),
        };
        self.ir.push(Action::Let { var, op, operands });
    }

    fn widen(&mut self, operands: &[Operand]) -> Vec<Operand> {
        let widened =
            |value: &Operand| self.convert(*value, self.ir.type_of(*value).carrier().widened());
        operands.iter().map(widened).collect()
    }

    pub(super) fn convert(&mut self, value: Operand, to: Scalar) -> Operand {
        use Scalar::{BF16, Bool, E4M3, E5M2, F16, F32, F64, TF32, U8, U16, U32};
        let from = self.ir.type_of(value).carrier();
        match (from, to) {
            _ if from == to || is_plain(from) && is_plain(to) => self.ir.convert(value, to),
            (Bool, _) if to.bits() >= 16 && to.class() != Class::Stored => {
                self.ir.evaluate(to, Op::Select, &[value, whole(to, 1), whole(to, 0)])
            }
            (_, Bool) => {
                let wide = self.convert(value, from.widened());
                self.ir.evaluate(Bool, Op::Ne, &[wide, whole(from.widened(), 0)])
            }
            (TF32, F32) => self.ir.compute(F32, Op::Bitcast, [value]).into(),
            (F32, TF32) => self.call("cvt.rn.tf32.f32", to, &[value]),
            (F16 | BF16, F32) => self.call(&format!("cvt.f32.{from}"), to, &[value]),
            (F32, F16 | BF16) => self.call(&format!("cvt.rn.{to}.f32"), to, &[value]),
            (E4M3 | E5M2, F32) => {
                let byte = self.ir.compute(U8, Op::Bitcast, [value]);
                let pair = self.ir.convert(byte, U16);
                let halves = self.call(&format!("cvt.rn.f16x2.{from}x2"), U32, &[pair]);
                let low = self.ir.convert(halves, U16);
                let half = self.ir.compute(F16, Op::Bitcast, [low]);
                self.convert(half.into(), F32)
            }
            (F32, E4M3 | E5M2) => {
                let pair = self.call(&format!("cvt.rn.satfinite.{to}x2.f32"), U16, &[value, value]);
                let byte = self.ir.convert(pair, U8);
                self.ir.compute(to, Op::Bitcast, [byte]).into()
            }
            (_, F16 | BF16) if from == F64 || from.is_integer() && from.bits() >= 32 => {
                let odd = self.round_to_odd(value, from);
                self.convert(odd, to)
            }
            _ => {
                let via = self.convert(value, if from == Bool { U32 } else { F32 });
                self.convert(via, to)
            }
        }
    }

    /// An `f32` whose last bit says that the conversion was inexact, so that rounding it again is
    /// the same as rounding once.
    fn round_to_odd(&mut self, value: Operand, from: Scalar) -> Operand {
        let source = from.typed();
        let [down, up, inward] = ["rm", "rp", "rz"]
            .map(|mode| self.call(&format!("cvt.{mode}.f32.{source}"), Scalar::F32, &[value]));
        let inexact = self.ir.compute(Scalar::Bool, Op::Lt, [down, up]);
        let sticky = self.convert(inexact.into(), Scalar::U32);
        let bits = self.ir.compute(Scalar::U32, Op::Bitcast, [inward]);
        let odd = self.ir.binary(Op::Or, bits, sticky);
        self.ir.compute(Scalar::F32, Op::Bitcast, [odd.into()]).into()
    }
}
