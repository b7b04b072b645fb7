//! Logarithms, and powers.
//!
//! With `x = 2^e * m` and `s = (m - 1) / (m + 1)`, `ln(x) = e * ln(2) + 2 * (s + s^3/3 + s^5/5 + ..)`.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::exponential::{LN_2, exp_of_sum};
use super::series;
use super::value::Value;

/// A number as the sum of a large part and a small one, for twice the type's precision.
type Wide<'a> = [Value<'a>; 2];

fn product<'a>(a: Value<'a>, b: Value<'a>) -> Wide<'a> {
    let high = a * b;
    [high, a.mul_add(b, -high)]
}

/// `large` must be zero, or no smaller than `small`.
fn sum<'a>(large: Value<'a>, small: Value<'a>) -> Wide<'a> {
    let high = large + small;
    [high, large - high + small]
}

/// The `e` and the `m` of a positive, finite `x`. `m` is within a factor of √2 of 1.
fn decompose(x: Value<'_>) -> [Value<'_>; 2] {
    let (mantissa, bias) = x.format();
    let is_subnormal = x.lt(2f64.powi(1 - bias as i32));
    let bits = is_subnormal.select(x * 2f64.powi(mantissa as i32), x).to_signed();
    let exponent = (bits - x.constant(FRAC_1_SQRT_2).to_signed()) >> mantissa;
    let scaling = is_subnormal.select(x.constant(mantissa as f64), 0.0);
    [exponent.convert(x.ty()) - scaling, (bits - (exponent << mantissa)).bitcast(x.ty())]
}

/// `ln(m)`. It is written as `m - 1` less a correction, so that the error of `s` hardly matters.
fn ln_near_one(m: Value<'_>) -> Value<'_> {
    let above = m - 1.0;
    let s = above * (m + 1.0).recip();
    let square = s * s;
    let tail = series(square, m.pick(4, 10), |n| -2.0 / f64::from(2 * n + 3));
    (-s).mul_add(square.mul_add(tail, above), above)
}

/// `logarithm`, unless `x` is zero, negative, infinite or NaN.
fn at_edges<'a>(x: Value<'a>, logarithm: Value<'a>) -> Value<'a> {
    let outside = x.lt(0.0).select(x.constant(f64::NAN), x);
    let outside = x.ne(0.0).select(outside, f64::NEG_INFINITY);
    (x.gt(0.0) & x.lt(f64::INFINITY)).select(logarithm, outside)
}

pub(super) fn ln(x: Value<'_>) -> Value<'_> {
    let ([exponent, m], [ln_2, ln_2_low]) = (decompose(x), x.split_constant(LN_2));
    at_edges(x, exponent.mul_add(ln_2, exponent.mul_add(ln_2_low, ln_near_one(m))))
}

pub(super) fn log2(x: Value<'_>) -> Value<'_> {
    let [exponent, m] = decompose(x);
    at_edges(x, ln_near_one(m).mul_add(LOG2_E, exponent))
}

/// `ln(x)` with about ten bits more than the type has, which a large power would otherwise lose.
fn ln_wide(x: Value<'_>) -> Wide<'_> {
    let [exponent, m] = decompose(x);
    let (above, below) = (m - 1.0, m + 1.0);
    let reciprocal = below.recip();
    let s = above * reciprocal;
    let below_low = m - (below - 1.0);
    let s_low = (-s).mul_add(below_low, (-s).mul_add(below, above)) * reciprocal;
    let [square, square_low] = product(s, s);
    let [cube, cube_low] = product(square, s);
    let third = cube * (1.0 / 3.0);
    let third_low = (third.mul_add(-3.0, cube) + square_low.mul_add(s, cube_low)) * (1.0 / 3.0);
    let tail = cube * square * series(square, x.pick(5, 11), |n| f64::from(2 * n + 5).recip());
    // `s_low` counts with the slope of the series, which is 1 + s^2 + s^4 and so on.
    let slope_part = s_low.mul_add(square.mul_add(square, square), s_low);
    let [high, low] = sum(s, third);
    let [high, low] = sum(high, low + third_low + slope_part + tail);

    let [ln_2, ln_2_low] = x.split_constant(LN_2);
    let [whole, whole_low] = product(exponent, x.constant(ln_2));
    let [total, total_low] = sum(whole, high + high);
    sum(total, total_low + low.mul_add(2.0, exponent.mul_add(ln_2_low, whole_low)))
}

pub(super) fn pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let base = x.abs();
    let [high, low] = ln_wide(base);
    let [power, power_low] = product(y, at_edges(base, high));
    let magnitude = exp_of_sum(power, Some(y.mul_add(low, power_low)), 0.0);
    let half = y * 0.5;
    let is_odd = y.floor().eq(y) & half.floor().ne(half);
    let is_real = y.floor().eq(y) | x.ge(0.0) | x.eq(f64::NEG_INFINITY);
    let is_one = y.eq(0.0) | x.eq(1.0) | x.eq(-1.0) & y.abs().eq(f64::INFINITY);
    let signed = is_odd.select(magnitude.with_sign_of(x), magnitude);
    is_one.select(x.constant(1.0), is_real.select(signed, f64::NAN))
}
