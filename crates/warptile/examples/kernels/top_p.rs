//! Nucleus sampling.

use warptile::prelude::*;

/// Draws a token for each row of `logits`: from its `k` likeliest, and of those from the fewest that
/// have a share `p` of their probability. `width` spans a row.
#[kernel]
pub fn top_p(
    tokens: &mut OutTile<i32>,
    logits: &View<f32>,
    (p, seed): (Scalar<f32>, Scalar<u64>),
    [width, k]: [usize; 2],
) {
    let ([rows], [i]) = (tokens.shape(), tokens.index());
    assert!(logits.size(1) <= width as i32, "a row is too wide");
    let (best, places) =
        logits.tiles([rows, width]).padding(Padding::NegInf).load([i, 0]).top_k(1, k);
    let weights = (best - best.reduce_max(1)).exp();
    let before = weights.cumsum(1) - weights;
    let is_kept = (before < p * weights.sum(1)) & (weights > 0.0);
    let draw = Philox::new(seed).uniform(i * rows as i32 + Tile::iota(rows)).reshape([rows, 1]);
    let is_reached = is_kept & (before <= draw * is_kept.select(weights, 0.0).sum(1));
    let rank = is_reached.select(Tile::<i32>::iota(k), 0).reduce_max(1);
    tokens.store((Tile::iota(k) == rank).select(places, 0).sum(1).reshape([rows]));
}
