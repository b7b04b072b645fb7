//! One tensor, as a launch sees it.

use std::any::Any;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use warptile_tile_ir::ScalarType;

use super::Layout;

/// A strided view of some allocation, with all that a launch needs of it worked out once.
///
/// The checks that make a launch safe trust what it was made from, so an executor must run only
/// tensors whose [`owner`](Self::owner) is of its own private type.
pub struct TensorArg {
    element: ScalarType,
    // The lists are inline, since a call from another library makes its tensors afresh.
    shape: SmallVec<[usize; 4]>,
    strides: SmallVec<[usize; 4]>,
    params: SmallVec<[u64; 8]>,
    allocation: usize,
    pub(super) bytes: Range<usize>,
    pub(crate) is_disjoint: bool,
    /// Its part of a kernel's key.
    pub(crate) key: SmallVec<[u8; 8]>,
    /// Its part of the conditions of a kernel that moves vectors of it.
    pub(crate) alignments: u64,
    /// Its key and its alignments with its exact sizes and strides, and a hash of them.
    pub(crate) layout: Arc<[u64]>,
    pub(crate) layout_hash: u64,
    owner: Box<dyn Any + Send + Sync>,
}

impl TensorArg {
    /// A view whose `strides` count elements.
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
        let alignments = layout.alignments();
        let mut params = SmallVec::from_slice(&[offset as u64]);
        layout.params().for_each(|word| params.push(word as u64));
        let words = key.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let exact: Arc<[u64]> =
            words.chain([alignments]).chain(params[1..].iter().copied()).collect();
        TensorArg {
            layout_hash: FxBuildHasher.hash_one(&exact),
            layout: exact,
            element,
            shape: SmallVec::from_slice(shape),
            strides: SmallVec::from_slice(strides),
            params,
            allocation,
            bytes: layout.bytes(),
            is_disjoint: layout.is_disjoint(),
            key,
            alignments,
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

    /// Whether the two have a byte in common. Views that interleave, such as two bands of columns,
    /// have none. For strides that no slicing gives, the answer may be a cautious yes.
    #[inline]
    pub fn overlaps(&self, other: &TensorArg) -> bool {
        self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
            && self.allocation == other.allocation
            && super::overlap::share_a_byte(self, other)
    }

    /// What its executor keeps with it.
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
