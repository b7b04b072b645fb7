//! Storing a warpgroup's accumulator through shared memory and TMA. Each warp stages its own rows, so none waits for another.

use warptile::prelude::*;
use warptile::thread::*;

/// The rows of a `wgmma`'s result that one warp holds.
pub const WARP_ROWS: usize = 16;

/// A warp's buffers for the boxes of `map`, which have [`WARP_ROWS`] rows that fill its swizzle.
pub struct TmaStore<'a, U> {
    map: &'a TensorMap<U>,
    buffers: Ptr<u8, Shared>,
    count: usize,
}

#[device]
impl<'a, U: Element> TmaStore<'a, U> {
    /// `count` buffers for each of `warps`, of which this is number `warp`.
    pub fn new(map: &'a TensorMap<U>, count: usize, warps: usize, warp: Scalar<u32>) -> Self {
        let buffers = dynamic_shared::<u8>(warps * count * map.bytes(), 1024);
        TmaStore { map, buffers: buffers.offset(warp * (count * map.bytes()) as u32), count }
    }

    /// The columns of a box.
    pub fn columns(&self) -> usize {
        self.map.elements() / WARP_ROWS
    }

    /// How many of a thread's words go in one box.
    pub fn words_in_box(&self) -> usize {
        self.map.bytes() / 4 / 32
    }

    /// Starts to store box `number` of the warp's rows, which start at `origin`.
    ///
    /// # Safety
    /// The whole warp must reach it, for each box of its rows in turn. Nothing else may touch them.
    pub unsafe fn store(&self, number: usize, words: &[Scalar<u32>], origin: &[Scalar<i32>]) {
        let (lane, swizzle) = (lane_id_u32(), self.map.swizzle());
        let (buffer, row_bytes) =
            (self.buffers.offset(number % self.count * self.map.bytes()), swizzle.bytes() as u32);
        if lane == 0 {
            // The box before the first may have used any of the buffers.
            tma::wait_read(if number == 0 { 0 } else { self.count - 1 });
        }
        sync_warp();
        for (piece, four) in (0..).zip(words.chunks(4)) {
            let at =
                |row, bytes| buffer.offset(swizzle.apply(row * row_bytes + bytes + piece * 32));
            if U::TYPE.bits() == 16 {
                ptx!(
                    "stmatrix.sync.aligned.m8n8.x4.shared.b16",
                    at(lane % 16, lane / 16 * 16),
                    four
                );
            } else {
                for (down, pair) in [0, 8].into_iter().zip(four.chunks(2)) {
                    at(lane / 4 + down, lane % 4 * 8)
                        .cast::<u32>()
                        .store_vector([pair[0], pair[1]]);
                }
            }
        }
        tma::fence_shared();
        sync_warp();
        if lane == 0 {
            let mut corner = origin.to_vec();
            corner[origin.len() - 1] += (number * self.columns()) as i32;
            self.map.store(buffer.cast(), &corner[..]);
            tma::commit();
        }
    }

    /// Keeps the block's shared memory until the stores have read it.
    pub fn finish(&self) {
        tma::wait_read(0);
    }
}
