//! The arguments that stand for tensors: an output's partition, and a tensor with no memory.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Argument, Arguments, Boxes};
use crate::arguments::{Role, Span, TensorArg, Tiling};
use crate::limits::MAX_TILES;
use crate::raw::Memory;
use crate::{Accumulator, Element, OutTile, Scatter, Shape, View};

/// An output tensor cut into tiles. The kernel runs one block for each, unless
/// [`whole`](Self::whole) or [`per_block`](Self::per_block) gives a block several.
#[must_use = "pass the partition to a kernel"]
pub struct Partition<T> {
    tensor: Arc<TensorArg>,
    tiling: Tiling,
    element: PhantomData<T>,
}

impl<T: Element> Partition<T> {
    /// Cuts `tensor` into tiles of shape `tile`. This is for executors: tensors have a method.
    #[track_caller]
    #[inline]
    #[doc(hidden)]
    pub fn new(tensor: Arc<TensorArg>, tile: &[usize]) -> Self {
        let (tile, at) = (SmallVec::from_slice(tile), Location::caller());
        let tiling = Tiling { tile, group: 1, descending: None, spans: Vec::new(), at };
        Partition { tensor, tiling, element: PhantomData }
    }

    /// Gives each block all the tiles along `axis`, such as a whole row. The kernel reaches them
    /// through [`OutTile::count`] and [`OutTile::tile`].
    pub fn whole(mut self, axis: usize) -> Self {
        self.tiling.spans.push((axis, Span::Whole));
        self
    }

    /// Like [`whole`](Self::whole), with this many `tiles` for each block. The last may get fewer.
    pub fn per_block(mut self, axis: usize, tiles: usize) -> Self {
        self.tiling.spans.push((axis, Span::Tiles(tiles.min(MAX_TILES))));
        self
    }

    /// Hands out tiles down bands of `rows` rows, and not along whole rows.
    ///
    /// Blocks that run together then share more of their inputs in the L2 cache; 8 suits a GEMM.
    /// It applies to the last two axes. The first output's order holds for all.
    pub fn grouped(mut self, rows: usize) -> Self {
        self.tiling.group = rows;
        self
    }

    /// Hands out tiles along `axis` from the last to the first, and moves along the later axes only afterwards.
    ///
    /// Where a later tile takes longer, as in causal attention, the short ones then fill the gaps at the end.
    /// The bands of [`grouped`](Self::grouped) run across the axis before it. The native back end finds
    /// such an order by itself for a loop with an `mma`.
    pub fn descending(mut self, axis: usize) -> Self {
        self.tiling.descending = Some(axis);
        self
    }
}

impl<T: Element> Argument<OutTile<T>> for Partition<T> {
    #[inline]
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
    pub fn partition(&self, tile: impl Shape) -> Partition<T> {
        Partition::new(self.arg(), tile.as_ref())
    }

    /// The tensor as a tensor map, whose boxes have `shape`.
    #[track_caller]
    pub fn boxes(&self, shape: impl AsRef<[usize]>) -> Boxes<T> {
        Boxes::new(self.arg(), shape.as_ref(), false)
    }

    /// The same, for a kernel that stores boxes.
    #[track_caller]
    pub fn boxes_mut(&mut self, shape: impl AsRef<[usize]>) -> Boxes<T> {
        Boxes::new(self.arg(), shape.as_ref(), true)
    }

    fn arg(&self) -> Arc<TensorArg> {
        let owner = Box::new(0u8);
        let place = (std::ptr::from_ref(&*owner).addr(), 0);
        Arc::new(TensorArg::new(T::TYPE, (&self.shape, &self.strides), place, owner))
    }
}

impl<T: Element> Argument<View<T>> for &TensorSpec<T> {
    fn bind(self, args: &mut Arguments) -> View<T> {
        args.input(self.arg())
    }
}

impl<T: Element> Argument<Memory<T>> for &mut TensorSpec<T> {
    fn bind(self, args: &mut Arguments) -> Memory<T> {
        args.raw(self.arg())
    }
}

impl<T: Element> Argument<Accumulator<T>> for &mut TensorSpec<T> {
    fn bind(self, args: &mut Arguments) -> Accumulator<T> {
        args.accumulator(self.arg())
    }
}

impl<T: Element> Argument<Scatter<T>> for &mut TensorSpec<T> {
    fn bind(self, args: &mut Arguments) -> Scatter<T> {
        args.scatter(self.arg())
    }
}
