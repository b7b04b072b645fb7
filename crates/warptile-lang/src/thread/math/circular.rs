//! The sine and its kin.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use super::{Real, nearest_whole, over_factorial, pure, series, with_sign_of};
use crate::{Scalar, device, scalar};

/// Half of pi, as a sum.
const QUARTER_TURN: [f64; 3] = [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// The bits of 2/pi, starting 64 places before the point.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 20] = [
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
];

/// A number of quarter turns, of which only the low two bits count, and the angle that is left.
type Turns = (Scalar<u32>, Real);

#[inline]
fn reduce_small(x: Real) -> Turns {
    let turns = nearest_whole(x * FRAC_2_PI);
    (turns.cast(), QUARTER_TURN.iter().fold(x, |rest, part| turns.mul_add(-part, rest)))
}

/// Payne and Hanek's way: of 2/pi, only the 192 bits that reach the fraction are multiplied.
#[inline]
fn reduce_large(x: Real) -> Turns {
    let bits = x.bitcast::<u64>();
    let mantissa = bits & ((1 << 52) - 1) | 1 << 52;
    let skipped = (bits >> 52).cast::<u32>() - (1075 + 2 - 64);
    let (first, shift) = (skipped >> 6, skipped & 63);
    let words = [0, 1, 2, 3].map(|place| {
        let candidates = (0..).zip(&TWO_OVER_PI[place..place + 17]);
        candidates.fold(scalar(0), |word, (at, bits)| first.eq(at).select(*bits, word))
    });
    let window =
        [0, 1, 2].map(|place| words[place] << shift | words[place + 1] >> 1 >> (63 - shift));
    let [carried, lowest] = [1, 2].map(|place| pure("mul.hi.u64", &[mantissa, window[place]]));
    let middle = mantissa * window[1] + lowest;
    let top = mantissa * window[0] + carried + middle.lt(lowest).cast::<u64>();
    // The pieces are added one by one, so that none is rounded before the sum has cancelled.
    let coarse = (top << 2 | middle >> 62).bitcast::<i64>().cast::<f64>();
    let pieces = [((middle >> 30).cast::<u32>(), -32), ((middle << 2).cast::<u32>(), -64)];
    let fraction = pieces
        .iter()
        .fold(coarse, |sum, (piece, power)| piece.cast::<f64>().mul_add(2f64.powi(*power), sum));
    (((top + (1 << 61)) >> 62).cast(), fraction * (FRAC_PI_2 * 2f64.powi(-64)))
}

#[device]
#[inline]
fn reduce(x: Real) -> Turns {
    if x < 1e9 {
        reduce_small(x)
    } else {
        let (turns, rest) = reduce_large(x);
        (turns, x.lt(f64::INFINITY).select(rest, f64::NAN))
    }
}

#[inline]
pub fn sin_cos(x: Real) -> [Real; 2] {
    let (turns, rest) = reduce(x.abs());
    let square = -(rest * rest);
    let sin = (rest * square).mul_add(series(square, 8, |n| over_factorial(2 * n + 3)), rest);
    let cos = series(square, 9, |n| over_factorial(2 * n));
    let turned = |turns: Scalar<u32>| {
        let value = (turns & 1).eq(0).select(sin, cos);
        (turns & 2).eq(0).select(value, -value)
    };
    [turned(turns) * with_sign_of(x, scalar(1.0)), turned(turns + 1)]
}

#[inline]
pub fn tan(x: Real) -> Real {
    let [sin, cos] = sin_cos(x);
    sin / cos
}

#[inline]
pub fn atan2(y: Real, x: Real) -> Real {
    let (small, large) = (y.abs().min(x.abs()), y.abs().max(x.abs()));
    let slope = small.eq(large).select(large.ne(0.0).cast::<f64>(), small / large);
    let is_steep = slope.gt(SQRT_2 - 1.0);
    let t = is_steep.select((slope - 1.0) / (slope + 1.0), slope);
    let square = -(t * t);
    let angle = (t * square).mul_add(series(square, 20, |n| f64::from(2 * n + 3).recip()), t);
    let angle = is_steep.select(angle + FRAC_PI_4, angle);
    let angle = y.abs().gt(x.abs()).select(FRAC_PI_2 - angle, angle);
    let angle = x.bitcast::<i64>().lt(0).select(PI - angle, angle);
    (x.is_nan() | y.is_nan()).select(f64::NAN, with_sign_of(y, angle))
}
