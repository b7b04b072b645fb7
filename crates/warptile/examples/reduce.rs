//! Sums a vector with a thread-level kernel. It needs a GPU, and nothing but its driver.

use warptile::prelude::*;

#[path = "kernels/reduce.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::cuda(0)?;
    let values: Vec<f32> = (0..1_000_003).map(|at| (at % 5) as f32).collect();
    let (x, mut total) = (device.tensor([values.len()], &values)?, device.zeros([1])?);

    // SAFETY: Both tensors are new, so they are contiguous and aligned.
    unsafe { kernel::reduce(&mut total, &x) }.grid([64, 1, 1]).launch(&device)?;

    assert_eq!(total.to_vec()?, [values.iter().sum::<f32>()]);
    println!("the sum of {} numbers is right on {device}", values.len());
    Ok(())
}
