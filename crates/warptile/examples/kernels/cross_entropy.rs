//! Cross-entropy and its gradient, in place, for rows of any length.

use warptile::prelude::*;

/// Stores each row's loss, and replaces its logits with their gradient.
///
/// A block owns whole rows: pass `logits.partition([rows, width]).whole(1)`.
#[kernel]
pub fn cross_entropy<T: Float>(
    loss: &mut OutTile<f32>,
    logits: &mut OutTile<T>,
    labels: &View<i32>,
) {
    let [rows, width] = logits.shape();
    let labels = labels.load_like(loss).reshape([rows, 1]);
    let is_label = |j: Scalar<i32>| j * width as i32 + Tile::iota(width) == labels;
    let mut top = Tile::full([rows, 1], f32::MIN);
    let (mut total, mut picked) = (Tile::zeros([rows, 1]), Tile::zeros([rows, 1]));
    for j in 0..logits.count(1) {
        let x = logits.padding(Padding::NegInf).tile([0, j]).load() as f32;
        let new_top = top.max(x.reduce_max(1));
        total = total * (top - new_top).exp() + (x - new_top).exp().sum(1);
        picked += is_label(j).select(x, 0.0).sum(1);
        top = new_top;
    }
    let log_total = top + total.ln();
    for j in 0..logits.count(1) {
        let mut tile = logits.tile([0, j]);
        let probabilities = (tile.load() as f32 - log_total).exp();
        tile.store((probabilities - is_label(j).cast::<f32>()).cast());
    }
    loss.store((log_total - picked).reshape([rows]));
}
