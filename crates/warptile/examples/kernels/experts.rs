//! The matrix product of a mixture of experts.

use warptile::prelude::*;

/// `y[r] = x[tokens[r]] * weights[e]`, where `experts` has an `e` for each tile of rows.
///
/// So `tokens` is sorted by expert, and each expert's run is filled to whole tiles with -1. Those
/// rows give zero, as does any other token or expert that does not exist.
#[kernel]
pub fn expert_gemm<T: MmaInto<f32>, U: Element>(
    y: &mut OutTile<U>,
    x: &View<T>,
    weights: &View<T>,
    tokens: &View<i32>,
    experts: &View<i32>,
    bk: usize,
) {
    let [bm, bn] = y.shape();
    let [i, j] = y.index();
    let rows = tokens.tiles([bm]).load([i]).reshape([bm, 1]);
    let expert = experts.gather([i]);
    let weights = weights.tiles([1, bk, bn]);
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..weights.count(1) {
        let columns = k * bk as i32 + Tile::iota(bk);
        acc = mma(x.gather([rows, columns]), weights.load([expert, k, j]).reshape([bk, bn]), acc);
    }
    y.store(acc.cast());
}
