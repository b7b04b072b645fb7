//! Tensors as a launch sees them.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use warptile_tile_ir::ScalarType;

use super::{Argument, Arguments};
use crate::memory::Role;
use crate::raw::Memory;
use crate::stage::At;
use crate::{Element, OutTile, View};

/// A strided view of some allocation.
///
/// The checks that make a launch safe trust these answers, so a backend must run only tensors of
/// its own type, which it gets back through [`Any`].
pub trait TensorArg: Any + Send + Sync {
    /// The type of its elements.
    fn element(&self) -> ScalarType;

    /// Its sizes.
    fn shape(&self) -> &[usize];

    /// Its strides, in elements. Those of axes longer than 1 are positive.
    fn strides(&self) -> &[usize];

    /// A number that views of one allocation share, and no others do.
    fn allocation(&self) -> usize;

    /// Where its first element is, in bytes from a start that is aligned to 16.
    fn offset(&self) -> usize;
}

/// How an output is cut.
#[derive(Clone)]
pub(crate) struct Tiling {
    pub tile: Vec<usize>,
    pub group: usize,
    pub at: At,
}

/// An output tensor cut into tiles. The kernel runs one block for each.
#[must_use = "pass the partition to a kernel"]
pub struct Partition<T> {
    tensor: Arc<dyn TensorArg>,
    tiling: Tiling,
    element: PhantomData<T>,
}

impl<T: Element> Partition<T> {
    /// Cuts `tensor` into tiles of shape `tile`. This is for backends: tensors have a method.
    #[track_caller]
    pub fn new(tensor: Arc<dyn TensorArg>, tile: &[usize]) -> Self {
        let tiling = Tiling { tile: tile.to_vec(), group: 1, at: Location::caller() };
        Partition { tensor, tiling, element: PhantomData }
    }

    /// Hands out tiles down bands of `rows` rows, and not along whole rows.
    ///
    /// Blocks that run together then share more of their inputs in the L2 cache; 8 suits a GEMM.
    /// It applies to the last two axes. The first output's order holds for all.
    pub fn grouped(mut self, rows: usize) -> Self {
        self.tiling.group = rows;
        self
    }
}

impl<T: Element> Argument<OutTile<T>> for Partition<T> {
    fn bind(self, args: &mut Arguments) -> OutTile<T> {
        OutTile::new(args.tensor(self.tensor, Role::Output(self.tiling)))
    }
}

/// Stands for a contiguous, aligned tensor with no memory, so that a kernel can be compiled with
/// no device. Each use is a tensor of its own.
#[derive(Clone, Debug)]
pub struct TensorSpec<T> {
    shape: Vec<usize>,
    strides: Vec<usize>,
    element: PhantomData<T>,
}

impl<T: Element> TensorSpec<T> {
    /// A row-major tensor of `shape`.
    pub fn new(shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref().to_vec();
        let inner = |axis: usize| {
            shape[axis + 1..].iter().fold(1, |all: usize, size| all.saturating_mul(*size))
        };
        TensorSpec { strides: (0..shape.len()).map(inner).collect(), shape, element: PhantomData }
    }

    /// The tensor as an output, cut into tiles of shape `tile`.
    #[track_caller]
    pub fn partition(&self, tile: impl AsRef<[usize]>) -> Partition<T> {
        Partition::new(Arc::new(self.clone()), tile.as_ref())
    }
}

impl<T: Element> TensorArg for TensorSpec<T> {
    fn element(&self) -> ScalarType {
        T::TYPE
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn strides(&self) -> &[usize] {
        &self.strides
    }

    fn allocation(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn offset(&self) -> usize {
        0
    }
}

impl<T: Element> Argument<View<T>> for &TensorSpec<T> {
    fn bind(self, args: &mut Arguments) -> View<T> {
        args.input(Arc::new(self.clone()))
    }
}

impl<T: Element> Argument<Memory<T>> for &mut TensorSpec<T> {
    fn bind(self, args: &mut Arguments) -> Memory<T> {
        args.raw(Arc::new(self.clone()))
    }
}
