//! The Tile IR operation for each elementwise one.

use warptile_tile_ir::{Comparison, NanOrdering, Op, Overflow, Rounding, Type, Value};

use super::TileEmitter;
use crate::element::Num;
use crate::emit::{Arithmetic, Binary, Emitter, Unary};

const NEAREST: Rounding = Rounding::NearestEven;

impl TileEmitter {
    pub(super) fn arithmetic(&mut self, num: Num, operation: Arithmetic) -> Value {
        let (op, like, to) = match operation {
            Arithmetic::Unary(op, source) => (unary(op, num, source), source, None),
            Arithmetic::Binary(op, operands) => (binary(op, num, operands), operands[0], None),
            Arithmetic::MulAdd([lhs, rhs, acc]) => {
                (Op::Fma { flush_to_zero: false, rounding: NEAREST, lhs, rhs, acc }, lhs, None)
            }
            Arithmetic::Compare(comparison, operands) => {
                (compare(comparison, num, operands), operands[0], Some(Num::BOOL))
            }
            Arithmetic::Convert(source, to) => (convert(source, num, to), source, Some(to)),
            // Tile IR's integers have no sign.
            Arithmetic::Bitcast(source, to) if to.ty == num.ty => return source,
            Arithmetic::Bitcast(source, to) => (Op::Bitcast { source }, source, Some(to)),
        };
        match to {
            Some(to) => self.emit(op, Type::tile(to.ty, self.shape(like))),
            None => self.emit_like(op, like),
        }
    }
}

fn unary(op: Unary, num: Num, source: Value) -> Op {
    let flush_to_zero = false;
    match op {
        Unary::Neg if num.ty.is_float() => Op::NegF { source },
        Unary::Neg => Op::NegI { overflow: Overflow::None, source },
        Unary::Abs if num.ty.is_float() => Op::AbsF { source },
        Unary::Abs => Op::AbsI { source },
        Unary::Floor => Op::Floor { source },
        Unary::Ceil => Op::Ceil { source },
        Unary::Sqrt => Op::Sqrt { flush_to_zero, rounding: NEAREST, source },
        Unary::Rsqrt => Op::Rsqrt { flush_to_zero, source },
        Unary::Exp => Op::Exp { rounding: Rounding::Full, source },
        Unary::Exp2 => Op::Exp2 { flush_to_zero, source },
        Unary::Ln => Op::Log { source },
        Unary::Log2 => Op::Log2 { source },
        Unary::Sin => Op::Sin { source },
        Unary::Cos => Op::Cos { source },
        Unary::Tan => Op::Tan { source },
        Unary::Sinh => Op::Sinh { source },
        Unary::Cosh => Op::Cosh { source },
        Unary::Tanh => Op::Tanh { rounding: Rounding::Full, source },
    }
}

fn binary(op: Binary, num: Num, [lhs, rhs]: [Value; 2]) -> Op {
    let (signedness, overflow) = (num.signedness(), Overflow::None);
    let (rounding, flush_to_zero, propagate_nan) = (NEAREST, false, false);
    match (op, num.ty.is_float()) {
        (Binary::Add, true) => Op::AddF { flush_to_zero, rounding, lhs, rhs },
        (Binary::Sub, true) => Op::SubF { flush_to_zero, rounding, lhs, rhs },
        (Binary::Mul, true) => Op::MulF { flush_to_zero, rounding, lhs, rhs },
        (Binary::Div, true) => Op::DivF { flush_to_zero, rounding, lhs, rhs },
        (Binary::Rem, true) => Op::RemF { lhs, rhs },
        (Binary::Min, true) => Op::MinF { propagate_nan, flush_to_zero, lhs, rhs },
        (Binary::Max, true) => Op::MaxF { propagate_nan, flush_to_zero, lhs, rhs },
        (Binary::MulHigh, _) => Op::MulHiI { lhs, rhs },
        (Binary::Pow, _) => Op::FPowF { lhs, rhs },
        (Binary::Atan2, _) => Op::Atan2 { lhs, rhs },
        (Binary::Add, false) => Op::AddI { overflow, lhs, rhs },
        (Binary::Sub, false) => Op::SubI { overflow, lhs, rhs },
        (Binary::Mul, false) => Op::MulI { overflow, lhs, rhs },
        (Binary::Div, false) => Op::DivI { signedness, rounding: Rounding::Zero, lhs, rhs },
        (Binary::DivCeil, _) => Op::DivI { signedness, rounding: Rounding::PositiveInf, lhs, rhs },
        (Binary::Rem, false) => Op::RemI { signedness, lhs, rhs },
        (Binary::Min, false) => Op::MinI { signedness, lhs, rhs },
        (Binary::Max, false) => Op::MaxI { signedness, lhs, rhs },
        (Binary::And, _) => Op::AndI { lhs, rhs },
        (Binary::Or, _) => Op::OrI { lhs, rhs },
        (Binary::Xor, _) => Op::XorI { lhs, rhs },
        (Binary::Shl, _) => Op::ShlI { overflow, lhs, rhs },
        (Binary::Shr, _) => Op::ShrI { signedness, lhs, rhs },
    }
}

fn compare(comparison: Comparison, num: Num, [lhs, rhs]: [Value; 2]) -> Op {
    // As in Rust, NaN is unequal to everything and satisfies nothing else.
    let ordering = match comparison {
        Comparison::NotEqual => NanOrdering::Unordered,
        _ => NanOrdering::Ordered,
    };
    match num.ty.is_float() {
        true => Op::CmpF { comparison, ordering, lhs, rhs },
        false => Op::CmpI { comparison, signedness: num.signedness(), lhs, rhs },
    }
}

fn convert(source: Value, from: Num, to: Num) -> Op {
    match (from.ty.is_float(), to.ty.is_float()) {
        (true, true) => Op::FToF { rounding: NEAREST, source },
        (true, false) => {
            let (signedness, rounding) = (to.signedness(), Rounding::NearestIntToZero);
            Op::FToI { saturating: false, signedness, rounding, source }
        }
        (false, true) => Op::IToF { signedness: from.signedness(), rounding: NEAREST, source },
        _ if from.ty.bits() > to.ty.bits() => Op::TruncI { overflow: Overflow::None, source },
        _ => Op::ExtI { signedness: from.signedness(), source },
    }
}
