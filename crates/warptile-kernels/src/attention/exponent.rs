//! How an online softmax turns a row's scores into the exponents of its weights.

use std::f32::consts::LN_2;

use warptile::prelude::*;

/// How far, in powers of 2, a score may pass its row's base before the base follows it. The weights
/// then stay far within the range of `f16`, and most steps rescale nothing.
const SLACK: f32 = 8.0;

/// From this scaled size on, a score's neighbour among the `f32`s weighs under 2^-16 of it. Below it,
/// rounding a scaled score changes it by at most [`SLACK`].
const HUGE: f32 = (1 << 28) as f32;

/// Gives the base-2 logarithm of each weight in a row, in one fused multiply-add.
///
/// The offset is rounded, so all of the row's weights share a small factor, which cancels.
#[derive(Clone, Copy)]
pub struct Exponent {
    /// The score whose weight is about 1.
    pub base: Tile<f32>,
    scale: Scalar<f32>,
    factor: Tile<f32>,
    offset: Tile<f32>,
}

impl Exponent {
    pub fn new(base: Tile<f32>, scale: Scalar<f32>) -> Exponent {
        // A huge offset's rounding error would overflow the weights. But then only scores that equal
        // the base count, so any large factor will do. This power of 2 takes the base exactly to about 2^30.
        let bits: u32 = (2 * 127 + 30) << 23;
        let exact = (bits - (base.bitcast::<u32>() & 0x7f80_0000)).min(0x7f00_0000).bitcast();
        let factor = (base * scale).abs().lt(HUGE).select(scale, exact);
        Exponent { base, scale, factor, offset: base * factor }
    }

    pub fn of(self, score: Tile<f32>) -> Tile<f32> {
        score.mul_add(self.factor, -self.offset)
    }

    /// The one that also suits scores up to `greatest`, and the exponent that rescales the old
    /// weights to match it.
    pub fn raised(self, greatest: Tile<f32>) -> (Exponent, Tile<f32>) {
        let base = self.of(greatest).gt(SLACK).select(greatest, self.base);
        let raised = Exponent::new(base, self.scale);
        (raised, raised.of(self.base) - self.of(self.base))
    }

    /// The row's log-sum-exp, given the base-2 logarithm of its sum of weights.
    pub fn log_sum_exp(self, total: Tile<f32>) -> Tile<f32> {
        self.base.mul_add(self.scale * LN_2, (total - self.of(self.base)) * LN_2)
    }
}
