//! The greatest few elements of each row, passing over NaNs. `Tile::top_k` would rank those first.

use warptile::prelude::*;

/// Fills each row of `values` with the greatest of that row of `x`, in order, and `places` with
/// their columns. Of equal elements the first wins. A row must have enough that are not NaN.
///
/// A tile spans a row of the outputs, and `width` a row of `x`.
#[kernel]
pub fn top_k<T: Float>(
    values: &mut OutTile<T>,
    places: &mut OutTile<i32>,
    x: &View<T>,
    width: usize,
) {
    let [rows, slots] = values.shape();
    let [i, _] = values.index();
    assert!(values.size(1) <= slots as i32 && x.size(1) <= width as i32, "a row is too wide");
    // Any number beats a NaN, so that stands for what is outside or taken.
    let mut left = x.tiles([rows, width]).padding(Padding::Nan).load([i, 0]);
    let (mut best, mut found) = (Tile::zeros([rows, slots]), Tile::zeros([rows, slots]));
    for rank in 0..values.size(1) {
        let (slot, top) = (Tile::<i32>::iota(slots) == rank, left.reduce_max(1));
        let place = (left == top).select(Tile::iota(width), i32::MAX).reduce_min(1);
        best = slot.select(top, best);
        found = slot.select(place, found);
        left = (Tile::<i32>::iota(width) == place).select(T::from_f64(f64::NAN), left);
    }
    values.store(best);
    places.store(found);
}
