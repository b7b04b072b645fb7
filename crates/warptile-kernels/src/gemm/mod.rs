//! Matrix multiplication.

mod hopper;
mod plan;
mod scaled;
mod tiles;

pub use scaled::{Scale, scaled_gemm};
use warptile::prelude::*;
use warptile::{Launch, f8e4m3fn, f8e5m2};

use crate::error::require_apart;
use crate::{Error, Gpu, Result};

/// An element that [`Gemm`] multiplies: `bf16`, `f16`, `f8e4m3fn` or `f8e5m2`.
pub trait GemmElement: MmaInto<f32> {}

impl GemmElement for bf16 {}

impl GemmElement for f16 {}

impl GemmElement for f8e4m3fn {}

impl GemmElement for f8e5m2 {}

/// `c = a * b`, as [`Gemm`] does it.
#[track_caller]
pub fn gemm<T: GemmElement, U: Element>(
    c: &mut Tensor<U>,
    a: &Tensor<T>,
    b: &Tensor<T>,
) -> Result<()> {
    Gemm::new(a, b).run(c)
}

/// A product of matrices, summed in `f32`. Any of them may be a transposed view.
///
/// On Hopper, a thread-level kernel runs if tensor maps can describe all three, `c` has 16 or 32
/// bits and rows of a multiple of 16 bytes, and FP8 operands are contiguous along K. Everything else
/// goes to a tile kernel.
#[must_use = "nothing runs until `run` is called"]
pub struct Gemm<'a, T, E = ()> {
    operands: [&'a Tensor<T>; 2],
    epilogue: E,
    is_portable: bool,
    is_fast: bool,
}

impl<'a, T: GemmElement> Gemm<'a, T> {
    /// `a`, of shape `[m, k]`, times `b`, of shape `[k, n]`.
    pub fn new(
        a: &'a Tensor<T>,
        b: &'a Tensor<T>,
    ) -> Gemm<'a, T, impl Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + use<T>> {
        Gemm { operands: [a, b], epilogue: |acc| acc, is_portable: false, is_fast: false }
    }
}

impl<'a, T: GemmElement, E: Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + 'static> Gemm<'a, T, E> {
    /// Applies `epilogue` to the accumulator before it is rounded. It captures nothing, and works element
    /// by element: it may be given a tile or a scalar.
    pub fn epilogue<F: Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + 'static>(
        self,
        epilogue: F,
    ) -> Gemm<'a, T, F> {
        Gemm {
            operands: self.operands,
            epilogue,
            is_portable: self.is_portable,
            is_fast: self.is_fast,
        }
    }

    /// Lets FP8 products be summed in the tensor cores along all of K, as cuBLAS's fast accumulation
    /// does. Hopper's keep only 14 bits, so a long sum of one sign comes out far too small. By default,
    /// the sum of every 128 products is added to an `f32`. Other types are not affected.
    #[doc(alias = "fast_acc", alias = "use_fast_accum")]
    pub fn fast_accumulation(self) -> Self {
        Gemm { is_fast: true, ..self }
    }

    /// Uses the tile kernel, whatever the device.
    pub fn portable(self) -> Self {
        Gemm { is_portable: true, ..self }
    }

    /// Queues the product on the device of `c`, of shape `[m, n]`, which it overwrites.
    #[track_caller]
    pub fn run<U: Element>(self, c: &mut Tensor<U>) -> Result<()> {
        let device = c.device().clone();
        // SAFETY: It is launched as it is.
        Ok(unsafe { self.into_launch(Gpu::of(&device), c) }?.launch(&device)?)
    }

    /// The launch that [`run`](Self::run) would make on `gpu`, for a bundle, a tuner or a profiler.
    /// With `None` it is the tile kernel's, which any device can run.
    ///
    /// # Safety
    /// Its grid, threads, cluster and shared memory are not changed.
    #[track_caller]
    pub unsafe fn into_launch<U: Element>(
        self,
        gpu: Option<Gpu>,
        c: &mut Tensor<U>,
    ) -> Result<Launch> {
        let [a, b] = self.operands;
        let shapes = [c.shape(), a.shape(), b.shape()];
        if !matches!(shapes, [[m, n], [rows, k], [depth, columns]] if (m, n, k) == (rows, columns, depth))
        {
            return Err(Error::shapes("gemm", "shapes [m, n], [m, k] and [k, n]", &shapes));
        }
        require_apart(("c", c), [("a", a), ("b", b)])?;
        let is_fast = self.is_fast && T::TYPE.bits() == 8;
        if let Some(multiprocessors) = gpu.and_then(Gpu::hopper).filter(|_| !self.is_portable) {
            let launch = match c.strides() {
                // The transpose of a product is the product of the transposes, the other way round.
                [1, across] if *across > 1 => hopper::launch(
                    &mut c.transpose()?,
                    [&b.transpose()?, a],
                    (multiprocessors, is_fast),
                    self.epilogue,
                )?,
                _ => hopper::launch(
                    c,
                    [a, &b.transpose()?],
                    (multiprocessors, is_fast),
                    self.epilogue,
                )?,
            };
            if let Some(launch) = launch {
                return Ok(launch);
            }
        }
        Ok(tiles::launch(c, [a, b], is_fast, self.epilogue))
    }
}
