//! Kernels that go along the rows of a matrix: softmax and RMSNorm.
//!
//! On a GPU, thread-level kernels take rows of up to 65,536 `f16` or `bf16` that are whole vectors of
//! 16 bytes. Tile kernels take the rest.

mod threads;
mod tiles;

use warptile::prelude::*;

use crate::{Error, Order, Result};

/// The softmax of each row of `x`, as [`Softmax`] does it.
pub fn softmax<T: Float>(y: &mut Tensor<T>, x: &Tensor<T>, order: Order) -> Result<()> {
    Softmax::new(x).run(y, order)
}

/// The softmax of each row of a matrix.
#[must_use = "nothing runs until `run` is called"]
pub struct Softmax<'a, T> {
    x: &'a Tensor<T>,
    is_portable: bool,
}

impl<'a, T: Float> Softmax<'a, T> {
    /// `x` has shape `[rows, columns]`.
    pub fn new(x: &'a Tensor<T>) -> Self {
        Softmax { x, is_portable: false }
    }

    /// Uses the tile kernel, whatever the device.
    pub fn portable(self) -> Self {
        Softmax { is_portable: true, ..self }
    }

    /// Queues it. `y` has the shape of `x`, and is overwritten.
    pub fn run(self, y: &mut Tensor<T>, order: Order) -> Result<()> {
        let (x, shapes) = (self.x, [y.shape(), self.x.shape()]);
        if x.shape().len() != 2 || y.shape() != x.shape() {
            return Err(Error::shapes("softmax", "two matrices of one shape", &shapes));
        }
        let launch = if self.is_portable { None } else { threads::softmax(y, x, order) };
        order.queue(launch.unwrap_or_else(|| tiles::softmax(y, x, order)), &[], x.device())
    }
}

/// `y = x / sqrt(mean(x * x) + epsilon) * weights`, along each row of `x`.
///
/// `x` and `y` have shape `[rows, columns]`, and `weights` has shape `[columns]`.
pub fn rms_norm<T: Float>(
    y: &mut Tensor<T>,
    x: &Tensor<T>,
    weights: &Tensor<T>,
    epsilon: f32,
    order: Order,
) -> Result<()> {
    let shapes = [y.shape(), x.shape(), weights.shape()];
    if !matches!(shapes, [_, [_, columns], [length]] if columns == length && shapes[0] == shapes[1])
    {
        return Err(Error::shapes("rms_norm", "shapes [m, n], [m, n] and [n]", &shapes));
    }
    let launch = threads::rms_norm(y, [x, weights], epsilon, order);
    let launch = launch.unwrap_or_else(|| tiles::rms_norm(y, [x, weights], epsilon, order));
    order.queue(launch, &["weights"], x.device())
}
