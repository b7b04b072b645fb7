//! How an online softmax turns a row's scores into the exponents of its weights.

use std::f32::consts::LN_2;

use warptile::prelude::*;

/// How far, in powers of 2, a score may pass its row's base before the base follows it. The weights
/// then stay far within the range of `f16`, and most steps rescale nothing.
const SLACK: f32 = 8.0;

/// The power of 2 that a scaled base stays under twice of. Rounding it then changes it by at most
/// [`SLACK`], and a score's neighbour among the `f32`s already weighs next to nothing.
const HUGE: u32 = 27;

/// Gives the base-2 logarithm of each weight in a row, in one fused multiply-add.
///
/// The offset is rounded, so all of the row's weights share a small factor, which cancels.
#[derive(Clone, Copy, Staged)]
pub struct Exponent {
    /// The score whose weight is about 1.
    base: Tile<f32>,
    factor: Tile<f32>,
    offset: Tile<f32>,
    /// The logarithm of the base's own weight, which rounding the offset leaves.
    residue: Tile<f32>,
}

impl Exponent {
    pub fn new(base: Tile<f32>, scale: Scalar<f32>) -> Exponent {
        // A larger offset's rounding error would overflow the weights. But then only scores that equal
        // the base count, so a smaller factor will do. This power of 2 takes the base exactly to that size.
        let bits = (2 * 127 + HUGE) << 23;
        let most = (bits - (base.bitcast::<u32>() & 0x7f80_0000)).min(0x7f00_0000);
        let factor = most.bitcast::<f32>().min(scale);
        let offset = base * factor;
        Exponent { base, factor, offset, residue: base.mul_add(factor, -offset) }
    }

    /// That of a row with no score yet. Its base is the least number, since an infinity would make a NaN.
    pub fn least(rows: usize) -> Exponent {
        let factor = 2f32.powi(HUGE as i32 - 127);
        let [base, factor, offset, residue] =
            [f32::MIN, factor, f32::MIN * factor, 0.0].map(|it| Tile::full([rows, 1], it));
        Exponent { base, factor, offset, residue }
    }

    pub fn of(self, score: Tile<f32>) -> Tile<f32> {
        score.mul_add(self.factor, -self.offset)
    }

    /// Whether the base must follow a row that has this score.
    pub fn is_passed_by(self, score: Tile<f32>) -> Tile<bool> {
        self.of(score).gt(SLACK)
    }

    /// The one that also suits scores up to `greatest`, and the exponent that rescales the old
    /// weights to match it. If it `is_lazy`, the base stays until it [is passed](Self::is_passed_by).
    pub fn raised(
        self,
        greatest: Tile<f32>,
        scale: Scalar<f32>,
        is_lazy: bool,
    ) -> (Exponent, Tile<f32>) {
        let base = match is_lazy {
            true => self.is_passed_by(greatest).select(greatest, self.base),
            false => self.base.max(greatest),
        };
        let raised = Exponent::new(base, scale);
        (raised, (self.base - base).mul_add(raised.factor, raised.residue - self.residue))
    }

    /// The row's log-sum-exp, given the base-2 logarithm of its sum of weights.
    pub fn log_sum_exp(self, total: Tile<f32>, scale: Scalar<f32>) -> Tile<f32> {
        self.base.mul_add(scale * LN_2, (total - self.residue) * LN_2)
    }
}
