//! Why a tensor cannot be made or used.

use std::panic::Location;

use warptile_target::{Located, Span};

/// A mistake in making or using a tensor.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum TensorError {
    #[error("a tensor of shape {shape:?} is too large to address")]
    #[diagnostic(help("its sizes and its bytes must each come to less than 2^63"))]
    TooLarge { shape: Vec<usize> },

    #[error("the host could not allocate {bytes} bytes")]
    #[diagnostic(help("use a smaller tensor, or copy a slice at a time"))]
    OutOfMemory { bytes: usize },

    #[error("{given} elements do not fill a tensor of shape {shape:?}")]
    #[diagnostic(help("the product of the sizes must be the number of elements"))]
    Length { given: usize, shape: Vec<usize> },

    #[error("there is no axis {axis} in shape {shape:?}")]
    #[diagnostic(help("axes count from 0, and must be less than the rank"))]
    Axis { axis: usize, shape: Vec<usize> },

    #[error("{axes:?} is not an order of the axes of shape {shape:?}")]
    #[diagnostic(help("name each axis once, counting from 0"))]
    Permutation { axes: Vec<usize>, shape: Vec<usize> },

    #[error("{start}..{end} is not within axis {axis} of shape {shape:?}")]
    #[diagnostic(help("a range must not run backwards, or past the end"))]
    Range { start: usize, end: usize, axis: usize, shape: Vec<usize> },

    #[error("shape {shape:?} cannot have strides {strides:?}")]
    #[diagnostic(help("give each axis a stride, of less than 2^63"))]
    Strides { shape: Vec<usize>, strides: Vec<usize> },

    #[error("a view cannot take steps of 0")]
    #[diagnostic(help("take steps of 1 or more, or repeat an axis with `broadcast`"))]
    Step,

    #[error("shape {shape:?} cannot be broadcast to {to:?}")]
    #[diagnostic(help("aligned from the last axis, each size must be 1 or the new size"))]
    Broadcast { shape: Vec<usize>, to: Vec<usize> },

    #[error("shape {shape:?} with strides {strides:?} reaches past the end of the allocation")]
    #[diagnostic(help("only {available} elements follow the view's first"))]
    OutOfBounds { shape: Vec<usize>, strides: Vec<usize>, available: usize },

    #[error("`{operation}` needs a contiguous tensor, but shape {shape:?} has strides {strides:?}")]
    #[diagnostic(help("call `contiguous` first, which copies it"))]
    NotContiguous { operation: &'static str, shape: Vec<usize>, strides: Vec<usize> },

    #[error("shape {shape:?} with strides {strides:?} cannot be viewed as {to:?}")]
    #[diagnostic(help(
        "it would join axes that do not follow on in memory: call `contiguous` first"
    ))]
    Reshape { shape: Vec<usize>, strides: Vec<usize>, to: Vec<usize> },

    #[error("axis {axis} of shape {shape:?} cannot be squeezed")]
    #[diagnostic(help(
        "only an axis of size 1 can be removed: `select` takes one index of any axis"
    ))]
    Squeeze { axis: usize, shape: Vec<usize> },

    #[error("the address {address:#x} is not a multiple of the element's {bytes} bytes")]
    #[diagnostic(help("start the tensor at a whole element of an aligned allocation"))]
    Misaligned { address: u64, bytes: usize },

    #[error("`{operation}` needs a tensor on a GPU, and this one is the interpreter's")]
    #[diagnostic(help("make it on `Device::cuda`, or copy it out with `to_vec`"))]
    NotOnGpu { operation: &'static str },

    #[error("the tensor cannot pass through DLPack: {reason}")]
    #[diagnostic(help(
        "it must be of DLPack 1, on the same device, of the same type, with no negative stride"
    ))]
    DlPack { reason: String },

    #[error("`{name}` is not in the memory of {device}")]
    #[diagnostic(help("make it on the device that runs the launch, or copy it there with `to`"))]
    OtherDevice { name: &'static str, device: String },
}

#[track_caller]
pub(super) fn refuse<T>(error: TensorError) -> crate::Result<T> {
    Err(Located::new(error, Span::from(Location::caller())).into())
}
