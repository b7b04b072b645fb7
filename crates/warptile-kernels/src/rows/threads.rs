//! The thread-level versions. A block holds whole rows in registers, so memory is read once.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use std::f32::consts::LOG2_E;

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use crate::Order;
use crate::numbers::{dot, exp2, unpacked};
use crate::row_partition::{ADD, PLAIN_LOAD, RowPartition, at, load_evict_last, warp_reduce};

/// Shorter rows leave a block too little to do, and longer ones spill its registers.
fn partition<T: Float>(tensors: &[&Tensor<T>]) -> Option<RowPartition> {
    RowPartition::of(tensors, 2).filter(|_| matches!(tensors[0].shape(), [_, 512..=32_768]))
}

/// # Safety
/// The tensors fit `partition`, which sets the threads, and there is a block for each row.
#[kernel(threads = 128)]
unsafe fn softmax_rows<T: Float>(
    y: &Memory<T>,
    x: &View<T>,
    partition: RowPartition,
    order: Order,
) {
    order.begin();
    order.wait();
    let [row, ..] = block_id();
    let scores =
        unpacked::<T>(&partition.load(at(&x.raw(), &[row]), f64::NEG_INFINITY, load_evict_last));
    // Each warp subtracts its own maximum and corrects it later, so the block needs only one barrier.
    let row_max = warp_reduce(scores.iter().copied(), Scalar::max).max(f32::MIN);
    let weights: Vec<_> = scores.iter().map(|score| exp2((*score - row_max) * LOG2_E)).collect();
    let [maxima, totals] =
        partition.gather([row_max, warp_reduce(weights.iter().copied(), ADD)], [f32::MIN, 0.0]);
    let highest = warp_reduce([maxima], Scalar::max);
    let [own, each] = [row_max, maxima].map(|row_max| exp2((row_max - highest) * LOG2_E));
    let factor = ptx!("div.approx.f32", own, warp_reduce([totals * each], ADD));
    partition
        .store(at(y, &[row]), &weights.iter().map(|weight| *weight * factor).collect::<Vec<_>>());
}

pub fn softmax<T: Float>(y: &mut Tensor<T>, x: &Tensor<T>, order: Order) -> Option<Launch> {
    let partition = partition(&[x, y])?;
    // SAFETY: The tensors fit the partition, and `finish` sets the launch by it and checks `y`.
    Some(partition.finish(unsafe { softmax_rows::<T>(y, x, partition, order) }, [x.shape()[0], 1]))
}

/// # Safety
/// The tensors fit `partition`, which sets the threads, and there is a block for each row.
#[kernel(threads = 128)]
unsafe fn normalise<T: Float>(
    y: &Memory<T>,
    x: &View<T>,
    weights: &View<T>,
    epsilon: Scalar<f32>,
    partition: RowPartition,
    order: Order,
) {
    order.begin();
    let ([row, ..], weights) = (block_id(), partition.load(weights.as_ptr(), 0.0, PLAIN_LOAD));
    order.wait();
    let values = unpacked::<T>(&partition.load(at(&x.raw(), &[row]), 0.0, load_evict_last));
    let [squares] = partition.gather([warp_reduce([dot(&values, &values)], ADD)], [0.0]);
    let factor =
        warp_reduce([squares], ADD).mul_add((partition.length() as f32).recip(), epsilon).rsqrt();
    let scaled =
        values.iter().zip(unpacked::<T>(&weights)).map(|(value, weight)| *value * factor * weight);
    partition.store(at(y, &[row]), &scaled.collect::<Vec<_>>());
}

pub fn rms_norm<T: Float>(
    y: &mut Tensor<T>,
    [x, weights]: [&Tensor<T>; 2],
    epsilon: f32,
    order: Order,
) -> Option<Launch> {
    let partition = partition(&[x, y, weights])?;
    // SAFETY: The tensors fit the partition, and `finish` sets the launch by it and checks `y`.
    Some(partition.finish(
        unsafe { normalise::<T>(y, x, weights, epsilon, partition, order) },
        [x.shape()[0], 1],
    ))
}
