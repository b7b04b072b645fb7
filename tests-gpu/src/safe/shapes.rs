//! Random shapes, and the operations that move elements.

use fastrand::Rng;
use warptile::prelude::*;

use super::any::{AnyTile, typed};

/// The most elements of a tile. Larger ones mostly take the assembler longer.
pub const LARGEST: usize = 1 << 12;

pub fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// A shape of this rank that has so many elements, which is a power of two.
pub fn split(rng: &mut Rng, elements: usize, rank: usize) -> Vec<usize> {
    let (mut shape, lean) = (vec![1; rank], rng.usize(..rank));
    for _ in 0..elements.ilog2() {
        shape[if rng.u8(..4) == 0 { lean } else { rng.usize(..rank) }] *= 2;
    }
    shape
}

/// Whether NumPy would broadcast `from` to `to`.
pub fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(a, b)| a == b || *a == 1)
}

fn fit<T: Element>(tile: Tile<T>, shape: &[usize]) -> Tile<T> {
    let own = tile.dims();
    let (has, needs) = (count(&own), count(shape));
    if broadcasts(&own, shape) {
        tile.broadcast(shape)
    } else if has == needs {
        tile.reshape(shape)
    } else if has < needs {
        tile.reshape([1, has]).broadcast([needs / has, has]).reshape(shape)
    } else if own.len() == shape.len() && own.iter().zip(shape).all(|(own, part)| own >= part) {
        let last = Vec::from_iter(own.iter().zip(shape).map(|(own, part)| own / part - 1));
        tile.extract(shape, &last[..])
    } else {
        tile.reshape([has]).extract([needs], [1]).reshape(shape)
    }
}

/// `at` picks the part to extract, where it is not a constant.
fn rearranged<T: Element>(
    rng: &mut Rng,
    tile: Tile<T>,
    other: Tile<T>,
    at: Scalar<i32>,
) -> Tile<T> {
    let mut shape = tile.dims();
    let (rank, elements) = (shape.len(), count(&shape));
    let axis = rng.usize(..rank);
    match rng.u8(..10) {
        0..3 if rank > 1 => {
            let mut axes = Vec::from_iter(0..rank);
            rng.shuffle(&mut axes);
            if axes.is_sorted() { tile.transpose() } else { tile.permute(axes) }
        }
        3..5 if shape[axis] > 1 => {
            let parts = 1 << rng.u32(1..=shape[axis].ilog2().min(2));
            shape[axis] /= parts;
            let mut index = vec![scalar(0); rank];
            index[axis] =
                if rng.bool() { at & (parts as i32 - 1) } else { scalar(rng.i32(0..parts as i32)) };
            tile.extract(shape, &index[..])
        }
        5 if shape[axis] > 1 => {
            shape[axis] /= 2;
            let [low, high] = [0, 1].map(|half| {
                let index = Vec::from_iter((0..rank).map(|along| half * i32::from(along == axis)));
                tile.extract(&shape, &index[..])
            });
            high.cat(low, if rng.bool() { axis } else { rng.usize(..rank) })
        }
        6 if elements < LARGEST => tile.cat(fit(other, &shape), axis),
        7 if elements * 4 <= LARGEST && rank < 3 => {
            shape.insert(axis, 1);
            let tile = tile.reshape(&shape);
            shape[axis] = 1 << rng.u32(1..=2);
            tile.broadcast(shape)
        }
        _ => {
            let rank = rng.usize(1..=3);
            tile.reshape(split(rng, elements, rank))
        }
    }
}

impl AnyTile {
    /// Some of the same elements in `shape`, by the plainest means.
    pub fn fit(self, shape: &[usize]) -> AnyTile {
        typed!(AnyTile(tile) = self => fit(tile, shape).into())
    }

    /// Some of the same elements, in the type and shape of `other`.
    pub fn like(self, other: AnyTile) -> AnyTile {
        self.convert(other.ty()).fit(&other.dims())
    }

    /// One random flip, rotation, shift or sort along an axis.
    pub fn reordered(self, rng: &mut Rng, by: Scalar<i32>) -> AnyTile {
        let shape = self.dims();
        let axis = rng.usize(..shape.len());
        // The assembler takes seconds over a longer sort.
        match rng.u8(..if shape[axis] <= 32 { 6 } else { 3 }) {
            0 => typed!(AnyTile(tile) = self => tile.flip(axis).into()),
            1 => typed!(AnyTile(tile) = self => tile.roll(axis, by).into()),
            2 => {
                typed!(AnyTile(tile) = self => tile.shift(axis, rng.i32(-3..4), scalar(1).cast()).into())
            }
            3 => typed!(number tile = self.number() => tile.sort_descending(axis).into()),
            4 => typed!(number tile = self.number() => tile.argsort(axis).into()),
            _ => {
                typed!(number tile = self.number() => tile.top_k(axis, shape[axis].div_ceil(4)).1.into())
            }
        }
    }

    /// One random permutation, extraction, concatenation, broadcast or reshape.
    pub fn rearranged(self, rng: &mut Rng, other: AnyTile, at: Scalar<i32>) -> AnyTile {
        typed!(AnyTile(tile) = self => rearranged(rng, tile, other.cast(), at).into())
    }
}
