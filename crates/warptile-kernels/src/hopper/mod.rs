//! What the thread-level Hopper kernels share.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

mod partials;
mod pipeline;
mod tma_store;

pub(crate) use partials::Partials;
pub(crate) use pipeline::{Cursor, Pipeline, cluster_sync, first_sharer, in_elected_thread};
pub(crate) use tma_store::{TmaStore, WARP_ROWS};
use warptile::prelude::*;
use warptile::thread::Swizzle;

/// The layout of every operand in shared memory, and the bytes of its rows.
pub(crate) const SWIZZLE: Swizzle = Swizzle::Bytes128;
pub(crate) const ROW_BYTES: usize = 128;

/// The rows of one `wgmma`, which a warpgroup owns.
pub(crate) const GROUP_ROWS: usize = 64;

/// The shared memory that a block can have, less what its barriers and their padding take.
pub(crate) const SHARED_BYTES: usize = 226 << 10;

/// `f16` or `bf16`.
pub trait Half: Float + MmaInto<f32> {}

impl Half for f16 {}

impl Half for bf16 {}

/// How many blocks run at once in clusters of `size`, which is at most 8, with one on each multiprocessor.
/// A cluster lies within one of the GPU's processing clusters, so those of over 2 leave some idle.
pub(crate) fn resident_blocks(size: usize, multiprocessors: usize) -> usize {
    const CLUSTERS_OF_132: [usize; 8] = [132, 66, 39, 30, 22, 17, 15, 15];
    (CLUSTERS_OF_132[size - 1] * multiprocessors / 132).max(1) * size
}

/// Whether a kernel can count the elements along each axis, and a tile past them, in an `i32`.
pub(crate) fn fits_i32(shape: &[usize]) -> bool {
    shape.iter().all(|size| *size < 1 << 30)
}
