//! The portable version.

use warptile::Launch;
use warptile::prelude::*;

#[kernel]
fn gemm<T: MmaInto<f32>, U: Element>(
    c: &mut OutTile<U>,
    a: &View<T>,
    b: &View<T>,
    depth: usize,
    epilogue: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    let ([rows, columns], [i, j]) = (c.shape(), c.index());
    let (a, b) = (a.tiles([rows, depth]), b.tiles([depth, columns]));
    let mut sums = Tile::<f32>::zeros([rows, columns]);
    for k in 0..a.count(1) {
        sums = mma(a.load([i, k]), b.load([k, j]), sums);
    }
    c.store(epilogue(sums).cast::<U>());
}

pub fn launch<T: MmaInto<f32>, U: Element>(
    c: &mut Tensor<U>,
    [a, b]: [&Tensor<T>; 2],
    epilogue: impl Fn(Tile<f32>) -> Tile<f32> + 'static,
) -> Launch {
    let tile = [0, 1].map(|axis| c.shape()[axis].next_power_of_two().clamp(16, 128));
    let depth = 128 / T::TYPE.bytes();
    // A long product makes up for the time that one large block spends starting and ending.
    if a.shape()[1] >= 4096 && c.len() >= 1 << 24 && c.shape().iter().all(|size| *size >= 256) {
        return gemm(c.partition([128, 256]).grouped(8), a, b, depth, epilogue)
            .occupancy(1)
            .worker_warps(8);
    }
    gemm(c.partition(tile).grouped(8), a, b, depth, epilogue).occupancy(2)
}
