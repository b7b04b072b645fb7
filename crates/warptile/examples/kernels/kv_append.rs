//! Appending keys and values to a cache, at slots that are in device memory.

use warptile::prelude::*;
use warptile::raw;

/// Copies each token's key and value to its slot. A slot outside the cache, such as -1, is skipped.
///
/// The two caches may interleave in one allocation. The grid has a block for each token.
#[kernel]
pub fn kv_append<T: Element>(
    caches: [Scatter<T>; 2],
    rows: [View<T>; 2],
    slots: &View<i32>,
    width: usize,
) {
    let [token, _, _] = raw::block_id();
    let slot = slots.gather_or([token], -1);
    for (cache, rows) in caches.into_iter().zip(rows) {
        let (mut cache, rows) = (cache, rows.tiles([1, width]));
        for j in 0..rows.count(1) {
            cache.store_tile([slot, j], rows.load([token, j]));
        }
    }
}
