//! Views of a tensor's memory. None of them copies.

use std::ops::{Bound, RangeBounds};

use super::{Place, Tensor, TensorError, count, refuse, row_major};
use crate::{Element, Result};

impl<T: Element> Tensor<T> {
    /// The elements whose index along `axis` is in `range`.
    #[track_caller]
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let size = self.size(axis)?;
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => size,
        };
        let mut shape = self.shape().to_vec();
        if start > end || end > size {
            return refuse(TensorError::Range { start, end, axis, shape });
        }
        shape[axis] = end - start;
        self.viewed(shape, self.strides().to_vec(), start.saturating_mul(self.strides()[axis]))
    }

    /// The elements at `index` along `axis`, without that axis.
    #[track_caller]
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        let one = self.slice(axis, index..=index)?;
        let without = |items: &[usize]| [&items[..axis], &items[axis + 1..]].concat();
        one.viewed(without(one.shape()), without(one.strides()), 0)
    }

    /// The first element along `axis`, and every `step`th after it.
    #[track_caller]
    pub fn step_by(&self, axis: usize, step: usize) -> Result<Self> {
        let (size, mut shape, mut strides) =
            (self.size(axis)?, self.shape().to_vec(), self.strides().to_vec());
        if step == 0 {
            return refuse(TensorError::Step);
        }
        let step = step.min(size.max(1));
        shape[axis] = size.div_ceil(step);
        strides[axis] = strides[axis].saturating_mul(step);
        self.viewed(shape, strides, 0)
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of `self`.
    #[track_caller]
    pub fn permute(&self, axes: impl AsRef<[usize]>) -> Result<Self> {
        let (axes, rank) = (axes.as_ref(), self.shape().len());
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return refuse(TensorError::Permutation {
                axes: axes.to_vec(),
                shape: self.shape().to_vec(),
            });
        }
        let reordered = |items: &[usize]| axes.iter().map(|axis| items[*axis]).collect();
        self.viewed(reordered(self.shape()), reordered(self.strides()), 0)
    }

    /// Swaps the last two axes.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        self.size(1)?;
        let mut axes: Vec<usize> = (0..self.shape().len()).collect();
        axes[self.shape().len() - 2..].reverse();
        self.permute(axes)
    }

    /// A contiguous tensor's elements in another shape.
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref().to_vec();
        self.require_contiguous("reshape")?;
        if count(&shape) != Some(self.len()) {
            return refuse(TensorError::Length { given: self.len(), shape });
        }
        let strides = row_major(&shape);
        self.viewed(shape, strides, 0)
    }

    /// Repeats the tensor along its axes of size 1, and along new leading axes, as NumPy does. Those
    /// axes get a stride of 0, so the result cannot be an output.
    #[track_caller]
    #[doc(alias = "expand", alias = "broadcast_to")]
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let to = shape.as_ref().to_vec();
        let mut pairs = self.shape().iter().rev().zip(to.iter().rev());
        if to.len() < self.shape().len() || pairs.any(|(own, new)| own != new && *own != 1) {
            return refuse(TensorError::Broadcast { shape: self.shape().to_vec(), to });
        }
        let added = to.len() - self.shape().len();
        let stride = |axis: usize| match axis.checked_sub(added) {
            Some(own) if self.shape()[own] == to[axis] => self.strides()[own],
            _ => usize::from(to[axis] <= 1),
        };
        let strides = (0..to.len()).map(stride).collect();
        self.viewed(to, strides, 0)
    }

    /// Any view that starts at this one's first element and stays within the allocation.
    ///
    /// Its elements may overlap, as those of a sliding window do, but then it cannot be an output.
    #[track_caller]
    pub fn as_strided(
        &self,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        // An empty view has no first element to start from.
        let skipped = if self.is_empty() { usize::MAX } else { 0 };
        self.viewed(shape.as_ref().to_vec(), strides.as_ref().to_vec(), skipped)
    }

    #[track_caller]
    fn size(&self, axis: usize) -> Result<usize> {
        match self.shape().get(axis) {
            Some(size) => Ok(*size),
            None => refuse(TensorError::Axis { axis, shape: self.shape().to_vec() }),
        }
    }

    #[track_caller]
    fn viewed(&self, shape: Vec<usize>, strides: Vec<usize>, skipped: usize) -> Result<Self> {
        let Place { storage, offset } = self.place();
        Self::new(
            storage.clone(),
            shape,
            strides,
            (offset / size_of::<T>()).saturating_add(skipped),
        )
    }
}
