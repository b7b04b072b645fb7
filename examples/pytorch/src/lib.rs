//! SwiGLU, `silu(gate) * up`, and its gradients. Each is one kernel.

use warptile::prelude::*;
use warptile_python::{Result, ensure, function};

#[kernel]
fn forward<T: Float, W: Float>(y: &mut OutTile<T>, gate: &View<T>, up: &View<T>) {
    let (gate, up) = (gate.load_like(y).cast::<W>(), up.load_like(y).cast::<W>());
    y.store((gate * sigmoid(gate) * up).cast());
}

#[kernel]
fn backward<T: Float, W: Float>(
    d_gate: &mut OutTile<T>,
    d_up: &mut OutTile<T>,
    inputs: [View<T>; 3],
) {
    let [d_y, gate, up] = inputs.each_ref().map(|it| it.load_like(d_gate).cast::<W>());
    let (one, sigmoid) = (scalar(W::from_f64(1.0)), sigmoid(gate));
    d_gate.store((d_y * up * sigmoid * (one + gate * (one - sigmoid))).cast());
    d_up.store((d_y * gate * sigmoid).cast());
}

fn sigmoid<W: Float>(x: Tile<W>) -> Tile<W> {
    (scalar(W::from_f64(1.0)) + (-x).exp()).recip()
}

/// Writes `silu(gate) * up` to `y`.
#[function(T = [f16, bf16, f32, f64])]
fn swiglu<T: Float>(y: &mut Tensor<T>, gate: &Tensor<T>, up: &Tensor<T>) -> Result<()> {
    require_shape_of(gate, [("y", y), ("up", up)])?;
    // Narrow floats are computed in `f32`.
    let y = y.partition(tile_for(gate.shape()));
    let launch = match size_of::<T>() {
        8 => forward::<T, f64>(y, gate, up),
        _ => forward::<T, f32>(y, gate, up),
    };
    Ok(launch.launch(gate.device())?)
}

/// Writes the gradients of `gate` and `up`, given that of the result.
#[function(T = [f16, bf16, f32, f64])]
fn swiglu_backward<T: Float>(
    d_gate: &mut Tensor<T>,
    d_up: &mut Tensor<T>,
    d_y: &Tensor<T>,
    gate: &Tensor<T>,
    up: &Tensor<T>,
) -> Result<()> {
    require_shape_of(gate, [("d_gate", d_gate), ("d_up", d_up), ("d_y", d_y), ("up", up)])?;
    let tile = tile_for(gate.shape());
    let (d_gate, d_up) = (d_gate.partition(&tile[..]), d_up.partition(&tile[..]));
    let launch = match size_of::<T>() {
        8 => backward::<T, f64>(d_gate, d_up, [d_y, gate, up]),
        _ => backward::<T, f32>(d_gate, d_up, [d_y, gate, up]),
    };
    Ok(launch.launch(gate.device())?)
}

warptile_python::module!(_native: swiglu, swiglu_backward);

fn require_shape_of<T: Float, const N: usize>(
    gate: &Tensor<T>,
    others: [(&str, &Tensor<T>); N],
) -> Result<()> {
    for (name, other) in others {
        let (found, shape) = (other.shape(), gate.shape());
        ensure!(found == shape, "`{name}` has shape {found:?}, and `gate` has {shape:?}");
    }
    Ok(())
}

/// A tile of up to 1,024 elements that is as wide as it can be.
fn tile_for(shape: &[usize]) -> Vec<usize> {
    let (mut tile, mut room) = (shape.to_vec(), 1024);
    for size in tile.iter_mut().rev() {
        *size = size.next_power_of_two().min(room);
        room /= *size;
    }
    tile
}
