//! The gradients of layer normalisation.

use warptile::prelude::*;

/// For `y = (x - mean) / deviation * gamma + beta` along rows, stores `dx` and adds to `dgamma` and
/// `dbeta`. A tile must be at least as wide as a row.
#[kernel]
pub fn layer_norm_backward<T: Float>(
    dx: &mut OutTile<T>,
    dgamma: &mut Accumulator<f32>,
    dbeta: &mut Accumulator<f32>,
    dy: &View<T>,
    x: &View<T>,
    gamma: &View<T>,
    epsilon: Scalar<f32>,
) {
    let [_, width] = dx.shape();
    assert!(dx.size(1) <= width as i32, "a row is wider than the tile");
    let (inside, length) = (dx.is_inside(), dx.size(1) as f32);
    let mean = |tile: Tile<f32>| inside.select(tile, 0.0).sum(1) / length;
    let (dy, x) = (dy.load_like(dx) as f32, x.load_like(dx) as f32);

    let centred = x - mean(x);
    let scale = (mean(centred * centred) + epsilon).rsqrt();
    let normal = inside.select(centred * scale, 0.0);
    let weighted = dy * gamma.tiles([width]).load([0]) as f32;
    dx.store(((weighted - mean(weighted) - normal * mean(normal * weighted)) * scale).cast());

    // Every block has some of the rows, and so a part of each column's sum.
    let columns = Tile::<i32>::iota(width);
    dgamma.add([columns], (dy * normal).sum(0));
    dbeta.add([columns], dy.sum(0));
}
