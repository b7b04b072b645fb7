//! Matrix multiplication.

mod block_scaled;
mod cost;
mod epilogue;
mod grouped;
mod operands;
mod persistent;
mod plan;
mod product;
mod realign;
mod scaled;
mod split;
mod thin;
mod tiles;
mod unaligned;

pub use block_scaled::block_scaled_gemm;
pub use epilogue::FloatTensor;
use epilogue::{Epilogue, Role};
pub use grouped::grouped_gemm;
use product::Product;
pub use scaled::{Scale, scaled_gemm};
use warptile::prelude::*;
use warptile::{Launch, f8e4m3fn, f8e5m2, tf32};

use crate::error::{Check, require_apart};
use crate::views::{ending_in, last};
use crate::{Gpu, Order, Result};

/// An element that [`Gemm`] multiplies: `bf16`, `f16`, `f8e4m3fn`, `f8e5m2`, `tf32` or `f32`.
pub trait GemmElement: MmaInto<f32> {}

impl GemmElement for bf16 {}

impl GemmElement for f16 {}

impl GemmElement for f8e4m3fn {}

impl GemmElement for f8e5m2 {}

impl GemmElement for tf32 {}

impl GemmElement for f32 {}

/// What accuracy a product may give up.
#[derive(Clone, Copy, Debug, PartialEq, Staged)]
enum Accumulation {
    Exact,
    Fast,
    Tf32,
}

/// `c = a * b`, as [`Gemm`] does it.
#[track_caller]
pub fn gemm<T: GemmElement, U: Element>(
    c: &mut Tensor<U>,
    a: &Tensor<T>,
    b: &Tensor<T>,
) -> Result<()> {
    Gemm::new(a, b).run(c)
}

/// `epilogue(a * b * scales + bias) + residual`, summed in `f32`.
///
/// Any tensor may be a strided or transposed view. For a batch of products, `c` has a first axis more,
/// and so has each operand that the batch does not share. The scales, the bias and the residual
/// broadcast to the shape of `c`, as in NumPy. The same call always gives the same bits.
#[must_use = "nothing runs until `run` is called"]
pub struct Gemm<'a, T, E = ()> {
    operands: [&'a Tensor<T>; 2],
    activation: E,
    epilogue: Epilogue,
    accumulation: Accumulation,
    is_portable: bool,
    order: Order,
}

impl<'a, T: GemmElement> Gemm<'a, T> {
    /// `a`, of shape `[m, k]`, times `b`, of shape `[k, n]`.
    pub fn new(
        a: &'a Tensor<T>,
        b: &'a Tensor<T>,
    ) -> Gemm<'a, T, impl Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + use<T>> {
        let (epilogue, accumulation) = (Epilogue::default(), Accumulation::Exact);
        Gemm {
            operands: [a, b],
            activation: |acc| acc,
            epilogue,
            accumulation,
            is_portable: false,
            order: Order::SERIAL,
        }
    }
}

impl<E> Gemm<'_, f32, E> {
    /// Rounds the operands to `tf32`, which has 10 bits of fraction, so that the tensor cores can
    /// multiply them.
    #[doc(alias = "allow_tf32")]
    pub fn tf32(self) -> Self {
        Gemm { accumulation: Accumulation::Tf32, ..self }
    }
}

