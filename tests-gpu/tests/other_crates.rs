//! Traits, structs and helpers from another crate work in a kernel.

use warptile::prelude::*;
use warptile_tests_gpu::helpers::{Activation, Leaky, PositiveMean};

#[kernel]
fn activated_mean(out: &mut OutTile<f32>, x: &View<f32>, activation: impl Activation) {
    let mut mean = PositiveMean::empty();
    for i in 0..x.size(0) {
        mean.add(x.tiles([1]).load([i]).reshape([]));
    }
    out.store(activation.apply(x.load_like(out) - mean.get()));
}

#[test]
fn a_struct_is_carried_and_a_trait_is_specialised_on() -> warptile::Result<()> {
    let device = Device::interpreter();
    let (x, mut y) = (device.tensor([3], &[2.0, -5.0, 4.0])?, device.zeros([3])?);
    for (slope, expected) in [(0.5, [-0.5, -4.0, 1.0]), (0.25, [-0.25, -2.0, 1.0])] {
        activated_mean(y.partition([4]), &x, Leaky(slope)).launch(&device)?;
        assert_eq!(y.to_vec()?, expected);
    }
    Ok(())
}
