//! How the thread-level row kernels share a row among a block's threads, who hold it in registers.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use crate::Gpu;
use crate::numbers::words;
use crate::views::has_vector_rows;

/// The elements of a vector of 16 bytes.
const LANES: usize = 8;

/// A way to load a vector, which is in bounds and aligned.
type Fetch = unsafe fn(Ptr<u32>) -> [Scalar<u32>; 4];

pub const PLAIN_LOAD: Fetch = Ptr::load_vector;

/// A load for a kernel that writes as much as it reads. With its loads marked `evict_last`, the L2
/// cache writes its stores back sooner, and the kernel runs 4% faster.
///
/// # Safety
/// The vector is in bounds and aligned.
pub unsafe fn load_evict_last(place: Ptr<u32>) -> [Scalar<u32>; 4] {
    let policy = ptx!("createpolicy.fractional.L2::evict_last.b64" => Scalar<u64>);
    ptx!("ld.global.L1::no_allocate.L2::cache_hint.v4.b32", place, policy)
}

/// How a row is divided among a block's threads, in vectors of 16 bytes.
#[derive(Clone, Copy, Staged)]
pub struct RowPartition {
    vectors: usize,
    threads: usize,
}

impl RowPartition {
    /// The partition that gives each thread about `each` vectors of a row. All of `tensors` have rows
    /// of one length. It is `None` if they are misaligned, or too long for registers.
    pub fn of<T: Float>(tensors: &[&Tensor<T>], each: usize) -> Option<RowPartition> {
        let length = *tensors[0].shape().last()?;
        let fits =
            T::TYPE.bits() == 16 && length.is_multiple_of(LANES) && (1..=65_536).contains(&length);
        let threads = (length / LANES).div_ceil(each).next_multiple_of(32).min(1024);
        (fits && tensors.iter().all(|it| has_aligned_rows(it) && it.shape()[0] < 1 << 30))
            .then_some(RowPartition { vectors: length / LANES, threads })
    }

    pub fn length(self) -> usize {
        self.vectors * LANES
    }

    pub fn finish(self, launch: Launch, [x, y]: [usize; 2]) -> Launch {
        launch.threads(self.threads as u32).grid([x as u32, y as u32, 1]).exclusive_outputs()
    }
}

#[device]
impl RowPartition {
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
    pub unsafe fn load<T: Float>(self, start: Ptr<T>, fill: f64, fetch: Fetch) -> Vec<Scalar<u32>> {
        let vectors = self.places(start).flat_map(|(place, exists)| {
            let read = || fetch(place);
            let Some(exists) = exists else { return read() };
            if exists { read() } else { [scalar(T::from_f64(fill).to_raw() as u32 * 0x1_0001); 4] }
        });
        vectors.collect()
    }

    /// # Safety
    /// The row is in bounds and aligned, and nothing else touches it.
    pub unsafe fn store<T: Float>(self, start: Ptr<T>, values: &[Scalar<f32>]) {
        for ((place, exists), vector) in
            self.places(start).zip(words::<T>(values).as_chunks::<4>().0)
        {
            if exists.unwrap_or(scalar(true)) {
                place.store_vector(*vector);
            }
        }
    }

    /// Exchanges values through shared memory. In every warp, lane `i` gets the `values` of warp `i`'s
    /// first lane, or `fill` if the block has no such warp.
    ///
    /// # Safety
    /// The whole block must reach it, once.
    pub unsafe fn gather<const N: usize>(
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

pub const ADD: Combine = |a, b| a + b;

/// Reduces the `values` of all the warp's lanes, and gives every lane the result.
///
/// # Safety
/// The whole warp must reach it.
pub unsafe fn warp_reduce(
    values: impl IntoIterator<Item = Scalar<f32>>,
    combine: Combine,
) -> Scalar<f32> {
    let own = values.into_iter().reduce(combine).expect("a thread has values");
    [16, 8, 4, 2, 1].into_iter().fold(own, |value, mask| combine(value, shuffle_xor(value, mask)))
}

/// Whether `tensor` is on a GPU, or a device that stands for one, with rows that start at whole vectors.
pub fn has_aligned_rows<T: Element>(tensor: &Tensor<T>) -> bool {
    Gpu::of(tensor.device()).is_some() && has_vector_rows(tensor)
}

/// Where `indices` lie along the first axes of `tensor`.
pub fn at<T: Element>(tensor: &Memory<T>, indices: &[Scalar<i32>]) -> Ptr<T> {
    indices.iter().enumerate().fold(tensor.as_ptr(), |place, (axis, index)| {
        place.offset(index.cast::<i64>() * tensor.stride(axis))
    })
}
