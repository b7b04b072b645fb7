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

    /// The same elements, in row-major order, in another shape. Any axis can be split, and axes can be
    /// joined where they follow on in memory.
    #[track_caller]
    #[doc(alias = "view")]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let to = shape.as_ref().to_vec();
        if count(&to) != Some(self.len()) {
            return refuse(TensorError::Length { given: self.len(), shape: to });
        }
        let (shape, strides) = (self.shape().to_vec(), self.strides().to_vec());
        match if self.is_empty() {
            Some(row_major(&to).into_vec())
        } else {
            restride(&shape, &strides, &to)
        } {
            Some(strides) => self.viewed(to, strides, 0),
            None => refuse(TensorError::Reshape { shape, strides, to }),
        }
    }

    /// The same elements, with a new axis of size 1 that becomes axis number `axis`.
    #[track_caller]
    #[doc(alias = "expand_dims", alias = "insert_axis")]
    pub fn unsqueeze(&self, axis: usize) -> Result<Self> {
        if axis != self.shape().len() {
            self.size(axis)?;
        }
        self.reshape([&self.shape()[..axis], &[1], &self.shape()[axis..]].concat())
    }

    /// The same elements without `axis`, which has size 1.
    #[track_caller]
    pub fn squeeze(&self, axis: usize) -> Result<Self> {
        match self.size(axis)? {
            1 => self.select(axis, 0),
            _ => refuse(TensorError::Squeeze { axis, shape: self.shape().to_vec() }),
        }
    }

    /// Repeats the tensor along new leading axes and along its axes of size 1, with strides of 0. The
    /// result can be a kernel's input, but not its output.
    #[track_caller]
    #[doc(alias = "expand", alias = "broadcast_to")]
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let to = shape.as_ref().to_vec();
        let mut strides = vec![0; to.len()];
        let mut fits = self.shape().len() <= to.len();
        let own = self.shape().iter().zip(self.strides()).rev();
        for ((size, step), (wanted, stride)) in own.zip(to.iter().zip(&mut strides).rev()) {
            fits &= size == wanted || *size == 1;
            *stride = if size == wanted { *step } else { 0 };
        }
        match fits {
            true => self.viewed(to, strides, 0),
            false => refuse(TensorError::Broadcast { shape: self.shape().to_vec(), to }),
        }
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
            &shape,
            &strides,
            (offset / size_of::<T>()).saturating_add(skipped),
        )
    }
}

/// The strides with which `to` walks the elements of a view in the same order, if there are any. Both
/// have the same number of elements, which is not 0.
fn restride(shape: &[usize], strides: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    let mut axes = shape.iter().zip(strides).filter(|(size, _)| **size > 1).rev();
    // The run of evenly spaced elements that is being shared out, and its spacing.
    let (mut left, mut spacing, mut result) = (1usize, 1usize, vec![0; to.len()]);
    for (size, stride) in to.iter().zip(&mut result).rev() {
        while !left.is_multiple_of(*size) {
            match axes.next()? {
                (more, step) if left == 1 => (left, spacing) = (*more, *step),
                (more, step) if spacing.checked_mul(left) == Some(*step) => left *= more,
                _ => return None,
            }
        }
        *stride = spacing;
        (left, spacing) = (left / size, spacing.saturating_mul(*size));
    }
    Some(result)
}
