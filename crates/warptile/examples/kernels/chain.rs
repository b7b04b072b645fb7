//! A tile kernel, and a thread-level one that may start before it has finished.

use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

/// `y = x * x`.
#[kernel]
pub fn square(y: &mut OutTile<f32>, x: &View<f32>) {
    pdl::launch_dependents();
    let x = x.load_like(y);
    y.store(x * x);
}

/// `z = y * weights`, with the weights fetched while the kernel ahead still runs.
///
/// # Safety
/// All three have one contiguous axis of the same length, and the grid has a thread for each element.
#[kernel(threads = 256)]
pub unsafe fn weigh(z: &Memory<f32>, y: &View<f32>, weights: &View<f32>) {
    let i = block_id()[0] * 256 + thread_id();
    let weight = if i < z.size(0) { weights.as_ptr().read(i) } else { 0.0 };
    pdl::wait();
    if i < z.size(0) {
        z.as_ptr().write(i, y.as_ptr().read(i) * weight);
    }
}
