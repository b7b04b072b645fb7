//! Adds two vectors whose length is not a multiple of the tile's.

use warptile::prelude::*;

#[path = "kernels/add.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::best()?;
    let values: Vec<f32> = (0..3000u16).map(f32::from).collect();
    let x = device.tensor([values.len()], &values)?;
    let mut z = device.zeros(x.shape())?;
    kernel::add(z.partition([1024]), &x, &x).launch(&device)?;
    let sums = z.to_vec()?;
    assert!(sums.iter().zip(&values).all(|(sum, value)| *sum == 2.0 * value));
    println!("{} sums are right on {device}", sums.len());
    Ok(())
}
