//! The portable version.

use warptile::prelude::*;
use warptile::{Launch, Result, raw};

use crate::Half;
use crate::numbers::exponent;

/// The queries of a block, and the keys that it takes at once.
const QUERIES: usize = 128;
const KEYS: usize = 128;

/// For each row: its greatest score so far, its sum of weights, and its weighted sum of values.
#[derive(Clone, Copy, Staged)]
struct OnlineSoftmax {
    row_max: Tile<f32>,
    total: Tile<f32>,
    acc: Tile<f32>,
}

/// `k` is transposed, and `scale` includes the factor log2(e). With `is_ragged`, the keys do not fill their last tile.
///
/// The assembler overlaps one step's second product with the next one's softmax, but only if `scale`
/// is a constant, and no `select` makes the last factor.
#[kernel]
fn attention<T: Half>(
    out: &mut OutTile<T>,
    [q, k, v]: [View<T>; 3],
    scale: f32,
    (keys, group): (usize, i32),
    (is_causal, is_ragged): (bool, bool),
) {
    let ([_, _, rows, size], [batch, head, block, _]) = (out.shape(), out.index());
    let (queries, length) = (q.load_like(out).reshape([rows, size]), v.size(2));
    let (k, v) = (k.tiles([1, 1, size, keys]), v.tiles([1, 1, keys, size]));
    // The keys that the block's first query sees, and those that each does.
    let reach = length - q.size(2) + block * rows as i32 + 1;
    let limits = if is_causal {
        (Tile::<i32>::iota(rows).reshape([rows, 1]) + reach).min(length)
    } else {
        length
    };
    let shared = head / group;

    let step = |so_far: OnlineSoftmax, j: Scalar<u32>, is_masked: bool| {
        let mut scores = mma(
            queries,
            k.load((batch, shared, 0, j)).reshape([size, keys]),
            Tile::<f32>::zeros([rows, keys]),
        );
        if is_masked {
            let places = Tile::<i32>::iota(keys).reshape([1, keys]) + j as i32 * keys as i32;
            scores = places.lt(limits).select(scores, f32::NEG_INFINITY);
        }
        let row_max = so_far.row_max.max(scores.reduce_max(1));
        let [weights, decay] = [scores, so_far.row_max]
            .map(|it| raw::exp2(exponent(it, row_max, scalar(scale)), true));
        let values = v.load((batch, shared, j, 0)).reshape([keys, size]);
        OnlineSoftmax {
            row_max,
            total: so_far.total.mul_add(decay, weights.sum(1)),
            acc: mma(weights.cast(), values, so_far.acc * decay),
        }
    };
    // The least number, and not an infinity, so that a row with no key yet makes no NaN.
    let (row_max, total, acc) =
        (Tile::full([rows, 1], f32::MIN), Tile::zeros([rows, 1]), Tile::zeros([rows, size]));
    let mut state = OnlineSoftmax { row_max, total, acc };
    let ends = if is_causal {
        [reach.max(0).min(length), (reach + (rows as i32 - 1)).min(length)]
    } else {
        [length; 2]
    };
    // Capped by the count of tiles, the indices need no guards.
    let [whole, all] =
        [ends[0] as u32 / keys as u32, (ends[1].max(0) as u32).div_ceil(keys as u32)]
            .map(|end| end.min(v.count(2) as u32));
    for j in 0..whole {
        state = step(state, j, false);
    }
    if is_causal || is_ragged {
        for j in whole..all {
            state = step(state, j, true);
        }
    }
    let factor = state.total.max(f32::MIN_POSITIVE).recip();
    out.store((state.acc * factor).cast::<T>().reshape([1, 1, rows, size]));
}

pub fn launch<T: Half>(
    out: &mut Tensor<T>,
    [q, k, v]: [&Tensor<T>; 3],
    scale: f32,
    is_causal: bool,
) -> Result<Launch> {
    let fitted = |size: usize, most: usize| size.next_power_of_two().clamp(16, most);
    let (size, length) = (q.shape()[3].next_power_of_two().max(16), k.shape()[2]);
    let (rows, keys) =
        (fitted(q.shape()[2], QUERIES), fitted(length, if size > 128 { KEYS / 2 } else { KEYS }));
    let group = (q.shape()[1] / k.shape()[1]).max(1) as i32;
    let inputs = [q, &k.permute([0, 1, 3, 2])?, v];
    let launch = attention(
        out.partition([1, 1, rows, size]),
        inputs,
        scale,
        (keys, group),
        (is_causal, length % keys != 0),
    );
    Ok(launch.occupancy(1).worker_warps(if rows == QUERIES { 8 } else { 4 }))
}
