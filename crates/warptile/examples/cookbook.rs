//! Runs six everyday kernels on small tensors, and prints their results.

use warptile::prelude::*;

mod kernels {
    pub mod compact;
    pub mod convolution;
    pub mod cross_entropy;
    pub mod kv_append;
    pub mod recurrence;
    pub mod top_p;
}

fn main() -> warptile::Result<()> {
    use kernels::*;
    let device = Device::best()?;
    let x = device.normal::<f32>([2, 5], 1)?;
    println!("x:\n{x:.3}");

    let (mut loss, mut gradient) = (device.empty([2])?, x.cast::<f32>()?);
    let (rows, labels) = (gradient.partition([1, 4]).whole(1), device.tensor([2], &[3, 0])?);
    cross_entropy::cross_entropy(loss.partition([1]), rows, &labels).launch(&device)?;
    println!("cross-entropy {loss:.3}, with the gradient:\n{gradient:.3}");

    let cache = device.zeros([4, 2, 5])?;
    let halves = [&mut cache.select(1, 0)?, &mut cache.select(1, 1)?];
    kv_append::kv_append(halves, [&x, &gradient], &labels, 8).grid([2, 1, 1]).launch(&device)?;
    println!("the keys of a cache:\n{:.3}", cache.select(1, 0)?);

    let (mut counts, mut kept) = (device.empty([2])?, device.zeros([2, 5])?);
    compact::compact(counts.partition([1]), &mut kept, &x, 4).launch(&device)?;
    println!("{counts} positive elements:\n{kept:.3}");

    let (mut states, gates) = (device.empty([2, 5])?, device.full([2, 5], 0.5)?);
    recurrence::recurrence(states.partition([2, 4]).whole(1), &gates, &x).launch(&device)?;
    println!("a decaying sum:\n{states:.3}");

    let mut tokens = device.empty([2])?;
    top_p::top_p(tokens.partition([1]), &x, (0.9, 7), [8, 4]).launch(&device)?;
    println!("sampled tokens: {tokens}");

    let (mut y, mean) = (device.empty([2, 5, 1])?, device.full([3, 3, 1, 1], 1.0 / 9.0)?);
    convolution::convolution(y.partition([1, 8, 8]), &x.unsqueeze(2)?, &mean, 8).launch(&device)?;
    println!("blurred:\n{:.3}", y.squeeze(2)?);
    Ok(())
}
