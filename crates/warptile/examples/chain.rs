//! Feeds a thread-level kernel from a tile kernel, with their launches overlapped. It needs sm_90.

use warptile::prelude::*;

#[path = "kernels/chain.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::cuda(0)?;
    let values: Vec<f32> = (0..100_000).map(|at| (at % 100) as f32).collect();
    let length = values.len();
    let (x, weights) = (device.tensor([length], &values)?, device.tensor([length], &values)?);
    let (mut y, mut z) = (device.zeros([length])?, device.zeros([length])?);

    kernel::square(y.partition([1024]), &x).launch(&device)?;
    // SAFETY: The tensors are new and of one length, the grid covers them, every thread waits, and
    // no kernel writes the weights.
    let weigh = unsafe {
        kernel::weigh(&mut z, &y, &weights).programmatic_dependent_launch().independent("weights")
    };
    weigh.grid([length.div_ceil(256) as u32, 1, 1]).launch(&device)?;

    assert!(z.to_vec()?.into_iter().eq(values.iter().map(|x| x * x * x)));
    println!("{length} cubes are right on {device}");
    Ok(())
}
