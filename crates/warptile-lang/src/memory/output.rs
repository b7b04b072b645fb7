//! The part of an output that one block owns.

use std::marker::PhantomData;
use std::sync::MutexGuard;

use warptile_tile_ir::Value;

use super::access::Access;
use super::{TensorRef, options, sizes};
use crate::arguments::{Span, Tiling};
use crate::element::Num;
use crate::emit::{Binary, Emitter};
use crate::error::check_rank;
use crate::stage::{Staged, Traced, Tracer, Visitor, attempt, refused};
use crate::tile::{AnyIndex, per_axis};
use crate::{Element, Indices, KernelError, Operand, Scalar, Tile};

/// This block's tile of an output. No other block can read or write it.
///
/// If the partition gives each block [several tiles](crate::Partition::whole), it stands for all of
/// them, and [`tile`](Self::tile) picks one. Loads and stores happen in program order.
pub struct OutTile<T> {
    pub(crate) tensor: TensorRef,
    access: Access,
    /// Which of the block's tiles it is, if one was picked.
    part: Option<Box<[AnyIndex]>>,
    /// Not `Send`: a store from another thread would never be recorded.
    element: PhantomData<(T, MutexGuard<'static, ()>)>,
}

/// One of a block's tiles.
pub(super) struct Place {
    pub tensor: usize,
    pub shape: Vec<usize>,
    /// Its index among all the tensor's tiles, as `i32`s.
    pub index: Vec<Value>,
    /// Whether the block has the tile that was asked for, unless that is known. If it has not,
    /// `index` is that of one that it has.
    pub exists: Option<Value>,
}

impl<T: Element> OutTile<T> {
    #[inline]
    pub(crate) fn new(tensor: TensorRef) -> Self {
        OutTile { tensor, access: Access::DEFAULT, part: None, element: PhantomData }
    }

    fn tiling(&self, tracer: &mut Tracer) -> Traced<(usize, Tiling)> {
        let tensor = self.tensor.resolve(tracer)?;
        let tiling = tracer.memory.tensors[tensor].param.tiling();
        Ok((tensor, tiling.expect("an output has a tiling").clone()))
    }

    pub(super) fn place(&self, tracer: &mut Tracer) -> Traced<Place> {
        let (tensor, tiling) = self.tiling(tracer)?;
        let state = &tracer.memory.tensors[tensor];
        match &self.part {
            Some(part) => tracer.locate_part(tensor, &tiling, part),
            None if tiling.spans.is_empty() => Ok(Place {
                tensor,
                shape: tiling.tile.to_vec(),
                index: state.block.clone(),
                exists: None,
            }),
            None => Err(KernelError::ManyTiles { name: state.param.name }.into()),
        }
    }

    /// The tile's sizes, for `let [rows, columns] = out.shape()`. `N` must be the rank.
    #[track_caller]
    pub fn shape<const N: usize>(&self) -> [usize; N] {
        attempt(|tracer| per_axis(&self.tiling(tracer)?.1.tile)).unwrap_or([1; N])
    }

    /// The tile's sizes, for code that works at any rank.
    #[track_caller]
    pub fn dims(&self) -> Vec<usize> {
        attempt(|tracer| Ok(self.tiling(tracer)?.1.tile.to_vec())).unwrap_or_default()
    }

    /// The tile's place in the tensor, counted in tiles. `N` must be the rank. For several tiles, it
    /// is that of the first.
    #[track_caller]
    #[doc(alias = "blockIdx", alias = "program_id")]
    pub fn index<const N: usize>(&self) -> [Scalar<i32>; N] {
        let indices = self.indices();
        attempt(|_| per_axis(&indices)).unwrap_or([Tile::new(refused()); N])
    }

