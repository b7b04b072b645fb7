//! The portable version. It computes the transposed product, since only the left operand of the tensor
//! cores can come from registers.

use warptile::prelude::*;
use warptile::{Launch, Result};

use crate::Half;

/// `L` is `i8`, or `u8` for pairs of 4-bit levels. A group is `steps` of `depth`.
#[kernel]
fn multiply<T: Half, L: Int, U: Float>(
    y: &mut OutTile<U>,
    x: &View<T>,
    levels: &View<L>,
    scales: &View<T>,
    (depth, steps): (usize, i32),
) {
    let ([outputs, tokens], [i, j]) = (y.shape(), y.index());
    let (x, scales) = (x.tiles([tokens, depth]), scales.tiles([outputs, 1]).tma(false));
    let mut acc = Tile::<f32>::zeros([outputs, tokens]);
    for k in 0..x.count(1) {
        let levels: Tile<T> = if L::SIGNED {
            levels.tiles([outputs, depth]).load([i, k]).cast()
        } else {
            let pairs = levels.tiles([outputs, depth / 2]).load([i, k]).cast::<i32>();
            let halves = pairs.reshape([outputs, depth / 2, 1]) >> (Tile::<i32>::iota(2) * 4);
            ((halves & 15) - 8).reshape([outputs, depth]).cast()
        };
        acc = mma(levels * scales.load([i, k / steps]), x.load([j, k]).transpose(), acc);
    }
    y.tma(false).store(acc.cast());
}

/// `group` is a multiple of 32.
pub fn launch<T: Half, L: Int, U: Float>(
    y: &mut Tensor<U>,
    x: &Tensor<T>,
    levels: &Tensor<L>,
    scales: &Tensor<T>,
    group: usize,
) -> Result<Launch> {
    let (tokens, depth) =
        (x.shape()[0].next_power_of_two().clamp(16, 128), 1 << group.trailing_zeros().min(7));
    let tiles = y.transpose()?.partition([if tokens > 16 { 128 } else { 64 }, tokens]);
    Ok(multiply(tiles.grouped(8), x, levels, scales, (depth, (group / depth) as i32)))
}
