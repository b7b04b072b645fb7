//! Does arithmetic on 8-bit and 16-bit types in 32 bits, and picks the instructions for conversions
//! that C++ does not have. It also widens what is printed.

use super::rewrite::rewrite;
use crate::ops::Rule;
use crate::types::Class;
use crate::{Action, Builder, Kernel, Op, Operand, Scalar, Space, Type, Var};

fn whole(ty: Scalar, value: u8) -> Operand {
    let format = ty.layout().and_then(|layout| layout.float_format());
    Operand::Const(ty, format.map_or(value.into(), |format| format.encode(value.into())))
}

/// Whether both outputs convert it with no help.
fn is_plain(ty: Scalar) -> bool {
    ty.is_integer() || matches!(ty, Scalar::F32 | Scalar::F64)
}

pub(super) fn run(kernel: &mut Kernel) {
    rewrite(kernel, may_change, |ir, action| match action {
        Action::Let { var, op, operands } => define(ir, var, op, &operands),
        Action::Print { text, values } => {
            let values = values.into_iter().map(|value| printable(ir, value)).collect();
            ir.push(Action::Print { text, values });
        }
        _ => {}
    });
}

fn may_change(kernel: &Kernel, action: &Action) -> bool {
    let is_narrow =
        |operand: Operand| kernel.type_of(operand).scalar().is_some_and(|ty| ty != ty.widened());
    match action {
        Action::Let { op: Op::Offset, .. } | Action::Print { .. } => true,
        Action::Let { var, operands, .. } => {
            is_narrow((*var).into()) || operands.iter().copied().any(is_narrow)
        }
        _ => false,
    }
}

fn printable(ir: &mut Builder, value: Operand) -> Operand {
    let ty = ir.type_of(value).carrier();
    let wide = match ty.class() {
        Class::Signed => Scalar::I64,
        Class::Unsigned | Class::Bool => Scalar::U64,
        Class::Float | Class::Stored => ty.widened(),
    };
    convert(ir, value, wide)
}

fn define(ir: &mut Builder, var: Var, op: Op, operands: &[Operand]) {
    let ty = ir.type_of(var);
    let first = operands.first().map_or(ty, |first| ir.type_of(*first)).carrier();
    let (op, operands) = match (op.rule(), ty) {
        (Rule::Convert, Type::Scalar(to)) if !is_plain(first) || !is_plain(to) => {
            (Op::Copy, vec![convert(ir, operands[0], to)])
        }
        (Rule::Same(3, _), Type::Scalar(half @ (Scalar::F16 | Scalar::BF16))) => {
            (Op::Copy, vec![ir.result_of(&format!("fma.rn.{half}"), half, operands)])
        }
        (Rule::Same(..), Type::Scalar(narrow))
            if op != Op::Copy && narrow != Scalar::Bool && narrow != narrow.widened() =>
        {
            let wide = widen(ir, operands);
            let result = ir.compute(narrow.widened(), op, wide);
            (Op::Copy, vec![convert(ir, result.into(), narrow)])
        }
        (Rule::Compare, _) => (op, widen(ir, operands)),
        // PTX selects among 16 bits or more.
        (Rule::Select, Type::Scalar(narrow)) if narrow.bits() < 16 => {
            let bits = narrow.unsigned();
            let [a, b] = [1, 2].map(|at| ir.evaluate(bits, Op::Bitcast, &[operands[at]]));
            let [a, b] = [a, b].map(|side| convert(ir, side, Scalar::U32));
            let chosen = ir.compute(Scalar::U32, op, [operands[0], a, b]);
            (Op::Bitcast, vec![convert(ir, chosen.into(), bits)])
        }
        (Rule::Offset, Type::Pointer(space, _)) => {
            let by = ir.type_of(operands[1]).carrier();
            let wide =
                if space == Space::Shared && by.bits() > 32 { Scalar::I32 } else { by.widened() };
            (op, vec![operands[0], convert(ir, operands[1], wide)])
        }
        _ => (op, operands.to_vec()),
    };
    ir.push(Action::Let { var, op, operands });
}

fn widen(ir: &mut Builder, operands: &[Operand]) -> Vec<Operand> {
    let widened = |value: &Operand| convert(ir, *value, ir.type_of(*value).carrier().widened());
    operands.iter().map(widened).collect()
}

fn convert(ir: &mut Builder, value: Operand, to: Scalar) -> Operand {
    use Scalar::{BF16, Bool, E4M3, E5M2, F16, F32, F64, TF32, U8, U16, U32};
    let from = ir.type_of(value).carrier();
    match (from, to) {
        _ if from == to || is_plain(from) && is_plain(to) => ir.convert(value, to),
        (Bool, _) if to.bits() >= 16 && to.class() != Class::Stored => {
            ir.evaluate(to, Op::Select, &[value, whole(to, 1), whole(to, 0)])
        }
        (_, Bool) => {
            let wide = convert(ir, value, from.widened());
            ir.evaluate(Bool, Op::Ne, &[wide, whole(from.widened(), 0)])
        }
        (TF32, F32) => ir.compute(F32, Op::Bitcast, [value]).into(),
        (F32, TF32) => ir.result_of("cvt.rn.tf32.f32", to, &[value]),
        (F16 | BF16, F32) => ir.result_of(&format!("cvt.f32.{from}"), to, &[value]),
        (F32, F16 | BF16) => ir.result_of(&format!("cvt.rn.{to}.f32"), to, &[value]),
        (E4M3 | E5M2, F32) => {
            let byte = ir.compute(U8, Op::Bitcast, [value]);
            let pair = ir.convert(byte, U16);
            let halves = ir.result_of(&format!("cvt.rn.f16x2.{from}x2"), U32, &[pair]);
            let low = ir.convert(halves, U16);
            let half = ir.compute(F16, Op::Bitcast, [low]);
            convert(ir, half.into(), F32)
        }
        (F32, E4M3 | E5M2) => {
            let pair = ir.result_of(&format!("cvt.rn.satfinite.{to}x2.f32"), U16, &[value, value]);
            let byte = ir.convert(pair, U8);
            ir.compute(to, Op::Bitcast, [byte]).into()
        }
        (_, F16 | BF16) if from == F64 || from.is_integer() && from.bits() >= 32 => {
            let odd = round_to_odd(ir, value, from);
            convert(ir, odd, to)
        }
        _ => {
            let via = convert(ir, value, if from == Bool { U32 } else { F32 });
            convert(ir, via, to)
        }
    }
}

/// An `f32` whose last bit says that the conversion was inexact, so that rounding it again is
/// the same as rounding once.
fn round_to_odd(ir: &mut Builder, value: Operand, from: Scalar) -> Operand {
    let source = from.typed();
    let [down, up, inward] = ["rm", "rp", "rz"]
        .map(|mode| ir.result_of(&format!("cvt.{mode}.f32.{source}"), Scalar::F32, &[value]));
    let inexact = ir.compute(Scalar::Bool, Op::Lt, [down, up]);
    let sticky = convert(ir, inexact.into(), Scalar::U32);
    let bits = ir.compute(Scalar::U32, Op::Bitcast, [inward]);
    let odd = ir.binary(Op::Or, bits, sticky);
    ir.compute(Scalar::F32, Op::Bitcast, [odd.into()]).into()
}
