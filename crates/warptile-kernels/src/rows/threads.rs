//! The thread-level versions. A block holds whole rows in registers, so memory is read once.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use std::f32::consts::LOG2_E;

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use crate::Order;
use crate::numbers::{exp2, unpacked, words};

/// The elements of a vector of 16 bytes.
const LANES: usize = 8;

/// How a row is dealt out to a block's threads, a vector at a time.
#[derive(Clone, Copy, Staged)]
struct Deal {
    vectors: usize,
    threads: usize,
}

impl Deal {
    /// The deal for the rows of `tensors`, with about `each` vectors a thread, if these kernels can
    /// take them. They all have one length.
    fn of<T: Float>(tensors: &[&Tensor<T>], each: usize) -> Option<Deal> {
        let is_vectors = |tensor: &&Tensor<T>| {
            let is_aligned = tensor.buffer().is_some_and(|(buffer, offset)| {
                (buffer.address() + offset as u64).is_multiple_of(16)
            });
            let fits = |outer: &[usize]| outer.iter().all(|stride| stride.is_multiple_of(LANES));
            is_aligned
                && matches!(tensor.strides(), [outer @ .., 1] if fits(outer))
                && tensor.shape()[0] < 1 << 30
        };
        let length = *tensors[0].shape().last()?;
        let fits =
            T::TYPE.bits() == 16 && length.is_multiple_of(LANES) && (1..=65_536).contains(&length);
        let threads = (length / LANES).div_ceil(each).next_power_of_two().clamp(32, 1024);
        (fits && tensors.iter().all(is_vectors))
            .then_some(Deal { vectors: length / LANES, threads })
    }

    fn finish(self, launch: Launch, blocks: usize) -> Option<Launch> {
        Some(launch.threads(self.threads as u32).grid([blocks as u32, 1, 1]).exclusive_outputs())
    }
}

#[device]
impl Deal {
    /// Each of this thread's vectors of the row at `start`, and whether the row has it.
    fn places<T: Element>(
        self,
        start: Ptr<T>,
    ) -> impl Iterator<Item = (Ptr<u32>, Option<Scalar<bool>>)> {
        let own = start.cast::<u32>().offset(thread_id() * 4);
        (0..self.vectors).step_by(self.threads).map(move |first| {
            let left = self.vectors - first;
            (own.offset(first * 4), (left < self.threads).then(|| thread_id() < left as i32))
        })
    }

    /// This thread's words of the row at `start`, with `fill` for the elements past its end.
    ///
    /// # Safety
    /// The row is in bounds and aligned, and nothing writes it meanwhile.
    unsafe fn load<T: Float>(self, start: Ptr<T>, fill: f64, is_reused: bool) -> Vec<Scalar<u32>> {
        let vectors = self.places(start).flat_map(|(place, exists)| {
            let read = || {
                if is_reused {
                    place.load_vector()
                } else {
                    ptx!("ld.global.L1::no_allocate.v4.b32", place)
                }
            };
            let Some(exists) = exists else { return read() };
            if exists { read() } else { [scalar(T::from_f64(fill).to_raw() as u32 * 0x1_0001); 4] }
        });
        vectors.collect()
    }

    /// # Safety
    /// The row is in bounds and aligned, and nothing else touches it.
    unsafe fn store<T: Float>(self, start: Ptr<T>, values: &[Scalar<f32>]) {
        for ((place, exists), vector) in
            self.places(start).zip(words::<T>(values).as_chunks::<4>().0)
        {
            if exists.unwrap_or(scalar(true)) {
                place.store_vector(*vector);
            }
        }
    }

    /// The `value` of each warp's first lane, a warp to a lane, and `fill` in the other lanes.
    ///
    /// # Safety
    /// The whole block must reach it, once.
    unsafe fn gather<const N: usize>(
        self,
        values: [Scalar<f32>; N],
        fill: [f32; N],
    ) -> [Scalar<f32>; N] {
        let slots = shared::<f32>(32 * N, 16);
        if lane_id() == 0 {
            slots.offset(warp_id() * N as i32).store_vector(values);
        }
        sync_block();
        if lane_id() < (self.threads / 32) as i32 {
            slots.offset(lane_id() * N as i32).load_vector()
        } else {
            fill.map(scalar)
        }
    }
}

type Combine = fn(Scalar<f32>, Scalar<f32>) -> Scalar<f32>;

/// `values` of the whole warp, combined, in every lane.
///
/// # Safety
/// The whole warp must reach it.
unsafe fn in_warp(values: impl IntoIterator<Item = Scalar<f32>>, combine: Combine) -> Scalar<f32> {
    let own = values.into_iter().reduce(combine).expect("a thread has values");
    [16, 8, 4, 2, 1].into_iter().fold(own, |value, mask| combine(value, shuffle_xor(value, mask)))
}

