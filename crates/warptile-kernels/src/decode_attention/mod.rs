//! Attention for one new token. The keys are split among many blocks, whose parts are then merged.

mod threads;
mod tiles;

use warptile::prelude::*;

use crate::{Error, Half, Order, Result};

/// The keys of one block.
const KEYS: usize = 128;

/// One call's tensors, with the heads that share keys on an axis of their own.
struct Split<'a, T: Half> {
    /// Both have shape `[batch, shared heads, group, d]`.
    out: Tensor<T>,
    q: Tensor<T>,
    cache: [&'a Tensor<T>; 2],
    /// Each part's weighted sum of values, of shape `[batch, shared heads, parts, group, d]`.
    parts: Tensor<f32>,
    /// Each one's greatest score, whose weight is 1, and its total weight, along a last axis of 2.
    /// They are not folded into one logarithm, since a large score would swallow the total.
    stats: Tensor<f32>,
    /// The scale of the scores times log2(e), for use with `exp2`.
    scale: f32,
}

/// [`Attention`](crate::Attention) for one query of each head, which sees every key.
///
/// It holds the memory for the parts, so that a step allocates nothing.
#[derive(Debug)]
pub struct DecodeAttention {
    parts: Tensor<f32>,
    stats: Tensor<f32>,
}

impl DecodeAttention {
    /// For queries of shape `[batch, heads, d]`, with up to `longest` keys.
    pub fn new(device: &Device, [batch, heads, size]: [usize; 3], longest: usize) -> Result<Self> {
        let parts = longest.div_ceil(KEYS);
        Ok(DecodeAttention {
            parts: device.zeros([batch, heads, parts, size])?,
            stats: device.zeros([batch, heads, parts, 2])?,
        })
    }

    /// `out` has the shape of `q`. `k` and `v` have shape `[batch, heads / group, keys, d]`.
    ///
    /// With [`Order::overlapped`], all keys and values but each head's last count as weights: they are read early.
    pub fn run<T: Half>(
        &mut self,
        out: &mut Tensor<T>,
        [q, k, v]: [&Tensor<T>; 3],
        order: Order,
    ) -> Result<()> {
        let (shapes, made) = ([out.shape(), q.shape(), k.shape(), v.shape()], self.parts.shape());
        let (batch, heads, size) = (made[0], made[1], made[3]);
        let (shared, count) = match *k.shape() {
            [its_batch, shared @ (1..), keys, its_size @ ..=256]
                if (its_batch, its_size) == (batch, size)
                    && heads % shared == 0
                    && keys.div_ceil(KEYS) <= made[2]
                    && shapes
                        == [&[batch, heads, size], &[batch, heads, size], k.shape(), k.shape()] =>
            {
                (shared, keys.div_ceil(KEYS))
            }
            _ => {
                let expected = "the shapes that it was made for, with d up to 256";
                return Err(Error::shapes("decode attention", expected, &shapes));
            }
        };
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
            parts: by_part(&self.parts, size)?,
            stats: by_part(&self.stats, 2)?,
            scale: std::f32::consts::LOG2_E / (size as f32).sqrt(),
        };
        let launches = threads::launches(&mut split, order);
        let [attend, merge] = launches.unwrap_or_else(|| tiles::launches(&mut split, order));
        order.queue(attend, &["cache"], q.device())?;
        order.queue(merge, &[], q.device())
    }
}
