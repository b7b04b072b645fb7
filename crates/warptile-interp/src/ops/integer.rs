//! Integer arithmetic, and the cases that it leaves undefined.

use warptile_tile_ir::Signedness::{Signed, Unsigned};
use warptile_tile_ir::{Op, Overflow, Rounding, Signedness};

use super::elementwise::{Fault, Lanes};
use crate::number::Int;
use crate::tile::Words;
use crate::{FailureKind, Origin};

pub(super) fn arithmetic(lanes: &mut Lanes) -> Result<Words, Fault> {
    let ([a, b, _], ty, mask) = (lanes.words, lanes.types[0], lanes.result.mask());
    let slowly = |int: Int, apply: &dyn Fn(i128, i128) -> i128| {
        Words::from_fn(a.len(), &|at| apply(int.value(a[at]), int.value(b[at])) as u64 & mask)
    };
    let op = &lanes.inst.op;
    if matches!(op, Op::ShlI { .. } | Op::ShrI { .. }) {
        lanes.spoil(Origin::OversizedShift, &|at| b[at] >= ty.bits().into());
    }
    Ok(match *op {
        Op::AddI { overflow, .. } => {
            check_wrap(lanes, overflow, i128::checked_add)?;
            Words::zip(a, b, |a, b| a.wrapping_add(b) & mask)
        }
        Op::SubI { overflow, .. } => {
            check_wrap(lanes, overflow, i128::checked_sub)?;
            Words::zip(a, b, |a, b| a.wrapping_sub(b) & mask)
        }
        Op::MulI { overflow, .. } => {
            check_wrap(lanes, overflow, i128::checked_mul)?;
            Words::zip(a, b, |a, b| a.wrapping_mul(b) & mask)
        }
        Op::NegI { overflow, .. } => {
            check_wrap(lanes, overflow, |a, _| a.checked_neg())?;
            slowly(Int::new(ty, Signed), &|a, _| -a)
        }
        Op::ShlI { overflow, .. } => {
            check_wrap(lanes, overflow, |a, b| a.checked_mul(1 << b))?;
            Words::zip(a, b, |a, b| a.wrapping_shl(b as u32) & mask)
        }
        Op::TruncI { overflow, .. } => {
            check_wrap(lanes, overflow, |a, _| Some(a))?;
            Words::map(a, |a| a & mask)
        }
        Op::ExtI { signedness, .. } => {
            let int = Int::new(ty, signedness);
            Words::map(a, |a| int.value(a) as u64 & mask)
        }
        Op::ShrI { signedness, .. } => {
            let int = Int::new(ty, signedness);
            Words::zip(a, b, |a, b| int.wrap(int.value(a) >> (b % 64)))
        }
        Op::AndI { .. } => Words::zip(a, b, |a, b| a & b),
        Op::OrI { .. } => Words::zip(a, b, |a, b| a | b),
        Op::XorI { .. } => Words::zip(a, b, |a, b| a ^ b),
        Op::MaxI { signedness, .. } | Op::MinI { signedness, .. } => {
            let (int, is_max) = (Int::new(ty, signedness), matches!(op, Op::MaxI { .. }));
            Words::zip(a, b, |a, b| if (int.rank(a) > int.rank(b)) == is_max { a } else { b })
        }
        Op::AbsI { .. } => slowly(Int::new(ty, Signed), &|a, _| a.abs()),
        Op::MulHiI { .. } => {
            slowly(Int::new(ty, Unsigned), &|a, b| ((a as u128 * b as u128) >> ty.bits()) as i128)
        }
        Op::DivI { signedness, rounding, .. } => {
            slowly(check_division(lanes, signedness)?, &|a, b| divide(a, b, rounding))
        }
        Op::RemI { signedness, .. } => {
            slowly(check_division(lanes, signedness)?, &|a, b| a.checked_rem(b).unwrap_or(0))
        }
        _ => unreachable!("only operations on integers come here"),
    })
}

fn divide(a: i128, b: i128, rounding: Rounding) -> i128 {
    let (quotient, is_negative) = (a.checked_div(b).unwrap_or(0), (a < 0) != (b < 0));
    match rounding {
        Rounding::NegativeInf if is_negative && quotient * b != a => quotient - 1,
        Rounding::PositiveInf if !is_negative && quotient * b != a => quotient + 1,
        _ => quotient,
    }
}

/// Checks that the result's type holds the `exact` result, in each way that is promised.
fn check_wrap(
    lanes: &Lanes,
    promise: Overflow,
    exact: fn(i128, i128) -> Option<i128>,
) -> Result<(), Fault> {
    let readings: &[Signedness] = match promise {
        Overflow::None => return Ok(()),
        Overflow::NoSignedWrap => &[Signed],
        Overflow::NoUnsignedWrap => &[Unsigned],
        _ => &[Signed, Unsigned],
    };
    let [a, b, _] = lanes.words;
    readings.iter().try_for_each(|reading| {
        let (from, to) = (Int::new(lanes.types[0], *reading), Int::new(lanes.result, *reading));
        lanes.check(&|at| {
            let result = exact(from.value(a[at]), from.value(b[at]));
            (!result.is_some_and(|result| to.holds(result)))
                .then(|| FailureKind::Wrapped { op: lanes.inst.op.info().name, promise })
        })
    })
}

fn check_division(lanes: &Lanes, signedness: Signedness) -> Result<Int, Fault> {
    let (int, [a, b, _]) = (Int::new(lanes.types[0], signedness), lanes.words);
    lanes.check(&|at| match int.value(b[at]) {
        0 => Some(FailureKind::DivisionByZero),
        -1 if int.value(a[at]) == int.least() => Some(FailureKind::DivisionOverflow),
        _ => None,
    })?;
    Ok(int)
}
