//! Multiplies ragged matrices with TMA and wgmma. It needs a Hopper GPU, and nothing but its driver.

use warptile::prelude::*;

#[path = "kernels/hopper_gemm.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::cuda(0)?;
    let (m, n, k) = (500, 600, 328);
    let value = |at: usize| (at % 7) as f32 - 3.0;
    let values = |count| (0..count).map(|at| bf16::from_f32(value(at))).collect::<Vec<_>>();
    let (a, b) = (device.tensor([m, k], &values(m * k))?, device.tensor([n, k], &values(n * k))?);
    let mut c = device.zeros([m, n])?;

    // SAFETY: `c` is a new tensor.
    unsafe { kernel::product(&mut c, &a, &b, 8) }.launch(&device)?;

    for (at, found) in c.to_vec()?.into_iter().enumerate() {
        let sum: f32 = (0..k).map(|p| value(at / n * k + p) * value(at % n * k + p)).sum();
        assert_eq!(found, bf16::from_f32(sum));
    }
    println!("a {m} x {n} x {k} product is right on {device}");
    Ok(())
}
