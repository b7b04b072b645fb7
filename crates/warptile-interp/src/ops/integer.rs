//! Integer arithmetic, and the cases that it leaves undefined.

use warptile_tile_ir::Signedness::{Signed, Unsigned};
use warptile_tile_ir::{Inst, Op, Overflow, Rounding, ScalarType, Signedness, Value};

use super::WithBinary;
use crate::FailureKind;
use crate::machine::{Machine, Outcome};
use crate::number::Int;
use crate::tile::{Tile, Word, with_word};

/// The operands of an operation on two integers that no values can make undefined.
pub(super) fn total_operands(op: &Op) -> Option<(Value, Value)> {
    match *op {
        Op::AddI { overflow: Overflow::None, lhs, rhs }
        | Op::SubI { overflow: Overflow::None, lhs, rhs }
        | Op::MulI { overflow: Overflow::None, lhs, rhs }
        | Op::MaxI { lhs, rhs, .. }
        | Op::MinI { lhs, rhs, .. }
        | Op::AndI { lhs, rhs }
        | Op::OrI { lhs, rhs }
        | Op::XorI { lhs, rhs } => Some((lhs, rhs)),
        _ => None,
    }
}

fn on_bits<U: WithBinary>(ty: ScalarType, user: U, apply: impl Fn(u64, u64) -> u64) -> U::Output {
    let mask = ty.mask();
    with_word!(ty.bytes(), W => {
        user.with(|a: W, b: W| W::truncate(apply(Into::into(a), Into::into(b)) & mask))
    })
}

fn divide(a: i128, b: i128, rounding: Rounding) -> i128 {
    let (quotient, is_negative) = (a / b, (a < 0) != (b < 0));
    match rounding {
        Rounding::NegativeInf if is_negative && quotient * b != a => quotient - 1,
        Rounding::PositiveInf if !is_negative && quotient * b != a => quotient + 1,
        _ => quotient,
    }
}

/// Hands `user` what `op` does to two integers, for which it must be defined.
pub(super) fn binary<U: WithBinary>(op: &Op, ty: ScalarType, user: U) -> U::Output {
    match *op {
        Op::AddI { .. } => on_bits(ty, user, u64::wrapping_add),
        Op::SubI { .. } => on_bits(ty, user, u64::wrapping_sub),
        Op::MulI { .. } => on_bits(ty, user, u64::wrapping_mul),
        Op::AndI { .. } => on_bits(ty, user, |a, b| a & b),
        Op::OrI { .. } => on_bits(ty, user, |a, b| a | b),
        Op::XorI { .. } => on_bits(ty, user, |a, b| a ^ b),
        Op::ShlI { .. } => on_bits(ty, user, |a, b| a << b),
        Op::MaxI { signedness, .. } | Op::MinI { signedness, .. } => {
            let (int, is_max) = (Int::new(ty, signedness), matches!(op, Op::MaxI { .. }));
            on_bits(ty, user, |a, b| if (int.rank(a) > int.rank(b)) == is_max { a } else { b })
        }
        Op::ShrI { signedness, .. } => {
            let int = Int::new(ty, signedness);
            on_bits(ty, user, |a, b| int.wrap(int.value(a) >> b))
        }
        Op::DivI { signedness, rounding, .. } => {
            let int = Int::new(ty, signedness);
            on_bits(ty, user, |a, b| int.wrap(divide(int.value(a), int.value(b), rounding)))
        }
        Op::RemI { signedness, .. } => {
            let int = Int::new(ty, signedness);
            on_bits(ty, user, |a, b| int.wrap(int.value(a) % int.value(b)))
        }
        _ => unreachable!("only operations on two integers come here"),
    }
}

