//! The grouped product of a mixture of experts.

use warptile::prelude::*;

use super::GemmElement;
use super::tiles::{STEP_BYTES, tile_for};
use crate::Result;
use crate::error::Check;
use crate::segments::segment_of;

/// A tile that holds the rows of several groups is multiplied once for each.
#[kernel]
fn multiply_groups<T: GemmElement, U: Element>(
    c: &mut OutTile<U>,
    a: &View<T>,
    b: &View<T>,
    offsets: &View<i32>,
) {
    let ([rows, columns], [i, j], depth) = (c.shape(), c.index(), STEP_BYTES / T::TYPE.bytes());
    let (a, b) = (a.tiles([rows, depth]), b.tiles([1, depth, columns]));
    let top = i * rows as i32;
    let ([first, _], [_, end]) =
        (segment_of(offsets, top), segment_of(offsets, top + (rows as i32 - 1)));
    let (places, mut result) =
        (top + Tile::iota(rows).reshape([rows, 1]), Tile::<U>::zeros([rows, columns]));
    // Capped by the count of tiles, the index needs no guard.
    for group in first as u32..(end as u32).min(b.count(0) as u32) {
        let [start, stop] = [group, group + 1].map(|at| offsets.gather([at]));
        let mut acc = Tile::<f32>::zeros([rows, columns]);
        for k in 0..start.lt(stop).select(u32::MAX, 0).min(a.count(1) as u32) {
            acc = mma(a.load((i, k)), b.load((group, k, j)).reshape([depth, columns]), acc);
        }
        result = ((places >= start) & (places < stop)).select(acc.cast(), result);
    }
    c.store(result);
}

/// Multiplies each group of the rows of `a` by a matrix of its own, with sums in `f32`.
///
/// `a` has shape `[m, k]`, `b` has shape `[groups, k, n]` and `c` has shape `[m, n]`. `offsets` has
/// `groups + 1` ascending elements: group `g` is the rows from `offsets[g]` to `offsets[g + 1]`. A row
/// that is in no group gives zeros.
#[doc(alias = "moe", alias = "grouped_mm")]
pub fn grouped_gemm<T: GemmElement, U: Element>(
    c: &mut Tensor<U>,
    a: &Tensor<T>,
    b: &Tensor<T>,
    offsets: &Tensor<i32>,
) -> Result<()> {
    let check = Check("grouped_gemm");
    let ([m, k], [groups, _, n]) =
        (check.sizes("a", a, ["m", "k"])?, check.sizes("b", b, ["groups", "k", "n"])?);
    check.shape("b", b, &[groups, k, n])?;
    check.shape("offsets", offsets, &[groups + 1])?;
    check.shape("c", c, &[m, n])?;
    let tile = tile_for([m.div_ceil(groups.max(1)), n]);
    Ok(multiply_groups(c.partition(tile).grouped(8), a, b, offsets).launch(a.device())?)
}
