//! The online softmax, on the accumulator of a `wgmma`.
//!
//! A thread holds parts of two rows, and four neighbouring threads share them.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::prelude::*;
use warptile::thread::*;

use super::exponent::Exponent;
use crate::numbers::exp2;

/// Which of its two rows a thread's sum number `at` is in.
fn row_of(at: usize) -> usize {
    at / 2 % 2
}

/// Folds each row's values in a few chains, so that no step waits for the one before.
fn fold_rows(
    values: &[Scalar<f32>],
    combine: fn(Scalar<f32>, Scalar<f32>) -> Scalar<f32>,
) -> [Scalar<f32>; 2] {
    let [a, b, c, d] = values
        .as_chunks::<4>()
        .0
        .iter()
        .copied()
        .reduce(|so_far, next| [0, 1, 2, 3].map(|at| combine(so_far[at], next[at])))
        .expect("there are scores");
    [combine(a, b), combine(c, d)]
}

/// # Safety
/// The whole warp must reach it.
unsafe fn quad_reduce(
    value: Scalar<f32>,
    combine: fn(Scalar<f32>, Scalar<f32>) -> Scalar<f32>,
) -> Scalar<f32> {
    [1, 2].into_iter().fold(value, |value, mask| combine(value, shuffle_xor(value, mask)))
}

#[derive(Clone, Copy, Staged)]
pub struct Softmax {
    /// The score whose weight is about 1.
    bases: [Scalar<f32>; 2],
    /// This thread's part of the sum of the weights.
    totals: [Scalar<f32>; 2],
}

/// What to multiply each row of the accumulator by.
pub struct Factors([Scalar<f32>; 2]);

#[device]
impl Softmax {
    pub fn new() -> Softmax {
        // The least number, and not an infinity, so that a row with no key yet makes no NaN.
        Softmax { bases: [scalar(f32::MIN); 2], totals: [scalar(0.0); 2] }
    }

    /// Turns `scores` into weights, and gives the factors that rescale the accumulator to match.
    ///
    /// # Safety
    /// The whole warp must reach it.
    pub unsafe fn weigh(&mut self, scores: &mut [Scalar<f32>], scale: Scalar<f32>) -> Factors {
        let (maxima, old) = (fold_rows(scores, Scalar::max), self.bases);
        let raised = [0, 1].map(|row| {
            Exponent::new(old[row], scale).raised(quad_reduce(maxima[row], Scalar::max))
        });
        self.bases = raised.map(|(exponent, _)| exponent.base);
        for (at, score) in scores.iter_mut().enumerate() {
            *score = exp2(raised[row_of(at)].0.of(*score));
        }
        let decay = raised.map(|(_, decay)| exp2(decay));
        let added = fold_rows(scores, |a, b| a + b);
        self.totals = [0, 1].map(|row| self.totals[row].mul_add(decay[row], added[row]));
        Factors(decay)
    }

    /// What makes each row's weights add up to 1, and the logarithm of what they added up to.
    ///
    /// # Safety
    /// The whole warp must reach it.
    pub unsafe fn finish(self, scale: Scalar<f32>) -> (Factors, [Scalar<f32>; 2]) {
        let totals = self.totals.map(|part| quad_reduce(part, |a, b| a + b));
        let factors =
            totals.map(|total| total.eq(0.0).select(0.0, ptx!("rcp.approx.ftz.f32", total)));
        let lse = [0, 1].map(|row| {
            Exponent::new(self.bases[row], scale).log_sum_exp(ptx!("lg2.approx.f32", totals[row]))
        });
        (Factors(factors), lse)
    }
}

#[device]
impl Factors {
    pub fn apply(&self, acc: &mut [Scalar<f32>]) {
        for (at, sum) in acc.iter_mut().enumerate() {
            *sum *= self.0[row_of(at)];
        }
    }

    /// Skips the work in a warp whose factors are all 1.
    ///
    /// # Safety
    /// The whole warp must reach it.
    pub unsafe fn apply_if_needed(&self, acc: &mut [Scalar<f32>]) {
        if warp_any((self.0[0] != 1.0) | (self.0[1] != 1.0)) {
            self.apply(acc);
        }
    }
}
