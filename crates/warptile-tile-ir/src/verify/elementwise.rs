//! Type rules for arithmetic, comparison and conversion.

use super::{Site, Verdict, one_of, option};
use crate::Rounding::{
    Approx, Full, NearestAway, NearestEven, NearestIntToZero, NegativeInf, PositiveInf, Zero,
};
use crate::ScalarType::{BF16, F8E5M3FNU, F8E8M0FNU, F16, F32, F64, I4, I8, I64, TF32};
use crate::ops::Typing;
use crate::{Field, Op, Overflow, Rounding, ScalarType, Signedness, Value};

const IEEE: &[Rounding] = &[NearestEven, Zero, NegativeInf, PositiveInf];

/// Other floats are only stored, converted and multiplied as matrices.
pub(super) fn has_arithmetic(ty: ScalarType) -> bool {
    [F16, BF16, F32, F64].contains(&ty)
}

/// An i4 is only unpacked, extended, truncated to and packed.
fn is_integer(ty: ScalarType) -> bool {
    !ty.is_float() && ty != I4
}

/// The ways in which `ftof` can round.
fn float_roundings(from: ScalarType, to: ScalarType) -> &'static [Rounding] {
    let is_lossless = match to {
        // The assembler compares the smallest normal exponents, and only f64 has a lower one.
        _ if from == F8E8M0FNU => to == F64,
        F16 => from.bits() <= 8 && from != F8E5M3FNU,
        TF32 => from.bits() < to.bits(),
        _ => from != F64,
    };
    match (from, to) {
        (_, F8E8M0FNU) => &[Zero, PositiveInf],
        _ if to.bits() <= 8 => &[NearestEven],
        // The assembler's verifier takes the other modes here too, and its code generator crashes.
        (_, BF16) => &[NearestEven, Zero],
        (_, TF32) if is_lossless || from == F32 => &[NearestEven, Zero, NearestAway],
        _ if is_lossless => &[NearestEven, Zero, NegativeInf, PositiveInf, NearestAway],
        (F64, F32) => IEEE,
        _ => &[NearestEven, Zero],
    }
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
            _ => self.need(same && is_integer(ty), "one type of integer tile")?,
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
            Op::CmpI { lhs, rhs, .. } => self.comparison(lhs, rhs, is_integer),
            Op::FPowI { lhs, rhs } => {
                let ((base, shape), (power, powers)) = (self.numbers(lhs)?, self.numbers(rhs)?);
                let fits =
                    has_arithmetic(base) && is_integer(power) && power != I64 && shape == powers;
                self.need(fits && self.ty(lhs) == self.ty(self.result()?), "floats and integers of up to 32 bits, of one shape, and a result like the floats")
            }
            Op::Pack { source } => self.packing(source, self.result()?),
            Op::Unpack { source } => self.packing(self.result()?, source),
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
            Op::Bitcast { source } => self.converts(source, "types of one width", |from, to| {
                from.bits() - from.spare_bits() == to.bits() - to.spare_bits()
                    && from != I4
                    && to != I4
            }),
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
                self.converts(source, "two different float types", |from, to| {
                    from.is_float() && to.is_float() && from != to
                })?;
                let (from, to) = (self.numbers(source)?.0, self.numbers(self.result()?)?.0);
                one_of("rounding", rounding, float_roundings(from, to))
            }
            Op::FToI { rounding, source, .. } => {
                one_of("rounding", rounding, &[NearestIntToZero])?;
                self.converts(source, "floats, and an integer result", |from, to| {
                    from.is_float() && is_integer(to)
                })
            }
            Op::IToF { rounding, source, .. } => {
                one_of("rounding", rounding, &[NearestEven])?;
                self.converts(
                    source,
                    "integers, and a float result other than f8E8M0FNU",
                    |from, to| is_integer(from) && to.is_float() && to != F8E8M0FNU,
                )
            }
            _ => Ok(()),
        }
    }

    fn packing(self, elements: Value, bytes: Value) -> Verdict {
        let fits = match (self.numbers(elements)?, self.numbers(bytes)?) {
            ((ty, [count]), (I8, [size])) => {
                ty.bits() != 8 && ty.bits() as usize * count == 8 * size
            }
            _ => false,
        };
        self.need(fits, "tiles of rank 1 and of as many bits, one of i8 and one of another width")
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
