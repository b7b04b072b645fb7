//! Attention, forward and backward.

mod backward;
mod exponent;
mod hopper;
mod mask;
pub(crate) mod scores;
mod softmax;
mod tiles;

use scores::{Factors, Scoring};
use warptile::prelude::*;
use warptile::{Backend, Launch};

use crate::error::{Check, require_apart};
use crate::hopper::fits_i32;
use crate::views::last;
use crate::{Gpu, Half, KvCache, Result};

/// The widest head that a tile holds well.
pub(crate) const WIDEST_HEAD: usize = 256;

const CHECK: Check = Check("attention");

/// `softmax(scale * q * transpose(k)) * v`, for each head.
///
/// Tensors have shape `[batch, heads, sequence, head size]`, with any strides, so a permuted view of
/// `[batch, sequence, heads, head size]` serves. `k` and `v` may have fewer heads than `q`, each of
/// which then serves a group of neighbours. A query that sees no key gives zeros.
///
/// On Hopper, a thread-level kernel runs for head sizes up to 128 if tensor maps can describe all four
/// tensors, and there is no window, soft cap, packing or cache. Everything else goes to a tile kernel.
#[must_use = "nothing runs until `run` is called"]
pub struct Attention<'a, T: Half> {
    inputs: [&'a Tensor<T>; 3],
    cache: Option<&'a KvCache<T>>,
    offsets: Option<[&'a Tensor<i32>; 2]>,
    scoring: Scoring,
    is_causal: bool,
    is_portable: bool,
}

impl<'a, T: Half> Attention<'a, T> {
    /// Every query sees every key, with a scale of one over the root of the head size.
    pub fn new(q: &'a Tensor<T>, k: &'a Tensor<T>, v: &'a Tensor<T>) -> Self {
        let (inputs, scoring) = ([q, k, v], Scoring::default());
        Attention {
            inputs,
            cache: None,
            offsets: None,
            scoring,
            is_causal: false,
            is_portable: false,
        }
    }

    /// The same, where each sequence has as many keys as `cache` says.
    pub fn cached(q: &'a Tensor<T>, cache: &'a KvCache<T>) -> Self {
        Attention { cache: Some(cache), ..Attention::new(q, &cache.tensors[0], &cache.tensors[1]) }
    }

    /// Whether a query sees only the keys up to its own. The last query and the last key line up.
    pub fn causal(self, is_causal: bool) -> Self {
        Attention { is_causal, ..self }
    }

    /// Lets a query see only this many keys, of which the last is its own. That implies [`causal`](Self::causal).
    #[doc(alias = "sliding_window")]
    pub fn window(self, keys: usize) -> Self {
        Attention { scoring: Scoring { window: Some(keys), ..self.scoring }, ..self }
    }

    /// Multiplies the scores by `scale`, which is positive and finite.
    pub fn scale(self, scale: f32) -> Self {
        Attention { scoring: Scoring { scale: Some(scale), ..self.scoring }, ..self }
    }

    /// Replaces each scaled score `s` with `cap * tanh(s / cap)`.
    #[doc(alias = "softcap")]
    pub fn soft_cap(self, cap: f32) -> Self {
        Attention { scoring: Scoring { soft_cap: Some(cap), ..self.scoring }, ..self }
    }

    /// Takes the sequence axis to hold several sequences, one after another. Sequence `s` has the queries
    /// from `q_offsets[s]` to `q_offsets[s + 1]`, and likewise its keys. The offsets ascend, and all
    /// the values are finite, since a tile may hold those of two sequences.
    #[doc(alias = "varlen", alias = "cu_seqlens")]
    pub fn packed(self, q_offsets: &'a Tensor<i32>, k_offsets: &'a Tensor<i32>) -> Self {
        Attention { offsets: Some([q_offsets, k_offsets]), ..self }
    }

    /// Uses the tile kernel, whatever the device.
    pub fn portable(self) -> Self {
        Attention { is_portable: true, ..self }
    }

    /// Queues it on the device of `out`, which has the shape of `q` and is overwritten.
    pub fn run(self, out: &mut Tensor<T>) -> Result<()> {
        Ok(self.launch(Gpu::of(out.device()), out, None)?.launch(out.device())?)
    }

    /// [`run`](Self::run), which also writes the natural logarithm of each query's sum of `exp(score)`
    /// to `lse`, of shape `[batch, heads, sequence]`.
    #[doc(alias = "logsumexp")]
    pub fn run_with_lse(self, out: &mut Tensor<T>, lse: &mut Tensor<f32>) -> Result<()> {
        Ok(self.launch(Gpu::of(out.device()), out, Some(lse))?.launch(out.device())?)
    }

    /// Writes the gradients of `q`, `k` and `v`, given what [`run_with_lse`](Self::run_with_lse) wrote
    /// and the gradient of `out`. It allocates a tensor like `lse`, and takes no cache.
    #[track_caller]
    pub fn backward(
        self,
        gradients: [&mut Tensor<T>; 3],
        (out, lse): (&Tensor<T>, &Tensor<f32>),
        d_out: &Tensor<T>,
    ) -> Result<()> {
        let (factors, [q, k, v]) = (self.check(out, Some(lse))?, self.inputs);
        CHECK.that(
            self.cache.is_none(),
            "k",
            "no cache in the backward pass",
            format_args!("a `KvCache`"),
        )?;
        CHECK.shape("d_out", d_out, q.shape())?;
        // Neither launch sees all the tensors.
        let mut others = vec![("q", q), ("k", k), ("v", v), ("out", out), ("d_out", d_out)];
        for ((name, gradient), input) in
            ["d_q", "d_k", "d_v"].into_iter().zip(&gradients).zip(self.inputs)
        {
            CHECK.shape(name, gradient, input.shape())?;
            require_apart((name, gradient), others.iter().copied())?;
            others.push((name, gradient));
        }
        backward::queue(gradients, &self, ([out, d_out], lse), factors)
    }

    /// The launch that [`run`](Self::run) would make on `gpu`, for a bundle, a tuner or a profiler.
    /// With `None` it is the tile kernel's, which any device can run.
    ///
    /// # Safety
    /// Its grid, threads, cluster and shared memory are not changed.
    pub unsafe fn into_launch(self, gpu: Option<Gpu>, out: &mut Tensor<T>) -> Result<Launch> {
        self.launch(gpu, out, None)
    }

    fn launch(
        &self,
        gpu: Option<Gpu>,
        out: &mut Tensor<T>,
        lse: Option<&mut Tensor<f32>>,
    ) -> Result<Launch> {
        let factors = self.check(out, lse.as_deref())?;
        let mut lse = lse.map(|lse| lse.unsqueeze(3)).transpose()?;
        let is_plain =
            matches!((self.rule(), self.cache, factors.inner), ((_, None, None), None, None));
        let hopper = gpu.and_then(Gpu::hopper).filter(|_| is_plain && !self.is_portable);
        let threads = hopper.and_then(|multiprocessors| {
            hopper::launch(
                (out, lse.as_mut()),
                self.inputs,
                factors.outer,
                self.is_causal,
                multiprocessors,
            )
        });
        if let Some(launch) = threads {
            return Ok(launch);
        }
        let is_lazy = gpu.and_then(Gpu::hopper).is_some()
            && out.device().backend()?.is_none_or(|it| it.backend == Backend::Native);
        Ok(tiles::launch((out, lse.as_mut()), self, (factors, is_lazy))?)
    }

    fn rule(&self) -> mask::Rule<i32, &'a Tensor<i32>> {
        (self.is_causal || self.scoring.window.is_some(), self.scoring.window(), self.offsets)
    }

    /// The shape of the keys, as if they were not paged.
    fn key_shape(&self) -> [usize; 4] {
        self.cache.map_or_else(|| last(self.inputs[1].shape()), KvCache::shape)
    }

    fn check(&self, out: &Tensor<T>, lse: Option<&Tensor<f32>>) -> Result<Factors> {
        let [q, k, v] = self.inputs;
        let [batch, heads, queries, size] =
            CHECK.sizes("q", q, ["batch", "heads", "queries", "d"])?;
        CHECK.sizes("k", k, ["batch", "heads", "keys", "d"])?;
        check_keys(CHECK, [batch, heads, size], self.key_shape())?;
        CHECK.that(fits_i32(&[queries]), "q", "under 2^30 queries", queries)?;
        CHECK.shape("v", v, k.shape())?;
        CHECK.shape("out", out, q.shape())?;
        lse.map_or(Ok(()), |lse| CHECK.shape("lse", lse, &[batch, heads, queries]))?;
        if let Some([q_offsets, k_offsets]) = self.offsets {
            CHECK.sizes("q_offsets", q_offsets, ["sequences + 1"])?;
            CHECK.shape("k_offsets", k_offsets, q_offsets.shape())?;
        }
        self.scoring.factors(CHECK, size)
    }
}

/// Checks that keys of this shape can serve queries with these sizes.
pub(crate) fn check_keys(
    check: Check,
    [batch, heads, size]: [usize; 3],
    found: [usize; 4],
) -> Result<()> {
    let [_, shared, keys, _] = found;
    check.that(
        size <= WIDEST_HEAD,
        "q",
        format_args!("a head size of up to {WIDEST_HEAD}"),
        size,
    )?;
    check.that(
        shared > 0 && heads % shared == 0,
        "k",
        format_args!("a number of heads that divides {heads}"),
        shared,
    )?;
    check.that(fits_i32(&[keys]), "k", "under 2^30 keys", keys)?;
    let expected = [batch, shared, keys, size];
    check.that(found == expected, "k", format_args!("shape {expected:?}"), found)
}
