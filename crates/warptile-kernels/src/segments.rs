//! Rows that are packed one segment after another, such as sequences or the tokens of experts.
//!
//! A vector of offsets describes them: segment `s` is the rows from `offsets[s]` to `offsets[s + 1]`.

use warptile::prelude::*;

/// For each of `rows`, the places in `offsets` of its segment's start and end, by a binary search.
/// The two are equal for a row that is in no segment.
#[device]
pub fn segment_of(offsets: &View<i32>, rows: Tile<i32>) -> [Tile<i32>; 2] {
    let (length, mut passed) = (offsets.size(0), Tile::<i32>::zeros(rows.dims()));
    let mut step = length;
    while step > 0 {
        // Halving rounds up, so that the steps can add up to any count.
        let stride = (step + 1) / 2;
        let next = passed + stride;
        passed = ((next <= length) & (offsets.gather([next - 1]) <= rows)).select(next, passed);
        step -= stride;
    }
    [(passed - 1).max(0), passed.min(length - 1)]
}
