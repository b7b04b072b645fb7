//! What a kernel is specialised on about a tensor, and what it is passed at each launch.

use std::ops::Range;

use smallvec::SmallVec;
use warptile_tile_ir::ScalarType;

use super::TensorArg;

/// The widest load or store, in bytes. Alignment beyond it buys nothing.
const VECTOR_BYTES: usize = 16;

/// The most elements that 32-bit indices serve. They must also reach one tile past the edge.
const NARROW: usize = i32::MAX as usize - warptile_tile_ir::MAX_TILE_ELEMENTS;

/// The most axes whose strides' alignment is noted.
const ALIGNED_AXES: usize = 60;

#[derive(Clone, Copy)]
pub(crate) struct Layout<'a> {
    shape: &'a [usize],
    strides: &'a [usize],
    element_bytes: usize,
    offset: usize,
}

pub(crate) struct Axis {
    pub size_divisor: u64,
    /// `None` for a stride of 1, which is compiled in.
    pub stride_divisor: Option<u64>,
    /// Whether its stride is 0.
    pub is_repeated: bool,
}

impl<'a> Layout<'a> {
    pub fn of(tensor: &'a TensorArg) -> Layout<'a> {
        Layout::new(tensor.element(), tensor.shape(), tensor.strides(), tensor.offset())
    }

    pub fn new(
        element: ScalarType,
        shape: &'a [usize],
        strides: &'a [usize],
        offset: usize,
    ) -> Self {
        Layout { shape, strides, element_bytes: element.bytes(), offset }
    }

    pub fn is_empty(self) -> bool {
        self.shape.contains(&0)
    }

    fn pairs(self) -> impl Iterator<Item = (usize, usize)> + 'a {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The elements from its first to its last.
    fn extent(self) -> usize {
        let reach = |(size, stride): (usize, usize)| size.saturating_sub(1).saturating_mul(stride);
        self.pairs().map(reach).fold(1, usize::saturating_add)
    }

    /// The bytes of its allocation that it lies within.
    pub fn bytes(self) -> Range<usize> {
        let length =
            if self.is_empty() { 0 } else { self.extent().saturating_mul(self.element_bytes) };
        self.offset..self.offset.saturating_add(length)
    }

    /// Whether it needs 64-bit sizes and strides.
    pub fn is_wide(self) -> bool {
        self.extent() > NARROW || self.pairs().any(|(size, stride)| size.max(stride) > NARROW)
    }

    /// The greatest size of any tensor that has its key.
    pub fn max_size(self) -> usize {
        if self.is_wide() { usize::MAX } else { NARROW }
    }

    /// A power of two that divides its address.
    pub fn alignment(self) -> u64 {
        (if self.offset.is_multiple_of(VECTOR_BYTES) { VECTOR_BYTES } else { 1 }) as u64
    }

    /// Whole vectors, or nothing: finer classes would compile more kernels than they speed up.
    fn divisor(self, extent: usize) -> u64 {
        // Both are powers of two, and a division would be most of the cost of making a tensor.
        let vector = VECTOR_BYTES >> self.element_bytes.trailing_zeros();
        (if extent & (vector - 1) == 0 { vector } else { 1 }) as u64
    }

    /// Only the size of the contiguous axis bears on vectors, so no other has a divisor.
    pub fn axes(self) -> impl Iterator<Item = Axis> + 'a {
        let contiguous = self.strides.iter().rposition(|stride| *stride == 1);
        self.pairs().enumerate().map(move |(axis, (size, stride))| Axis {
            size_divisor: if Some(axis) == contiguous { self.divisor(size) } else { 1 },
            stride_divisor: (stride != 1)
                .then(|| if axis < ALIGNED_AXES { self.divisor(stride) } else { 1 }),
            is_repeated: stride == 0,
        })
    }

    /// A bit for its address, for its contiguous size and for each stride: whether it is whole vectors.
    pub fn alignments(self) -> u64 {
        let strides = self.axes().take(ALIGNED_AXES).map(|axis| axis.stride_divisor > Some(1));
        let bits = [self.alignment() > 1, self.axes().any(|axis| axis.size_divisor > 1)];
        bits.into_iter().chain(strides).fold(0, |all, bit| all << 1 | u64::from(bit))
    }

    /// What every kernel is specialised on, in whole words: one, up to rank 5.
    pub fn key(self, element: ScalarType) -> SmallVec<[u8; 8]> {
        // No axis is 0, so the first 0 ends the key.
        let mut key = SmallVec::from_elem(0, (self.strides.len() + 3).next_multiple_of(8));
        let (head, axes) = key.split_at_mut(2);
        head[0] = element as u8;
        head[1] = u8::from(self.is_empty()) | u8::from(self.is_wide()) << 1;
        axes.iter_mut()
            .zip(self.strides)
            .for_each(|(axis, stride)| *axis = 1 + (*stride).min(2) as u8);
        key
    }

    /// The parameters that follow its address: the sizes, then the strides that are not 1.
    pub fn params(self) -> impl Iterator<Item = usize> + 'a {
        self.shape.iter().chain(self.strides.iter().filter(|stride| **stride != 1)).copied()
    }

    /// Whether each element surely has its own address: each stride spans all the smaller ones.
    pub fn is_disjoint(self) -> bool {
        let long = || self.pairs().enumerate().filter(|(_, (size, _))| *size > 1);
        self.is_empty()
            || long().all(|(axis, (_, stride))| {
                let inner = long().filter(|(other, (_, step))| (*step, *other) < (stride, axis));
                inner
                    .map(|(_, (size, step))| (size - 1).saturating_mul(step))
                    .fold(0, usize::saturating_add)
                    < stride
            })
    }
}
