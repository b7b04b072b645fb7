//! A sum, by warp shuffles.

use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

/// The sum of `value` over the warp, in every lane.
///
/// # Safety
/// The whole warp must reach it.
unsafe fn warp_sum(value: Scalar<f32>) -> Scalar<f32> {
    // SAFETY: The caller brings the whole warp.
    [16, 8, 4, 2, 1].into_iter().fold(value, |sum, mask| sum + unsafe { shuffle_xor(sum, mask) })
}

/// Adds the elements of `x` to `total[0]`.
///
/// # Safety
/// `x` has one axis, which is contiguous and starts at a multiple of 16 bytes. `total` is not empty.
/// The grid lies along x, and a block has whole warps.
#[kernel(threads = 512)]
pub unsafe fn reduce(total: &Memory<f32>, x: &View<f32>) {
    let (length, x) = (x.size(0), x.as_ptr());
    let mut sum = scalar(0.0);
    for i in (0..length / 4).parallel(Team::Grid).unroll_by(4) {
        let [a, b, c, d] = x.offset(i * 4).load_vector();
        sum += (a + b) + (c + d);
    }
    for i in (length & !3..length).parallel(Team::Grid) {
        sum += x.read(i);
    }

    let warps = block_shape()[0] / 32;
    let sums = shared::<f32>(warps, 4);
    sum = warp_sum(sum);
    if lane_id() == 0 {
        sums.write(warp_id(), sum);
    }
    sync_block();
    if warp_id() == 0 {
        let sum = warp_sum(if lane_id() < warps as i32 { sums.read(lane_id()) } else { 0.0 });
        if lane_id() == 0 {
            _ = total.as_ptr().atomic_add(sum);
        }
    }
}
