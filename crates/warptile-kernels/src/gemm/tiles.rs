//! The portable version.

use warptile::prelude::*;
use warptile::{Launch, raw};

#[kernel]
fn gemm<T: MmaInto<f32>, U: Element>(
    c: &mut OutTile<U>,
    a: &View<T>,
    b: &View<T>,
    (depth, is_fast): (usize, bool),
    epilogue: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    let ([rows, columns], [i, j]) = (c.shape(), c.index());
    let (a, b) = (a.tiles([rows, depth]), b.tiles([depth, columns]));
    let mut acc = Tile::<f32>::zeros([rows, columns]);
    for k in 0..a.count(1) {
        acc = raw::mmaf(a.load([i, k]), b.load([k, j]), acc, is_fast);
    }
    c.store(epilogue(acc).cast::<U>());
}

pub fn launch<T: MmaInto<f32>, U: Element>(
    c: &mut Tensor<U>,
    [a, b]: [&Tensor<T>; 2],
    is_fast: bool,
    epilogue: impl Fn(Tile<f32>) -> Tile<f32> + 'static,
) -> Launch {
    let tile = [0, 1].map(|axis| c.shape()[axis].next_power_of_two().clamp(16, 128));
    let steps = (128 / T::TYPE.bytes(), is_fast);
    // With one large block on a multiprocessor, nothing hides its prologue and epilogue. A long K repays that.
    if a.shape()[1] >= 4096 && c.len() >= 1 << 24 && c.shape().iter().all(|size| *size >= 256) {
        return gemm(c.partition([128, 256]).grouped(8), a, b, steps, epilogue)
            .occupancy(1)
            .worker_warps(8);
    }
    gemm(c.partition(tile).grouped(8), a, b, steps, epilogue).occupancy(2)
}
