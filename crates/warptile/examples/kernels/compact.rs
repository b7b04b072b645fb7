//! Stream compaction, which keeps the order of the elements.

use warptile::prelude::*;

/// Packs the positive elements of each row of `x` at the start of that row of `kept`, and counts them.
#[kernel]
pub fn compact<T: Number>(
    counts: &mut OutTile<i32>,
    kept: &mut Scatter<T>,
    x: &View<T>,
    width: usize,
) {
    let ([rows], [i]) = (counts.shape(), counts.index());
    let own_rows = (i * rows as i32 + Tile::iota(rows)).reshape([rows, 1]);
    let (tiles, mut count) = (x.tiles([rows, width]), Tile::zeros([rows, 1]));
    for j in 0..tiles.count(1) {
        let values = tiles.load([i, j]);
        let is_kept = values > T::default();
        let places = count + (is_kept as i32).cumsum(1) - 1;
        kept.store([own_rows, is_kept.select(places, -1)], values);
        count += (is_kept as i32).sum(1);
    }
    counts.store(count.reshape([rows]));
}