    /// The same, for code that works at any rank.
    #[track_caller]
    pub fn indices(&self) -> Vec<Scalar<i32>> {
        let indices = attempt(|tracer| {
            let (tensor, tiling) = self.tiling(tracer)?;
            let axes = 0..tiling.tile.len();
            let mut index = Vec::from_iter(axes.map(|it| tracer.first_tile(tensor, &tiling, it)));
            let part = tracer.scalar_indices(self.part.as_deref().unwrap_or_default())?;
            for (first, (step, num)) in index.iter_mut().zip(part) {
                let step = tracer.convert(step, num, Num::I32);
                *first = tracer.apply(Binary::Add, Num::I32, *first, step);
            }
            Ok(index.into_iter().map(|it| Tile::new(tracer.handle(Some(it)))).collect())
        });
        indices.unwrap_or_default()
    }

    /// How many tiles the block owns along `axis`. The last may reach past the edge.
    #[track_caller]
    pub fn count(&self, axis: usize) -> Scalar<i32> {
        Tile::record(|tracer| {
            let (tensor, tiling) = self.tiling(tracer)?;
            tracer.count_owned(tensor, &tiling, axis)
        })
    }

    /// One of the block's tiles. `index` counts from the block's first, up to each
    /// [`count`](Self::count). Any other index gives a tile that is all outside the tensor.
    #[track_caller]
    #[must_use]
    pub fn tile(&self, index: impl Indices) -> Self {
        let part = index.list();
        attempt(|tracer| {
            let rank = self.tiling(tracer)?.1.tile.len();
            Ok(check_rank("indices", part.len(), rank)?)
        });
        OutTile { part: Some(part.into()), ..self.with(self.access) }
    }

    /// What the tile holds now. Whatever is outside the tensor is padding.
    #[track_caller]
    pub fn load(&self) -> Tile<T> {
        Tile::record(|tracer| self.place(tracer).and_then(|it| tracer.load_own(&it, self.access)))
    }

    /// Stores `value`, broadcast to the tile's shape. Whatever is outside the tensor is dropped.
    #[track_caller]
    pub fn store(&mut self, value: impl Operand<T>) {
        let value = value.into_tile();
        attempt(|tracer| {
            let (place, value) = (self.place(tracer)?, tracer.value(value.handle)?);
            tracer.store_own(&place, self.access, value)
        });
    }

    /// Whether each element of the tile is inside the tensor, and not past its edge.
    #[track_caller]
    #[doc(alias = "mask")]
    pub fn is_inside(&self) -> Tile<bool> {
        Tile::record(|tracer| {
            let place = self.place(tracer)?;
            Ok(tracer.is_inside_own(&place, &Vec::from_iter(0..place.shape.len())))
        })
    }
}

sizes!(OutTile);
options!(OutTile { tensor, part, element });

// Which tensor a variable names is decided on the host.
impl<T> Staged for OutTile<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.host(&(self.tensor.number, self.access, self.part.as_ref().map(|it| it.len())));
        for AnyIndex(handle, num) in self.part.iter_mut().flatten() {
            visitor.host(num);
            visitor.handle(handle);
        }
    }
}

impl Tracer {
    /// The index of the block's first tile along `axis`.
    fn first_tile(&mut self, tensor: usize, tiling: &Tiling, axis: usize) -> Value {
        let block = self.memory.tensors[tensor].block[axis];
        match tiling.span(axis) {
            Span::ONE | Span::Whole => block,
            Span::Tiles(span) => self.with_constant(Binary::Mul, Num::I32, block, span as u64),
        }
    }

    fn count_owned(&mut self, tensor: usize, tiling: &Tiling, axis: usize) -> Traced {
        let rank = tiling.tile.len();
        let tile = *tiling.tile.get(axis).ok_or(KernelError::Axis { axis, rank })?;
        match tiling.span(axis) {
            Span::ONE => Ok(self.scalar_constant(Num::I32, 1)),
            Span::Whole => self.count(tensor, axis, tile, Num::I32),
            Span::Tiles(span) => {
                let all = self.count(tensor, axis, tile, Num::I32)?;
                let first = self.first_tile(tensor, tiling, axis);
                let left = self.apply(Binary::Sub, Num::I32, all, first);
                Ok(self.with_constant(Binary::Min, Num::I32, left, span as u64))
            }
        }
    }

