//! The portable version of the kernel that makes the parts.

use warptile::prelude::*;
use warptile::{Launch, raw};

use super::{KEYS, Reach, Split, seen_keys, used_parts};
use crate::attention::scores::Factors;
use crate::cache::{Places, load_tile};
use crate::numbers::exponent;
use crate::{Half, Order};

/// The fewest rows that the tensor cores multiply.
const LEAST_ROWS: usize = 16;

#[kernel]
fn attend<T: Half>(
    parts: &mut OutTile<f32>,
    stats: &mut OutTile<f32>,
    q: &View<T>,
    cache: [View<T>; 2],
    reach: Reach<Scalar<i32>, Places>,
    (factors, order): (Factors, Order),
) {
    order.begin();
    order.wait();
    let ([_, _, _, rows, size], [batch, head, part, group, _]) = (parts.shape(), parts.index());
    let seen = seen_keys(&reach, cache[0].size(2), |lengths| lengths.gather([batch]));
    let [first, end] = used_parts(seen);
    if (part < first) | (part >= end) {
        return;
    }
    let queries =
        q.tiles([1, 1, rows, size]).tma(false).load((batch, head, group, 0)).reshape([rows, size]);
    let table = reach.1.and_then(|(table, _)| table);
    let [keys, mut values] =
        cache.map(|all| load_tile(&all, &table, (batch, head, part), [KEYS, size]));
    let places = part * KEYS as i32 + Tile::iota(KEYS);
    let is_key = (places >= seen[0]) & (places < seen[1]);
    if reach.0.is_some() || reach.1.is_some() {
        // The unused part of a cache may hold a NaN, which a weight of 0 would not hide.
        values = is_key.reshape([KEYS, 1]).select(values, T::from_f64(0.0));
    }
    let scores = factors.capped(mma(queries, keys.transpose(), Tile::zeros([rows, KEYS])));
    let (scores, scale) = (is_key.select(scores, f32::NEG_INFINITY), scalar(factors.outer));
    // The least number, and not an infinity, so that a part whose keys all score that makes no NaN.
    let row_max = scores.reduce_max(1).max(f32::MIN);
    let weights = raw::exp2(exponent(scores, row_max, scale), true);
    let acc = mma(weights.cast(), values, Tile::<f32>::zeros([rows, size]));
    parts.tma(false).store(acc.reshape([1, 1, 1, rows, size]));
    stats.tma(false).store(row_max.cat(weights.sum(1), 1).reshape([1, 1, 1, rows, 2]));
}

pub fn launch<T: Half>(split: &mut Split<'_, T>, order: Order) -> Launch {
    let Split { q, cache, reach, parts, stats, factors, .. } = split;
    let width = q.shape()[3].next_power_of_two().max(LEAST_ROWS);
    let outputs =
        (parts.partition([1, 1, 1, LEAST_ROWS, width]), stats.partition([1, 1, 1, LEAST_ROWS, 2]));
    attend(outputs.0, outputs.1, &*q, *cache, *reach, (*factors, order)).occupancy(2)
}
