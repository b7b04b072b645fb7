//! Exponentials, and the hyperbolic functions.

use std::f64::consts::LOG2_E;

use super::value::Value;
use super::{over_factorial, series};
use crate::{Op, Scalar};

/// Constants as an `f64` and what rounding took from it.
pub(super) const LN_2: [f64; 2] = [std::f64::consts::LN_2, 2.319_046_813_846_299_6e-17];
const LOG2_E_PARTS: [f64; 2] = [LOG2_E, 2.035_527_374_093_103_3e-17];

/// Past this, `exp` is zero or infinite.
fn exp_limit(x: Value<'_>) -> f64 {
    x.pick(110.0, 760.0)
}

/// `e^rest * 2^power`, for a `rest` within 0.35 of zero and a whole `power`.
fn scaled_exp<'a>(rest: Value<'a>, power: Value<'a>) -> Value<'a> {
    let (mantissa, bias) = rest.format();
    let two_to =
        |n: Value<'a>| ((n + bias).convert(rest.ty().unsigned()) << mantissa).bitcast(rest.ty());
    // The power is applied in halves, so that each half is a normal number.
    let power = power.convert(Scalar::I32);
    let half = power >> 1;
    series(rest, rest.pick(8, 14), over_factorial) * two_to(half) * two_to(power - half)
}

/// `e^(high + low) * 2^shift`, for a `low` that is tiny beside `high`.
pub(super) fn exp_of_sum<'a>(high: Value<'a>, low: Option<Value<'a>>, shift: f64) -> Value<'a> {
    let (x, [ln_2, ln_2_low]) = (high.clamp(exp_limit(high)), high.split_constant(LN_2));
    let power = (x * LOG2_E).round();
    let exact = power.mul_add(-ln_2, x);
    let rest = match low {
        Some(low) => exact + power.mul_add(-ln_2_low, x.eq(high).select(low, 0.0)),
        None => power.mul_add(-ln_2_low, exact),
    };
    let power = if shift == 0.0 { power } else { power + shift };
    high.is_nan().select(high, scaled_exp(rest, power))
}

pub(super) fn exp(x: Value<'_>) -> Value<'_> {
    if x.ty() == Scalar::F64 {
        return exp_of_sum(x, None, 0.0);
    }
    // A whole power of two, kept to the normal exponents, times the hardware's `2^rest`. Adding
    // `ROUNDER` leaves that power's biased exponent in the low bits.
    const ROUNDER: f64 = (3 << 22) as f64 + 127.0;
    let [factor, factor_low] = x.split_constant(LOG2_E_PARTS);
    let share = x.instruction("fma.rn.sat", &[x.constant(LOG2_E / 252.0), x.constant(0.5)]);
    let biased = share.mul_add(252.0, ROUNDER - 126.0);
    let rest = x.mul_add(factor_low, x.mul_add(factor, x.constant(ROUNDER) - biased));
    let power = (biased.bitcast(Scalar::U32) << 23).bitcast(Scalar::F32);
    // The last product may fuse with an add that follows, as in a sigmoid.
    rest.instruction("ex2.approx.ftz", &[]).binary(Op::Mul, power)
}

pub(super) fn exp2(x: Value<'_>) -> Value<'_> {
    if x.ty() == Scalar::F32 {
        return x.instruction("ex2.approx", &[]);
    }
    let clamped = x.clamp(exp_limit(x) * LOG2_E);
    let power = clamped.round();
    x.is_nan().select(x, scaled_exp((clamped - power) * LN_2[0], power))
}

/// `(e^x + sign * e^-x) / 2` for a positive `x`. It is finite a little beyond where `e^x` is.
fn hyperbolic(x: Value<'_>, sign: f64) -> Value<'_> {
    let half = exp_of_sum(x, None, -1.0);
    half.recip().mul_add(sign * 0.25, half)
}

/// `x + x^3 * series(x^2)`, for where a difference of exponentials would cancel.
fn odd_series(x: Value<'_>, terms: u32, coefficient: impl Fn(u32) -> f64) -> Value<'_> {
    let square = x * x;
    (x * square).mul_add(series(square, terms, coefficient), x)
}

pub(super) fn sinh(x: Value<'_>) -> Value<'_> {
    let magnitude = x.abs();
    let small = odd_series(magnitude, x.pick(5, 9), |n| over_factorial(2 * n + 3));
    magnitude.lt(1.0).select(small, hyperbolic(magnitude, -1.0)).with_sign_of(x)
}

pub(super) fn cosh(x: Value<'_>) -> Value<'_> {
    hyperbolic(x.abs(), 1.0)
}

/// The coefficients of `x`, `x^3` and so on in `tanh`, from `tanh' = 1 - tanh^2`.
fn tanh_coefficients(count: usize) -> Vec<f64> {
    let mut all = vec![1.0];
    for n in 1..count {
        let square: f64 = all.iter().zip(all.iter().rev()).map(|(a, b)| a * b).sum();
        all.push(-square / (2 * n + 1) as f64);
    }
    all
}

pub(super) fn tanh(x: Value<'_>) -> Value<'_> {
    let (magnitude, terms) = (x.abs(), x.pick(8, 19));
    let coefficients = tanh_coefficients(terms as usize + 1);
    let small = odd_series(magnitude, terms, |n| coefficients[n as usize + 1]);
    // Where the exponent is large enough for its rounding to matter, the result is nearly 1.
    let growth = match x.ty() {
        Scalar::F32 => exp2(magnitude * (2.0 * LOG2_E)),
        _ => exp(magnitude + magnitude),
    };
    let large = (growth + 1.0).recip().mul_add(-2.0, 1.0);
    magnitude.lt(0.625).select(small, large).with_sign_of(x)
}
