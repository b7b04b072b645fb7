//! Seeded inputs.

use warptile::Float;

/// `count` values from the standard normal distribution.
pub fn normal<T: Float>(seed: u64, count: usize) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut draw =
        || (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos();
    (0..count).map(|_| T::from_f64(draw().into())).collect()
}
