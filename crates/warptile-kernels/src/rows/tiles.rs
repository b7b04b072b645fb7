//! The portable versions. Where a row is wider than a tile, each of its blocks reads all of it.
//!
//! Their loads go around the tensor memory accelerator, which is several times slower on thin tiles.

use std::f32::consts::LOG2_E;

use warptile::prelude::*;
use warptile::{Launch, Padding, raw};

use crate::Order;
use crate::numbers::in_working_precision;

const WIDEST: usize = 8192;

/// The tile for rows of `columns`, and whether it holds a whole one.
fn tile_for(columns: usize) -> ([usize; 2], bool) {
    let width = columns.next_power_of_two().min(WIDEST);
    ([(1024 / width).max(1), width], columns <= width)
}

/// In `f32` it is the hardware's own, with subnormal results as zero.
fn exp<W: Float>(x: Tile<W>) -> Tile<W> {
    if size_of::<W>() > size_of::<f32>() {
        return x.exp();
    }
    raw::exp2(x.cast::<f32>() * LOG2_E, true).cast()
}

#[kernel]
fn softmax_rows<T: Float, W: Float>(y: &mut OutTile<T>, x: &View<T>, is_whole: bool, order: Order) {
    order.begin();
    order.wait();
    let ([rows, width], [i, j]) = (y.shape(), y.index());
    let x = x.tiles([rows, width]).padding(Padding::NegInf).tma(false);
    let own = x.load([i, j]);
    // If the cast came first, the assembler would wait for each vector before it loaded the next.
    let mut row_max = own.reduce_max(1).cast::<W>();
    let weigh = |scores: Tile<T>, row_max: Tile<W>| exp(scores.cast::<W>() - row_max);
    let mut total = Tile::<W>::zeros([rows, 1]);
    if !is_whole {
        for k in 0..x.count(1) {
            row_max = row_max.max(x.load([i, k]).cast::<W>().reduce_max(1));
        }
        for k in 0..x.count(1) {
            total += weigh(x.load([i, k]), row_max).sum(1);
        }
    }
    let weights = weigh(own, row_max);
    y.tma(false).store((weights * if is_whole { weights.sum(1) } else { total }.recip()).cast());
}

pub fn softmax<T: Float>(y: &mut Tensor<T>, x: &Tensor<T>, order: Order) -> Launch {
    let (tile, is_whole) = tile_for(x.shape()[1]);
    let blocks = if tile[1] <= 4096 { 8 } else { 4 };
    in_working_precision!(softmax_rows::<T>(y.partition(tile), x, is_whole, order))
        .occupancy(blocks)
}

#[kernel]
fn normalise<T: Float, W: Float>(
    y: &mut OutTile<T>,
    x: &View<T>,
    weights: &View<T>,
    epsilon: Scalar<f32>,
    order: Order,
) {
    order.begin();
    let ([rows, width], [i, j]) = (y.shape(), y.index());
    let weights = weights.tiles([width]).tma(false).load([j]).cast::<W>();
    order.wait();
    let (tiles, mut squares) = (x.tiles([rows, width]).tma(false), Tile::<W>::zeros([rows, 1]));
    for k in 0..tiles.count(1) {
        let some = tiles.load([i, k]).cast::<W>();
        squares += (some * some).sum(1);
    }
    let factor = (squares / x.size_i64(1).cast::<W>() + epsilon.cast::<W>()).rsqrt();
    y.tma(false).store((tiles.load([i, j]).cast::<W>() * factor * weights).cast());
}

pub fn rms_norm<T: Float>(
    y: &mut Tensor<T>,
    [x, weights]: [&Tensor<T>; 2],
    epsilon: f32,
    order: Order,
) -> Launch {
    let y = y.partition(tile_for(x.shape()[1]).0);
    in_working_precision!(normalise::<T>(y, x, weights, epsilon, order))
}
