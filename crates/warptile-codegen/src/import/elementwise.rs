//! Operations on single elements, and promises about them.

use warptile_dtype::ScalarType::{self, F64, I1, I64};
use warptile_simt::Op as Math;
use warptile_tile_ir::{
    self as tile, Comparison, Inst, NanOrdering, Op, Predicate, Rounding, Signedness,
};

use super::{Importer, axes, sign};
use crate::Convention;
use crate::ir::{Float, Function, Integer, Kind, Promise, Sign, Value};
use crate::layout::{each_bit, union};

fn math(op: Math, rounding: Rounding, flushes: bool) -> Function {
    Function::Float(Float::Math { op, rounding, flushes })
}

/// The function of an operation that has one of its own.
fn function(op: &Op) -> Option<Function> {
    let plain = |op| math(op, Rounding::Full, false);
    Some(match *op {
        Op::AddF { flush_to_zero, rounding, .. } => math(Math::Add, rounding, flush_to_zero),
        Op::SubF { flush_to_zero, rounding, .. } => math(Math::Sub, rounding, flush_to_zero),
        Op::MulF { flush_to_zero, rounding, .. } => math(Math::Mul, rounding, flush_to_zero),
        Op::DivF { flush_to_zero, rounding, .. } => math(Math::Div, rounding, flush_to_zero),
        Op::Fma { flush_to_zero, rounding, .. } => math(Math::MulAdd, rounding, flush_to_zero),
        Op::Sqrt { flush_to_zero, rounding, .. } => math(Math::Sqrt, rounding, flush_to_zero),
        Op::Rsqrt { flush_to_zero, .. } => math(Math::Rsqrt, Rounding::Full, flush_to_zero),
        Op::Exp2 { flush_to_zero, .. } => math(Math::Exp2, Rounding::Full, flush_to_zero),
        Op::Exp { rounding, .. } => math(Math::Exp, rounding, false),
        Op::Tanh { rounding, .. } => math(Math::Tanh, rounding, false),
        Op::AbsF { .. } => plain(Math::Abs),
        Op::NegF { .. } => plain(Math::Neg),
        Op::RemF { .. } => plain(Math::Rem),
        Op::Ceil { .. } => plain(Math::Ceil),
        Op::Floor { .. } => plain(Math::Floor),
        Op::Log { .. } => plain(Math::Ln),
        Op::Log2 { .. } => plain(Math::Log2),
        Op::FPowF { .. } => plain(Math::Pow),
        Op::Sin { .. } => plain(Math::Sin),
        Op::Cos { .. } => plain(Math::Cos),
        Op::Tan { .. } => plain(Math::Tan),
        Op::Sinh { .. } => plain(Math::Sinh),
        Op::Cosh { .. } => plain(Math::Cosh),
        Op::Atan2 { .. } => plain(Math::Atan2),
        Op::MaxF { propagate_nan: keeps_nan, flush_to_zero: flushes, .. }
        | Op::MinF { propagate_nan: keeps_nan, flush_to_zero: flushes, .. } => {
            let is_max = matches!(op, Op::MaxF { .. });
            Function::Float(Float::Extremum { is_max, keeps_nan, flushes })
        }
        Op::CmpF { comparison, ordering, .. } => {
            let is_ordered = ordering == NanOrdering::Ordered;
            Function::Float(Float::Compare { comparison, is_ordered })
        }

        Op::AddI { .. } => Integer::Add.into(),
        Op::SubI { .. } => Integer::Sub.into(),
        Op::MulI { .. } => Integer::Mul.into(),
        Op::MulHiI { .. } => Integer::MulHigh.into(),
        Op::AndI { .. } => Integer::And.into(),
        Op::OrI { .. } => Integer::Or.into(),
        Op::XorI { .. } => Integer::Xor.into(),
        Op::ShlI { .. } => Integer::Shl.into(),
        Op::ShrI { signedness, .. } => Integer::Shr(sign(signedness)).into(),
        Op::RemI { signedness, .. } => Integer::Rem(sign(signedness)).into(),
        Op::MinI { signedness, .. } => Integer::Min(sign(signedness)).into(),
        Op::MaxI { signedness, .. } => Integer::Max(sign(signedness)).into(),
        Op::CmpI { comparison, signedness, .. } => {
            Integer::Compare(comparison, sign(signedness)).into()
        }
        Op::ExtI { signedness, .. } => Integer::Resize(sign(signedness)).into(),
        Op::TruncI { .. } => Integer::Resize(Sign::Unsigned).into(),

        Op::Select { .. } => Function::Select,
        Op::Bitcast { .. } | Op::IntToPtr { .. } | Op::PtrToInt { .. } | Op::PtrToPtr { .. } => {
            Function::Bitcast
        }
        Op::FToF { rounding, .. } => Function::FloatToFloat(rounding),
        Op::FToI { signedness, .. } => Function::FloatToInteger(sign(signedness)),
        Op::IToF { signedness, .. } => Function::IntegerToFloat(sign(signedness)),
        _ => return None,
    })
}

