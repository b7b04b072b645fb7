//! The thread-level version of the kernel that makes the parts. A block has its keys and values in registers before it waits.
//!
//! A sum does not care about the order of its terms, so a lane feeds the tensor cores the vectors
//! that it loaded, and the operands never pass through shared memory.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use super::{KEYS, Reach, Split, seen_keys, used_parts};
use crate::cache::Places;
use crate::numbers::{exp2, exponent, words};
use crate::row_partition::{ADD, at, has_aligned_rows};
use crate::{Half, Order};

const WARP_KEYS: usize = 16;
const WARPS: usize = KEYS / WARP_KEYS;

/// The heads that share keys are rows of a product, whose upper half is left empty.
const LARGEST_GROUP: usize = 8;

/// `sums + left * right`, with a row for each four lanes.
///
/// # Safety
/// The whole warp must reach it.
unsafe fn multiply<T: Half>(
    left: &[Scalar<u32>],
    right: &[Scalar<u32>],
    acc: [Scalar<f32>; 2],
) -> [Scalar<f32>; 2] {
    let opcode = format!("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32", T::TYPE);
    let left = [left[0], scalar(0), left[1], scalar(0)];
    let acc = [acc[0], acc[1], scalar(0.0), scalar(0.0)];
    let [first, second, ..] = ptx!(opcode, left, [right[0], right[1]], acc => [Scalar<f32>; 4]);
    [first, second]
}

/// The words of every `step`th vector of a row of `size` elements, from vector `first` on.
///
/// # Safety
/// The row is in bounds and aligned, nothing writes it meanwhile, and `first` is under `step`.
unsafe fn vectors<T: Half>(
    row: Ptr<T>,
    size: usize,
    (first, step): (Scalar<i32>, usize),
) -> Vec<Scalar<u32>> {
    let own = row.cast::<u32>().offset(first * 4);
    (0..size / 8)
        .step_by(step)
        .flat_map(|vector| own.offset(vector * 4).load_vector::<4>())
        .collect()
}