    fn locate_part(&mut self, tensor: usize, tiling: &Tiling, part: &[AnyIndex]) -> Traced<Place> {
        check_rank("indices", part.len(), tiling.tile.len())?;
        let part = self.scalar_indices(part)?;
        let counts = (0..part.len()).map(|axis| self.count_owned(tensor, tiling, axis));
        let counts = counts.collect::<Traced<Vec<_>>>()?;
        let ends = Vec::from_iter(counts.iter().map(|count| self.range(*count, Num::I32)));
        let (doubts, mut index, mut exists) =
            (self.doubtful_axes(&part, &ends, true), vec![], None);
        for (axis, (own, is_doubtful)) in part.into_iter().zip(doubts).enumerate() {
            let mut step = self.convert(own.0, own.1, Num::I32);
            if is_doubtful {
                let is_below = self.is_below(own, (counts[axis], Num::I32));
                let zero = self.constant_like(step, 0);
                (step, exists) =
                    (self.select(is_below, step, zero), Some(self.and(exists, is_below)));
            }
            let first = self.first_tile(tensor, tiling, axis);
            let place = self.apply(Binary::Add, Num::I32, first, step);
            let end = self.count_formula(tensor, axis, tiling.tile[axis]);
            index.push(self.known_below(place, end));
        }
        Ok(Place { tensor, shape: tiling.tile.to_vec(), index, exists })
    }

    /// The index of `place`, in its tensor's index type.
    fn own_index(&mut self, place: &Place) -> Vec<Value> {
        let num = self.memory.tensors[place.tensor].index;
        place.index.iter().map(|index| self.convert(*index, Num::I32, num)).collect()
    }

    /// Whether each element of `place` exists, and is inside the tensor along each of `axes`.
    pub(super) fn is_inside_own(&mut self, place: &Place, axes: &[usize]) -> Value {
        let index = self.own_index(place);
        let mask = self.is_inside(place.tensor, &place.shape, &index, axes);
        place.exists.map_or(mask, |exists| self.and(Some(mask), exists))
    }

    fn load_own(&mut self, place: &Place, access: Access) -> Traced {
        let Place { tensor, ref shape, exists, .. } = *place;
        let state = &self.memory.tensors[tensor];
        let element = state.param.tensor.element();
        let fill = access.fill(element)?;
        if state.view.is_none() {
            return Ok(self.constant(element, fill, shape));
        }
        let indices = self.own_index(place);
        let (loaded, token) = self.load_in_range(tensor, shape, access, indices);
        self.memory.tokens[tensor] = token;
        let Some(exists) = exists else { return Ok(loaded) };
        let (exists, padding) = (self.expand(exists, shape), self.constant(element, fill, shape));
        Ok(self.select(exists, loaded, padding))
    }

    fn store_own(&mut self, place: &Place, access: Access, value: Value) -> Traced<()> {
        let tensor = place.tensor;
        self.memory.may_write = true;
        let tile = self.broadcast("`store`", value, &place.shape)?;
        if self.memory.tensors[tensor].view.is_none() {
            return Ok(());
        }
        let indices = self.own_index(place);
        let guard = place.exists.map(|exists| (exists, self.open()));
        let mut token = self.store_in_range(tensor, tile, access, indices);
        if let Some((exists, region)) = guard {
            let (stores, nothing) = (self.close(region).body, self.open());
            let arms = [stores, self.close(nothing).body];
            let yields = [vec![token], vec![self.memory.tokens[tensor]]];
            token = self.with_tiles(|tiles| tiles.branch(exists, arms, yields))[0];
        }
        self.memory.tokens[tensor] = token;
        Ok(())
    }
}
