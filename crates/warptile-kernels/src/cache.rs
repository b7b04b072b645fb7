//! The keys and values of the tokens so far.

use warptile::prelude::*;
use warptile::raw;

use crate::error::Check;
use crate::hopper::fits_i32;
use crate::views::{last, widest_tile};
use crate::{Half, Order, Result};

/// A KV cache whose lengths are on the device, so that one graph serves every step.
///
/// It holds views, so what you write to the tensors that it was made from takes effect. Attention clamps
/// a length to what the cache can hold, and never uses what lies past it.
#[derive(Clone, Debug)]
pub struct KvCache<T: Half> {
    pub(crate) tensors: [Tensor<T>; 2],
    pub(crate) table: Option<Tensor<i32>>,
    pub(crate) lengths: Tensor<i32>,
}

impl<T: Half> KvCache<T> {
    /// `k` and `v` have shape `[batch, heads, longest, d]`, with any strides. `lengths` has shape `[batch]`.
    pub fn new(k: &Tensor<T>, v: &Tensor<T>, lengths: &Tensor<i32>) -> Result<Self> {
        let [batch, ..] = CHECK.sizes("k", k, ["batch", "heads", "longest", "d"])?;
        KvCache { tensors: [k.clone(), v.clone()], table: None, lengths: lengths.clone() }
            .checked(batch)
    }

    /// `k` and `v` have shape `[pages, heads, page size, d]`. `table` has shape `[batch, most pages]`,
    /// and lists each sequence's pages. If one that is in use is no page of `k`, that sequence's
    /// results are unspecified.
    pub fn paged(
        k: &Tensor<T>,
        v: &Tensor<T>,
        table: &Tensor<i32>,
        lengths: &Tensor<i32>,
    ) -> Result<Self> {
        let [pages, _, page_size, _] = CHECK.sizes("k", k, ["pages", "heads", "page size", "d"])?;
        CHECK.that(pages > 0 && page_size > 0, "k", "room for a token", k.shape())?;
        let [batch, _] = CHECK.sizes("table", table, ["batch", "most pages"])?;
        KvCache {
            tensors: [k.clone(), v.clone()],
            table: Some(table.clone()),
            lengths: lengths.clone(),
        }
        .checked(batch)
    }

    fn checked(self, batch: usize) -> Result<Self> {
        CHECK.shape("v", &self.tensors[1], self.tensors[0].shape())?;
        CHECK.shape("lengths", &self.lengths, &[batch])?;
        CHECK.that(fits_i32(&self.shape()), "k", "sizes under 2^30", self.shape())?;
        Ok(self)
    }

    pub(crate) fn places(&self) -> PlaceTensors<'_> {
        (self.table.as_ref(), &self.lengths)
    }

    /// `[batch, heads, longest, d]`.
    pub(crate) fn shape(&self) -> [usize; 4] {
        let (shape, pages) =
            (self.tensors[0].shape(), self.table.as_ref().map_or(1, |it| it.shape()[1]));
        [self.lengths.len(), shape[1], shape[2].saturating_mul(pages), shape[3]]
    }

    /// Stores each sequence's newest tokens, which its length already counts.
    ///
    /// `k` and `v` have shape `[batch, heads, tokens, d]`. Token `t` goes to position `length - tokens + t`,
    /// and is dropped if the cache has no such place. So a prompt that is padded on the left loses its padding.
    pub fn append(&mut self, k: &Tensor<T>, v: &Tensor<T>, order: Order) -> Result<()> {
        let ([batch, heads, _, size], check) = (self.shape(), Check("KvCache::append"));
        let [_, _, tokens, _] = check.sizes("k", k, ["batch", "heads", "tokens", "d"])?;
        check.shape("k", k, &[batch, heads, tokens, size])?;
        check.shape("v", v, k.shape())?;
        if k.is_empty() {
            return Ok(());
        }
        let places = (self.table.as_ref(), &self.lengths);
        let tile = last(&widest_tile(&[heads, size], size.next_power_of_two().max(1024)));
        let launch = append(self.tensors.each_mut(), [k, v], places, (tile, order));
        let blocks = u32::try_from(batch * tokens).unwrap_or(u32::MAX);
        order.queue(launch.grid([blocks, 1, 1]), &[], k.device())
    }
}

const CHECK: Check = Check("KvCache");

/// In a kernel: a cache's table, if it is paged, and its lengths.
pub(crate) type Places = (Option<View<i32>>, View<i32>);
pub(crate) type PlaceTensors<'a> = (Option<&'a Tensor<i32>>, &'a Tensor<i32>);

/// How many tokens a sequence can have, where `page_size` is the size of the cache's third axis.
pub(crate) fn capacity(table: &Option<View<i32>>, page_size: Scalar<i32>) -> Scalar<i32> {
    table.map_or(page_size, |table| table.size(1) * page_size)
}

/// Tile `j` of the keys or values of one head, as a matrix of `shape`.
pub(crate) fn load_tile<T: Half, J: Int>(
    all: &View<T>,
    table: &Option<View<i32>>,
    (batch, head, j): (Scalar<i32>, Scalar<i32>, Scalar<J>),
    shape @ [keys, size]: [usize; 2],
) -> Tile<T> {
    let Some(table) = table else {
        return all.tiles([1, 1, keys, size]).load((batch, head, j, 0)).reshape(shape);
    };
    let places =
        (j.cast::<i32>() * keys as i32 + Tile::iota(keys)).reshape([keys, 1]).cast::<u32>();
    let page_size = all.size(2).cast::<u32>().max(1);
    all.gather((
        table.gather((batch, places / page_size)),
        head,
        places % page_size,
        Tile::<i32>::iota(size),
    ))
}

/// The grid has a block for each token.
#[kernel]
fn append<T: Half>(
    cache: [Scatter<T>; 2],
    new: [View<T>; 2],
    (table, lengths): Places,
    ([heads, size], order): ([usize; 2], Order),
) {
    order.begin();
    order.wait();
    let ([block, ..], tokens, page_size) = (raw::block_id(), new[0].size(2), cache[0].size(2));
    let (batch, token) = (block / tokens, block % tokens);
    let position = lengths.gather([batch]).max(0) - tokens + token;
    let (page, place) = match &table {
        Some(table) => (table.gather_or([batch, position / page_size], -1), position % page_size),
        None => (batch, position),
    };
    // A scatter drops what is outside the cache.
    let page = (position >= 0).select(page, -1);
    for (mut to, from) in cache.into_iter().zip(new) {
        let from = from.tiles([1, heads, 1, size]);
        for some in 0..from.count(1) {
            to.store_tile([page, some, place, scalar(0)], from.load((batch, some, token, 0)));
        }
    }
}
