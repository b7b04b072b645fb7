//! Accesses that give each element its own index: gathers, and sums across blocks.

use std::marker::PhantomData;
use std::sync::MutexGuard;

use warptile_tile_ir::{
    AtomicMode, Comparison, MemoryOrder, MemoryScope, Op, Type, Value, check_tile_shape,
};

use super::{TensorRef, sizes};
use crate::element::Num;
use crate::emit::Binary;
use crate::error::check_rank;
use crate::stage::{Staged, Traced, Tracer, Visitor, attempt};
use crate::tile::AnyIndex;
use crate::{Element, Indices, Number, Operand, OutTile, Tile, View};

/// A tensor that every block adds to, and that none can read. As a kernel's parameter it takes
/// `&mut tensor`, which must share no memory with another argument.
pub struct Accumulator<T> {
    pub(crate) tensor: TensorRef,
    /// Not `Send`: a sum from another thread would never be recorded.
    pub(crate) element: PhantomData<(T, MutexGuard<'static, ()>)>,
}

impl<T: Number> Accumulator<T> {
    /// Atomically adds each of `values` to the element that `index` names, as in [`View::gather`].
    /// The indices and the values broadcast together, and whatever is outside the tensor is dropped.
    ///
    /// Floats are added in any order, so the last bits differ between runs, and `f32` flushes
    /// subnormals to zero. Integers must have 32 or 64 bits.
    #[track_caller]
    #[doc(alias = "atomic_add", alias = "scatter", alias = "store")]
    pub fn add(&mut self, index: impl Indices, values: impl Operand<T>) {
        let (index, values) = (index.list(), values.into_tile());
        attempt(|tracer| {
            let (tensor, values) = (self.tensor.resolve(tracer)?, tracer.value(values.handle)?);
            tracer.add_at(tensor, &index, values)
        });
    }
}

impl<T> Staged for Accumulator<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.host(&self.tensor.number);
    }
}

impl<T: Element> View<T> {
    /// Loads the elements that `index` names, with zero for those outside the tensor.
    ///
    /// It has a tile for each axis, which counts elements, and they broadcast together as in NumPy.
    /// So scalars give one element, and a column of rows with a row of columns gives a matrix.
    #[track_caller]
    #[doc(alias = "get", alias = "at")]
    pub fn gather(&self, index: impl Indices) -> Tile<T> {
        let index = index.list();
        Tile::record(|tracer| {
            self.tensor.resolve(tracer).and_then(|tensor| tracer.gather(tensor, &index))
        })
    }
}

sizes!(Accumulator);

impl<T: Element> OutTile<T> {
    /// Whether each element of the tile is inside the tensor, and not past its edge.
    #[track_caller]
    #[doc(alias = "mask")]
    pub fn is_inside(&self) -> Tile<bool> {
        Tile::record(|tracer| {
            let (tensor, shape) = self.resolve(tracer)?;
            Ok(tracer.is_inside(tensor, &shape, &Vec::from_iter(0..shape.len())))
        })
    }
}

impl Tracer {
    fn gather(&mut self, tensor: usize, index: &[AnyIndex]) -> Traced {
        self.require_tiles("`gather`");
        let element = self.memory.tensors[tensor].param.tensor.element();
        let (pointer, mask) = self.locate_elements(tensor, index, Vec::new())?;
        let shape = self.shape(pointer).to_vec();
        let padding = self.constant(element, 0, &shape);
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

    /// Sums commute and nothing reads them, so the tensor's token stays as it is.
    fn add_at(&mut self, tensor: usize, index: &[AnyIndex], values: Value) -> Traced<()> {
        let (pointer, mask) = self.locate_elements(tensor, index, self.shape(values).to_vec())?;
        let shape = self.shape(pointer).to_vec();
        let tile = self.expand(values, &shape);
        let op = Op::AtomicRmwTko {
            order: MemoryOrder::Relaxed,
            scope: MemoryScope::Device,
            mode: if self.element(tile).is_float() { AtomicMode::AddF } else { AtomicMode::Add },
            pointer,
            tile,
            mask: Some(mask),
            token: Some(self.memory.tokens[tensor]),
        };
        let types = [self.tile_ir().type_of(tile), self.tile_ir().intern(Type::Token)];
        self.push(op, &types);
        Ok(())
    }

    /// A pointer to each element that `index` names, and whether it is inside the tensor. Both are
    /// broadcast with `shape`.
    fn locate_elements(
        &mut self,
        tensor: usize,
        index: &[AnyIndex],
        mut shape: Vec<usize>,
    ) -> Traced<(Value, Value)> {
        let state = &self.memory.tensors[tensor];
        let (num, strides) = (state.index, state.strides.clone());
        check_rank("indices", index.len(), strides.len())?;
        let mut axes = Vec::new();
        for (axis, (AnyIndex(handle, own), stride)) in index.iter().zip(strides).enumerate() {
            let place = self.value(*handle)?;
            shape = self.shape_with(shape, place)?;
            let is_inside = self.is_below_count(place, *own, tensor, axis, 1);
            let place = self.convert(place, *own, num);
            let offset = stride.map_or(place, |by| self.apply_spread(Binary::Mul, num, place, by));
            axes.push((offset, is_inside));
        }
        check_tile_shape(&shape)?;
        let mut offset = self.constant(num.ty, 0, &shape);
        let mut mask = self.constant(Num::BOOL.ty, 1, &shape);
        for (along, is_inside) in axes {
            offset = self.apply_spread(Binary::Add, num, offset, along);
            mask = self.apply_spread(Binary::And, Num::BOOL, mask, is_inside);
        }
        let pointer = self.expand(self.memory.base(tensor), &shape);
        Ok((self.emit_like(Op::Offset { pointer, offset }, pointer), mask))
    }

    /// Whether each element of this block's tile of an output is inside it, along each of `axes`.
    pub(super) fn is_inside(&mut self, tensor: usize, tile: &[usize], axes: &[usize]) -> Value {
        let num = self.memory.tensors[tensor].index;
        let mut mask = self.constant(Num::BOOL.ty, 1, tile);
        let index = self.own_index(tensor);
        for &axis in axes {
            let start = self.with_constant(Binary::Mul, num, index[axis], tile[axis] as u64);
            let left = self.apply(Binary::Sub, num, self.memory.tensors[tensor].sizes[axis], start);
            let mut line = vec![1; tile.len()];
            line[axis] = tile[axis];
            let steps = self.emit(Op::Iota {}, Type::tile(num.ty, [tile[axis]]));
            let (steps, left) = (self.reshape(steps, &line), self.expand(left, &line));
            let along = self.compare(Comparison::LessThan, num, steps, left);
            mask = self.apply_spread(Binary::And, Num::BOOL, mask, along);
        }
        mask
    }

    /// The operation, with `rhs` broadcast to the shape of `lhs`.
    fn apply_spread(&mut self, binary: Binary, num: Num, lhs: Value, rhs: Value) -> Value {
        let rhs = self.expand_like(rhs, lhs);
        self.apply(binary, num, lhs, rhs)
    }
}
