//! Finds the fastest tiles for a product. A second run on a GPU reads the choice from disk.

use warptile::Tuner;
use warptile::prelude::*;

#[path = "kernels/gemm.rs"]
mod kernel;

#[derive(Debug)]
struct Setting {
    tile: [usize; 2],
    depth: usize,
    occupancy: u32,
}

fn main() -> warptile::Result<()> {
    let device = Device::best()?;
    let size = if device.arch().is_some() { 4096 } else { 128 };
    let ones = device.tensor([size, size], &vec![bf16::ONE; size * size])?;
    let mut c = device.zeros::<f32>([size, size])?;
    let mut gemm = |&Setting { tile, depth, occupancy }: &Setting| {
        kernel::gemm(c.partition(tile).grouped(8), &ones, &ones, depth, |sums| sums)
            .occupancy(occupancy)
    };

    // The last tile is no power of two, so it is dropped.
    let space = [([64, 64], 4), ([128, 128], 2), ([128, 256], 1), ([128, 192], 1)]
        .into_iter()
        .flat_map(|(tile, occupancy)| [32, 64].map(|depth| Setting { tile, depth, occupancy }));
    let tuning = Tuner::new(&device).tune(space, &mut gemm)?;
    println!("{} on {device}:\n{tuning}", if tuning.was_stored() { "stored" } else { "tuned" });

    gemm(tuning.best()).launch(&device)?;
    assert!(c.to_vec()?.iter().all(|sum| *sum == size as f32));
    Ok(())
}
