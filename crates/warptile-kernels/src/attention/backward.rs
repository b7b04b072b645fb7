//! The backward pass. One kernel gives the queries' gradient and another those of the keys and values,
//! so each element has one writer, and the results are the same on every run.

use std::f32::consts::LOG2_E;

use warptile::prelude::*;
use warptile::raw;

use super::Attention;
use super::mask::{Mask, Rule, contains, fold_tiles};
use super::scores::Factors;
use super::tiles::fitted;
use crate::cache::load_tile;
use crate::{Half, Result};

/// The weights that the forward pass gave, and the gradient of the scores. `slopes` is the gradient of
/// the weights, and `delta` is each query's output dotted with that output's gradient.
fn weights_and_slopes(
    factors: Factors,
    [products, slopes]: [Tile<f32>; 2],
    [lse, delta]: [Tile<f32>; 2],
    is_seen: Option<Tile<bool>>,
) -> [Tile<f32>; 2] {
    let scores = factors.capped(products);
    let weights = raw::exp2(scores.mul_add(factors.outer, lse * -LOG2_E), true);
    let d_scores = weights * (slopes - delta);
    let d_scores = factors.inner.map_or(d_scores, |_| d_scores * (1.0 - scores * scores));
    [weights, d_scores].map(|it| is_seen.map_or(it, |is_seen| is_seen.select(it, 0.0)))
}

/// It also writes `delta`, for the other kernel.
#[kernel]
fn by_queries<T: Half>(
    d_q: &mut OutTile<T>,
    delta: &mut OutTile<f32>,
    [q, k, v, out, d_out]: [View<T>; 5],
    lse: &View<f32>,
    rule: Rule<Scalar<i32>, View<i32>>,
    (factors, keys, group): (Factors, usize, i32),
) {
    let ([_, _, rows, size], [batch, head, block, _]) = (d_q.shape(), d_q.index());
    let [queries, outputs, slopes] =
        [q, out, d_out].map(|it| it.load_like(d_q).reshape([rows, size]));
    let own_delta = (outputs.cast::<f32>() * slopes.cast::<f32>()).sum(1);
    delta.tma(false).store(own_delta.reshape([1, 1, rows, 1]));
    let lse = lse.tiles([1, 1, rows]).tma(false).load([batch, head, block]).reshape([rows, 1]);
    let (mask, top) = (Mask { rule, lengths: [q.size(2), k.size(2)] }, block * rows as i32);
    let seen = mask.keys_of(top + Tile::iota(rows).reshape([rows, 1]));
    let (shared, zeros) = (head / group, Tile::<f32>::zeros([rows, keys]));
    let step = |acc: Tile<f32>, j: Scalar<u32>, is_masked: bool| {
        let [some_keys, values] =
            [k, v].map(|all| load_tile(&all, &None, (batch, shared, j), [keys, size]));
        let products =
            [mma(queries, some_keys.transpose(), zeros), mma(slopes, values.transpose(), zeros)];
        let is_seen = is_masked.then(|| contains(seen, j as i32 * keys as i32 + Tile::iota(keys)));
        let [_, d_scores] = weights_and_slopes(factors, products, [lse, own_delta], is_seen);
        mma(d_scores.cast(), some_keys, acc)
    };
    let ends = [top, top + (rows as i32 - 1)].map(|query| mask.keys_of(query));
    let tiles = (keys, k.tiles([1, 1, keys, size]).count(2));
    let acc = fold_tiles(ends, tiles, [mask.skips_keys(), true], Tile::zeros([rows, size]), step);
    d_q.store((acc * factors.scale()).cast::<T>().reshape([1, 1, rows, size]));
}

