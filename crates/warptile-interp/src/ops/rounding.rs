//! Arithmetic that is rounded once, in any direction, on a CPU that only rounds to nearest.

use warptile_dtype::Round;
use warptile_tile_ir::{Op, ScalarType};

use crate::number::{Float, double_bits, round_to_odd};

/// A finite value as a whole number and a power of two.
fn split(value: f64) -> (i128, i32) {
    let (exponent, fraction) = (value.to_bits() >> 52 & 0x7FF, value.to_bits() % (1 << 52));
    let whole = i128::from(fraction | u64::from(exponent != 0) << 52);
    (if value < 0.0 { -whole } else { whole }, exponent.max(1) as i32)
}

/// A number with the sign of an exact sum of products of finite values.
fn sign_of_sum(products: [(f64, f64); 3]) -> i128 {
    let mut terms = products.map(|(a, b)| (split(a).1 + split(b).1, split(a).0 * split(b).0));
    terms.sort_unstable();
    // The sum is rounded down to each next term's unit, and what that drops only breaks a tie.
    let (mut sum, mut unit, mut has_dropped) = (0i128, terms[0].0, false);
    for (exponent, whole) in terms {
        let shift = (exponent - unit).min(120);
        has_dropped |= sum & ((1 << shift) - 1) != 0;
        (sum, unit) = ((sum >> shift) + whole, exponent);
    }
    if sum == 0 { has_dropped.into() } else { sum }
}

/// The bits of a sum, difference, product, quotient, fused product or root of values of type `ty`.
pub(super) fn exactly(op: &Op, ty: ScalarType, round: Round, [a, b, c]: [f64; 3]) -> u64 {
    let is_finite = [a, b, c].iter().all(|value| value.is_finite());
    let fused = |a: f64, b: f64, c: f64| {
        // A sum that cancels is -0 when it is rounded down, and otherwise +0.
        let sum = if round == Round::Down { -(-a).mul_add(b, -c) } else { a.mul_add(b, c) };
        (sum, [(a, b), (c, 1.0), (sum, -1.0)])
    };
    let (nearest, residue) = match op {
        Op::AddF { .. } => fused(a, 1.0, b),
        Op::SubF { .. } => fused(a, 1.0, -b),
        Op::Fma { .. } => fused(a, b, c),
        Op::MulF { .. } => (a * b, [(a, b), (a * b, -1.0), (0.0, 0.0)]),
        Op::DivF { .. } => (a / b, [(a, b.signum()), (a / b, -b.abs()), (0.0, 0.0)]),
        Op::Sqrt { .. } => (a.sqrt(), [(a, 1.0), (a.sqrt(), -a.sqrt()), (0.0, 0.0)]),
        _ => unreachable!("no other operation takes a direction"),
    };
    let left_out = match nearest {
        _ if !is_finite || nearest.is_nan() || matches!(op, Op::DivF { .. }) && b == 0.0 => 0,
        f64::INFINITY => -1,
        f64::NEG_INFINITY => 1,
        _ => sign_of_sum(residue),
    };
    if ty != ScalarType::F64 {
        return Float::new(ty).round(round_to_odd(nearest, left_out), round);
    }
    double_bits(match (round, nearest.is_sign_negative()) {
        (Round::Up, _) | (Round::TowardZero, true) if left_out > 0 => nearest.next_up(),
        (Round::Down, _) | (Round::TowardZero, false) if left_out < 0 => nearest.next_down(),
        _ => nearest,
    })
}
