//! The portable version.

use warptile::prelude::*;
use warptile::{Launch, Padding, raw};

use super::{KEYS, Split};
use crate::{Half, Order};

/// The parts that are merged at once.
const PARTS: usize = 32;

/// The fewest rows that the tensor cores multiply.
const LEAST_ROWS: usize = 16;

#[kernel]
fn attend<T: Half>(
    parts: &mut OutTile<f32>,
    logs: &mut OutTile<f32>,
    q: &View<T>,
    cache: [View<T>; 2],
    scale: Scalar<f32>,
    order: Order,
) {
    order.begin();
    order.wait();
    let ([_, _, _, rows, size], [batch, head, part, group, _]) = (parts.shape(), parts.index());
    let queries =
        q.tiles([1, 1, rows, size]).tma(false).load((batch, head, group, 0)).reshape([rows, size]);
    let [keys, values] = cache.each_ref().map(|all| {
        all.tiles([1, 1, KEYS, size]).load((batch, head, part, 0)).reshape([KEYS, size])
    });
    let is_key = Tile::<i32>::iota(KEYS).reshape([1, KEYS]) < cache[0].size(2) - part * KEYS as i32;
    let scores = is_key.select(
        mma(queries, keys.transpose(), Tile::zeros([rows, KEYS])) * scale,
        f32::NEG_INFINITY,
    );
    let top = scores.reduce_max(1);
    let weights = raw::exp2(scores - top, true);
    let (total, sums) =
        (weights.sum(1), mma(weights.cast(), values, Tile::<f32>::zeros([rows, size])));
    parts.tma(false).store((sums * total.recip()).reshape([1, 1, 1, rows, size]));
    logs.tma(false).store((top + total.log2()).reshape([1, 1, 1, rows, 1]));
}

#[kernel]
fn merge<T: Half>(out: &mut OutTile<T>, parts: &View<f32>, logs: &View<f32>, order: Order) {
    order.begin();
    order.wait();
    let ([_, _, _, size], [batch, head, row, _]) = (out.shape(), out.index());
    let parts = parts.tiles([1, 1, PARTS, 1, size]).tma(false);
    let logs = logs.tiles([1, 1, PARTS, 1, 1]).padding(Padding::NegInf).tma(false);
    let (mut top, mut total, mut sums) =
        (Tile::full([1, 1], f32::MIN), Tile::zeros([1, 1]), Tile::zeros([1, size]));
    for some in 0..logs.count(2) {
        let logs = logs.load((batch, head, some, row, 0)).reshape([PARTS, 1]);
        let higher = top.max(logs.reduce_max(0));
        let (weights, decay) = ((logs - higher).exp2(), (top - higher).exp2());
        sums = sums * decay
            + (parts.load((batch, head, some, row, 0)).reshape([PARTS, size]) * weights).sum(0);
        (top, total) = (higher, total * decay + weights.sum(0));
    }
    out.tma(false).store(
        (sums * total.eq(0.0).select(0.0, total.recip())).cast::<T>().reshape([1, 1, 1, size]),
    );
}

pub fn launches<T: Half>(split: &mut Split<'_, T>, order: Order) -> [Launch; 2] {
    let Split { out, q, cache, parts, logs, scale } = split;
    let width = q.shape()[3].next_power_of_two().max(LEAST_ROWS);
    let outputs =
        (parts.partition([1, 1, 1, LEAST_ROWS, width]), logs.partition([1, 1, 1, LEAST_ROWS, 1]));
    [
        attend(outputs.0, outputs.1, &*q, *cache, *scale, order).occupancy(2),
        merge(out.partition([1, 1, 1, width]), &*parts, &*logs, order),
    ]
}