impl Importer<'_> {
    pub(super) fn elementwise(&mut self, inst: &Inst) -> Option<Value> {
        let ty = self.element(inst.results.iter().next()?);
        // A value out of range is undefined here. cuTile Python's `astype(bool)` counts on its being true.
        if let (
            Op::FToI { saturating: false, signedness: Signedness::Unsigned, source, .. },
            I1,
            Convention::Standard,
        ) = (&inst.op, ty, self.convention)
        {
            let wide = self.converted(self.get(*source), F64);
            let (zero, comparison) = (self.ir.like(wide, 0), Comparison::NotEqual);
            let differs = Function::Float(Float::Compare { comparison, is_ordered: false });
            return Some(self.ir.map(differs, I1, &[wide, zero]));
        }
        if let Some(function) = function(&inst.op) {
            let mut operands = Vec::new();
            inst.op.for_each_operand(|operand| operands.push(self.get(operand)));
            return Some(self.ir.map(function, ty, &operands));
        }
        Some(match inst.op {
            Op::NegI { source, .. } => self.negated(self.get(source)),
            Op::AbsI { source } => {
                let negated = self.negated(self.get(source));
                self.ir.integer(Integer::Max(Sign::Signed), self.get(source), negated)
            }
            Op::DivI { signedness, rounding, lhs, rhs } => {
                self.quotient(self.get(lhs), self.get(rhs), sign(signedness), rounding)
            }
            Op::FPowI { lhs, rhs } => {
                let base = self.converted(self.get(lhs), F64);
                let power =
                    self.ir.map(Function::IntegerToFloat(Sign::Signed), F64, &[self.get(rhs)]);
                let result =
                    self.ir.map(math(Math::Pow, Rounding::Full, false), F64, &[base, power]);
                self.converted(result, ty)
            }
            Op::Offset { pointer, offset } => {
                let elements = self.ir.resize(self.get(offset), Sign::Signed, I64);
                let bytes = match self.pointee(pointer)? {
                    half if half.bits() == 4 => {
                        self.ir.with_constant(Integer::Div(Sign::Signed), elements, 2)
                    }
                    whole => self.ir.with_constant(Integer::Mul, elements, whole.bytes() as u64),
                };
                self.ir.integer(Integer::Add, self.get(pointer), bytes)
            }
            Op::Assume { ref predicate, source } => {
                let promise = self.promise(predicate, source);
                self.assume(self.get(source), promise)
            }
            _ => return None,
        })
    }

    pub(super) fn converted(&mut self, value: Value, ty: ScalarType) -> Value {
        if self.ir.ty(value) == ty {
            return value;
        }
        self.ir.map(Function::FloatToFloat(Rounding::NearestEven), ty, &[value])
    }

    pub(super) fn float_product(&mut self, lhs: Value, rhs: Value) -> Value {
        self.ir.map(math(Math::Mul, Rounding::NearestEven, false), self.ir.ty(lhs), &[lhs, rhs])
    }

    fn negated(&mut self, value: Value) -> Value {
        let zero = self.ir.like(value, 0);
        self.ir.integer(Integer::Sub, zero, value)
    }

    pub(super) fn quotient(&mut self, a: Value, b: Value, sign: Sign, rounding: Rounding) -> Value {
        let quotient = self.ir.integer(Integer::Div(sign), a, b);
        let (step, toward) = match (rounding, sign) {
            (Rounding::PositiveInf, _) => (Integer::Add, Comparison::GreaterThanOrEqual),
            (Rounding::NegativeInf, Sign::Signed) => (Integer::Sub, Comparison::LessThan),
            _ => return quotient,
        };
        let whole = self.ir.integer(Integer::Mul, quotient, b);
        let mut moves = self.ir.compare(Comparison::NotEqual, sign, whole, a);
        if sign == Sign::Signed {
            let (signs, zero) = (self.ir.integer(Integer::Xor, a, b), self.ir.like(a, 0));
            let is_on_that_side = self.ir.compare(toward, sign, signs, zero);
            moves = self.ir.integer(Integer::And, moves, is_on_that_side);
        }
        let one = self.ir.resize(moves, Sign::Unsigned, self.ir.ty(a));
        self.ir.integer(step, quotient, one)
    }

    pub(super) fn assume(&mut self, value: Value, promise: Option<Promise>) -> Value {
        match promise.filter(|_| self.ir.graph.constant(value).is_none()) {
            Some(promise) => {
                let (ty, bits) = (self.ir.ty(value), self.ir.bits(value));
                self.ir.pure(Kind::Assume(promise), ty, bits, vec![value])
            }
            None => value,
        }
    }

    pub(super) fn promise(&self, predicate: &Predicate, source: tile::Value) -> Option<Promise> {
        let axes = axes(self.shape(source));
        // The first index bits of an axis, whose runs lie within groups of `length`.
        let run =
            |axis: u32, length: i64| union(each_bit(axis).take(length.trailing_zeros() as usize));
        Some(match *predicate {
            Predicate::DivBy(divisor) => {
                Promise::Aligned { alignment: divisor.trailing_zeros(), run: 0, step: 0 }
            }
            Predicate::DivByEvery { divisor, every, along } if every.count_ones() == 1 => {
                let run = run(*axes.get(usize::try_from(along).ok()?)?, every);
                let step = self.pointee(source).map_or(1, |pointee| pointee.bytes() as i64);
                Promise::Aligned { alignment: divisor.trailing_zeros(), run, step }
            }
            Predicate::SameElements(ref lengths) => {
                let runs = axes.iter().zip(lengths).filter(|(_, length)| **length > 0);
                Promise::Constant(union(runs.map(|(axis, length)| run(*axis, *length))))
            }
            Predicate::Bounded { lower, upper } => {
                Promise::Within(lower.unwrap_or(i64::MIN), upper.unwrap_or(i64::MAX))
            }
            _ => return None,
        })
    }
}
