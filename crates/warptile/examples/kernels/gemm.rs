//! Matrix multiplication with a fused epilogue.

use warptile::prelude::*;

/// `c = epilogue(a * b)`, summed in `f32`, `bk` columns of `a` at a time.
#[kernel]
pub fn gemm<T: MmaInto<f32>, U: Element>(
    c: &mut OutTile<U>,
    a: &View<T>,
    b: &View<T>,
    bk: usize,
    epilogue: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    let [bm, bn] = c.shape();
    let [i, j] = c.index();
    let (a, b) = (a.tiles([bm, bk]), b.tiles([bk, bn]));
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..a.count(1) {
        acc = mma(a.load([i, k]), b.load([k, j]), acc);
    }
    c.store(epilogue(acc).cast::<U>());
}
