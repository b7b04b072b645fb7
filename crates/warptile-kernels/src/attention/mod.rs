//! Forward attention.

mod hopper;
mod softmax;
mod tiles;

use warptile::Launch;
use warptile::prelude::*;

use crate::{Error, Gpu, Half, Result};

/// The widest head that a tile holds well.
const WIDEST_HEAD: usize = 256;

/// `softmax(scale * q * transpose(k)) * v`, for each head.
///
/// Tensors have shape `[batch, heads, sequence, head size]`, with any strides, so a permuted view of
/// `[batch, sequence, heads, head size]` serves. `k` and `v` may have fewer heads than `q`, each of
/// which then serves a group of neighbours. A query that sees no key gives zeros.
///
/// On Hopper, a thread-level kernel runs for head sizes of 64 and 128 if tensor maps can describe all
/// four tensors. Everything else goes to a tile kernel.
#[must_use = "nothing runs until `run` is called"]
pub struct Attention<'a, T> {
    inputs: [&'a Tensor<T>; 3],
    scale: Option<f32>,
    is_causal: bool,
    is_portable: bool,
}

impl<'a, T: Half> Attention<'a, T> {
    /// Every query sees every key, with a scale of one over the root of the head size.
    pub fn new(q: &'a Tensor<T>, k: &'a Tensor<T>, v: &'a Tensor<T>) -> Self {
        Attention { inputs: [q, k, v], scale: None, is_causal: false, is_portable: false }
    }

    /// Whether a query sees only the keys up to its own. The last query and the last key line up.
    pub fn causal(self, is_causal: bool) -> Self {
        Attention { is_causal, ..self }
    }

    /// Multiplies the scores by `scale`, which is positive and finite.
    pub fn scale(self, scale: f32) -> Self {
        Attention { scale: Some(scale), ..self }
    }

    /// Uses the tile kernel, whatever the device.
    pub fn portable(self) -> Self {
        Attention { is_portable: true, ..self }
    }

    /// Queues it on the device of `out`, which has the shape of `q` and is overwritten.
    pub fn run(self, out: &mut Tensor<T>) -> Result<()> {
        let device = out.device().clone();
        // SAFETY: It is launched as it is.
        Ok(unsafe { self.into_launch(Gpu::of(&device), out) }?.launch(&device)?)
    }

    /// The launch that [`run`](Self::run) would make on `gpu`, for a bundle, a tuner or a profiler.
    /// With `None` it is the tile kernel's, which any device can run.
    ///
    /// # Safety
    /// Its grid, threads, cluster and shared memory are not changed.
    pub unsafe fn into_launch(self, gpu: Option<Gpu>, out: &mut Tensor<T>) -> Result<Launch> {
        let [q, k, v] = self.inputs;
        let shapes = [out.shape(), q.shape(), k.shape(), v.shape()];
        let fits = |[batch, heads, _, size]: [usize; 4],
                    [its_batch, shared, _, its_size]: [usize; 4]| {
            (batch, size) == (its_batch, its_size)
                && shared > 0
                && heads % shared == 0
                && size <= WIDEST_HEAD
        };
        let agree = q
            .shape()
            .try_into()
            .ok()
            .zip(k.shape().try_into().ok())
            .is_some_and(|(q, k)| fits(q, k));
        if !agree || shapes[0] != shapes[1] || shapes[2] != shapes[3] {
            let expected = "an output and queries of [b, h, m, d], and keys and values of [b, h / g, n, d], with d up to 256";
            return Err(Error::shapes("attention", expected, &shapes));
        }
        let scale = self.scale.unwrap_or((q.shape()[3].max(1) as f32).sqrt().recip());
        if !(scale > 0.0 && scale.is_finite()) {
            return Err(Error::Shapes {
                kernel: "attention",
                expected: "a positive, finite scale",
                found: scale.to_string(),
            });
        }
        let scale = (scale * std::f32::consts::LOG2_E).min(f32::MAX);
        let threads =
            gpu.and_then(Gpu::hopper).filter(|_| !self.is_portable).and_then(|multiprocessors| {
                hopper::launch(out, self.inputs, scale, self.is_causal, multiprocessors)
            });
        threads.map_or_else(|| Ok(tiles::launch(out, self.inputs, scale, self.is_causal)?), Ok)
    }
}
