//! RoPE and SwiGLU. Their tile kernels already move memory as fast as it goes.

use warptile::prelude::*;

use crate::numbers::{in_working_precision, rotate, silu};
use crate::{Error, Order, Result};

/// The elements that one block takes.
const BLOCK: usize = 1024;

/// A tile of about [`BLOCK`] elements that is as wide as it can be.
fn tile_for(shape: &[usize]) -> Vec<usize> {
    let (mut tile, mut room) = (shape.to_vec(), BLOCK);
    for size in tile.iter_mut().rev() {
        *size = size.next_power_of_two().min(room);
        room /= *size;
    }
    tile
}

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
    if y.shape() != gate.shape() || y.shape() != up.shape() {
        return Err(Error::shapes(
            "swiglu",
            "three tensors of one shape",
            &[y.shape(), gate.shape(), up.shape()],
        ));
    }
    let y = y.partition(tile_for(gate.shape()));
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
    let [tokens, heads, half] = match (x.shape(), cos_sin.shape()) {
        (&[tokens, heads, size], &[count, 2, half])
            if y.shape() == x.shape() && (tokens, size) == (count, 2 * half) =>
        {
            [tokens, heads, half]
        }
        _ => {
            let expected = "shapes [tokens, heads, d] twice, and [tokens, 2, d / 2]";
            return Err(Error::shapes("rope", expected, &[y.shape(), x.shape(), cos_sin.shape()]));
        }
    };
    let halved = |tensor: &Tensor<T>| {
        let strides = tensor.strides();
        tensor.as_strided(
            [tokens, heads, 2, half],
            [strides[0], strides[1], strides[2] * half.max(1), strides[2]],
        )
    };
    let tile = tile_for(&[tokens, heads, half]);
    let (y, halves) = (halved(y)?.partition([tile[0], tile[1], 2, tile[2]]), halved(x)?);
    let launch = in_working_precision!(rotate_heads::<T>(y, &halves, cos_sin, order));
    order.queue(launch, &[], x.device())
}
