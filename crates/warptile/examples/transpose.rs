//! Transposes a ragged matrix with a thread-level kernel. It needs a GPU, and nothing but its driver.

use warptile::prelude::*;

#[path = "kernels/transpose.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::cuda(0)?;
    let (rows, columns) = (300, 1000);
    let x = device.tensor([rows, columns], &(0..(rows * columns) as i32).collect::<Vec<_>>())?;
    let mut y = device.zeros([columns, rows])?;

    let [across, down] = [columns, rows].map(|size| size.div_ceil(kernel::SIDE as usize) as u32);
    // SAFETY: Both tensors are row-major, their shapes agree, and the grid covers them.
    unsafe { kernel::transpose::<i32>(&mut y, &x) }.grid([across, down, 1]).launch(&device)?;

    assert_eq!(y.to_vec()?, x.transpose()?.to_vec()?);
    println!("a {rows} x {columns} transpose is right on {device}");
    Ok(())
}
