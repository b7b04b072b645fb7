//! Type rules for arithmetic, comparison and conversion.

use super::{Site, Verdict, one_of, option};
use crate::Rounding::{
    Approx, Full, NearestEven, NearestIntToZero, NegativeInf, PositiveInf, Zero,
};
use crate::ops::Typing;
use crate::{Field, Op, Overflow, Rounding, ScalarType, Signedness, Value};

const IEEE: &[Rounding] = &[NearestEven, Zero, NegativeInf, PositiveInf];

/// Floats narrower than 16 bits are only stored, converted and multiplied as matrices.
pub(super) fn has_arithmetic(ty: ScalarType) -> bool {
    ty.is_float() && ty.bits() >= 16
}

impl Site<'_> {
    pub(super) fn arithmetic(self) -> Verdict {
        let (op, result) = (&self.inst.op, self.result()?);
        let (ty, _) = self.numbers(result)?;
        let mut same = true;
        op.for_each_operand(|operand| same &= self.ty(operand) == self.ty(result));
        match op.info().typing {
            Typing::Floats => {
                self.need(same && has_arithmetic(ty), "one type of f16, bf16, f32 or f64 tile")?
            }
            _ => self.need(same && !ty.is_float(), "one type of integer tile")?,
        }

        let is_f32 = ty == ScalarType::F32;
        let flushes = op.with_fields(|fields| {
            let mut on = fields.iter().filter(|(_, field)| matches!(field, Field::Flag(true)));
            on.any(|(info, _)| info.name == "flush_to_zero")
        });
        option(is_f32 || !flushes, "flush_to_zero", "off, unless the type is f32")?;

        let (rounding, allowed): (_, &[Rounding]) = match *op {
            Op::DivF { rounding: Approx | Full, .. }
            | Op::Sqrt { rounding: Approx, .. }
            | Op::Exp { rounding: Approx, .. }
            | Op::Tanh { rounding: Approx, .. } => {
                return option(is_f32, "rounding", "exact, unless the type is f32");
            }
            Op::AddF { rounding, .. }
            | Op::SubF { rounding, .. }
            | Op::MulF { rounding, .. }
            | Op::DivF { rounding, .. }
            | Op::Fma { rounding, .. }
            | Op::Sqrt { rounding, .. } => (rounding, IEEE),
            Op::Exp { rounding, .. } | Op::Tanh { rounding, .. } => (rounding, &[Approx, Full]),
            Op::DivI { rounding, signedness: Signedness::Signed, .. } => {
                (rounding, &[Zero, NegativeInf, PositiveInf])
            }
            Op::DivI { rounding, .. } => (rounding, &[Zero, PositiveInf]),
            Op::NegI { overflow, .. } => {
                return option(
                    overflow != Overflow::NoUnsignedWrap,
                    "overflow",
                    "a signed promise",
                );
            }
            _ => return Ok(()),
        };
        one_of("rounding", rounding, allowed)
    }

    pub(super) fn conversion(self) -> Verdict {
        match self.inst.op {
            Op::CmpF { lhs, rhs, .. } => self.comparison(lhs, rhs, has_arithmetic),
            Op::CmpI { lhs, rhs, .. } => self.comparison(lhs, rhs, |ty| !ty.is_float()),
            Op::Select { condition, if_true, if_false } => {
                let result = self.result()?;
                let mask = (ScalarType::I1, self.tile(result)?.shape.as_slice());
                let same =
                    self.ty(if_true) == self.ty(result) && self.ty(if_false) == self.ty(result);
                self.need(
                    same && self.numbers(condition)? == mask,
                    "an i1 tile and two tiles of the result's type, all of one shape",
                )
            }
            Op::Bitcast { source } => {
                self.converts(source, "types of one width", |from, to| from.bits() == to.bits())
            }
            Op::ExtI { source, .. } => {
                self.converts(source, "integers, and a wider result", |from, to| {
                    !from.is_float() && !to.is_float() && from.bits() < to.bits()
                })
            }
            Op::TruncI { source, .. } => {
                self.converts(source, "integers, and a narrower result", |from, to| {
                    !from.is_float() && !to.is_float() && from.bits() > to.bits()
                })
            }
            Op::FToF { rounding, source } => {
                one_of(
                    "rounding",
                    rounding,
                    &[NearestEven, Zero, NegativeInf, PositiveInf, Rounding::NearestAway],
                )?;
                self.converts(source, "two different float types", |from, to| {
                    from.is_float() && to.is_float() && from != to
                })
            }
            Op::FToI { rounding, source, .. } => {
                one_of("rounding", rounding, &[NearestIntToZero])?;
                self.converts(source, "floats, and an integer result", |from, to| {
                    from.is_float() && !to.is_float()
                })
            }
            Op::IToF { rounding, source, .. } => {
                one_of("rounding", rounding, &[NearestEven])?;
                self.converts(source, "integers, and a float result", |from, to| {
                    !from.is_float() && to.is_float()
                })
            }
            _ => Ok(()),
        }
    }

    fn comparison(self, lhs: Value, rhs: Value, compares: fn(ScalarType) -> bool) -> Verdict {
        self.need(self.ty(lhs) == self.ty(rhs), "operands of one type")?;
        let (ty, shape) = self.numbers(lhs)?;
        self.need(compares(ty), "the kind of number that it compares")?;
        self.need(
            self.numbers(self.result()?)? == (ScalarType::I1, shape),
            "an i1 result of the operands' shape",
        )
    }

    fn converts(
        self,
        source: Value,
        needs: &'static str,
        holds: fn(ScalarType, ScalarType) -> bool,
    ) -> Verdict {
        let ((from, from_shape), (to, to_shape)) =
            (self.numbers(source)?, self.numbers(self.result()?)?);
        self.need(from_shape == to_shape, "a result of the operand's shape")?;
        self.need(holds(from, to), needs)
    }
}
