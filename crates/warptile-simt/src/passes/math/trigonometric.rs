//! The sine, the cosine, the tangent and the arctangent.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use super::value::Value;
use super::{over_factorial, series};
use crate::{Op, Scalar};

/// π/2, as a sum.
const HALF_PI: [f64; 3] = [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// The bits of 2/π, starting 64 places before the point.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 20] = [
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
];

/// An angle as a multiple of π/2 and a remainder that is within about π/4 of zero.
struct Reduced<'a> {
    /// A `u32`, of which only the low two bits count.
    quadrant: Value<'a>,
    /// The remainder, and what rounding took from it.
    angle: [Value<'a>; 2],
}

/// Cody and Waite's reduction: the multiple of π/2 is subtracted a part at a time.
fn reduce_small(x: Value<'_>) -> [Value<'_>; 3] {
    let (multiple, [high, middle, low]) = ((x * FRAC_2_PI).round(), x.split_constant(HALF_PI));
    let exact = multiple.mul_add(-high, x);
    let angle = multiple.mul_add(-low, multiple.mul_add(-middle, exact));
    let lost = multiple.mul_add(-low, multiple.mul_add(-middle, exact - angle));
    // `exact - angle` is itself rounded where most of `exact` has cancelled.
    let lost = angle.abs().gt(0.125).select(lost, 0.0);
    [multiple.convert(Scalar::U32), angle, lost]
}

/// Payne and Hanek's reduction: of 2/π, only the three words that reach the fraction are multiplied.
fn reduce_large(x: Value<'_>) -> [Value<'_>; 3] {
    let (word, (places, bias)) = (x.ty().unsigned(), x.format());
    let width = i64::from(word.bits());
    let halves = TWO_OVER_PI.iter().flat_map(|both| [both >> 32, both & 0xffff_ffff]).skip(1);
    let table: Vec<u64> = x.pick(halves.take(8).collect(), TWO_OVER_PI.to_vec());

    let bits = x.bitcast(word);
    let mantissa = bits & ((1 << places) - 1) | 1 << places;
    let skipped = (bits >> places) - (bias + places + 2 - width);
    let (first, shift) = (skipped >> i64::from(width.ilog2()), skipped & (width - 1));
    let is_first: Vec<Value> = (0..table.len() as i64 - 3).map(|at| first.eq(at)).collect();
    let words = [0, 1, 2, 3].map(|place| {
        let candidates = is_first.iter().zip(&table[place..]);
        candidates.fold(bits.constant(0), |word, (is_it, own)| {
            is_it.select(bits.constant(own.cast_signed()), word)
        })
    });
    let back = bits.constant(width - 1) - shift;
    let window = [0, 1, 2].map(|place| words[place] << shift | words[place + 1] >> 1 >> back);
    let [carried, lowest] = [1, 2].map(|place| mantissa.binary(Op::MulHigh, window[place]));
    let middle = mantissa * window[1] + lowest;
    let top = mantissa * window[0] + carried + middle.lt(lowest).convert(word);

    // The fraction is cut into pieces that floats hold exactly, and added up with its rounding errors.
    let (half, mask) = (width / 2, (1 << (width / 2)) - 1);
    let upper = (top << 2 | middle >> (width - 2)).to_signed();
    let pieces = [upper & mask, middle >> (half - 2) & mask, middle << 2 & mask];
    let start = [(upper >> half).convert(x.ty()) * 2f64.powi(-half as i32), x.constant(0.0)];
    let [high, low] = pieces.into_iter().zip(2..).fold(start, |[high, low], (piece, halves)| {
        let piece = piece.convert(x.ty()) * 2f64.powi(-halves * half as i32);
        let sum = high + piece;
        [sum, low + (high - sum + piece)]
    });
    let [half_pi, half_pi_low, _] = x.split_constant(HALF_PI);
    let angle = high * half_pi;
    let lost = low.mul_add(half_pi, high.mul_add(half_pi_low, high.mul_add(half_pi, -angle)));
    let quadrant = ((top + (1 << (width - 3))) >> (width - 2)).convert(Scalar::U32);
    [quadrant, x.lt(f64::INFINITY).select(angle, f64::NAN), lost]
}

fn reduce(x: Value<'_>) -> Reduced<'_> {
    let magnitude = x.abs();
    let is_small = magnitude.lt(x.pick(1e5, 1e9));
    let [quadrant, high, low] =
        is_small.branch(|| reduce_small(magnitude), || reduce_large(magnitude));
    Reduced { quadrant, angle: [high, low] }
}

impl<'a> Reduced<'a> {
    /// The sine and the cosine of the remainder.
    fn sin_cos(&self) -> [Value<'a>; 2] {
        let [angle, lost] = self.angle;
        let square = -(angle * angle);
        let odd = series(square, angle.pick(4, 8), |n| over_factorial(2 * n + 3));
        let even = series(square, angle.pick(5, 8), |n| over_factorial(2 * n + 2));
        [angle + (angle * square).mul_add(odd, lost), square.mul_add(even, -(angle * lost)) + 1.0]
    }

    /// The sine of the angle plus `quarters` times π/2.
    fn sin(&self, quarters: i64) -> Value<'a> {
        let ([sin, cos], quadrant) = (self.sin_cos(), self.quadrant + quarters);
        let value = (quadrant & 1).eq(0).select(sin, cos);
        (quadrant & 2).eq(0).select(value, -value)
    }
}

/// `value`, negated if the sign of `x` is set.
fn times_sign<'a>(value: Value<'a>, x: Value<'a>) -> Value<'a> {
    x.to_signed().lt(0).select(-value, value)
}

pub(super) fn sin(x: Value<'_>) -> Value<'_> {
    times_sign(reduce(x).sin(0), x)
}

pub(super) fn cos(x: Value<'_>) -> Value<'_> {
    reduce(x).sin(1)
}

pub(super) fn tan(x: Value<'_>) -> Value<'_> {
    let reduced = reduce(x);
    let ([sin, cos], is_even) = (reduced.sin_cos(), (reduced.quadrant & 1).eq(0));
    times_sign(is_even.select(sin, -cos) / is_even.select(cos, sin), x)
}

pub(super) fn atan2<'a>(y: Value<'a>, x: Value<'a>) -> Value<'a> {
    let (rise, run) = (y.abs(), x.abs());
    let (small, large) = (rise.binary(Op::Min, run), rise.binary(Op::Max, run));
    // Two zeros have the slope 0, and two infinities the slope 1.
    let slope = small.eq(large).select(large.ne(0.0).convert(x.ty()), small / large);
    // A steep slope is measured from the diagonal, so that the series converges quickly.
    let is_steep = slope.gt(SQRT_2 - 1.0);
    let t = is_steep.select((slope - 1.0) / (slope + 1.0), slope);
    let square = -(t * t);
    let odd = series(square, x.pick(8, 20), |n| f64::from(2 * n + 3).recip());
    let angle = (t * square).mul_add(odd, t);
    let angle = is_steep.select(angle + FRAC_PI_4, angle);
    let angle = rise.gt(run).select(-angle + FRAC_PI_2, angle);
    let angle = x.to_signed().lt(0).select(-angle + PI, angle);
    (x.is_nan() | y.is_nan()).select(x.constant(f64::NAN), angle.with_sign_of(y))
}
