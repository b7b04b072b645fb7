//! Choosing each row's next token.
//!
//! With Gumbel noise added to the logits, their argmax is a draw from their softmax. Top-k and top-p
//! allow the tokens above some threshold, so if that argmax is not allowed, nor is any token that is
//! no likelier, and the search goes on among the rest. It takes a few rounds, and needs no sort.

use warptile::prelude::*;

use crate::error::Check;
use crate::numbers::exp;
use crate::{Order, Result};

/// The most logits that a block looks at in one step.
const WIDEST: usize = 4096;

/// How a token is chosen from logits. The default draws from their softmax.
///
/// Both limits are measured on the whole distribution, after the temperature. Tokens with equal logits
/// are allowed or refused together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    /// What the logits are divided by. With 0, the first greatest one is chosen.
    pub temperature: f32,
    /// A token is allowed only if fewer than this many are likelier.
    pub top_k: Option<u32>,
    /// A token is allowed only if the likelier ones have less than this probability together.
    pub top_p: Option<f32>,
}

impl Default for Sampler {
    fn default() -> Sampler {
        Sampler { temperature: 1.0, ..Sampler::GREEDY }
    }
}

impl Sampler {
    /// It always chooses the likeliest token.
    pub const GREEDY: Sampler = Sampler { temperature: 0.0, top_k: None, top_p: None };

    /// Writes a token for each row of `logits`, of shape `[rows, vocabulary]`, to `tokens`.
    ///
    /// A row's draw depends only on its logits and its element of `seeds`, so change those at each step.
    /// A logit of NaN or negative infinity is never chosen, and a row with no other gives token 0.
    pub fn run<T: Float>(
        self,
        tokens: &mut Tensor<i32>,
        logits: &Tensor<T>,
        seeds: &Tensor<u64>,
        order: Order,
    ) -> Result<()> {
        let (check, Sampler { temperature, top_k, top_p }) = (Check("Sampler"), self);
        let [rows, vocabulary] = check.sizes("logits", logits, ["rows", "vocabulary"])?;
        check.shape("tokens", tokens, &[rows])?;
        check.shape("seeds", seeds, &[rows])?;
        check.that(
            (0.0..f32::INFINITY).contains(&temperature),
            "temperature",
            "a finite value of 0 or more",
            temperature,
        )?;
        check.that(top_k != Some(0), "top_k", "a value of 1 or more", 0)?;
        let mass = top_p.unwrap_or(1.0);
        check.that(mass > 0.0 && mass <= 1.0, "top_p", "a value above 0 and up to 1", mass)?;

        let coldness = (temperature > 0.0).then(|| temperature.recip().min(f32::MAX));
        let limits = (top_k.is_some() || mass < 1.0)
            .then(|| (top_k.unwrap_or(u32::MAX), if mass < 1.0 { mass } else { f32::INFINITY }));
        let width = vocabulary.next_power_of_two().min(WIDEST);
        let launch = sample(tokens.partition([1]), logits, seeds, coldness, limits, (width, order));
        order.queue(launch, &[], logits.device())
    }
}

/// SplitMix64's finaliser.
fn mix(bits: Tile<u64>) -> Tile<u64> {
    let bits = (bits ^ (bits >> 30)) * 0xbf58_476d_1ce4_e5b9;
    let bits = (bits ^ (bits >> 27)) * 0x94d0_49bb_1331_11eb;
    bits ^ (bits >> 31)
}

fn gumbel(seed: Scalar<u64>, tokens: Tile<i32>) -> Tile<f32> {
    let bits = mix(seed + (tokens.cast::<u64>() + 1) * 0x9e37_79b9_7f4a_7c15);
    // Near 0, where the rare tokens win, an exponential variable is this uniform one itself.
    let uniform = (((bits >> 32).cast::<f32>() + 0.5) / 2f32.powi(32)).min(1.0 - f32::EPSILON);
    -uniform.lt(1e-3).select(uniform + uniform * uniform * 0.5, -(1.0 - uniform).ln()).ln()
}

