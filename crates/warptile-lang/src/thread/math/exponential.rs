//! Exponentials, logarithms and what is made of them.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use super::{Real, nearest_whole, over_factorial, pure, series, with_sign_of};
use crate::{Float, Scalar, scalar};

/// What rounding took from `LN_2`.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

/// Past this, `exp` is zero or infinite.
const EXP_LIMIT: f64 = 760.0;

/// A number as the sum of a large part and a small one.
type Wide = [Real; 2];

/// The spelling keeps the assembler from fusing it with a later add.
#[inline]
fn product(a: Real, b: Real) -> Wide {
    let high = pure("mul.rn.f64", &[a, b]);
    [high, a.mul_add(b, -high)]
}

/// `large` must be zero, or no smaller than `small`.
#[inline]
fn sum(large: Real, small: Real) -> Wide {
    let high = large + small;
    [high, large - high + small]
}

/// `e^rest * 2^whole`, for a `rest` below 0.35. The power is applied in halves, so that each is normal.
#[inline]
fn scaled_exp(rest: Real, whole: Real) -> Real {
    let power = |n: Scalar<i32>| ((n + 1023).cast::<u64>() << 52).bitcast::<f64>();
    let whole = whole.cast::<i32>();
    series(rest, 14, over_factorial) * power(whole >> 1) * power(whole - (whole >> 1))
}

#[inline]
fn exp_wide([high, low]: Wide) -> Real {
    let x = high.max(-EXP_LIMIT).min(EXP_LIMIT);
    let whole = nearest_whole(x * LOG2_E);
    let rest = whole.mul_add(-LN_2, x) + whole.mul_add(-LN_2_REST, x.eq(high).select(low, 0.0));
    high.is_nan().select(high, scaled_exp(rest, whole))
}

#[inline]
pub fn exp(x: Real) -> Real {
    exp_wide([x, scalar(0.0)])
}

#[inline]
pub fn exp2(x: Real) -> Real {
    let clamped = x.max(-EXP_LIMIT * LOG2_E).min(EXP_LIMIT * LOG2_E);
    let whole = nearest_whole(clamped);
    x.is_nan().select(x, scaled_exp((clamped - whole) * LN_2, whole))
}

/// The hardware's `2^y`, corrected for what rounding took from `y`.
#[inline]
pub fn exp_single(x: Scalar<f32>) -> Scalar<f32> {
    let (factor, its_rest) = (LOG2_E as f32, (LOG2_E - f64::from(LOG2_E as f32)) as f32);
    let y = pure("mul.rn.f32", &[x, scalar(factor)]);
    let lost = x.abs().lt(128.0).select(x.mul_add(its_rest, x.mul_add(factor, -y)), 0.0);
    pure("ex2.approx.f32", &[y]) * lost.mul_add(LN_2 as f32, 1.0)
}

/// For a positive, finite `x`: its exponent, and the logarithm of what is left, which is near 1.
#[inline]
fn split_ln(x: Real) -> (Real, Wide) {
    let is_tiny = x.lt(f64::MIN_POSITIVE);
    let bits = is_tiny.select(x * 2f64.powi(54), x).bitcast::<i64>();
    let exponent = (bits - (SQRT_2 / 2.0).to_bits() as i64) >> 52;
    let near_one = (bits - (exponent << 52)).bitcast::<f64>();
    // ln(m) = 2 (s + s^3/3 + s^5/5 + ..), where s = (m - 1) / (m + 1).
    let (above, below) = (near_one - 1.0, near_one + 1.0);
    let s = above / below;
    let s_low = (s.mul_add(-below, above) - s * (near_one - (below - 1.0))) / below;
    let [square, square_low] = product(s, s);
    let [cube, cube_low] = product(square, s);
    let third = pure("mul.rn.f64", &[cube, scalar(1.0 / 3.0)]);
    let third_low = (third.mul_add(-3.0, cube) + square_low.mul_add(s, cube_low)) * (1.0 / 3.0);
    let tail = cube * square * series(square, 11, |n| f64::from(2 * n + 5).recip());
    let [high, low] = sum(s, third);
    let [high, low] = sum(high, low + third_low + s_low.mul_add(square, s_low) + tail);
    (exponent.cast::<f64>() - is_tiny.select(54.0, 0.0), [high + high, low + low])
}

#[inline]
fn ln_wide(x: Real) -> Wide {
    let (exponent, [high, low]) = split_ln(x);
    let [whole, whole_low] = product(exponent, scalar(LN_2));
    let [total, total_low] = sum(whole, high);
    sum(total, total_low + low + exponent.mul_add(LN_2_REST, whole_low))
}

/// `logarithm`, unless `x` is outside the range that it was worked out for.
#[inline]
fn at_edges(x: Real, logarithm: Real) -> Real {
    let outside = x.eq(0.0).select(f64::NEG_INFINITY, x.lt(0.0).select(f64::NAN, x));
    (x.gt(0.0) & x.lt(f64::INFINITY)).select(logarithm, outside)
}

#[inline]
pub fn ln(x: Real) -> Real {
    at_edges(x, ln_wide(x)[0])
}

#[inline]
pub fn log2(x: Real) -> Real {
    let (exponent, [high, _]) = split_ln(x);
    at_edges(x, high.mul_add(LOG2_E, exponent))
}

#[inline]
pub fn pow(x: Real, y: Real) -> Real {
    let [high, low] = ln_wide(x.abs());
    let [power, power_low] = product(y, at_edges(x.abs(), high));
    let magnitude = exp_wide([power, y.mul_add(low, power_low)]);
    let is_whole = y.floor().eq(y);
    let is_odd = is_whole & (y * 0.5).floor().ne(y * 0.5);
    let has_no_root = !is_whole & x.lt(0.0) & x.gt(f64::NEG_INFINITY);
    let is_one = y.eq(0.0) | x.eq(1.0) | x.eq(-1.0) & y.abs().eq(f64::INFINITY);
    is_one.select(
        1.0,
        has_no_root.select(f64::NAN, is_odd.select(with_sign_of(x, magnitude), magnitude)),
    )
}

/// For `x` from -1 to 1, where a difference of exponentials would cancel.
fn small_sinh<T: Float>(x: Scalar<T>) -> Scalar<T> {
    x * series(x * x, T::TYPE.bits() / 6, |n| over_factorial(2 * n + 1))
}

/// `(e^|x| + sign * e^-|x|) / 2`, which is finite a little beyond where `e^|x|` is.
#[inline]
fn hyperbolic(x: Real, sign: f64) -> Real {
    let is_huge = x.abs().gt(700.0);
    let grown = exp(is_huge.select(x.abs() * 0.5, x.abs()));
    is_huge.select(grown * 0.5 * grown, grown.mul_add(0.5, sign * 0.5 / grown))
}

#[inline]
pub fn sinh(x: Real) -> Real {
    x.abs().lt(1.0).select(small_sinh(x), with_sign_of(x, hyperbolic(x, -1.0)))
}

#[inline]
pub fn cosh(x: Real) -> Real {
    hyperbolic(x, 1.0)
}

pub fn tanh<T: Float>(x: Scalar<T>) -> Scalar<T> {
    let (one, sinh) = (T::from_f64(1.0), small_sinh(x));
    let large = ((x.abs() + x.abs()).exp() + one).recip().mul_add(T::from_f64(-2.0), one);
    x.abs()
        .lt(T::from_f64(0.75))
        .select(sinh * sinh.mul_add(sinh, one).rsqrt(), with_sign_of(x, large))
}
