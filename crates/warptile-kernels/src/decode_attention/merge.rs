//! The kernel that merges a head's parts into its output.

use warptile::Launch;
use warptile::prelude::*;

use super::{Reach, Split, seen_keys, used_parts};
use crate::cache::Places;
use crate::numbers::exponent;
use crate::{Half, Order};

/// The most elements of the parts that a block loads at once.
const ELEMENTS: usize = 4096;
/// The fewest and the most parts that those are from.
const AT_ONCE: [usize; 2] = [8, 128];
/// About as many parts as a GPU loads at once, over all its blocks.
const IN_FLIGHT: usize = 1 << 14;

/// A block has some columns of one head, and takes the parts `at_once` at a time.
#[kernel]
fn merge<T: Half>(
    out: &mut OutTile<T>,
    parts: &View<f32>,
    stats: &View<f32>,
    (reach, keys): (Reach<Scalar<i32>, Places>, Scalar<i32>),
    (scale, at_once, order): (Scalar<f32>, usize, Order),
) {
    order.begin();
    order.wait();
    let ([_, _, _, width], [batch, head, row, band]) = (out.shape(), out.index());
    let [first, end] = used_parts(seen_keys(&reach, keys, |lengths| lengths.gather([batch])));
    let columns = (band * width as i32 + Tile::iota(width)).reshape([1, width]);
    let (mut row_max, mut total, mut acc) =
        (Tile::full([1, 1], f32::MIN), Tile::zeros([1, 1]), Tile::zeros([1, width]));
    for start in (first..end).step_by(at_once) {
        let numbers = (start + Tile::iota(at_once)).reshape([at_once, 1]);
        // A part that is outside the tensor is not read.
        let numbers = numbers.lt(end).select(numbers, -1);
        let maxima = stats.gather_or((batch, head, numbers, row, 0), f32::NEG_INFINITY);
        let totals = stats.gather((batch, head, numbers, row, 1));
        let sums = parts.gather((batch, head, numbers, row, columns));
        let higher = row_max.max(maxima.reduce_max(0));
        let [weights, decay] = [maxima, row_max].map(|it| exponent(it, higher, scale).exp2());
        acc = acc * decay + (sums * weights).sum(0);
        (row_max, total) = (higher, total * decay + (totals * weights).sum(0));
    }
    // The total is at least 1, unless nothing was weighed.
    out.tma(false).store((acc * total.max(1.0).recip()).cast::<T>().reshape([1, 1, 1, width]));
}

/// `longest` is the most parts that a head will ever have, so a growing cache keeps its kernel.
pub fn launch<T: Half>(split: &mut Split<'_, T>, longest: usize, order: Order) -> Launch {
    let Split { out, cache, reach, parts, stats, factors, .. } = split;
    let (heads, size) = (out.shape()[..3].iter().product::<usize>(), out.shape()[3]);
    // Each trip waits for memory, so a few heads take narrow blocks that need few trips.
    let at_once = longest.min((IN_FLIGHT / heads.max(1)).max(32));
    let at_once = at_once.next_power_of_two().clamp(AT_ONCE[0], AT_ONCE[1]);
    merge(
        out.partition([1, 1, 1, size.next_power_of_two().min(ELEMENTS / at_once)]),
        &*parts,
        &*stats,
        (*reach, cache[0].shape()[2] as i32),
        (factors.outer, at_once, order),
    )
}