const ADD: Combine = |a, b| a + b;

fn row_of<T: Element>(matrix: &Memory<T>, row: Scalar<i32>) -> Ptr<T> {
    matrix.as_ptr().offset(row.cast::<i64>() * matrix.stride(0))
}

/// # Safety
/// The tensors fit `deal`, which sets the threads, and there is a block for each row.
#[kernel(threads = 128)]
unsafe fn softmax_rows<T: Float>(y: &Memory<T>, x: &View<T>, deal: Deal, order: Order) {
    order.begin();
    order.wait();
    let [row, ..] = block_id();
    let scores = unpacked::<T>(&deal.load(row_of(&x.raw(), row), f64::NEG_INFINITY, true));
    // Each warp weighs against its own greatest score, so the block meets only once.
    let top = in_warp(scores.iter().copied(), Scalar::max).max(f32::MIN);
    let weights: Vec<_> = scores.iter().map(|score| exp2((*score - top) * LOG2_E)).collect();
    let [tops, totals] = deal.gather([top, in_warp(weights.iter().copied(), ADD)], [f32::MIN, 0.0]);
    let highest = in_warp([tops], Scalar::max);
    let [own, each] = [top, tops].map(|top| exp2((top - highest) * LOG2_E));
    let factor = ptx!("div.approx.f32", own, in_warp([totals * each], ADD));
    deal.store(row_of(y, row), &weights.iter().map(|weight| *weight * factor).collect::<Vec<_>>());
}

pub fn softmax<T: Float>(y: &mut Tensor<T>, x: &Tensor<T>, order: Order) -> Option<Launch> {
    let deal = Deal::of(&[x, y], 4)?;
    // SAFETY: The tensors fit the deal, and `finish` sets the launch by it and checks `y`.
    deal.finish(unsafe { softmax_rows::<T>(y, x, deal, order) }, x.shape()[0])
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
    let ([row, ..], weights) = (block_id(), deal.load(weights.as_ptr(), 0.0, true));
    order.wait();
    let values = unpacked::<T>(&deal.load(row_of(&x.raw(), row), 0.0, false));
    let [squares] = deal.gather([in_warp(values.iter().map(|value| *value * *value), ADD)], [0.0]);
    let factor =
        in_warp([squares], ADD).mul_add(((deal.vectors * LANES) as f32).recip(), epsilon).rsqrt();
    let scaled =
        values.iter().zip(unpacked::<T>(&weights)).map(|(value, weight)| *value * factor * weight);
    deal.store(row_of(y, row), &scaled.collect::<Vec<_>>());
}

pub fn rms_norm<T: Float>(
    y: &mut Tensor<T>,
    [x, weights]: [&Tensor<T>; 2],
    epsilon: f32,
    order: Order,
) -> Option<Launch> {
    let deal = Deal::of(&[x, y, weights], 2)?;
    // SAFETY: The tensors fit the deal, and `finish` sets the launch by it and checks `y`.
    deal.finish(unsafe { normalise::<T>(y, x, weights, epsilon, deal, order) }, x.shape()[0])
}

/// # Safety
/// `weights` and `x` fit `deal`, which sets the threads. There is a block for each row, and the
/// other tensors have an element for each.
#[kernel(threads = 128)]
unsafe fn product<T: Float>(
    y: &Memory<T>,
    weights: &View<T>,
    x: &View<T>,
    residual: Option<View<T>>,
    deal: Deal,
    order: Order,
) {
    order.begin();
    let [row, ..] = block_id();
    let weights = deal.load(row_of(&weights.raw(), row), 0.0, false);
    order.wait();
    let start = residual.map_or(scalar(0.0), |residual| row_of(&residual.raw(), row).load() as f32);
    let products = unpacked::<T>(&weights)
        .into_iter()
        .zip(unpacked::<T>(&deal.load(x.as_ptr(), 0.0, true)))
        .map(|(weight, x)| weight * x);
    let [sums] = deal.gather([in_warp(products, ADD)], [0.0]);
    if warp_id() == 0 {
        let sum = in_warp([sums], ADD) + start;
        if lane_id() == 0 {
            row_of(y, row).store(sum.cast::<T>());
        }
    }
}

pub fn matvec<T: Float>(
    y: &mut Tensor<T>,
    [weights, x]: [&Tensor<T>; 2],
    residual: Option<&Tensor<T>>,
    order: Order,
) -> Option<Launch> {
    let deal = Deal::of(&[weights, x], 4)?;
    // SAFETY: The shapes agree and fit the deal, and `finish` sets the launch by it and checks `y`.
    deal.finish(unsafe { product::<T>(y, weights, x, residual, deal, order) }, weights.shape()[0])
}
