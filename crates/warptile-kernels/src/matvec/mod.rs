//! The matrix-vector product, with the small steps that a decoder layer does before and after it.

mod threads;
mod tiles;

use warptile::prelude::*;

use crate::error::{Check, require_apart};
use crate::{Order, Result};

const CHECK: Check = Check("Matvec");

/// `weights * x`, summed in `f32`, or for `f64` in that. `weights` has shape `[n, k]`, and `x` has shape `[k]`.
///
/// Each way to run it fuses a following step, which then costs no kernel of its own. With
/// [`Order::overlapped`], `weights` is read early.
#[derive(Clone, Copy, Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Matvec<'a, T: Float> {
    weights: &'a Tensor<T>,
    x: &'a Tensor<T>,
    scales: Option<&'a Tensor<T>>,
    epsilon: f32,
}

/// What messages call the outputs of [`Matvec::run_heads`].
const OUTPUTS: [&str; 3] = ["outputs[0]", "outputs[1]", "outputs[2]"];

/// What is applied to the product before it is stored.
#[derive(Clone, Copy)]
enum Epilogue<'a, T: Float> {
    Plus(Option<&'a Tensor<T>>),
    Gated,
    /// RoPE applies to the first two outputs, and not to a third.
    Rotated(&'a Tensor<f32>),
}

impl<'a, T: Float> Epilogue<'a, T> {
    /// As a kernel takes it: the residual, the cosines and sines, and whether it is gated.
    fn arguments(self) -> (Option<&'a Tensor<T>>, Option<&'a Tensor<f32>>, bool) {
        match self {
            Epilogue::Plus(residual) => (residual, None, false),
            Epilogue::Gated => (None, None, true),
            Epilogue::Rotated(cos_sin) => (None, Some(cos_sin), false),
        }
    }
}

/// Splits the first axis into `[groups, rows, span]`. An epilogue combines `rows` results that lie
/// `span` apart, such as the two halves of a head for RoPE. In this view they differ only along axis 1.
fn grouped<T: Float>(tensor: &Tensor<T>, rows: usize, span: usize) -> Result<Tensor<T>> {
    let (shape, strides, apart) = (tensor.shape(), tensor.strides(), span.max(1));
    let outer = [rows * apart, apart, 1].map(|apart| apart * strides[0]);
    let sizes = [shape[0] / (rows * apart), rows, span];
    Ok(tensor.as_strided([&sizes, &shape[1..]].concat(), [&outer, &strides[1..]].concat())?)
}

impl<'a, T: Float> Matvec<'a, T> {
    /// The plain product.
    pub fn new(weights: &'a Tensor<T>, x: &'a Tensor<T>) -> Self {
        Matvec { weights, x, scales: None, epsilon: 0.0 }
    }

    /// Takes the [`rms_norm`](crate::rms_norm) of `x` first, with `scales` as its weights.
    pub fn normalised(self, scales: &'a Tensor<T>, epsilon: f32) -> Self {
        Matvec { scales: Some(scales), epsilon, ..self }
    }

    /// Writes the product to `y`, plus `residual` if there is one. Both have shape `[n]`.
    #[track_caller]
    pub fn run(self, y: &mut Tensor<T>, residual: Option<&Tensor<T>>, order: Order) -> Result<()> {
        let n = self.rows()?;
        CHECK.shape("y", y, &[n])?;
        residual.map_or(Ok(()), |residual| CHECK.shape("residual", residual, &[n]))?;
        self.require_apart(("y", y), residual.map(|residual| ("residual", residual)))?;
        self.queue(vec![grouped(y, 1, n)?], [1, n], Epilogue::Plus(residual), order)
    }

    /// Writes the [`swiglu`](crate::swiglu) of the product's halves to `y`, of shape `[n / 2]`.
    #[track_caller]
    pub fn run_gated(self, y: &mut Tensor<T>, order: Order) -> Result<()> {
        let n = self.rows()?;
        CHECK.that(n % 2 == 0, "weights", "an even number of rows", n)?;
        CHECK.shape("y", y, &[n / 2])?;
        self.require_apart(("y", y), [])?;
        self.queue(vec![grouped(y, 1, n / 2)?], [2, n / 2], Epilogue::Gated, order)
    }

    /// Shares the product among one token's queries, keys and values, in that order, and applies
    /// [`rope`](crate::rope) to the first two.
    ///
    /// Each output is a vector of whole heads of size `d`, and `cos_sin` has shape `[2, d / 2]`.
    #[track_caller]
    pub fn run_heads(
        self,
        outputs: [&mut Tensor<T>; 3],
        cos_sin: &Tensor<f32>,
        order: Order,
    ) -> Result<()> {
        let (n, half) = (self.rows()?, cos_sin.len() / 2);
        CHECK.shape("cos_sin", cos_sin, &[2, half.max(1)])?;
        let named = Vec::from_iter(OUTPUTS.into_iter().zip(outputs.iter().map(|output| &**output)));
        for (name, output) in &named {
            let [length] = CHECK.sizes(name, output, ["heads * d"])?;
            CHECK.that(
                length % (2 * half) == 0,
                name,
                format_args!("whole heads of {}", 2 * half),
                length,
            )?;
        }
        let total: usize = outputs.iter().map(|output| output.len()).sum();
        CHECK.that(total == n, "outputs", format_args!("{n} elements in all"), total)?;
        for (nth, output) in named.iter().enumerate() {
            self.require_apart(*output, named[..nth].iter().copied())?;
            require_apart(*output, [("cos_sin", cos_sin)])?;
        }
        let outputs = outputs.iter().map(|output| grouped(output, 2, half));
        self.queue(outputs.collect::<Result<_>>()?, [2, half], Epilogue::Rotated(cos_sin), order)
    }

    /// `n`, if the inputs agree.
    fn rows(self) -> Result<usize> {
        let [n, k] = CHECK.sizes("weights", self.weights, ["n", "k"])?;
        CHECK.shape("x", self.x, &[k])?;
        self.scales.map_or(Ok(()), |scales| CHECK.shape("scales", scales, &[k]))?;
        Ok(n)
    }

    /// One call may take several launches, none of which sees all its tensors.
    #[track_caller]
    fn require_apart(
        self,
        output: (&'static str, &Tensor<T>),
        others: impl IntoIterator<Item = (&'static str, &'a Tensor<T>)>,
    ) -> Result<()> {
        let scales = self.scales.map(|scales| ("scales", scales));
        let inputs = [("weights", self.weights), ("x", self.x)].into_iter().chain(scales);
        require_apart(output, inputs.chain(others))
    }

    /// The outputs are [`grouped`], and share the weights' groups in order.
    fn queue(
        self,
        mut outputs: Vec<Tensor<T>>,
        [rows, span]: [usize; 2],
        epilogue: Epilogue<'_, T>,
        order: Order,
    ) -> Result<()> {
        let (weights, device) = (grouped(self.weights, rows, span)?, self.x.device());
        let whole = Matvec { weights: &weights, ..self };
        if let Some(launch) = threads::launch(&mut outputs, whole, epilogue, order) {
            return order.queue(launch, &["weights"], device);
        }
        let mut first = 0;
        for (y, epilogue) in outputs.iter_mut().zip([epilogue, epilogue, Epilogue::Plus(None)]) {
            let part = weights.slice(0, first..first + y.shape()[0])?;
            first += y.shape()[0];
            let launch = tiles::launch(y, Matvec { weights: &part, ..self }, epilogue, order);
            order.queue(launch, &[], device)?;
        }
        Ok(())
    }
}
