//! RoPE, SwiGLU and embedding. Their tile kernels already move memory as fast as it goes.

use warptile::Partition;
use warptile::prelude::*;

use crate::error::Check;
use crate::numbers::{in_working_precision, rotate, silu};
use crate::views::widest_tile;
use crate::{Order, Result};

/// The elements that one block takes.
const BLOCK: usize = 1024;

#[kernel]
fn gate_by<T: Float, W: Float>(y: &mut OutTile<T>, gate: &View<T>, up: &View<T>, order: Order) {
    order.begin();
    order.wait();
    let (gate, up) = (gate.load_like(y).cast::<W>(), up.load_like(y).cast::<W>());
    y.tma(false).store((silu(gate) * up).cast());
}

/// `y = silu(gate) * up`, for three tensors of one shape.
pub fn swiglu<T: Float>(
    y: &mut Tensor<T>,
    gate: &Tensor<T>,
    up: &Tensor<T>,
    order: Order,
) -> Result<()> {
    Check("swiglu").shape("up", up, gate.shape())?;
    Check("swiglu").shape("y", y, gate.shape())?;
    let y = y.partition(widest_tile(gate.shape(), BLOCK));
    order.queue(in_working_precision!(gate_by::<T>(y, gate, up, order)), &[], gate.device())
}

/// Both halves of the output, each from both halves of the input.
#[kernel]
fn rotate_heads<T: Float, W: Float>(
    y: &mut OutTile<T>,
    x: &View<T>,
    cos_sin: &View<f32>,
    order: Order,
) {
    order.begin();
    order.wait();
    let ([tokens, heads, _, width], [token, head, _, part]) = (y.shape(), y.index());
    let (x, cos_sin) = (
        x.tiles([tokens, heads, 1, width]).tma(false),
        cos_sin.tiles([tokens, 1, width]).tma(false),
    );
    let halves = [0, 1].map(|half| x.load((token, head, half, part)).cast::<W>());
    let cos_sin =
        [0, 1].map(|which| cos_sin.load((token, which, part)).reshape([tokens, 1, 1, width]));
    let [first, second] = rotate(halves, cos_sin.map(Tile::cast));
    y.tma(false).store(first.cat(second, 2).cast());
}

/// Rotary position embedding: rotates each pair of elements `i` and `i + d / 2` of each head.
///
/// `x` and `y` have shape `[tokens, heads, d]`. `cos_sin` has shape `[tokens, 2, d / 2]`, and holds
/// each token's cosines and then its sines.
pub fn rope<T: Float>(
    y: &mut Tensor<T>,
    x: &Tensor<T>,
    cos_sin: &Tensor<f32>,
    order: Order,
) -> Result<()> {
    let [tokens, _, half] = check_heads(Check("rope"), x)?;
    Check("rope").shape("y", y, x.shape())?;
    Check("rope").shape("cos_sin", cos_sin, &[tokens, 2, half])?;
    let (y, halves) = (partition_heads(y)?, halved(x)?);
    let launch = in_working_precision!(rotate_heads::<T>(y, &halves, cos_sin, order));
    order.queue(launch, &[], x.device())
}

#[kernel]
fn rotate_at<T: Float, W: Float>(
    x: &mut OutTile<T>,
    cos_sin: &View<f32>,
    positions: &View<i32>,
    order: Order,
) {
    order.begin();
    order.wait();
    let ([tokens, heads, _, width], [token, _, _, part]) = (x.shape(), x.index());
    let positions = positions.tiles([tokens]).load([token]).reshape([tokens, 1, 1, 1]);
    let pairs = part * width as i32 + Tile::iota(width);
    let cos_sin = [0, 1].map(|which| cos_sin.gather((positions, which, pairs)).cast::<W>());
    let both = x.load().cast::<W>();
    let halves = [0, 1].map(|half| both.extract([tokens, heads, 1, width], [0, 0, half, 0]));
    let [first, second] = rotate(halves, cos_sin);
    x.store(first.cat(second, 2).cast());
}

/// [`rope`] in place, at positions that are on the device.
///
/// `x` has shape `[tokens, heads, d]` and `positions` has shape `[tokens]`. `cos_sin` has shape
/// `[longest, 2, d / 2]`. A token whose position is outside that table becomes zeros.
pub fn rope_at<T: Float>(
    x: &mut Tensor<T>,
    cos_sin: &Tensor<f32>,
    positions: &Tensor<i32>,
    order: Order,
) -> Result<()> {
    let check = Check("rope_at");
    let [tokens, _, half] = check_heads(check, x)?;
    let [longest, ..] = check.sizes("cos_sin", cos_sin, ["longest", "2", "d / 2"])?;
    check.shape("cos_sin", cos_sin, &[longest, 2, half])?;
    check.shape("positions", positions, &[tokens])?;
    let tiles = partition_heads(x)?;
    order.queue(
        in_working_precision!(rotate_at::<T>(tiles, cos_sin, positions, order)),
        &[],
        x.device(),
    )
}

/// The tokens, the heads and half the head size.
fn check_heads<T: Float>(check: Check, x: &Tensor<T>) -> Result<[usize; 3]> {
    let [tokens, heads, size] = check.sizes("x", x, ["tokens", "heads", "d"])?;
    check.that(size % 2 == 0, "x", "an even head size", size)?;
    Ok([tokens, heads, size / 2])
}

/// `[tokens, heads, d]` as `[tokens, heads, 2, d / 2]`.
fn halved<T: Float>(x: &Tensor<T>) -> Result<Tensor<T>> {
    let (shape, strides, half) = (x.shape(), x.strides(), x.shape()[2] / 2);
    let strides = [strides[0], strides[1], strides[2] * half.max(1), strides[2]];
    Ok(x.as_strided([shape[0], shape[1], 2, half], strides)?)
}

/// Tiles that hold both elements of each pair.
fn partition_heads<T: Float>(x: &Tensor<T>) -> Result<Partition<T>> {
    let tile = widest_tile(&[x.shape()[0], x.shape()[1], x.shape()[2] / 2], BLOCK);
    Ok(halved(x)?.partition([tile[0], tile[1], 2, tile[2]]))
}

#[kernel]
fn look_up<T: Element>(y: &mut OutTile<T>, table: &View<T>, ids: &View<i32>, order: Order) {
    order.begin();
    order.wait();
    let (tile, mut index) = (y.dims(), y.indices());
    let (rank, column) = (tile.len(), index.pop().expect("the rank was checked"));
    let id = ids.gather(&index[..]);
    y.store(table.tiles([1, tile[rank - 1]]).load([id, column]).reshape(tile));
}

/// Copies row `ids[..]` of `table` to each row of `y`. An id that is outside the table gives zeros.
///
/// `table` has shape `[vocabulary, d]`, and `y` has the shape of `ids` with a last axis of `d`.
pub fn embedding<T: Element>(
    y: &mut Tensor<T>,
    table: &Tensor<T>,
    ids: &Tensor<i32>,
    order: Order,
) -> Result<()> {
    let [_, width] = Check("embedding").sizes("table", table, ["vocabulary", "d"])?;
    Check("embedding").shape("y", y, &[ids.shape(), &[width]].concat())?;
    let tile = [vec![1; ids.shape().len()], widest_tile(&[width], BLOCK)].concat();
    order.queue(look_up(y.partition(tile), table, ids, order), &[], table.device())
}
