//! Tensors of one value, and of random ones.

use super::Tensor;
use super::copy::{BLOCK_ELEMENTS, merge_axes, tile_for};
use crate::{Device, Element, Float, OutTile, Philox, Result, Scalar, Staged, Tile, kernel};

#[kernel]
fn fill<T: Element>(to: &mut OutTile<T>, value: Scalar<T>) {
    to.store(value);
}

#[derive(Clone, Copy, Staged)]
enum Distribution {
    Uniform,
    Normal,
}

#[kernel]
fn random<T: Float>(to: &mut OutTile<T>, seed: Scalar<u64>, distribution: Distribution) {
    let ([length], [block]) = (to.shape(), to.index());
    let places = block as u64 * length as u64 + Tile::iota(length);
    let values = match distribution {
        Distribution::Normal => Philox::new(seed).normal(places),
        Distribution::Uniform => {
            // Rounding to nearest would take the greatest values of a narrow type to 1.
            let is_exact = |steps: &f64| T::from_f64(1.0 - steps.recip()).to_f64() < 1.0;
            let steps = (0..=24).map(|bits| 2f64.powi(bits)).rfind(is_exact).unwrap_or(1.0) as f32;
            (Philox::new(seed).uniform(places) * steps).floor() * steps.recip()
        }
    };
    to.store(values.cast());
}

impl<T: Element> Tensor<T> {
    /// Sets every element of this view to `value`.
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let (shape, [strides]) = merge_axes(self.shape(), [self.strides()]);
        let to = self.as_strided(&shape, strides)?.partition(tile_for(&shape, &[]));
        fill(to, value).launch(self.device())
    }
}

impl Device {
    /// A new row-major tensor whose elements are all `value`.
    #[track_caller]
    #[doc(alias = "ones")]
    pub fn full<T: Element>(&self, shape: impl AsRef<[usize]>, value: T) -> Result<Tensor<T>> {
        let mut tensor = self.empty(shape)?;
        tensor.fill(value)?;
        Ok(tensor)
    }

    /// A new row-major tensor of random numbers from 0 up to 1, which is left out. Element number `i`
    /// is [`Philox::uniform`] of `i`, rounded down, so it is the same on every device.
    #[track_caller]
    #[doc(alias = "rand", alias = "random")]
    pub fn uniform<T: Float>(&self, shape: impl AsRef<[usize]>, seed: u64) -> Result<Tensor<T>> {
        self.random(shape.as_ref(), seed, Distribution::Uniform)
    }

    /// Like [`uniform`](Self::uniform), from [`Philox::normal`]: the mean is 0 and the variance 1.
    #[track_caller]
    #[doc(alias = "randn")]
    pub fn normal<T: Float>(&self, shape: impl AsRef<[usize]>, seed: u64) -> Result<Tensor<T>> {
        self.random(shape.as_ref(), seed, Distribution::Normal)
    }

    #[track_caller]
    fn random<T: Float>(&self, shape: &[usize], seed: u64, of: Distribution) -> Result<Tensor<T>> {
        let tensor = self.empty(shape)?;
        let to = tensor.reshape([tensor.len()])?.partition([BLOCK_ELEMENTS / 2]);
        random(to, seed, of).launch(self)?;
        Ok(tensor)
    }
}
