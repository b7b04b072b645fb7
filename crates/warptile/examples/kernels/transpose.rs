//! A transpose through shared memory, so that both its reads and its writes are coalesced.

use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

/// The rows and the columns that a block moves.
pub const SIDE: i32 = 32;

/// One more than a row needs, so that a column's elements lie in different banks.
const PITCH: i32 = SIDE + 1;

/// Writes the transpose of `x` to `y`.
///
/// # Safety
/// The rows of both are contiguous, and `y` has the transposed shape. The grid covers the columns
/// of `x` along x, and its rows along y.
#[kernel(threads = [32, 8])]
pub unsafe fn transpose<T: Element>(y: &Memory<T>, x: &View<T>) {
    let square = shared::<T>((SIDE * PITCH) as usize, 16);
    let ([across, down, _], [block_x, block_y, _]) = (thread_xyz(), block_id());
    let (top, left) = (block_y * SIDE, block_x * SIDE);

    let from = x.as_ptr().offset((top + down) as i64 * x.stride(0) + (left + across) as i64);
    for step in (0..SIDE).step_by(8).unrolled() {
        if (top + down + step < x.size(0)) & (left + across < x.size(1)) {
            square.write((down + step) * PITCH + across, from.read(step as i64 * x.stride(0)));
        }
    }
    sync_block();
    let to = y.as_ptr().offset((left + down) as i64 * y.stride(0) + (top + across) as i64);
    for step in (0..SIDE).step_by(8).unrolled() {
        if (left + down + step < x.size(1)) & (top + across < x.size(0)) {
            to.write(step as i64 * y.stride(0), square.read(across * PITCH + down + step));
        }
    }
}
