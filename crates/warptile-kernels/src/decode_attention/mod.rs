//! Attention for one new token. The keys are split among many blocks, whose parts are then merged.

mod merge;
mod threads;
mod tiles;

use warptile::Backend;
use warptile::prelude::*;

use crate::attention::check_keys;
use crate::attention::scores::{Factors, Scoring};
use crate::cache::{PlaceTensors, Places, capacity};
use crate::error::{Check, require_apart};
use crate::{Gpu, Half, KvCache, Order, Result};

const CHECK: Check = Check("DecodeAttention");

/// The keys of one block.
const KEYS: usize = 128;

/// One call's tensors, with the heads that share keys on an axis of their own.
struct Split<'a, T: Half> {
    /// Both have shape `[batch, shared heads, group, d]`.
    out: Tensor<T>,
    q: Tensor<T>,
    cache: [&'a Tensor<T>; 2],
    reach: Reach<i32, PlaceTensors<'a>>,
    /// Each part's weighted sum of values, of shape `[batch, shared heads, parts, group, d]`.
    parts: Tensor<f32>,
    /// Each one's greatest score, whose weight is 1, and its total weight, along a last axis of 2.
    /// They are not folded into one logarithm, since a large score would swallow the total.
    stats: Tensor<f32>,
    factors: Factors,
}

/// What decides the keys that a query sees: the window, and a cache's table and lengths.
type Reach<S, P> = (Option<S>, Option<P>);

/// The start and the end of a sequence's keys. `keys` is the size of the cache's third axis, and
/// `length` reads the sequence's element of the lengths.
fn seen_keys(
    (window, places): &Reach<Scalar<i32>, Places>,
    keys: Scalar<i32>,
    length: impl Fn(&View<i32>) -> Scalar<i32>,
) -> [Scalar<i32>; 2] {
    let end =
        places.map_or(keys, |(table, lengths)| length(&lengths).max(0).min(capacity(&table, keys)));
    [window.map_or(scalar(0), |window| (end - window).max(0)), end]
}

/// The start and the end of the parts that hold some of those keys. No other part is written or read.
fn used_parts([start, end]: [Scalar<i32>; 2]) -> [Scalar<i32>; 2] {
    [start.cast::<u32>() / KEYS as u32, end.cast::<u32>().div_ceil(KEYS as u32)].map(Scalar::cast)
}

/// [`Attention`](crate::Attention) for one query of each head, which sees every key.
///
/// It holds the memory for the parts, so that a step allocates nothing.
#[derive(Debug)]
pub struct DecodeAttention {
    parts: Tensor<f32>,
    stats: Tensor<f32>,
    scoring: Scoring,
}

impl DecodeAttention {
    /// For queries of shape `[batch, heads, d]`, with up to `longest` keys.
    pub fn new(device: &Device, [batch, heads, size]: [usize; 3], longest: usize) -> Result<Self> {
        let parts = longest.div_ceil(KEYS);
        Ok(DecodeAttention {
            parts: device.zeros([batch, heads, parts, size])?,
            stats: device.zeros([batch, heads, parts, 2])?,
            scoring: Scoring::default(),
        })
    }

    /// As [`Attention::window`](crate::Attention::window).
    pub fn window(self, keys: usize) -> Self {
        DecodeAttention { scoring: Scoring { window: Some(keys), ..self.scoring }, ..self }
    }

    /// As [`Attention::scale`](crate::Attention::scale).
    pub fn scale(self, scale: f32) -> Self {
        DecodeAttention { scoring: Scoring { scale: Some(scale), ..self.scoring }, ..self }
    }

    /// As [`Attention::soft_cap`](crate::Attention::soft_cap).
    pub fn soft_cap(self, cap: f32) -> Self {
        DecodeAttention { scoring: Scoring { soft_cap: Some(cap), ..self.scoring }, ..self }
    }

    /// `out` has the shape of `q`. `k` and `v` have shape `[batch, heads / group, keys, d]`.
    ///
    /// With [`Order::overlapped`], all keys and values but each head's last count as weights: they are read early.
    #[track_caller]
    pub fn run<T: Half>(
        &mut self,
        out: &mut Tensor<T>,
        [q, k, v]: [&Tensor<T>; 3],
        order: Order,
    ) -> Result<()> {
        let shape = CHECK.sizes("k", k, ["batch", "heads", "keys", "d"])?;
        CHECK.shape("v", v, k.shape())?;
        self.queue(out, [q, k, v], (shape, None), order)
    }

    /// [`run`](Self::run), where each sequence has as many keys as `cache` says. It reads nothing early.
    #[track_caller]
    pub fn run_cached<T: Half>(
        &mut self,
        out: &mut Tensor<T>,
        q: &Tensor<T>,
        cache: &KvCache<T>,
        order: Order,
    ) -> Result<()> {
        let ([k, v], places) = (&cache.tensors, cache.places());
        self.queue(out, [q, k, v], (cache.shape(), Some(places)), order)
    }

    /// `shape` is that of the keys, as if they were not paged.
    #[track_caller]
    fn queue<T: Half>(
        &mut self,
        out: &mut Tensor<T>,
        [q, k, v]: [&Tensor<T>; 3],
        (shape, places): ([usize; 4], Option<PlaceTensors<'_>>),
        order: Order,
    ) -> Result<()> {
        let made = self.parts.shape();
        let (batch, heads, size, [_, shared, keys, _]) = (made[0], made[1], made[3], shape);
        CHECK.shape("q", q, &[batch, heads, size])?;
        CHECK.shape("out", out, q.shape())?;
        check_keys(CHECK, [batch, heads, size], shape)?;
        let count = keys.div_ceil(KEYS);
        CHECK.that(count <= made[2], "k", "no more keys than `new` was given", keys)?;
        require_apart(("out", out), [("k", k), ("v", v)])?;
        let group = heads / shared;
        let grouped = |tensor: &Tensor<T>| {
            let strides = tensor.strides();
            tensor.as_strided(
                [batch, shared, group, size],
                [strides[0], strides[1] * group.max(1), strides[1], strides[2]],
            )
        };
        let by_part = |all: &Tensor<f32>, width: usize| {
            all.reshape([batch, shared, made[2], group, width])?.slice(2, ..count)
        };
        let mut split = Split {
            out: grouped(out)?,
            q: grouped(q)?,
            cache: [k, v],
            reach: (self.scoring.window(), places),
            parts: by_part(&self.parts, size)?,
            stats: by_part(&self.stats, 2)?,
            factors: self.scoring.factors(CHECK, size)?,
        };
        let (device, early) = (q.device(), if places.is_none() { &["cache"][..] } else { &[] });
        let attend = threads::launch(&mut split, order);
        order.queue(attend.unwrap_or_else(|| tiles::launch(&mut split, order)), early, device)?;
        if order.overlaps() || Gpu::of(device).and_then(Gpu::hopper).is_none() {
            return order.queue(merge::launch(&mut split, made[2], order), &[], device);
        }
        // A dependent launch saves a microsecond, but not every release of tileiras has them.
        let merge = merge::launch(&mut split, made[2], Order::WAITING).backend(Backend::Native);
        Order::WAITING.queue(merge, &[], device)
    }
}
