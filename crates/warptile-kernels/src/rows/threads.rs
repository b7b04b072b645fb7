//! The thread-level versions. A block holds whole rows in registers, so memory is read once.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use std::f32::consts::LOG2_E;

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use crate::Order;
use crate::deal::{ADD, Deal, PLAINLY, ahead_of_writes, at, in_warp};
use crate::numbers::{dot, exp2, unpacked};

/// # Safety
/// The tensors fit `deal`, which sets the threads, and there is a block for each row.
#[kernel(threads = 128)]
unsafe fn softmax_rows<T: Float>(y: &Memory<T>, x: &View<T>, deal: Deal, order: Order) {
    order.begin();
    order.wait();
    let [row, ..] = block_id();
    let scores =
        unpacked::<T>(&deal.load(at(&x.raw(), &[row]), f64::NEG_INFINITY, ahead_of_writes));
    // Each warp weighs against its own greatest score, so the block meets only once.
    let top = in_warp(scores.iter().copied(), Scalar::max).max(f32::MIN);
    let weights: Vec<_> = scores.iter().map(|score| exp2((*score - top) * LOG2_E)).collect();
    let [tops, totals] = deal.gather([top, in_warp(weights.iter().copied(), ADD)], [f32::MIN, 0.0]);
    let highest = in_warp([tops], Scalar::max);
    let [own, each] = [top, tops].map(|top| exp2((top - highest) * LOG2_E));
    let factor = ptx!("div.approx.f32", own, in_warp([totals * each], ADD));
    deal.store(at(y, &[row]), &weights.iter().map(|weight| *weight * factor).collect::<Vec<_>>());
}

pub fn softmax<T: Float>(y: &mut Tensor<T>, x: &Tensor<T>, order: Order) -> Option<Launch> {
    let deal = Deal::of(&[x, y], 2)?;
    // SAFETY: The tensors fit the deal, and `finish` sets the launch by it and checks `y`.
    Some(deal.finish(unsafe { softmax_rows::<T>(y, x, deal, order) }, [x.shape()[0], 1]))
}

/// # Safety
/// The tensors fit `deal`, which sets the threads, and there is a block for each row.
#[kernel(threads = 128)]
unsafe fn normalise<T: Float>(
    y: &Memory<T>,
    x: &View<T>,
    weights: &View<T>,
    epsilon: Scalar<f32>,
    deal: Deal,
    order: Order,
) {
    order.begin();
    let ([row, ..], weights) = (block_id(), deal.load(weights.as_ptr(), 0.0, PLAINLY));
    order.wait();
    let values = unpacked::<T>(&deal.load(at(&x.raw(), &[row]), 0.0, ahead_of_writes));
    let [squares] = deal.gather([in_warp([dot(&values, &values)], ADD)], [0.0]);
    let factor = in_warp([squares], ADD).mul_add((deal.length() as f32).recip(), epsilon).rsqrt();
    let scaled =
        values.iter().zip(unpacked::<T>(&weights)).map(|(value, weight)| *value * factor * weight);
    deal.store(at(y, &[row]), &scaled.collect::<Vec<_>>());
}

pub fn rms_norm<T: Float>(
    y: &mut Tensor<T>,
    [x, weights]: [&Tensor<T>; 2],
    epsilon: f32,
    order: Order,
) -> Option<Launch> {
    let deal = Deal::of(&[x, y, weights], 2)?;
    // SAFETY: The tensors fit the deal, and `finish` sets the launch by it and checks `y`.
    Some(
        deal.finish(
            unsafe { normalise::<T>(y, x, weights, epsilon, deal, order) },
            [x.shape()[0], 1],
        ),
    )
}