#[kernel]
fn by_keys<T: Half>(
    d_k: &mut OutTile<T>,
    d_v: &mut OutTile<T>,
    [q, k, v, d_out]: [View<T>; 4],
    [lse, delta]: [View<f32>; 2],
    rule: Rule<Scalar<i32>, View<i32>>,
    (factors, queries, group): (Factors, usize, u32),
) {
    let ([_, _, rows, size], [batch, shared, block, _]) = (d_k.shape(), d_k.index());
    let [keys, values] = [k, v].map(|it| it.load_like(d_k).reshape([rows, size]));
    let (mask, top) = (Mask { rule, lengths: [q.size(2), k.size(2)] }, block * rows as i32);
    let seeing = mask.queries_of(top + Tile::iota(rows).reshape([rows, 1]));
    let ends = [top, top + (rows as i32 - 1)].map(|key| mask.queries_of(key));
    let (tiles, zeros) = (q.tiles([1, 1, queries, size]), Tile::<f32>::zeros([rows, queries]));
    let mut acc = [Tile::<f32>::zeros([rows, size]); 2];
    // Capped by the count of tiles, the index needs no guard.
    for head in shared as u32 * group..((shared as u32 + 1) * group).min(tiles.count(1) as u32) {
        let step = |[d_keys, d_values]: [Tile<f32>; 2], i: Scalar<u32>, is_masked: bool| {
            let [some, slopes] = [q, d_out].map(|all| {
                all.tiles([1, 1, queries, size]).load((batch, head, i, 0)).reshape([queries, size])
            });
            let sums = [lse, delta].map(|all| {
                all.tiles([1, 1, queries]).tma(false).load((batch, head, i)).reshape([1, queries])
            });
            let products =
                [mma(keys, some.transpose(), zeros), mma(values, slopes.transpose(), zeros)];
            let is_seen = is_masked
                .then(|| contains(seeing, i as i32 * queries as i32 + Tile::iota(queries)));
            let [weights, d_scores] = weights_and_slopes(factors, products, sums, is_seen);
            [mma(d_scores.cast(), some, d_keys), mma(weights.cast(), slopes, d_values)]
        };
        acc = fold_tiles(
            ends,
            (queries, tiles.count(2)),
            [rule.0 || rule.2.is_some(), true],
            acc,
            step,
        );
    }
    d_k.store((acc[0] * factors.scale()).cast::<T>().reshape([1, 1, rows, size]));
    d_v.store(acc[1].cast::<T>().reshape([1, 1, rows, size]));
}

/// The shapes agree.
pub fn queue<T: Half>(
    [d_q, d_k, d_v]: [&mut Tensor<T>; 3],
    call: &Attention<'_, T>,
    ([out, d_out], lse): ([&Tensor<T>; 2], &Tensor<f32>),
    factors: Factors,
) -> Result<()> {
    let ([q, k, v], device) = (call.inputs, out.device());
    let (size, group) = (fitted(q.shape()[3], usize::MAX), q.shape()[1] / k.shape()[1]);
    let (owned, streamed) = if size > 128 { (64, 32) } else { (128, 64) };
    let [queries, keys] = [q, k].map(|it| it.shape()[2]);
    let warps = |rows: usize| if rows == owned { 8 } else { 4 };
    let delta = device.empty(lse.shape())?;

    let rows = fitted(queries, owned);
    let outputs =
        (d_q.partition([1, 1, rows, size]), delta.unsqueeze(3)?.partition([1, 1, rows, 1]));
    let sizes = (factors, fitted(keys, streamed), group.max(1) as i32);
    let launch = by_queries(outputs.0, outputs.1, [q, k, v, out, d_out], lse, call.rule(), sizes);
    launch.occupancy(1).worker_warps(warps(rows)).launch(device)?;

    let rows = fitted(keys, owned);
    let [d_k, d_v] = [d_k, d_v].map(|it| it.partition([1, 1, rows, size]));
    let sizes = (factors, fitted(queries, streamed), group as u32);
    let launch = by_keys(d_k, d_v, [q, k, v, d_out], [lse, &delta], call.rule(), sizes);
    Ok(launch.occupancy(1).worker_warps(warps(rows)).launch(device)?)
}