/// One row of logits, in tiles.
struct Row<T> {
    logits: View<T>,
    row: Scalar<i32>,
    width: usize,
}

#[device]
impl<T: Float> Row<T> {
    /// Folds each tile of logits, with its tokens, into `state`.
    fn fold<S: Staged + Copy>(
        &self,
        mut state: S,
        step: impl Fn(S, Tile<f32>, Tile<i32>) -> S + Sync,
    ) -> S {
        let tiles = self.logits.tiles([1, self.width]).padding(Padding::NegInf);
        for j in 0..tiles.count(1) {
            let logits = tiles.load([self.row, j]).reshape([self.width]).cast::<f32>();
            state = step(state, logits, j * self.width as i32 + Tile::iota(self.width));
        }
        state
    }

    /// The first token with the greatest `key`, among those whose logits are above `floor`.
    fn best(
        &self,
        floor: Scalar<f32>,
        key: impl Fn(Tile<f32>, Tile<i32>) -> Tile<f32> + Sync,
    ) -> Scalar<i32> {
        let none = (Tile::full([self.width], f32::NEG_INFINITY), Tile::<i32>::zeros([self.width]));
        let (keys, tokens) = self.fold(none, |(keys, places), logits, tokens| {
            let key = key(logits, tokens);
            let is_better = (logits > floor) & (key > keys);
            (is_better.select(key, keys), is_better.select(tokens, places))
        });
        (keys == keys.reduce_max(0)).select(tokens, i32::MAX).reduce_min(0).reshape([])
    }

    fn logit(&self, token: Scalar<i32>) -> Scalar<f32> {
        self.logits.gather([self.row, token]).cast()
    }

    /// How many tokens have logits above `floor`, and the sum of their weights.
    fn above(
        &self,
        floor: Scalar<f32>,
        weigh: impl Fn(Tile<f32>) -> Tile<f32> + Sync,
    ) -> (Scalar<u32>, Scalar<f32>) {
        let none = (Tile::<u32>::zeros([self.width]), Tile::<f32>::zeros([self.width]));
        let (counts, masses) = self.fold(none, |(counts, masses), logits, _| {
            let is_above = logits > floor;
            (counts + is_above as u32, masses + is_above.select(weigh(logits), 0.0))
        });
        (counts.sum(0).reshape([]), masses.sum(0).reshape([]))
    }
}

/// `coldness` is one over the temperature, and `limits` are top-k and top-p.
#[kernel]
fn sample<T: Float>(
    tokens: &mut OutTile<i32>,
    logits: &View<T>,
    seeds: &View<u64>,
    coldness: Option<Scalar<f32>>,
    limits: Option<(Scalar<u32>, Scalar<f32>)>,
    (width, order): (usize, Order),
) {
    order.begin();
    order.wait();
    let ([number], lowest) = (tokens.index(), scalar(f32::NEG_INFINITY));
    let row = Row { logits: *logits, row: number, width };
    let mut token = row.best(lowest, |logits, _| logits);
    if let Some(coldness) = coldness {
        let (greatest, seed) = (row.logit(token), mix(seeds.gather([number])));
        // The select keeps an infinite logit from making a NaN.
        let exponent =
            |logits: Tile<f32>| (logits == greatest).select(0.0, (logits - greatest) * coldness);
        let draw =
            |floor| row.best(floor, |logits, tokens| exponent(logits) + gumbel(seed, tokens));
        token = draw(lowest);
        if let Some((top_k, top_p)) = limits {
            let (_, total) = row.above(lowest, |logits| exp(exponent(logits)));
            loop {
                let floor = row.logit(token);
                let (count, mass) = row.above(floor, |logits| exp(exponent(logits)));
                if (count == 0) | ((count < top_k) & (mass < top_p * total)) {
                    break;
                }
                token = draw(floor);
            }
        }
    }
    tokens.store(token);
}
