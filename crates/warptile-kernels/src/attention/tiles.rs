//! The portable version.

use warptile::prelude::*;
use warptile::{Launch, Result, raw};

use super::Attention;
use super::exponent::Exponent;
use super::mask::{Mask, Rule, contains, fold_tiles};
use super::scores::Factors;
use crate::Half;
use crate::cache::{Places, capacity, load_tile};

/// The queries of a block, and the keys that it takes at once.
const QUERIES: usize = 128;
const KEYS: usize = 128;

/// For each row: how scores become weights, its sum of weights, and its weighted sum of values.
#[derive(Clone, Copy, Staged)]
struct OnlineSoftmax {
    exponent: Exponent,
    total: Tile<f32>,
    acc: Tile<f32>,
}

/// `k` is transposed, unless it is paged. With `is_ragged`, the keys may not fill their last tile.
#[kernel]
fn attention<T: Half>(
    out: &mut OutTile<T>,
    mut lse: Option<OutTile<f32>>,
    [q, k, v]: [View<T>; 3],
    (rule, places): (Rule<Scalar<i32>, View<i32>>, Option<Places>),
    factors: Factors,
    (keys, group, is_ragged, is_lazy): (usize, i32, bool, bool),
) {
    let scale = scalar(factors.outer);
    let ([_, _, rows, size], [batch, head, block, _]) = (out.shape(), out.index());
    let (queries, shared) = (q.load_like(out).reshape([rows, size]), head / group);
    let table = places.and_then(|(table, _)| table);
    let longest = capacity(&table, v.size(2));
    let length = places.map_or(longest, |(_, lengths)| lengths.gather([batch]).max(0).min(longest));
    let (mask, top) = (Mask { rule, lengths: [q.size(2), length] }, block * rows as i32);
    let seen = mask.keys_of(top + Tile::iota(rows).reshape([rows, 1]));
    let ends = [top, top + (rows as i32 - 1)].map(|query| mask.keys_of(query));

    let step = |so_far: OnlineSoftmax, j: Scalar<u32>, is_masked: bool| {
        let across = if table.is_some() {
            load_tile(&k, &table, (batch, shared, j), [keys, size]).transpose()
        } else {
            k.tiles([1, 1, size, keys]).load((batch, shared, 0, j)).reshape([size, keys])
        };
        let mut scores = factors.capped(mma(queries, across, Tile::zeros([rows, keys])));
        let at = Tile::<i32>::iota(keys) + j as i32 * keys as i32;
        if is_masked {
            let is_seen = if mask.skips_keys() { contains(seen, at) } else { at < seen[1] };
            scores = is_seen.select(scores, f32::NEG_INFINITY);
        }
        let (exponent, decay) = so_far.exponent.raised(scores.reduce_max(1), scale, is_lazy);
        let [weights, decay] = [exponent.of(scores), decay].map(|it| raw::exp2(it, true));
        let mut values = load_tile(&v, &table, (batch, shared, j), [keys, size]);
        if is_masked && places.is_some() {
            // The unused part of a cache may hold a NaN, which a weight of 0 would not hide.
            values = contains([ends[0][0], ends[1][1]], at.reshape([keys, 1]))
                .select(values, T::from_f64(0.0));
        }
        OnlineSoftmax {
            exponent,
            total: so_far.total.mul_add(decay, weights.sum(1)),
            acc: mma(weights.cast(), values, so_far.acc * decay),
        }
    };
    let exponent = Exponent::least(rows);
    let (total, acc) = (Tile::zeros([rows, 1]), Tile::zeros([rows, size]));
    let count =
        if table.is_some() { scalar(i32::MAX) } else { v.tiles([1, 1, keys, size]).count(2) };
    let edges = [mask.skips_keys(), is_ragged];
    let state =
        fold_tiles(ends, (keys, count), edges, OnlineSoftmax { exponent, total, acc }, step);
    let factor = state.total.max(f32::MIN_POSITIVE).recip();
    out.store((state.acc * factor).cast::<T>().reshape([1, 1, rows, size]));
    if let Some(lse) = &mut lse {
        let sums = state.exponent.log_sum_exp(state.total.log2(), scale);
        lse.tma(false).store(sums.reshape([1, 1, rows, 1]));
    }
}

/// The size of a tile along an axis of `size`.
pub fn fitted(size: usize, most: usize) -> usize {
    size.next_power_of_two().clamp(16, most)
}

/// `lse` has a last axis of 1. A [lazy](Exponent::raised) base lets the native back end skip most rescaling,
/// but keeps tileiras from overlapping the softmax with the products.
pub fn launch<T: Half>(
    (out, lse): (&mut Tensor<T>, Option<&mut Tensor<f32>>),
    call: &Attention<'_, T>,
    (factors, is_lazy): (Factors, bool),
) -> Result<Launch> {
    let ([q, k, v], rule) = (call.inputs, call.rule());
    let (size, length) = (fitted(q.shape()[3], usize::MAX), call.key_shape()[2]);
    let places = call.cache.map(crate::KvCache::places);
    let is_paged = matches!(places, Some((Some(_), _)));
    let (rows, keys) = (
        fitted(q.shape()[2], QUERIES),
        fitted(length, if size > 128 || is_paged { KEYS / 2 } else { KEYS }),
    );
    let group = (q.shape()[1] / k.shape()[1]).max(1) as i32;
    let k = &if is_paged { k.clone() } else { k.transpose()? };
    let is_ragged = length % keys != 0 || rule.0 || rule.2.is_some() || places.is_some();
    let (out, lse) =
        (out.partition([1, 1, rows, size]), lse.map(|lse| lse.partition([1, 1, rows, 1])));
    // tileiras takes the blocks in order, and the longest should not be the last to start.
    let out = if rule.0 && !is_lazy { out.descending(2).grouped(8) } else { out };
    let launch =
        attention(out, lse, [q, k, v], (rule, places), factors, (keys, group, is_ragged, is_lazy));
    Ok(launch.occupancy(1).worker_warps(if rows == QUERIES { 8 } else { 4 }))
}
