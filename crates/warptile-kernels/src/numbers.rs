//! Arithmetic that several kernels use.

use warptile::prelude::*;

/// Rounds an accumulator to `U`, and packs it into 32-bit registers.
pub fn words<U: Element>(acc: &[Scalar<f32>]) -> Vec<Scalar<u32>> {
    if U::TYPE.bits() == 32 {
        return acc.iter().map(|sum| sum.cast::<U>().bitcast()).collect();
    }
    let opcode = format!("cvt.rn.{}x2.f32", U::TYPE);
    // SAFETY: The conversion is defined for all operands, and touches no memory.
    acc.chunks(2).map(|pair| unsafe { ptx!(opcode, pair[1], pair[0] => Scalar<u32>) }).collect()
}

/// The numbers in `words`, each of which holds a pair of `T`.
pub fn unpacked<T: Element>(words: &[Scalar<u32>]) -> Vec<Scalar<f32>> {
    let pair = |word: &Scalar<u32>| match T::TYPE == warptile::ir::ScalarType::BF16 {
        // A conversion would take two instructions for each.
        true => [*word << 16, *word & 0xffff_0000].map(Scalar::bitcast),
        // SAFETY: It only splits a register.
        false => unsafe { ptx!("mov.b32", *word => [Scalar<T>; 2]) }.map(Scalar::cast),
    };
    words.iter().flat_map(pair).collect()
}

/// The hardware's approximate `ex2`, with subnormal results as zero.
pub fn exp2(x: Scalar<f32>) -> Scalar<f32> {
    // SAFETY: It is defined for all operands, and touches no memory.
    unsafe { ptx!("ex2.approx.ftz.f32", x) }
}

/// The exponent of a score's weight in a softmax. The subtraction must come first: the rounding
/// error of a large `top * scale` would itself overflow the weight.
pub fn exponent(score: Tile<f32>, row_max: Tile<f32>, scale: Scalar<f32>) -> Tile<f32> {
    (score - row_max) * scale
}

/// Calls `$kernel::<T, W>`, where `W` is the type to compute in: `f64` for `f64`, and else `f32`.
macro_rules! in_working_precision {
    ($kernel:ident::<$element:ty $(, $other:ty)*>($($argument:expr),* $(,)?)) => {
        if const { size_of::<$element>() == size_of::<f64>() } {
            $kernel::<$element, f64 $(, $other)*>($($argument),*)
        } else {
            $kernel::<$element, f32 $(, $other)*>($($argument),*)
        }
    };
}
pub(crate) use in_working_precision;

/// The least finite number. A running maximum starts there and not at an infinity, so that a row with
/// nothing in it yet makes no NaN.
pub fn least<W: Float>() -> W {
    W::from_f64(if size_of::<W>() == size_of::<f64>() { f64::MIN } else { f32::MIN.into() })
}

/// In `f32` it is the hardware's own, with subnormal results as zero.
pub fn exp<W: Float>(x: Tile<W>) -> Tile<W> {
    if size_of::<W>() > size_of::<f32>() {
        return x.exp();
    }
    warptile::raw::exp2(x.cast::<f32>() * std::f32::consts::LOG2_E, true).cast()
}

pub fn silu<W: Float>(x: Tile<W>) -> Tile<W> {
    x / (scalar(W::from_f64(1.0)) + (-x).exp())
}

/// A pair of coordinates, rotated by the angle with this cosine and sine.
pub fn rotate<W: Float>([first, second]: [Tile<W>; 2], [cos, sin]: [Tile<W>; 2]) -> [Tile<W>; 2] {
    [first * cos - second * sin, second * cos + first * sin]
}

pub fn dot(left: &[Scalar<f32>], right: &[Scalar<f32>]) -> Scalar<f32> {
    left.iter().zip(right).fold(scalar(0.0), |sum, (left, right)| left.mul_add(*right, sum))
}
