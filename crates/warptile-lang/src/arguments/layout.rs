//! What a kernel is specialised on about a tensor, and what it is passed at each launch.

use std::ops::Range;

use warptile_tile_ir::ScalarType;

use super::TensorArg;

/// The widest load or store, in bytes. Alignment beyond it buys nothing.
const VECTOR_BYTES: usize = 16;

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
        // A tile may reach past the edge, so there must be room for one more.
        let limit = i32::MAX as usize - warptile_tile_ir::MAX_TILE_ELEMENTS;
        self.extent() > limit || self.pairs().any(|(size, stride)| size.max(stride) > limit)
    }

    /// Whether an axis has a stride of 0, which a tensor map cannot describe.
    pub fn is_broadcast(self) -> bool {
        self.strides.contains(&0)
    }

    /// A power of two that divides its address.
    pub fn alignment(self) -> u64 {
        (if self.offset.is_multiple_of(VECTOR_BYTES) { VECTOR_BYTES } else { 1 }) as u64
    }

    /// Whole vectors, or nothing: finer classes would compile more kernels than they speed up.
    fn divisor(self, extent: usize) -> u64 {
        let vector = VECTOR_BYTES / self.element_bytes;
        (if extent.is_multiple_of(vector) { vector } else { 1 }) as u64
    }

    pub fn axes(self) -> impl Iterator<Item = Axis> + 'a {
        self.pairs().map(move |(size, stride)| Axis {
            size_divisor: self.divisor(size),
            stride_divisor: (stride != 1).then(|| self.divisor(stride)),
        })
    }

    /// Everything that the kernel is specialised on, in whole words: one, up to rank 5.
    pub fn key(self, element: ScalarType) -> Box<[[u8; 8]]> {
        let flags = u8::from(self.is_empty())
            | u8::from(self.is_wide()) << 1
            | u8::from(self.is_broadcast()) << 3;
        let mut key = vec![element as u8, flags | u8::from(self.alignment() > 1) << 2];
        // No axis is 0, so the first 0 ends the key.
        key.extend(self.axes().map(|axis| {
            let stride = axis.stride_divisor.map_or(0, |divisor| 1 + u8::from(divisor > 1));
            1 | u8::from(axis.size_divisor > 1) << 1 | stride << 2
        }));
        key.resize((key.len() + 1).next_multiple_of(8), 0);
        key.as_chunks().0.into()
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
