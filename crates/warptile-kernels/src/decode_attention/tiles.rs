//! The portable version.

use warptile::prelude::*;
use warptile::{Launch, Padding, raw};

use super::{KEYS, Split};
use crate::numbers::exponent;
use crate::{Half, Order};

/// The parts that are merged at once.
const PARTS: usize = 32;

/// The fewest rows that the tensor cores multiply.
const LEAST_ROWS: usize = 16;

#[kernel]
fn attend<T: Half>(
    parts: &mut OutTile<f32>,
    stats: &mut OutTile<f32>,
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
    let scores = mma(queries, keys.transpose(), Tile::zeros([rows, KEYS]));
    let scores = is_key.select(scores, f32::NEG_INFINITY);
    // The least number, and not an infinity, so that a part whose keys all score that makes no NaN.
    let row_max = scores.reduce_max(1).max(f32::MIN);
    let weights = raw::exp2(exponent(scores, row_max, scale), true);
    let acc = mma(weights.cast(), values, Tile::<f32>::zeros([rows, size]));
    parts.tma(false).store(acc.reshape([1, 1, 1, rows, size]));
    stats.tma(false).store(row_max.cat(weights.sum(1), 1).reshape([1, 1, 1, rows, 2]));
}

#[kernel]
fn merge<T: Half>(
    out: &mut OutTile<T>,
    parts: &View<f32>,
    stats: &View<f32>,
    scale: Scalar<f32>,
    order: Order,
) {
    order.begin();
    order.wait();
    let ([_, _, _, size], [batch, head, row, _]) = (out.shape(), out.index());
    let parts = parts.tiles([1, 1, PARTS, 1, size]).tma(false);
    let totals = stats.tiles([1, 1, PARTS, 1, 1]).tma(false);
    let maxima = totals.padding(Padding::NegInf);
    let (mut row_max, mut total, mut acc) =
        (Tile::full([1, 1], f32::MIN), Tile::zeros([1, 1]), Tile::zeros([1, size]));
    for some in 0..parts.count(2) {
        let [maxima, totals] = [(&maxima, 0), (&totals, 1)]
            .map(|(all, which)| all.load((batch, head, some, row, which)).reshape([PARTS, 1]));
        let higher = row_max.max(maxima.reduce_max(0));
        let [weights, decay] = [maxima, row_max].map(|it| exponent(it, higher, scale).exp2());
        acc = acc * decay
            + (parts.load((batch, head, some, row, 0)).reshape([PARTS, size]) * weights).sum(0);
        (row_max, total) = (higher, total * decay + (totals * weights).sum(0));
    }
    out.tma(false).store(
        (acc * total.eq(0.0).select(0.0, total.recip())).cast::<T>().reshape([1, 1, 1, size]),
    );
}

pub fn launches<T: Half>(split: &mut Split<'_, T>, order: Order) -> [Launch; 2] {
    let Split { out, q, cache, parts, stats, scale } = split;
    let width = q.shape()[3].next_power_of_two().max(LEAST_ROWS);
    let outputs =
        (parts.partition([1, 1, 1, LEAST_ROWS, width]), stats.partition([1, 1, 1, LEAST_ROWS, 2]));
    [
        attend(outputs.0, outputs.1, &*q, *cache, *scale, order).occupancy(2),
        merge(out.partition([1, 1, 1, width]), &*parts, &*stats, *scale, order),
    ]
}
