//! The few numbers that say all that a kernel needs to know of a row.
//!
//! Summaries of a row's parts merge into that of the whole. So many blocks can share a wide row, and
//! the time stays linear in its width.

use warptile::prelude::*;

use super::tile_for;
use crate::numbers::{exp, least};
use crate::views::{ending_in, last};
use crate::{Order, Result};

/// The most summaries that a block merges.
const PARTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Staged)]
pub enum Summary {
    /// The greatest element, and the sum of `exp(x - greatest)`.
    Exponentials,
    /// The sum of squares.
    Squares,
    /// The count, the mean, and the sum of squared distances from the mean.
    Moments,
}

impl Summary {
    fn length(self) -> usize {
        match self {
            Summary::Squares => 1,
            Summary::Exponentials => 2,
            Summary::Moments => 3,
        }
    }

    /// The padding that leaves a row's summary as it is. It is also that of a summary's first number.
    pub fn padding(self) -> Padding {
        if self == Summary::Exponentials { Padding::NegInf } else { Padding::Zero }
    }

    /// The summary of each row of a tile, whose first `columns` are inside the tensor.
    pub fn of<T: Float, W: Float>(self, tile: Tile<T>, columns: Scalar<i32>) -> Vec<Tile<W>> {
        let (dims, x) = (tile.dims(), tile.cast::<W>());
        let axis = dims.len() - 1;
        match self {
            Summary::Exponentials => {
                // If the cast came first, the assembler would wait for each vector before it loaded the next.
                let greatest = tile.reduce_max(axis).cast::<W>().max(least::<W>());
                vec![greatest, exp(x - greatest).sum(axis)]
            }
            Summary::Squares => vec![(x * x).sum(axis)],
            Summary::Moments => {
                let mean = x.sum(axis) / columns.cast::<W>();
                let centred =
                    Tile::<i32>::iota(dims[axis]).lt(columns).select(x - mean, W::from_f64(0.0));
                vec![
                    columns.cast::<W>().broadcast(mean.dims()),
                    mean,
                    (centred * centred).sum(axis),
                ]
            }
        }
    }

    /// Loads the tile of `parts` at `index`, and merges it along its last axis.
    fn merge<W: Float>(
        self,
        parts: &[View<W>],
        tile: &[usize],
        index: &[Scalar<i32>],
    ) -> Vec<Tile<W>> {
        let (axis, padding) = (tile.len() - 1, [self.padding(), Padding::Zero, Padding::Zero]);
        let load = |number: usize| parts[number].tiles(tile).padding(padding[number]).load(index);
        let first = load(0);
        match self {
            Summary::Exponentials => {
                let greatest = first.reduce_max(axis);
                vec![greatest, (load(1) * exp(first - greatest)).sum(axis)]
            }
            Summary::Squares => vec![first.sum(axis)],
            Summary::Moments => {
                let (count, means) = (first.sum(axis), load(1));
                let mean = (first / count * means).sum(axis);
                vec![count, mean, (load(2) + first * (means - mean) * (means - mean)).sum(axis)]
            }
        }
    }

    /// The summary of each whole row that `y` has a part of, from what [`summarise`] gave.
    pub fn of_rows<T: Element, W: Float>(
        self,
        y: &OutTile<T>,
        (parts, count): &Parts<View<W>>,
    ) -> Vec<Tile<W>> {
        self.merge(parts, &ending_in(&y.dims(), [*count]), &ending_in(&y.indices(), [scalar(0)]))
    }
}

/// A tensor for each number of a summary, with a column for each part of a row, and the width of a
/// tile that holds all the parts.
pub type Parts<T> = (Vec<T>, usize);

/// `parts` as a kernel's argument.
pub fn lend<W>((parts, count): &Parts<Tensor<W>>) -> Parts<&Tensor<W>> {
    (parts.iter().collect(), *count)
}

#[kernel]
fn summarise_tiles<T: Float, W: Float>(
    mut parts: Vec<OutTile<W>>,
    x: &View<T>,
    (summary, width, order): (Summary, usize, Order),
) {
    order.begin();
    order.wait();
    let (tile, index) = (ending_in(&parts[0].dims(), [width]), parts[0].indices());
    let left = x.size_i64(tile.len() - 1) - index[tile.len() - 1] as i64 * width as i64;
    let own = x.tiles(tile).padding(summary.padding()).load(&index[..]);
    for (part, number) in parts.iter_mut().zip(summary.of(own, left.min(width as i64) as i32)) {
        part.store(number);
    }
}

#[kernel]
fn merge_parts<W: Float>(
    mut merged: Vec<OutTile<W>>,
    parts: Vec<View<W>>,
    (summary, order): (Summary, Order),
) {
    order.begin();
    order.wait();
    let numbers =
        summary.merge(&parts, &ending_in(&merged[0].dims(), [PARTS]), &merged[0].indices());
    for (part, number) in merged.iter_mut().zip(numbers) {
        part.store(number);
    }
}

/// Summarises each row of `x` in a few parts.
pub fn summarise<T: Float, W: Float>(
    x: &Tensor<T>,
    summary: Summary,
    order: Order,
) -> Result<Parts<Tensor<W>>> {
    let (device, tile) = (x.device(), tile_for(x.shape()));
    let allocate = |count: usize| {
        let all = device
            .empty::<W>([&[summary.length()], &ending_in(x.shape(), [count])[..]].concat())?;
        (0..summary.length())
            .map(|number| all.select(0, number))
            .collect::<warptile::Result<Vec<_>>>()
    };
    let outputs = |parts: &mut [Tensor<W>]| {
        Vec::from_iter(parts.iter_mut().map(|part| part.partition(ending_in(&tile, [1]))))
    };
    let ([columns], [width]) = (last(x.shape()), last(&tile));
    let mut count = columns.div_ceil(width);
    let mut parts = allocate(count)?;
    order.queue(
        summarise_tiles::<T, W>(outputs(&mut parts), x, (summary, width, order)),
        &[],
        device,
    )?;
    while count > PARTS {
        count = count.div_ceil(PARTS);
        let mut merged = allocate(count)?;
        let launch =
            merge_parts::<W>(outputs(&mut merged), Vec::from_iter(&parts), (summary, order));
        order.queue(launch, &[], device)?;
        parts = merged;
    }
    // Two widths serve every count, so that few kernels are compiled.
    Ok((parts, if count <= 1 { 1 } else { PARTS }))
}
