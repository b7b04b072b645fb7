//! Kernel helpers, for tests in other crates to call.

use warptile::prelude::*;

/// Something applied to each tile of a result.
pub trait Activation {
    /// The function itself.
    fn apply(&self, x: Tile<f32>) -> Tile<f32>;
}

/// Scales negative values by a slope.
#[derive(Clone, Staged)]
pub struct Leaky(pub f32);

#[device]
impl Activation for Leaky {
    fn apply(&self, x: Tile<f32>) -> Tile<f32> {
        (x < 0.0).select(x * self.0, x)
    }
}

/// A running mean of the positive values that it has seen.
#[derive(Staged)]
pub struct PositiveMean<T: Float> {
    total: Scalar<T>,
    count: Scalar<u32>,
}

#[device]
impl<T: Float> PositiveMean<T> {
    /// A mean of nothing.
    pub fn empty() -> Self {
        PositiveMean { total: scalar(T::default()), count: scalar(0) }
    }

    /// Counts `value` if it is positive.
    pub fn add(&mut self, value: Scalar<T>) {
        if value <= T::default() {
            return;
        }
        self.total += value;
        self.count += 1;
    }

    /// The mean, or zero if nothing was counted.
    pub fn get(self) -> Scalar<T> {
        self.total / self.count.max(1).cast::<T>()
    }
}
