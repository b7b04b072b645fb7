//! A two-dimensional convolution, as an implicit GEMM.

use warptile::prelude::*;

/// Convolves `x`, of shape `[height, width, inputs]`, with `weights`, of shape
/// `[taps, taps, inputs, outputs]`. It pads with zeros, so `y` is as high and as wide as `x`.
///
/// A tile of `y` is `[1, pixels, outputs]`, and `depth` is the step along the input channels.
#[kernel]
pub fn convolution<T: Float + MmaInto<f32>>(
    y: &mut OutTile<T>,
    x: &View<T>,
    weights: &View<T>,
    depth: usize,
) {
    let ([_, pixels, outputs], [row, i, j]) = (y.shape(), y.index());
    let (patches, filters) = (x.tiles([1, pixels, depth]), weights.tiles([1, 1, depth, outputs]));
    let (top, left) = (row - weights.size(0) / 2, i * pixels as i32 - weights.size(1) / 2);
    let mut acc = Tile::<f32>::zeros([pixels, outputs]);
    for [dy, dx, k] in loop_grid([weights.size(0), weights.size(1), filters.count(2)]) {
        let patch = patches.load_at([top + dy, left + dx, k * depth as i32]);
        let filter = filters.load([dy, dx, k, j]);
        acc = mma(patch.reshape([pixels, depth]), filter.reshape([depth, outputs]), acc);
    }
    y.store(acc.cast::<T>().reshape([1, pixels, outputs]));
}