impl Machine<'_, '_> {
    pub(super) fn integer_arithmetic(&self, inst: &Inst) -> Outcome<Option<Tile>> {
        let (lhs, rhs) = match inst.op {
            Op::AbsI { source } => return Ok(Some(self.map_signed(source, i128::abs))),
            Op::NegI { overflow, source } => {
                self.check_wrap(inst, overflow, [source; 2], |a, _| a.checked_neg())?;
                return Ok(Some(self.map_signed(source, |a| -a)));
            }
            Op::AddI { overflow, lhs, rhs } => {
                self.check_wrap(inst, overflow, [lhs, rhs], i128::checked_add)?;
                (lhs, rhs)
            }
            Op::SubI { overflow, lhs, rhs } => {
                self.check_wrap(inst, overflow, [lhs, rhs], i128::checked_sub)?;
                (lhs, rhs)
            }
            Op::MulI { overflow, lhs, rhs } => {
                self.check_wrap(inst, overflow, [lhs, rhs], i128::checked_mul)?;
                (lhs, rhs)
            }
            Op::ShlI { overflow, lhs, rhs } => {
                self.check_shift(inst, rhs)?;
                self.check_wrap(inst, overflow, [lhs, rhs], |a, b| a.checked_mul(1 << b))?;
                (lhs, rhs)
            }
            Op::ShrI { lhs, rhs, .. } => {
                self.check_shift(inst, rhs)?;
                (lhs, rhs)
            }
            Op::DivI { signedness, lhs, rhs, .. } | Op::RemI { signedness, lhs, rhs } => {
                self.check_division(inst, signedness, lhs, rhs)?;
                (lhs, rhs)
            }
            _ => match total_operands(&inst.op) {
                Some(operands) => operands,
                None => return Ok(None),
            },
        };
        Ok(Some(binary(&inst.op, self.scalar_type(lhs), (self.tile(lhs), self.tile(rhs)))))
    }

    fn map_signed(&self, source: Value, apply: impl Fn(i128) -> i128) -> Tile {
        let (ty, tile) = (self.scalar_type(source), self.tile(source));
        let int = Int::new(ty, Signed);
        Tile::from_fn(ty, tile.len(), |at| int.wrap(apply(int.value(tile.bits(at)))))
    }

    /// Checks that the result's type holds the `exact` result, in each way that is promised.
    pub(super) fn check_wrap(
        &self,
        inst: &Inst,
        promise: Overflow,
        [lhs, rhs]: [Value; 2],
        exact: fn(i128, i128) -> Option<i128>,
    ) -> Outcome {
        let readings: &[Signedness] = match promise {
            Overflow::None => return Ok(()),
            Overflow::NoSignedWrap => &[Signed],
            Overflow::NoUnsignedWrap => &[Unsigned],
            _ => &[Signed, Unsigned],
        };
        let (left, right) = (self.tile(lhs), self.tile(rhs));
        readings.iter().try_for_each(|reading| {
            let from = Int::new(self.scalar_type(lhs), *reading);
            let to = Int::new(self.scalar_type(inst.results.at(0)), *reading);
            self.check_each(inst, lhs, |at| {
                let result = exact(from.value(left.bits(at)), from.value(right.bits(at)));
                (!result.is_some_and(|result| to.holds(result)))
                    .then(|| FailureKind::Wrapped { op: inst.op.info().name, promise })
            })
        })
    }

    fn check_shift(&self, inst: &Inst, amounts: Value) -> Outcome {
        let (tile, width) = (self.tile(amounts), self.scalar_type(amounts).bits());
        self.check_each(inst, amounts, |at| {
            let amount = tile.bits(at);
            (amount >= width.into()).then_some(FailureKind::OversizedShift { amount, width })
        })
    }

    fn check_division(
        &self,
        inst: &Inst,
        signedness: Signedness,
        lhs: Value,
        rhs: Value,
    ) -> Outcome {
        let int = Int::new(self.scalar_type(lhs), signedness);
        let (left, right) = (self.tile(lhs), self.tile(rhs));
        self.check_each(inst, lhs, |at| match int.value(right.bits(at)) {
            0 => Some(FailureKind::DivisionByZero),
            -1 if int.value(left.bits(at)) == int.least() => Some(FailureKind::DivisionOverflow),
            _ => None,
        })
    }
}
