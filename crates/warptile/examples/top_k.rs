//! Finds the three greatest elements of each row, and checks them against a sort.

use warptile::prelude::*;

#[path = "kernels/top_k.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::best()?;
    let (rows, columns, k) = (5, 50, 3);
    let scores: Vec<f32> = (0..rows * columns).map(|at| -1.0 - (at * at % 41) as f32).collect();
    let x = device.tensor([rows, columns], &scores)?;
    let (mut values, mut places) = (device.zeros([rows, k])?, device.zeros([rows, k])?);

    kernel::top_k(values.partition([2, 4]), places.partition([2, 4]), &x, 64).launch(&device)?;

    let found: Vec<(i32, f32)> = places.to_vec()?.into_iter().zip(values.to_vec()?).collect();
    for (row, found) in scores.chunks(columns).zip(found.chunks(k)) {
        let mut sorted: Vec<(i32, f32)> = (0..).zip(row.iter().copied()).collect();
        sorted.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        assert_eq!(found, &sorted[..k]);
        println!("{found:?} on {device}");
    }
    Ok(())
}
