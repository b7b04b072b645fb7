//! Counter-based random numbers.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, PI};

use super::special::{inverse_factorials, polynomial};
use super::{Index, Operand, Scalar, Tile, scalar};
use crate::emit::Binary;
use crate::stage::{Staged, Visitor, at_caller};

const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const ROUNDS: usize = 10;

/// The Philox4x32-10 generator of Salmon, Moraes, Dror and Shaw. It has no state: each number is a
/// function of a seed, a stream and an index, and has the same bits on every device and back end.
///
/// Give each element its own index, such as its place in the tensor. The result then does not depend
/// on the shape of the tiles. It is not for cryptography.
#[derive(Clone, Copy)]
#[doc(alias = "rand", alias = "random", alias = "curand")]
pub struct Philox {
    seed: Scalar<u64>,
    stream: Tile<u64>,
}

impl Staged for Philox {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.seed.visit(visitor);
        self.stream.visit(visitor);
    }
}

fn halves(word: Tile<u64>) -> [Tile<u32>; 2] {
    [word.cast(), (word >> 32).cast()]
}

impl Philox {
    /// Stream 0 of `seed`. Pass the seed as a `Scalar`, or each one compiles a kernel.
    #[track_caller]
    pub fn new(seed: impl Operand<u64>) -> Philox {
        Philox { seed: seed.into_tile(), stream: scalar(0) }
    }

    /// An independent stream of the same seed, for another step, layer or row.
    #[track_caller]
    #[must_use]
    pub fn stream(self, stream: impl Index) -> Philox {
        Philox { stream: stream.into_index().cast(), ..self }
    }

    /// Four random words for each element of `index`.
    #[track_caller]
    pub fn bits(self, index: impl Index) -> [Tile<u32>; 4] {
        at_caller(|| {
            let ([a, b], [c, d]) = (halves(index.into_index().cast()), halves(self.stream));
            let (mut words, mut key) = ([a, b, c, d], halves(self.seed));
            for _ in 0..ROUNDS {
                let [(high0, low0), (high1, low1)] = [0, 1].map(|side| {
                    let (word, by) = (words[2 * side], MULTIPLIERS[side]);
                    (word.binary(Binary::MulHigh, by), word * by)
                });
                words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0];
                key = [0, 1].map(|side| key[side] + KEY_STEPS[side]);
            }
            words
        })
    }

    /// A number from 0 up to 1, which is left out, for each element of `index`. It is a multiple of
    /// 2^-24.
    #[track_caller]
    pub fn uniform(self, index: impl Index) -> Tile<f32> {
        (self.bits(index)[0] >> 8).cast::<f32>() * 2f32.powi(-24)
    }

    /// A number of mean 0 and variance 1 for each element of `index`, by the Box-Muller transform.
    #[track_caller]
    #[doc(alias = "randn", alias = "gaussian")]
    pub fn normal(self, index: impl Index) -> Tile<f32> {
        // Devices differ in the last bits of `ln` and `sin`, and in which products they fuse with a
        // sum. So this has its own series, and no product reaches a plain sum.
        at_caller(|| {
            let [radial, angular, ..] = self.bits(index);
            let fraction = radial.cast::<f32>().mul_add(2f32.powi(-32), 2f32.powi(-33));
            let angle = angular.cast::<i32>().cast::<f32>() * (PI * 2f32.powi(-32));
            (ln(fraction) * -2.0).sqrt() * sin(angle)
        })
    }
}

/// The natural logarithm of a positive, normal number.
fn ln(x: Tile<f32>) -> Tile<f32> {
    let exponent = (x.bitcast::<i32>() - FRAC_1_SQRT_2.to_bits().cast_signed()) >> 23;
    let near_one = (x.bitcast::<i32>() - (exponent << 23)).bitcast::<f32>();
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let series = polynomial(ratio * ratio, &[1.0, 3.0, 5.0, 7.0, 9.0].map(|odd| 2.0 / odd));
    series.mul_add(ratio, exponent.cast::<f32>() * LN_2)
}

/// The sine of an angle within a quarter turn of zero.
fn sin(x: Tile<f32>) -> Tile<f32> {
    let odd_terms = inverse_factorials().skip(1).step_by(2).take(7);
    polynomial(x * -x, &Vec::from_iter(odd_terms)) * x
}
