//! Tensors as a launch sees them.

use std::any::Any;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use warptile_tile_ir::ScalarType;

use super::{Argument, Arguments, Boxes, Layout};
use crate::memory::Role;
use crate::raw::Memory;
use crate::stage::At;
use crate::{Accumulator, Element, OutTile, Shape, View};

/// A strided view of some allocation, with all that a launch needs of it worked out once.
///
/// The checks that make a launch safe trust what it was made from, so a backend must run only
/// tensors whose [`owner`](Self::owner) is of its own private type.
pub struct TensorArg {
    element: ScalarType,
    shape: Box<[usize]>,
    strides: Box<[usize]>,
    params: Box<[u64]>,
    allocation: usize,
    bytes: Range<usize>,
    pub(super) is_disjoint: bool,
    /// Its part of a kernel's key.
    pub(super) key: Box<[[u8; 8]]>,
    /// Its key with its exact sizes and strides, and a hash of them.
    pub(super) layout: Arc<[u64]>,
    pub(super) layout_hash: u64,
    owner: Box<dyn Any + Send + Sync>,
}

impl TensorArg {
    /// A view whose `strides` count elements, and are positive on axes longer than 1.
    ///
    /// `allocation` is a number that views share if they can overlap. `offset` is where the first
    /// element is, in bytes from a start that such views share and that is aligned to 16.
    ///
    /// # Panics
    /// If there is not a stride for each size.
    pub fn new(
        element: ScalarType,
        (shape, strides): (&[usize], &[usize]),
        (allocation, offset): (usize, usize),
        owner: Box<dyn Any + Send + Sync>,
    ) -> TensorArg {
        assert_eq!(shape.len(), strides.len(), "each axis has a size and a stride");
        let layout = Layout::new(element, shape, strides, offset);
        let key = layout.key(element);
        let extents = layout.params().map(|word| word as u64);
        let exact: Arc<[u64]> =
            key.iter().copied().map(u64::from_le_bytes).chain(extents).collect();
        TensorArg {
            layout_hash: FxBuildHasher.hash_one(&exact),
            layout: exact,
            element,
            shape: shape.into(),
            strides: strides.into(),
            params: [offset].into_iter().chain(layout.params()).map(|word| word as u64).collect(),
            allocation,
            bytes: layout.bytes(),
            is_disjoint: layout.is_disjoint(),
            key,
            owner,
        }
    }

    /// The type of its elements.
    #[inline]
    pub fn element(&self) -> ScalarType {
        self.element
    }

    /// Its sizes.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its strides, in elements.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// Where its first element is, in bytes.
    #[inline]
    pub fn offset(&self) -> usize {
        self.bytes.start
    }

    /// Whether the ranges from each one's first byte to its last have any byte in common.
    #[inline]
    pub fn overlaps(&self, other: &TensorArg) -> bool {
        self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
            && self.allocation == other.allocation
    }

    /// What its backend keeps with it.
    #[inline]
    pub fn owner(&self) -> &dyn Any {
        &*self.owner
    }

    /// What a kernel is passed for it: its offset, which stands for its address, then its sizes, and
    /// its strides that are not 1.
    #[inline]
    pub fn params(&self) -> &[u64] {
        &self.params
    }
}

/// How an output is cut.
#[derive(Clone)]
pub(crate) struct Tiling {
    pub tile: SmallVec<[usize; 4]>,
    pub group: usize,
    pub at: At,
}

/// Two are equal wherever they were asked for.
impl PartialEq for Tiling {
    #[inline]
    fn eq(&self, other: &Tiling) -> bool {
        (self.group, &self.tile[..]) == (other.group, &other.tile[..])
    }
}

/// An output tensor cut into tiles. The kernel runs one block for each.
#[must_use = "pass the partition to a kernel"]
pub struct Partition<T> {
    tensor: Arc<TensorArg>,
    tiling: Tiling,
    element: PhantomData<T>,
}

impl<T: Element> Partition<T> {
    /// Cuts `tensor` into tiles of shape `tile`. This is for backends: tensors have a method.
    #[track_caller]
    #[inline]
    #[doc(hidden)]
    pub fn new(tensor: Arc<TensorArg>, tile: &[usize]) -> Self {
        let tiling = Tiling { tile: SmallVec::from_slice(tile), group: 1, at: Location::caller() };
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
