//! Softmax along the rows of a matrix.

use warptile::prelude::*;

/// `y = softmax(x)`, row by row. A tile must be at least as wide as a row.
#[kernel]
pub fn softmax<T: Float>(y: &mut OutTile<T>, x: &View<T>) {
    let [rows, width] = y.shape();
    assert!(x.size(1) <= width as i32, "a row is wider than the tile");
    // Past the end of a row, negative infinity adds nothing to the maximum or to the sum.
    let tiles = x.tiles([rows, width]).padding(Padding::NegInf);
    let x = tiles.load(y.index::<2>()) as f32;
    let weights = (x - x.reduce_max(1)).exp();
    y.store((weights * weights.sum(1).recip()).cast());
}
