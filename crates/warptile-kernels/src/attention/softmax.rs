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
fn fold_rows<T: Element>(
    values: &[Scalar<T>],
    combine: fn(Scalar<T>, Scalar<T>) -> Scalar<T>,
) -> [Scalar<T>; 2] {
    let [a, b, c, d] = values
        .as_chunks::<4>()
        .0
        .iter()
        .copied()
        .reduce(|so_far, next| [0, 1, 2, 3].map(|at| combine(so_far[at], next[at])))
        .expect("there are scores");
    [combine(a, b), combine(c, d)]
}

/// For each row, the greatest of 0 and this thread's scores. Positive floats are ordered as their bits
/// are, and Hopper takes the greatest of three integers in one instruction.
fn upper_bounds(scores: &[Scalar<f32>]) -> [Scalar<f32>; 2] {
    let bits = Vec::from_iter(scores.iter().map(|score| score.bitcast::<i32>()));
    fold_rows(&bits, Scalar::max).map(|greatest| greatest.max(0).bitcast())
}

/// # Safety
/// The whole warp must reach it.
unsafe fn quad_reduce(
    value: Scalar<f32>,
    combine: fn(Scalar<f32>, Scalar<f32>) -> Scalar<f32>,
) -> Scalar<f32> {
    [1, 2].into_iter().fold(value, |value, mask| combine(value, shuffle_xor(value, mask)))
}

/// Turns `scores` into weights, and gives this thread's part of each row's sum.
fn weights(scores: &mut [Scalar<f32>], exponents: [Exponent; 2]) -> [Scalar<f32>; 2] {
    for (at, score) in scores.iter_mut().enumerate() {
        *score = exp2(exponents[row_of(at)].of(*score));
    }
    fold_rows(scores, |a, b| a + b)
}

#[derive(Clone, Copy, Staged)]
pub struct Softmax {
    exponents: [Exponent; 2],
    /// This thread's part of the sum of the weights.
    totals: [Scalar<f32>; 2],
}

/// What to multiply each row of the accumulator by.
#[derive(Clone, Copy, Staged)]
pub struct Factors([Scalar<f32>; 2]);

#[device]
impl Softmax {
    /// Turns the first step's `scores` into weights.
    ///
    /// # Safety
    /// The whole warp must reach it.
    pub unsafe fn start(scores: &mut [Scalar<f32>], scale: Scalar<f32>) -> Softmax {
        // The least number, and not an infinity, so that a row with no key yet makes no NaN.
        let bases =
            fold_rows(scores, Scalar::max).map(|it| quad_reduce(it, Scalar::max).max(f32::MIN));
        let exponents = bases.map(|base| Exponent::new(base, scale));
        Softmax { exponents, totals: weights(scores, exponents) }
    }

    /// Turns a later step's `scores` into weights. It gives whether the warp must rescale its
    /// accumulator to match, which is rare, and the factors for that.
    ///
    /// # Safety
    /// The whole warp must reach it.
    pub unsafe fn weigh(
        &mut self,
        scores: &mut [Scalar<f32>],
        scale: Scalar<f32>,
    ) -> (Scalar<bool>, Factors) {
        let (bounds, mut decay) = (upper_bounds(scores), Factors([scalar(1.0); 2]));
        let [first, second] = [0, 1].map(|row| self.exponents[row].is_passed_by(bounds[row]));
        let is_passed = warp_any(first | second);
        if is_passed {
            let maxima = fold_rows(scores, Scalar::max).map(|it| quad_reduce(it, Scalar::max));
            let raised = [0, 1].map(|row| self.exponents[row].raised(maxima[row], scale, true));
            decay = Factors(raised.map(|(_, decay)| exp2(decay)));
            self.exponents = raised.map(|(exponent, _)| exponent);
            self.totals = [0, 1].map(|row| self.totals[row] * decay.0[row]);
        }
        let added = weights(scores, self.exponents);
        self.totals = [0, 1].map(|row| self.totals[row] + added[row]);
        (is_passed, decay)
    }

    /// What makes each row's weights add up to 1, and the logarithm of what they added up to.
    ///
    /// # Safety
    /// The whole warp must reach it.
    pub unsafe fn finish(self, scale: Scalar<f32>) -> (Factors, [Scalar<f32>; 2]) {
        let totals = self.totals.map(|part| quad_reduce(part, |a, b| a + b));
        let factors =
            totals.map(|total| total.eq(0.0).select(0.0, ptx!("rcp.approx.ftz.f32", total)));
        let lse = [0, 1]
            .map(|row| self.exponents[row].log_sum_exp(ptx!("lg2.approx.f32", totals[row]), scale));
        (Factors(factors), lse)
    }
}

impl Factors {
    pub fn apply(&self, acc: &mut [Scalar<f32>]) {
        for (at, sum) in acc.iter_mut().enumerate() {
            *sum *= self.0[row_of(at)];
        }
    }
}
