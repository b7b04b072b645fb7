//! Attention for one new token. The keys are split among many blocks, whose parts are then merged.

use warptile::prelude::*;
use warptile::{Padding, raw};

use crate::{Error, Half, Order, Result};

/// The keys of one block, and the parts that are merged at once.
const KEYS: usize = 128;
const PARTS: usize = 32;

/// The fewest rows that the tensor cores multiply.
const LEAST_ROWS: usize = 16;

/// For each group of heads and each part of the keys: the output, and the log to base 2 of its weight.
#[kernel]
fn attend<T: Half>(
    parts: &mut OutTile<f32>,
    logs: &mut OutTile<f32>,
    [q, k, v]: [View<T>; 3],
    scale: Scalar<f32>,
    order: Order,
) {
    order.begin();
    order.wait();
    let ([_, _, _, rows, size], [batch, head, part, group, _]) = (parts.shape(), parts.index());
    let queries =
        q.tiles([1, 1, rows, size]).tma(false).load((batch, head, group, 0)).reshape([rows, size]);
    let [keys, values] = [&k, &v].map(|all| {
        all.tiles([1, 1, KEYS, size]).load((batch, head, part, 0)).reshape([KEYS, size])
    });
    let is_key = Tile::<i32>::iota(KEYS).reshape([1, KEYS]) < k.size(2) - part * KEYS as i32;
    let scores = is_key.select(
        mma(queries, keys.transpose(), Tile::zeros([rows, KEYS])) * scale,
        f32::NEG_INFINITY,
    );
    let top = scores.reduce_max(1);
    let weights = raw::exp2(scores - top, true);
    let (total, sums) =
        (weights.sum(1), mma(weights.cast(), values, Tile::<f32>::zeros([rows, size])));
    parts.tma(false).store((sums * total.recip()).reshape([1, 1, 1, rows, size]));
    logs.tma(false).store((top + total.log2()).reshape([1, 1, 1, rows, 1]));
}

#[kernel]
fn merge<T: Half>(out: &mut OutTile<T>, parts: &View<f32>, logs: &View<f32>, order: Order) {
    order.begin();
    order.wait();
    let ([_, _, _, size], [batch, head, row, _]) = (out.shape(), out.index());
    let parts = parts.tiles([1, 1, PARTS, 1, size]).tma(false);
    let logs = logs.tiles([1, 1, PARTS, 1, 1]).padding(Padding::NegInf).tma(false);
    let (mut top, mut total, mut sums) =
        (Tile::full([1, 1], f32::MIN), Tile::zeros([1, 1]), Tile::zeros([1, size]));
    for some in 0..logs.count(2) {
        let logs = logs.load((batch, head, some, row, 0)).reshape([PARTS, 1]);
        let higher = top.max(logs.reduce_max(0));
        let (weights, decay) = ((logs - higher).exp2(), (top - higher).exp2());
        sums = sums * decay
            + (parts.load((batch, head, some, row, 0)).reshape([PARTS, size]) * weights).sum(0);
        (top, total) = (higher, total * decay + weights.sum(0));
    }
    out.tma(false).store(
        (sums * total.eq(0.0).select(0.0, total.recip())).cast::<T>().reshape([1, 1, 1, size]),
    );
}

/// [`Attention`](crate::Attention) for one query of each head, which sees every key.
///
/// It holds the memory for the parts, so that a step allocates nothing.
#[derive(Debug)]
pub struct DecodeAttention {
    parts: Tensor<f32>,
    logs: Tensor<f32>,
}

impl DecodeAttention {
    /// For queries of shape `[batch, heads, d]`, with up to `longest` keys.
    pub fn new(device: &Device, [batch, heads, size]: [usize; 3], longest: usize) -> Result<Self> {
        let parts = longest.div_ceil(KEYS);
        Ok(DecodeAttention {
            parts: device.zeros([batch, heads, parts, size])?,
            logs: device.zeros([batch, heads, parts])?,
        })
    }

    /// `out` has the shape of `q`. `k` and `v` have shape `[batch, heads / group, keys, d]`.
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
        let (mut parts, mut logs) = (by_part(&self.parts, size)?, by_part(&self.logs, 1)?);
        let (width, scale) = (
            size.next_power_of_two().max(LEAST_ROWS),
            std::f32::consts::LOG2_E / (size as f32).sqrt(),
        );
        let outputs = (
            parts.partition([1, 1, 1, LEAST_ROWS, width]),
            logs.partition([1, 1, 1, LEAST_ROWS, 1]),
        );
        order.queue(
            attend(outputs.0, outputs.1, [&grouped(q)?, k, v], scale, order).occupancy(2),
            &[],
            q.device(),
        )?;
        order.queue(
            merge(grouped(out)?.partition([1, 1, 1, width]), &parts, &logs, order),
            &[],
            q.device(),
        )
    }
}
