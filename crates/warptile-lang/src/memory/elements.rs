//! Accesses that give each element its own index, through pointers.

use warptile_tile_ir::{MemoryOrder, Op, Type, Value, check_tile_shape};

use super::indices::Typed;
use crate::element::Num;
use crate::emit::Binary;
use crate::error::check_rank;
use crate::stage::{Traced, Tracer};
use crate::tile::AnyIndex;
use crate::{Element, Indices, Operand, Tile, View};

impl<T: Element> View<T> {
    /// Loads the elements that `index` names, with zero for those outside the tensor.
    ///
    /// It has a tile for each axis, which counts elements, and they broadcast together as in NumPy.
    /// So scalars give one element, and a column of rows with a row of columns gives a matrix.
    #[track_caller]
    #[doc(alias = "get", alias = "at")]
    pub fn gather(&self, index: impl Indices) -> Tile<T> {
        self.gather_or(index, T::default())
    }

    /// Like [`gather`](Self::gather), with `fill` for the elements outside the tensor.
    #[track_caller]
    pub fn gather_or(&self, index: impl Indices, fill: impl Operand<T>) -> Tile<T> {
        let (index, fill) = (index.list(), fill.into_tile());
        Tile::record(|tracer| {
            tracer.require_tiles("`gather`");
            let (tensor, fill) = (self.tensor.resolve(tracer)?, tracer.value(fill.handle)?);
            let index = tracer.element_indices(&index)?;
            tracer.gather(tensor, &index, fill)
        })
    }
}

/// What the scalar index of a whole tile counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Tiles,
    Elements,
}

impl Tracer {
    pub(super) fn element_indices(&mut self, index: &[AnyIndex]) -> Traced<Vec<Typed>> {
        index.iter().map(|AnyIndex(handle, num)| Ok((self.value(*handle)?, *num))).collect()
    }

    /// For each axis, the indices of the elements of the tile at `index`. None wraps into the tensor.
    pub(super) fn elements_of_tile(
        &mut self,
        tensor: usize,
        tile: &[usize],
        (index, unit): (&[AnyIndex], Unit),
    ) -> Traced<Vec<Typed>> {
        self.require_tiles("an access to a tile");
        self.memory.tensors[tensor].param.check_tile(tile)?;
        check_rank("indices", index.len(), tile.len())?;
        let (num, mut lines) = (self.memory.tensors[tensor].index, Vec::new());
        for (axis, (value, own)) in self.scalar_indices(index)?.into_iter().enumerate() {
            let step = if unit == Unit::Tiles { tile[axis] } else { 1 };
            let mut start = self.convert(value, own, num);
            // Past the end of a signed type, a start only wraps to a place far below zero.
            let is_exact = own.ty.bits() < num.ty.bits() || own == num;
            if step > 1 || !is_exact {
                let count = (self.raw_count(tensor, axis, step), num);
                let mut is_near = self.is_below((value, own), count);
                if unit == Unit::Elements && own.signed {
                    let before = self.with_constant(Binary::Xor, own, value, own.ty.mask());
                    let reach = (self.scalar_constant(num, tile[axis] as u64), num);
                    let is_just_before = self.is_below((before, own), reach);
                    is_near = self.apply(Binary::Or, Num::BOOL, is_near, is_just_before);
                }
                start = self.with_constant(Binary::Mul, num, start, step as u64);
                let far = self.scalar_constant(num, num.least());
                start = self.select(is_near, start, far);
            }
            let steps = self.steps_along(num, tile, axis);
            lines.push((self.apply_spread(Binary::Add, num, steps, start), num));
        }
        Ok(lines)
    }

    pub(super) fn gather(&mut self, tensor: usize, index: &[Typed], fill: Value) -> Traced {
        let (pointer, mask) = self.locate_elements(tensor, index, fill)?;
        let padding = self.expand_like(fill, pointer);
        let op = Op::LoadPtrTko {
            order: MemoryOrder::Weak,
            scope: None,
            hints: None,
            pointer,
            mask: Some(mask),
            padding: Some(padding),
            token: Some(self.memory.tokens[tensor]),
        };
        let types = [self.tile_ir().type_of(padding), self.tile_ir().intern(Type::Token)];
        Ok(self.push(op, &types)[0])
    }

    /// Whether each element that `index` names is inside the tensor, broadcast to `shape`.
    pub(super) fn are_inside(&mut self, tensor: usize, index: &[Typed], shape: &[usize]) -> Value {
        let mut mask = self.constant(Num::BOOL.ty, 1, shape);
        for (axis, place) in index.iter().enumerate() {
            let state = &self.memory.tensors[tensor];
            let along = self.is_below(*place, (state.sizes[axis], state.index));
            mask = self.and(Some(mask), along);
        }
        mask
    }

    /// A pointer to each element that `index` names, and whether it is inside the tensor. Both are
    /// broadcast with `values`.
    pub(super) fn locate_elements(
        &mut self,
        tensor: usize,
        index: &[Typed],
        values: Value,
    ) -> Traced<(Value, Value)> {
        let state = &self.memory.tensors[tensor];
        let (num, strides) = (state.index, state.strides.clone());
        check_rank("indices", index.len(), strides.len())?;
        let shape = index.iter().try_fold(Vec::new(), |all, (it, _)| self.shape_with(all, *it))?;
        let shape = self.shape_with(shape, values)?;
        check_tile_shape(&shape)?;
        let mut offset = self.constant(num.ty, 0, &shape);
        for ((place, own), stride) in index.iter().zip(strides) {
            let is_line = self.shape(*place).iter().any(|size| *size > 1);
            self.memory.tensors[tensor].needs_alignment |= is_line && stride.is_none();
            let place = self.convert(*place, *own, num);
            let along = stride.map_or(place, |by| self.apply_spread(Binary::Mul, num, place, by));
            offset = self.apply_spread(Binary::Add, num, offset, along);
        }
        let mask = self.are_inside(tensor, index, &shape);
        let pointer = self.expand(self.memory.tensors[tensor].base, &shape);
        Ok((self.emit_like(Op::Offset { pointer, offset }, pointer), mask))
    }
}
