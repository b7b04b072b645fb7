//! Broadcasting, and operations that move elements.

use warptile_tile_ir::{Comparison, Op, Type, Value, check_tile_shape};

use super::{AnyIndex, Indices, Shape, Tile};
use crate::element::Num;
use crate::error::check_rank;
use crate::stage::{Handle, Traced, Tracer};
use crate::{Element, KernelError};

fn cannot<T>(
    operation: &'static str,
    from: &[usize],
    to: &[usize],
    rule: &'static str,
) -> Traced<T> {
    Err(KernelError::Reshape { operation, from: from.to_vec(), to: to.to_vec(), rule }.into())
}

impl<T: Element> Tile<T> {
    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(self, shape: impl Shape) -> Self {
        let to = shape.as_ref();
        self.map(|tracer, value| {
            check_tile_shape(to)?;
            if tracer.shape(value).iter().product::<usize>() != to.iter().product::<usize>() {
                return cannot(
                    "`reshape`",
                    tracer.shape(value),
                    to,
                    "the number of elements must stay the same",
                );
            }
            Ok(tracer.reshape(value, to))
        })
    }

    /// Repeats the tile along new leading axes, and along its axes of size 1.
    #[track_caller]
    pub fn broadcast(self, shape: impl Shape) -> Self {
        let shape = shape.as_ref();
        self.map(|tracer, value| tracer.broadcast("`broadcast`", value, shape))
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of `self`.
    #[track_caller]
    pub fn permute(self, axes: impl AsRef<[usize]>) -> Self {
        let axes = axes.as_ref();
        self.map(|tracer, value| tracer.permute(value, axes))
    }

    /// Swaps the last two axes.
    #[track_caller]
    pub fn transpose(self) -> Self {
        self.map(|tracer, value| {
            let rank = tracer.check_axis(value, 1)?;
            let mut axes: Vec<usize> = (0..rank).collect();
            axes.swap(rank - 2, rank - 1);
            tracer.permute(value, &axes)
        })
    }

    /// Joins `self` and `other`, which have one shape, along `axis`.
    #[track_caller]
    pub fn cat(self, other: Self, axis: usize) -> Self {
        self.map(|tracer, lhs| {
            let rhs = tracer.value(other.handle)?;
            tracer.check_axis(lhs, axis)?;
            let mut shape = tracer.shape(lhs).to_vec();
            shape[axis] *= 2;
            if tracer.shape(lhs) != tracer.shape(rhs) {
                let [lhs, rhs] = [lhs, rhs].map(|half| tracer.shape(half).to_vec());
                return Err(KernelError::Halves { lhs, rhs }.into());
            }
            check_tile_shape(&shape)?;
            Ok(tracer.emit(Op::Cat { axis, lhs, rhs }, Type::tile(T::TYPE, shape)))
        })
    }

    /// Cuts the tile into parts of `shape`, and gives the one at `index`.
    ///
    /// As with a slice, an index out of range is a panic.
    #[track_caller]
    pub fn extract(self, shape: impl Shape, index: impl Indices) -> Self {
        let (shape, index) = (shape.as_ref(), index.list());
        self.map(|tracer, source| {
            let indices = tracer.part_indices("`extract`", source, shape, &index)?;
            Ok(tracer.emit(Op::Extract { source, indices }, Type::tile(T::TYPE, shape)))
        })
    }
}

/// The shape that `a` and `b` both broadcast to.
fn common_shape(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (mut common, shorter) = if a.len() >= b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (size, other) in common.iter_mut().rev().zip(shorter.iter().rev()) {
        if *size != *other && *size != 1 && *other != 1 {
            return None;
        }
        *size = (*size).max(*other);
    }
    Some(common)
}

impl Tracer {
    /// Gives the rank, if `value` has `axis`.
    pub(crate) fn check_axis(&self, value: Value, axis: usize) -> Traced<usize> {
        let rank = self.shape(value).len();
        if axis < rank { Ok(rank) } else { Err(KernelError::Axis { axis, rank }.into()) }
    }

    /// The shape that `shape` and `value` both broadcast to.
    pub(crate) fn shape_with(&self, shape: Vec<usize>, value: Value) -> Traced<Vec<usize>> {
        let own = self.shape(value);
        common_shape(&shape, own)
            .ok_or_else(|| KernelError::ShapeMismatch { lhs: shape, rhs: own.to_vec() }.into())
    }

    /// The values of `handles`, broadcast to one shape.
    pub(crate) fn unify<const N: usize>(&mut self, handles: [Handle; N]) -> Traced<[Value; N]> {
        let mut values = [self.value(handles[0])?; N];
        let mut shape = Vec::new();
        for (value, handle) in values.iter_mut().zip(handles) {
            *value = self.value(handle)?;
            shape = self.shape_with(shape, *value)?;
        }
        check_tile_shape(&shape)?;
        Ok(values.map(|value| self.expand(value, &shape)))
    }

    pub(crate) fn broadcast(
        &mut self,
        operation: &'static str,
        value: Value,
        shape: &[usize],
    ) -> Traced {
        check_tile_shape(shape)?;
        if common_shape(self.shape(value), shape).as_deref() != Some(shape) {
            let rule = "aligned from the last axis, each size must be the target's or 1";
            return cannot(operation, self.shape(value), shape, rule);
        }
        Ok(self.expand(value, shape))
    }

    fn permute(&mut self, source: Value, axes: &[usize]) -> Traced {
        let from = self.shape(source);
        let rank = from.len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(KernelError::Permutation { axes: axes.to_vec(), rank }.into());
        }
        if axes.is_sorted() {
            return Ok(source);
        }
        let shape: Vec<usize> = axes.iter().map(|axis| from[*axis]).collect();
        Ok(self.emit(
            Op::Permute { permutation: axes.into(), source },
            Type::tile(self.element(source), shape),
        ))
    }

    /// The checked index of a part of `source` that has `shape`.
    pub(crate) fn part_indices(
        &mut self,
        operation: &'static str,
        source: Value,
        shape: &[usize],
        index: &[AnyIndex],
    ) -> Traced<Box<[Value]>> {
        let from = self.shape(source).to_vec();
        check_tile_shape(shape)?;
        if shape.len() != from.len() || shape.iter().zip(&from).any(|(part, whole)| part > whole) {
            return cannot(
                operation,
                &from,
                shape,
                "a part has the tile's rank, and no larger size",
            );
        }
        check_rank("indices", index.len(), from.len())?;
        let mut indices = Vec::new();
        for (AnyIndex(handle, num), (whole, part)) in index.iter().zip(from.iter().zip(shape)) {
            let index = self.single(*handle, "an index")?;
            let index = self.convert(index, *num, Num::U64);
            let [zero, count] =
                [0, whole / part].map(|count| self.constant_like(index, count as u64));
            let in_range = self.compare(Comparison::LessThan, Num::U64, index, count);
            let index =
                self.checked(in_range, &format!("index out of bounds in {operation}"), index, zero);
            indices.push(self.convert(index, Num::U64, Num::I32));
        }
        Ok(indices.into())
    }
}
