//! Multiplies a ragged matrix by a transposed one, with ReLU fused in.

use warptile::prelude::*;

#[path = "kernels/gemm.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::best()?;
    let (m, n, k) = (200, 150, 100);
    let value = |at: usize| (at % 7) as f32 - 3.0;
    let values = |count| (0..count).map(|at| bf16::from_f32(value(at))).collect::<Vec<_>>();
    let a = device.tensor([m, k], &values(m * k))?;
    let weights = device.tensor([n, k], &values(n * k))?;
    let mut c = device.zeros::<f32>([m, n])?;

    let tiles = c.partition([128, 128]).grouped(8);
    kernel::gemm(tiles, &a, &weights.transpose()?, 64, |acc| acc.max(0.0)).launch(&device)?;

    for (at, found) in c.to_vec()?.into_iter().enumerate() {
        let sum: f32 = (0..k).map(|p| value(at / n * k + p) * value(at % n * k + p)).sum();
        assert_eq!(found, sum.max(0.0));
    }
    println!("a {m} x {n} x {k} product is right on {device}");
    Ok(())
}
