//! Softmax.

use warptile::prelude::*;

use super::summary::{Parts, Summary, lend, summarise};
use super::{Layout, columns, is_flat, is_wide, load_input, threads, tile_for};
use crate::error::Check;
use crate::numbers::{exp, in_working_precision};
use crate::{Order, Result};

/// The softmax of each row of `x`, as [`Softmax`] does it.
pub fn softmax<T: Float>(y: &mut Tensor<T>, x: &Tensor<T>, order: Order) -> Result<()> {
    Softmax::new(x).run(y, order)
}

/// Replaces each row of `x` with its softmax.
pub fn softmax_in_place<T: Float>(x: &mut Tensor<T>, order: Order) -> Result<()> {
    columns(Check("softmax_in_place"), "x", x)?;
    let mut x = Layout::of(&[is_flat(x)]).view(x);
    in_working_precision!(in_tiles::<T>(&mut x, None, order))
}

/// The softmax along the last axis.
#[must_use = "nothing runs until `run` is called"]
pub struct Softmax<'a, T> {
    x: &'a Tensor<T>,
    is_portable: bool,
}

impl<'a, T: Float> Softmax<'a, T> {
    /// `x` has at least one axis.
    pub fn new(x: &'a Tensor<T>) -> Self {
        Softmax { x, is_portable: false }
    }

    /// Uses the tile kernel, whatever the device.
    pub fn portable(self) -> Self {
        Softmax { is_portable: true, ..self }
    }

    /// Queues it. `y` has the shape of `x`, and is overwritten.
    pub fn run(self, y: &mut Tensor<T>, order: Order) -> Result<()> {
        columns(Check("softmax"), "x", self.x)?;
        Check("softmax").shape("y", y, self.x.shape())?;
        let layout = Layout::of(&[is_flat(y), is_flat(self.x)]);
        let (mut y, x) = (layout.view(y), layout.view(self.x));
        match threads::softmax(&mut y, &x, order).filter(|_| !self.is_portable) {
            Some(launch) => order.queue(launch, &[], x.device()),
            None => in_working_precision!(in_tiles::<T>(&mut y, Some(&x), order)),
        }
    }
}

#[kernel]
fn softmax_rows<T: Float, W: Float>(
    y: &mut OutTile<T>,
    x: Option<View<T>>,
    parts: Option<Parts<View<W>>>,
    order: Order,
) {
    order.begin();
    order.wait();
    let (scores, axis) = (load_input(y, x, Padding::NegInf), y.dims().len() - 1);
    let whole = parts.map(|parts| Summary::Exponentials.of_rows(y, &parts));
    // If the cast came first, the assembler would wait for each vector before it loaded the next.
    let greatest = whole.as_ref().map_or_else(|| scores.reduce_max(axis).cast(), |whole| whole[0]);
    let weights = exp(scores.cast::<W>() - greatest);
    let total = whole.map_or_else(|| weights.sum(axis), |whole| whole[1]);
    y.store((weights * total.recip()).cast());
}

fn in_tiles<T: Float, W: Float>(
    y: &mut Tensor<T>,
    x: Option<&Tensor<T>>,
    order: Order,
) -> Result<()> {
    let parts =
        is_wide(y.shape()).then(|| summarise::<T, W>(x.unwrap_or(y), Summary::Exponentials, order));
    let (parts, tile) = (parts.transpose()?, tile_for(y.shape()));
    let blocks = if tile[tile.len() - 1] <= 4096 { 8 } else { 4 };
    let launch = softmax_rows::<T, W>(y.partition(tile), x, parts.as_ref().map(lend), order);
    order.queue(launch.occupancy(blocks), &[], y.device())
}
