//! Takes the softmax of rows that are narrower than the tile.

use warptile::prelude::*;

#[path = "kernels/softmax.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::best()?;
    let x = device.tensor([2, 3], &[1.0f32, 2.0, 3.0, -5.0, -5.0, -5.0])?;
    let mut y = device.zeros(x.shape())?;
    kernel::softmax(y.partition([1, 4]), &x).launch(&device)?;
    for row in y.to_vec()?.chunks(3) {
        assert!((row.iter().sum::<f32>() - 1.0).abs() < 1e-6);
        println!("{row:?} on {device}");
    }
    Ok(())
}
