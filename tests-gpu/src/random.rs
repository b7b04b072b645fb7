//! Seeded inputs.

use warptile::{Element, Float};

/// `count` values from the standard normal distribution.
pub fn normal<T: Float>(seed: u64, count: usize) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut draw =
        || (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos();
    (0..count).map(|_| T::from_f64(draw().into())).collect()
}

/// The same for sizes at which drawing each would be slow: a prime number of them, again and again.
pub fn normal_bulk<T: Element>(seed: u64, count: usize) -> Vec<T> {
    let format = T::TYPE.float_format().expect("it is a float");
    let drawn = normal::<f32>(seed, count.min(1_000_003)).into_iter();
    let period: Vec<T> = drawn.map(|value| T::from_raw(format.encode(value.into()))).collect();
    let mut values = period.repeat(count.div_ceil(period.len().max(1)));
    values.truncate(count);
    values
}

/// The exact value of a float of any type.
pub fn exactly<T: Element>(value: T) -> f64 {
    T::TYPE.float_format().expect("it is a float").decode(value.to_raw())
}
