//! The cross-entropy loss, and its gradient.

use warptile::prelude::*;

use super::summary::{Parts, Summary, lend, summarise};
use super::{Layout, columns, is_flat, tile_for};
use crate::error::{Check, require_apart};
use crate::numbers::{exp, in_working_precision};
use crate::views::ending_in;
use crate::{Order, Result};

/// Writes `-ln(softmax(logits)[label])` for each row of `logits` to `loss`.
///
/// `labels` and `loss` have the shape of `logits` without its last axis. A row whose label is no
/// class, such as -100, is ignored: its loss is 0.
#[track_caller]
pub fn cross_entropy<T: Float, U: Float>(
    loss: &mut Tensor<U>,
    logits: &Tensor<T>,
    labels: &Tensor<i32>,
    order: Order,
) -> Result<()> {
    in_working_precision!(queue::<T, U>(loss, logits, labels, None, order))
}

/// [`cross_entropy`], which also replaces `logits` with the gradient of `scale` times the losses' sum.
#[track_caller]
pub fn cross_entropy_in_place<T: Float, U: Float>(
    loss: &mut Tensor<U>,
    logits: &mut Tensor<T>,
    labels: &Tensor<i32>,
    scale: f32,
    order: Order,
) -> Result<()> {
    in_working_precision!(queue::<T, U>(loss, logits, labels, Some(scale), order))
}

/// The labels of the rows of `out`, and whether each is one of the `classes`.
fn load_labels<U: Element>(
    labels: &View<i32>,
    out: &OutTile<U>,
    classes: Scalar<i32>,
) -> (Tile<i32>, Tile<bool>) {
    let index = ending_in(&out.indices(), [scalar(0)]);
    let labels = labels.tiles(ending_in(&out.dims(), [1])).load(&index[..]);
    (labels, labels.ge(0) & labels.lt(classes))
}

#[kernel]
fn losses<T: Float, W: Float, U: Float>(
    loss: &mut OutTile<U>,
    logits: &View<T>,
    labels: &View<i32>,
    parts: Parts<View<W>>,
    order: Order,
) {
    order.begin();
    order.wait();
    let (tile, index, rank) = (loss.dims(), loss.indices(), logits.rank());
    let (labels, is_class) = load_labels(labels, loss, logits.size(rank - 1));
    let rows = index[rank - 2] * tile[rank - 2] as i32 + Tile::iota(tile[rank - 2]).reshape(tile);
    let chosen = logits.gather(&ending_in(&index, [rows, labels])[..]).cast::<W>();
    let whole = Summary::Exponentials.of_rows(loss, &parts);
    loss.store(is_class.select(whole[0] - chosen + whole[1].ln(), W::from_f64(0.0)).cast());
}

#[kernel]
fn gradients<T: Float, W: Float>(
    logits: &mut OutTile<T>,
    labels: &View<i32>,
    parts: Parts<View<W>>,
    (scale, order): (Scalar<f32>, Order),
) {
    order.begin();
    order.wait();
    let (tile, axis) = (logits.dims(), labels.rank() - 1);
    let (labels, is_class) = load_labels(labels, logits, logits.size(axis));
    let classes = logits.indices()[axis] * tile[axis] as i32 + Tile::iota(tile[axis]);
    let whole = Summary::Exponentials.of_rows(logits, &parts);
    let chances = exp(logits.load().cast::<W>() - whole[0]) * whole[1].recip();
    let slopes = (chances - (classes == labels).cast::<W>()) * scale.cast::<W>();
    logits.store(is_class.select(slopes, W::from_f64(0.0)).cast());
}

/// With a `scale`, it writes `logits`.
#[track_caller]
fn queue<T: Float, W: Float, U: Float>(
    loss: &Tensor<U>,
    logits: &Tensor<T>,
    labels: &Tensor<i32>,
    scale: Option<f32>,
    order: Order,
) -> Result<()> {
    let (check, device) = (Check("cross_entropy"), logits.device());
    let (classes, axis) = (columns(check, "logits", logits)?, logits.shape().len() - 1);
    check.that(classes > 0, "logits", "at least one class", logits.shape())?;
    check.shape("labels", labels, &logits.shape()[..axis])?;
    check.shape("loss", loss, labels.shape())?;
    require_apart(("loss", loss), [("logits", logits)])?;
    let (loss, labels) = (loss.unsqueeze(axis)?, labels.unsqueeze(axis)?);
    let layout = Layout::of(&[is_flat(&loss), is_flat(logits), is_flat(&labels)]);
    let (mut loss, mut logits, labels) =
        (layout.view(&loss), layout.view(logits), layout.view(&labels));

    let (parts, tile) =
        (summarise::<T, W>(&logits, Summary::Exponentials, order)?, tile_for(logits.shape()));
    let launch = losses::<T, W, U>(
        loss.partition(ending_in(&tile, [1])),
        &logits,
        &labels,
        lend(&parts),
        order,
    );
    order.queue(launch, &[], device)?;
    let Some(scale) = scale else { return Ok(()) };
    order.queue(
        gradients::<T, W>(logits.partition(tile), &labels, lend(&parts), (scale, order)),
        &[],
        device,
    )
}