impl<'a, T: GemmElement, E: Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + 'static> Gemm<'a, T, E> {
    /// Applies `epilogue` to the accumulator. It works element by element: it may be given a tile or a
    /// scalar. It captures nothing, so values go in through [`scale`](Self::scale) and its kin.
    #[doc(alias = "activation")]
    pub fn epilogue<F: Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + 'static>(
        self,
        epilogue: F,
    ) -> Gemm<'a, T, F> {
        const {
            assert!(
                size_of::<F>() == 0,
                "an epilogue cannot capture: pass values with `Gemm::scale`, `scales`, `bias` or `residual`"
            );
        }
        let Gemm { operands, epilogue: terms, accumulation, is_portable, order, .. } = self;
        Gemm { operands, activation: epilogue, epilogue: terms, accumulation, is_portable, order }
    }

    /// Multiplies the product by `alpha`. A new value compiles nothing.
    pub fn scale(mut self, alpha: f32) -> Self {
        self.epilogue.alpha = Some(alpha * self.epilogue.alpha.unwrap_or(1.0));
        self
    }

    /// Multiplies the product by `scales`. For FP8, call it once for each operand: with shape `[1]` for
    /// a whole tensor, `[m, 1]` for the rows of `a`, or `[n]` for the columns of `b`.
    pub fn scales(self, scales: impl Into<FloatTensor>) -> Self {
        self.with(scales.into(), Role::Scale)
    }

    /// Adds `bias` before the epilogue.
    pub fn bias(self, bias: impl Into<FloatTensor>) -> Self {
        self.with(bias.into(), Role::Bias)
    }

    /// Adds `residual` after the epilogue. It shares no memory with `c`.
    pub fn residual(self, residual: impl Into<FloatTensor>) -> Self {
        self.with(residual.into(), Role::Residual)
    }

    fn with(mut self, tensor: FloatTensor, role: Role) -> Self {
        self.epilogue.tensors.push((tensor, role));
        self
    }

    /// Lets FP8 products be summed in the tensor cores along all of K, as cuBLAS's fast accumulation
    /// does. Hopper's keep only 14 bits, so a long sum of one sign comes out far too small. By default,
    /// the sum of every 128 products is added to an `f32`. Other types are not affected.
    #[doc(alias = "fast_acc", alias = "use_fast_accum")]
    pub fn fast_accumulation(self) -> Self {
        if T::TYPE.bits() == 8 { Gemm { accumulation: Accumulation::Fast, ..self } } else { self }
    }

    /// Lets [`run`](Self::run) start a small product on Hopper while the kernel before still runs. `b` counts
    /// as its weights.
    pub fn order(self, order: Order) -> Self {
        Gemm { order, ..self }
    }

    /// Uses the tile kernel, whatever the device.
    pub fn portable(self) -> Self {
        Gemm { is_portable: true, ..self }
    }

    /// Queues the product on the device of `c`, of shape `[m, n]`, which it overwrites.
    ///
    /// It may allocate, to split a long K among blocks or to align the rows of a large matrix.
    #[track_caller]
    pub fn run<U: Element>(mut self, c: &mut Tensor<U>) -> Result<()> {
        let product = self.check(Gpu::of(c.device()), c)?;
        product.queue(c, (&self.epilogue, self.activation))
    }

    /// The product as one launch for `gpu`, for a bundle, a tuner or a profiler. It is what
    /// [`run`](Self::run) launches whenever that allocates nothing. With `None` it is the tile kernel's,
    /// which any device can run.
    ///
    /// # Safety
    /// Its grid, threads, cluster and shared memory are not changed.
    #[track_caller]
    pub unsafe fn into_launch<U: Element>(
        mut self,
        gpu: Option<Gpu>,
        c: &mut Tensor<U>,
    ) -> Result<Launch> {
        self.check(gpu, c)?.launch(c, (&self.epilogue, self.activation))
    }

    #[track_caller]
    fn check<U: Element>(&mut self, gpu: Option<Gpu>, c: &Tensor<U>) -> Result<Product<T>> {
        let (check, [a, b]) = (Check("gemm"), self.operands);
        for (name, operand) in [("a", a), ("b", b)] {
            check.that(
                matches!(operand.shape().len(), 2 | 3),
                name,
                "2 or 3 axes",
                operand.shape(),
            )?;
        }
        let ([m, k], [n]) = (last(a.shape()), last(b.shape()));
        let batched = if a.shape().len() == 3 { a.shape() } else { b.shape() };
        check.shape("b", b, &ending_in(&batched[batched.len() - b.shape().len()..], [k, n]))?;
        check.shape("c", c, &ending_in(batched, [m, n]))?;
        require_apart(("c", c), [("a", a), ("b", b)])?;
        self.epilogue.fit(c)?;
        Ok(Product {
            operands: [a.clone(), b.clone()],
            accumulation: self.accumulation,
            multiprocessors: gpu.map(|gpu| gpu.multiprocessors),
            is_on_hopper: gpu.and_then(Gpu::hopper).is_some() && !self.is_portable,
            order: self.order,
            is_turned: false,
            copies: Vec::new(),
        })
    }
}
