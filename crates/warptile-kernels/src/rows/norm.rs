//! RMSNorm and layer norm.

use warptile::prelude::*;

use super::summary::{Parts, Summary, lend, summarise};
use super::{Layout, columns, is_flat, is_wide, load_input, threads, tile_for};
use crate::error::{Check, require_apart};
use crate::numbers::in_working_precision;
use crate::{Order, Result};

/// `y = x / sqrt(mean(x * x) + epsilon) * weights` along the last axis, as [`Norm::rms`] does it.
#[track_caller]
pub fn rms_norm<T: Float>(
    y: &mut Tensor<T>,
    x: &Tensor<T>,
    weights: &Tensor<T>,
    epsilon: f32,
    order: Order,
) -> Result<()> {
    Norm::rms(weights, epsilon).run(y, x, order)
}

/// Normalises along the last axis. The weights and the bias are vectors as long as that axis.
#[derive(Clone, Copy, Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Norm<'a, T: Float> {
    summary: Summary,
    weights: &'a Tensor<T>,
    bias: Option<&'a Tensor<T>>,
    epsilon: f32,
}

impl<'a, T: Float> Norm<'a, T> {
    /// RMSNorm: `x / sqrt(mean(x * x) + epsilon) * weights`.
    pub fn rms(weights: &'a Tensor<T>, epsilon: f32) -> Self {
        Norm { summary: Summary::Squares, weights, bias: None, epsilon }
    }

    /// Layer norm: `(x - mean(x)) / sqrt(variance(x) + epsilon) * weights`.
    #[doc(alias = "layer_norm")]
    pub fn layer(weights: &'a Tensor<T>, epsilon: f32) -> Self {
        Norm { summary: Summary::Moments, ..Norm::rms(weights, epsilon) }
    }

    /// Adds `bias` to the result.
    pub fn bias(self, bias: &'a Tensor<T>) -> Self {
        Norm { bias: Some(bias), ..self }
    }

    /// Writes the norm of `x` to `y`, which has its shape.
    #[track_caller]
    pub fn run(self, y: &mut Tensor<T>, x: &Tensor<T>, order: Order) -> Result<()> {
        self.check(x)?.shape("y", y, x.shape())?;
        let layout = Layout::of(&[is_flat(y), is_flat(x)]);
        let (mut y, x) = (layout.view(y), layout.view(x));
        let is_plain = self.summary == Summary::Squares && self.bias.is_none();
        match threads::rms_norm(&mut y, [&x, self.weights], self.epsilon, order)
            .filter(|_| is_plain)
        {
            Some(launch) => order.queue(launch, &["weights"], x.device()),
            None => in_working_precision!(in_tiles::<T>(self, &mut y, Some(&x), None, order)),
        }
    }

    /// Replaces `x` with its norm.
    pub fn run_in_place(self, x: &mut Tensor<T>, order: Order) -> Result<()> {
        self.check(x)?;
        let mut x = Layout::of(&[is_flat(x)]).view(x);
        in_working_precision!(in_tiles::<T>(self, &mut x, None, None, order))
    }

    /// Adds `x` to `residual`, and writes the norm of that sum to `y`. All three have one shape.
    #[track_caller]
    #[doc(alias = "fused_add_rms_norm")]
    pub fn run_with_residual(
        self,
        y: &mut Tensor<T>,
        residual: &mut Tensor<T>,
        x: &Tensor<T>,
        order: Order,
    ) -> Result<()> {
        let check = self.check(x)?;
        check.shape("y", y, x.shape())?;
        check.shape("residual", residual, x.shape())?;
        // Wide rows take several launches, none of which sees all the tensors.
        let inputs = || {
            [("x", x), ("weights", self.weights)]
                .into_iter()
                .chain(self.bias.map(|it| ("bias", it)))
        };
        require_apart(("y", y), inputs().chain([("residual", &*residual)]))?;
        require_apart(("residual", residual), inputs())?;
        let layout = Layout::of(&[is_flat(y), is_flat(residual), is_flat(x)]);
        let (mut y, mut residual, x) = (layout.view(y), layout.view(residual), layout.view(x));
        if !is_wide(x.shape()) {
            return in_working_precision!(in_tiles::<T>(
                self,
                &mut y,
                Some(&x),
                Some(&mut residual),
                order
            ));
        }
        order.queue(add_to(residual.partition(tile_for(x.shape())), &x, order), &[], x.device())?;
        self.run(&mut y, &residual, order)
    }

    fn check(self, x: &Tensor<T>) -> Result<Check> {
        let check = Check(if self.summary == Summary::Squares { "rms_norm" } else { "layer_norm" });
        let length = columns(check, "x", x)?;
        check.shape("weights", self.weights, &[length])?;
        self.bias.map_or(Ok(()), |bias| check.shape("bias", bias, &[length]))?;
        Ok(check)
    }
}

#[kernel]
fn add_to<T: Float>(residual: &mut OutTile<T>, x: &View<T>, order: Order) {
    order.begin();
    order.wait();
    residual.store(residual.load() + x.load_like(residual));
}

#[kernel]
fn normalise<T: Float, W: Float>(
    y: &mut OutTile<T>,
    (mut residual, x): (Option<OutTile<T>>, Option<View<T>>),
    (weights, bias): (View<T>, Option<View<T>>),
    parts: Option<Parts<View<W>>>,
    (summary, epsilon, order): (Summary, Scalar<f32>, Order),
) {
    order.begin();
    order.wait();
    let (mut own, axis) = (load_input(y, x, Padding::Zero), y.dims().len() - 1);
    if let Some(residual) = &mut residual {
        own += residual.load();
        residual.store(own);
    }
    let whole = match &parts {
        Some(parts) => summary.of_rows(y, parts),
        None => summary.of(own, y.size(axis)),
    };
    let (centred, squares) = match whole[..] {
        [_, mean, squares] => (own.cast::<W>() - mean, squares),
        _ => (own.cast(), whole[0]),
    };
    let factor = (squares / y.size_i64(axis).cast::<W>() + epsilon.cast::<W>()).rsqrt();
    let along =
        |vector: View<T>| vector.tiles([y.dims()[axis]]).load([y.indices()[axis]]).cast::<W>();
    let scaled = centred * factor * along(weights);
    let result = bias.map_or(scaled, |bias| scaled + along(bias));
    y.store(result.cast());
}

fn in_tiles<T: Float, W: Float>(
    Norm { summary, weights, bias, epsilon }: Norm<'_, T>,
    y: &mut Tensor<T>,
    x: Option<&Tensor<T>>,
    residual: Option<&mut Tensor<T>>,
    order: Order,
) -> Result<()> {
    let parts = is_wide(y.shape()).then(|| summarise::<T, W>(x.unwrap_or(y), summary, order));
    let (parts, tile) = (parts.transpose()?, tile_for(y.shape()));
    let inputs = (residual.map(|residual| residual.partition(&tile[..])), x);
    let (parts, options) = (parts.as_ref().map(lend), (summary, epsilon, order));
    let launch = normalise::<T, W>(y.partition(&tile[..]), inputs, (weights, bias), parts, options);
    order.queue(launch, &[], y.device())
}