/// # Safety
/// The tensors are those of a [`Split`] that [`launch`] takes, and the grid is as it makes it.
#[kernel(threads = 256, occupancy = 2)]
unsafe fn attend<T: Half>(
    parts: &Memory<f32>,
    stats: &Memory<f32>,
    q: &View<T>,
    cache: [View<T>; 2],
    reach: Reach<Scalar<i32>, Places>,
    (inner, scale): (Option<Scalar<f32>>, Scalar<f32>),
    (group, size, order): (usize, usize, Order),
) {
    order.begin();
    let ([head, part, batch], [k, v]) = (block_id(), &cache);
    if reach.1.is_some() {
        order.wait();
    }
    let seen @ [start, end] =
        seen_keys(&reach, k.size(2), |lengths| at(&lengths.raw(), &[batch]).load());
    if reach.0.is_some() || reach.1.is_some() {
        let used = used_parts(seen);
        if (part < used[0]) | (part >= used[1]) {
            order.wait();
            return;
        }
    }
    let (quad, member, last) = (lane_id() >> 2, lane_id() & 3, end - 1);
    let first = part * KEYS as i32 + warp_id() * WARP_KEYS as i32;
    // Only the newest key and value may still be on their way.
    if last - first < WARP_KEYS as i32 {
        order.wait();
    }
    let row = |all: &View<T>, key: Scalar<i32>| {
        let key = reach.0.map_or(key, |_| key.max(start)).min(last);
        let Some((Some(table), _)) = reach.1 else { return at(&all.raw(), &[batch, head, key]) };
        let page = key as u32 / all.size(2) as u32;
        let number = at(&table.raw(), &[batch, page as i32]).load().max(0).min(all.size(0) - 1);
        at(&all.raw(), &[number, head, key - page as i32 * all.size(2)])
    };
    let own_keys = [0, 1, 8, 9].map(|key| first + member * 2 + key);
    let keys = [0, 8].map(|key| vectors(row(k, first + quad + key), size, (member, 4)));
    let values = own_keys.map(|key| vectors(row(v, key), size, (quad, 8)));
    order.wait();

    let query = at(&q.raw(), &[batch, head, quad.min(group as i32 - 1)]);
    let query = vectors(query, size, (member, 4));
    let scores = keys.iter().flat_map(|key| {
        let pairs = query.chunks(2).zip(key.chunks(2));
        pairs.fold([scalar(0.0); 2], |acc, (query, key)| multiply::<T>(query, key, acc))
    });
    let scores: Vec<_> = scores
        .zip(own_keys)
        .map(|(score, key)| {
            let is_seen = reach.0.map_or(key <= last, |_| (key >= start) & (key <= last));
            is_seen.select(inner.map_or(score, |inner| (score * inner).tanh()), f32::NEG_INFINITY)
        })
        .collect();
    let quad_reduce = |own: Scalar<f32>, combine: fn(Scalar<f32>, Scalar<f32>) -> Scalar<f32>| {
        [1, 2].into_iter().fold(own, |value, mask| combine(value, shuffle_xor(value, mask)))
    };
    let row_max = quad_reduce(
        scores.iter().fold(scalar(f32::MIN), |row_max, it| row_max.max(*it)),
        Scalar::max,
    );
    let weights: Vec<_> =
        scores.iter().map(|score| exp2(exponent(*score, row_max, scale))).collect();
    let total = quad_reduce(weights[0] + weights[1] + (weights[2] + weights[3]), ADD);
    let weights = words::<T>(&weights);

    // For each warp and head: the sums, then the greatest score and the total weight.
    let pitch = size + 4;
    let slots = shared::<f32>(WARPS * group * pitch, 16);
    let slot = slots.offset((warp_id() * group as i32 + quad) * pitch as i32);
    for half in unroll(0..size / 64) {
        let acc: [[Scalar<f32>; 2]; 8] = std::array::from_fn(|element| {
            let (word, halves) = (half * 4 + element / 2, [0x5410, 0x7632][element % 2]);
            let pair = |key: usize| ptx!("prmt.b32", values[key][word], values[key + 1][word], halves => Scalar<u32>);
            multiply::<T>(&weights, &[pair(0), pair(2)], [scalar(0.0); 2])
        });
        if quad < group as i32 {
            for four in unroll(0..4) {
                let vector: [_; 4] = std::array::from_fn(|at| acc[four % 2 * 4 + at][four / 2]);
                slot.offset(member * 16).offset(half * 64 + four * 4).store_vector(vector);
            }
        }
    }
    if (quad < group as i32) & (member == 0) {
        slot.offset(size).store_vector([row_max, total]);
    }
    sync_block();

    let (row, column) = (thread_id() / (size / 4) as i32, thread_id() % (size / 4) as i32 * 4);
    if row < group as i32 {
        let of_warp = |warp: usize| slots.offset(row * pitch as i32).offset(warp * group * pitch);
        let states: [[Scalar<f32>; 2]; WARPS] =
            std::array::from_fn(|warp| of_warp(warp).offset(size).load_vector());
        let row_max = states.iter().fold(states[0][0], |row_max, state| row_max.max(state[0]));
        let (mut total, mut acc) = (scalar(0.0), [scalar(0.0); 4]);
        for (warp, [part_max, part_total]) in states.into_iter().enumerate() {
            let (weight, some) = (
                exp2(exponent(part_max, row_max, scale)),
                of_warp(warp).offset(column).load_vector::<4>(),
            );
            total = part_total.mul_add(weight, total);
            acc = std::array::from_fn(|at| some[at].mul_add(weight, acc[at]));
        }
        let place = [batch, head, part, row];
        at(parts, &place).offset(column).store_vector(acc);
        if column == 0 {
            at(stats, &place).store_vector([row_max, total]);
        }
    }
}

/// The launch, if this version can do the work.
pub fn launch<T: Half>(split: &mut Split<'_, T>, order: Order) -> Option<Launch> {
    let Split { q, cache, reach, parts, stats, factors, .. } = split;
    let [batch, heads, count, group, size] = *parts.shape() else { return None };
    let fits = matches!(size, 64 | 128)
        && (1..=LARGEST_GROUP).contains(&group)
        && [batch, heads, count].iter().all(|blocks| (1..=65_535).contains(blocks))
        && [&*q, cache[0], cache[1]].into_iter().all(has_aligned_rows);
    let (factors, shape) = ((factors.inner, factors.outer), (group, size, order));
    // SAFETY: The sizes and the alignment fit, the grid is as asked, and the launch checks the outputs.
    let launch =
        fits.then(|| unsafe { attend(parts, stats, &*q, *cache, *reach, factors, shape) })?;
    Some(launch.grid([heads, count, batch].map(|blocks| blocks as u32)).exclusive_outputs())
}
