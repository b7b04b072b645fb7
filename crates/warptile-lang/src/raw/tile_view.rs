//! Views as tiles, and their accesses.

use warptile_tile_ir::{
    AtomicMode, GatherScatterViewType, Op, Padding, PartitionViewType, Reduction, StridedViewType,
    Type, Value,
};

use super::access::{reading, writing};
use super::{Access, TensorView, Token};
use crate::stage::{Staged, Traced, Tracer, Visitor};
use crate::tile::AnyIndex;
use crate::{Element, Indices, KernelError, Operand, Scalar, Tile};

impl<T: Element> TensorView<T> {
    /// Tiles that lie side by side. An index counts tiles.
    pub fn partition(self, tile: impl AsRef<[usize]>) -> TileView<T> {
        TileView {
            view: self,
            tile: tile.as_ref().to_vec(),
            cut: Cut::Partition,
            dim_map: None,
            padding: None,
        }
    }

    /// Tiles that start `steps` elements apart, and so may overlap or leave gaps. An index counts
    /// steps. It needs Tile IR 13.3.
    pub fn strided(self, tile: impl AsRef<[usize]>, steps: impl AsRef<[usize]>) -> TileView<T> {
        TileView { cut: Cut::Strided(steps.as_ref().to_vec()), ..self.partition(tile) }
    }

    /// Tiles whose rows along `axis` are picked one by one. An index counts elements, and that of
    /// `axis` is a tile with one for each row. It needs Tile IR 13.3.
    pub fn gather_scatter(self, tile: impl AsRef<[usize]>, axis: usize) -> TileView<T> {
        TileView { cut: Cut::GatherScatter(axis), ..self.partition(tile) }
    }
}

#[derive(Clone, Hash)]
enum Cut {
    Partition,
    Strided(Vec<usize>),
    GatherScatter(usize),
}

/// A [`TensorView`] as tiles to load and store.
///
/// An access is **sound** if its indices are less than [`count`](Self::count), each element of the
/// view that it touches is at a [valid](super::Ptr) address, its `in_bounds` promises are true, and it does
/// not [race](super#memory-order) with another access. What lies outside the view is not touched.
#[derive(Clone)]
#[must_use]
pub struct TileView<T> {
    view: TensorView<T>,
    tile: Vec<usize>,
    cut: Cut,
    dim_map: Option<Vec<usize>>,
    padding: Option<Padding>,
}

impl<T> Staged for TileView<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.view.visit(visitor);
        visitor.host(&(&self.tile, &self.cut, &self.dim_map, self.padding));
    }
}

/// The operands that every access to a view has.
struct Place {
    view: Value,
    indices: Box<[Value]>,
    in_bounds: Box<[bool]>,
}

impl<T: Element> TileView<T> {
    /// Makes loads give `padding` outside the view. Otherwise those elements are undefined.
    pub fn padding(self, padding: Padding) -> Self {
        TileView { padding: Some(padding), ..self }
    }

    /// Makes axis `i` of the tiles run along axis `axes[i]` of the view.
    pub fn dim_map(self, axes: impl AsRef<[usize]>) -> Self {
        TileView { dim_map: Some(axes.as_ref().to_vec()), ..self }
    }

    /// How many indices there are along `axis`.
    #[track_caller]
    pub fn count(&self, axis: usize) -> Scalar<i64> {
        Tile::record(|tracer| {
            let source = self.emit(tracer)?;
            tracer.one_of_shape(Op::GetIndexSpaceShape { source }, self.tile.len(), axis)
        })
    }

    fn emit(&self, tracer: &mut Tracer) -> Traced {
        warptile_tile_ir::check_tile_shape(&self.tile)?;
        let (source, view) = self.view.resolve(tracer)?;
        let mut partition = PartitionViewType::new(view.clone(), self.tile.clone(), self.padding);
        partition.dim_map = self.dim_map.clone().unwrap_or(partition.dim_map);
        Ok(match &self.cut {
            Cut::Partition => {
                tracer.emit(Op::MakePartitionView { source }, Type::PartitionView(partition))
            }
            Cut::Strided(steps) => tracer.emit(
                Op::MakeStridedView { source },
                Type::StridedView(StridedViewType::new(partition, steps.clone())),
            ),
            Cut::GatherScatter(_) if self.dim_map.is_some() => {
                return Err(KernelError::NoSuchOption { option: "dim_map" }.into());
            }
            Cut::GatherScatter(axis) => {
                let ty = GatherScatterViewType::new(view, partition.tile, *axis, self.padding);
                tracer.emit(Op::MakeGatherScatterView { source }, Type::GatherScatterView(ty))
            }
        })
    }

    fn place(&self, tracer: &mut Tracer, index: &[AnyIndex], access: &mut Access) -> Traced<Place> {
        let sparse_axis = if let Cut::GatherScatter(axis) = self.cut { Some(axis) } else { None };
        let indices = tracer.of_one_type(index, sparse_axis)?.into();
        Ok(Place {
            view: self.emit(tracer)?,
            indices,
            in_bounds: access.take_in_bounds(index.len()),
        })
    }

    #[track_caller]
    fn read(
        &self,
        index: impl Indices,
        mut access: Access,
        op: impl FnOnce(&mut Tracer, Place, Access) -> Traced<Op>,
    ) -> (Tile<T>, Token) {
        let index = index.list();
        reading(|tracer| {
            let place = self.place(tracer, &index, &mut access)?;
            Ok((op(tracer, place, access)?, Type::tile(T::TYPE, &self.tile[..])))
        })
    }

    #[track_caller]
    fn write(
        &self,
        index: impl Indices,
        tile: impl Operand<T>,
        mut access: Access,
        op: impl FnOnce(&mut Tracer, Place, Value, Access) -> Traced<Op>,
    ) -> Token {
        let (index, tile) = (index.list(), tile.into_tile());
        writing(|tracer| {
            let tile = tracer.value(tile.handle)?;
            let tile = tracer.broadcast("an access to a view", tile, &self.tile)?;
            let place = self.place(tracer, &index, &mut access)?;
            op(tracer, place, tile, access)
        })
    }

    /// Loads the tile at `index`.
    ///
    /// # Safety
    /// The access must be [sound](Self), and the elements initialised. Without a padding, no result
    /// may depend on an element outside the view.
    #[track_caller]
    pub unsafe fn load(&self, index: impl Indices, access: Access) -> (Tile<T>, Token) {
        self.read(index, access, |tracer, Place { view, indices, in_bounds }, mut access| {
            let ((order, scope), hints) = (access.take_order(), access.take_hints(tracer, true)?);
            Ok(Op::LoadViewTko {
                order,
                scope,
                hints,
                in_bounds,
                view,
                indices,
                token: access.finish(tracer)?,
            })
        })
    }

    /// Stores `tile` at `index`.
    ///
    /// # Safety
    /// The access must be [sound](Self), and its addresses distinct and valid for writing.
    #[track_caller]
    pub unsafe fn store(
        &self,
        index: impl Indices,
        tile: impl Operand<T>,
        access: Access,
    ) -> Token {
        self.write(
            index,
            tile,
            access,
            |tracer, Place { view, indices, in_bounds }, tile, mut access| {
                let ((order, scope), hints) =
                    (access.take_order(), access.take_hints(tracer, true)?);
                Ok(Op::StoreViewTko {
                    order,
                    scope,
                    hints,
                    in_bounds,
                    tile,
                    view,
                    indices,
                    token: access.finish(tracer)?,
                })
            },
        )
    }

    /// Atomically combines `tile` with the tile at `index`. The view must have no padding. It needs
    /// Tile IR 13.3.
    ///
    /// # Safety
    /// The access must be [sound](Self), and its elements initialised and valid for writing.
    #[track_caller]
    pub unsafe fn atomic_reduce(
        &self,
        mode: AtomicMode,
        index: impl Indices,
        tile: impl Operand<T>,
        access: Access,
    ) -> Token {
        self.write(
            index,
            tile,
            access,
            |tracer, Place { view, indices, in_bounds }, tile, mut access| {
                let ((order, scope), token) = (access.take_atomic_order(), access.finish(tracer)?);
                Ok(Op::AtomicRedViewTko {
                    order,
                    scope,
                    mode,
                    in_bounds,
                    view,
                    indices,
                    tile,
                    token,
                })
            },
        )
    }

    /// Combines the tile at `index` from every copy of multicast memory. It needs Tile IR 13.5.
    ///
    /// # Safety
    /// As for [`load`](Self::load), on every device that holds a copy.
    #[track_caller]
    pub unsafe fn multimem_load_reduce(
        &self,
        reduction: Reduction,
        index: impl Indices,
        access: Access,
    ) -> (Tile<T>, Token) {
        self.read(index, access, |tracer, Place { view, indices, in_bounds }, mut access| {
            let ((order, scope), token) = (access.take_order(), access.finish(tracer)?);
            Ok(Op::MultimemLoadReduceViewTko {
                order,
                scope,
                reduction,
                in_bounds,
                view,
                indices,
                token,
            })
        })
    }

    /// Stores `tile` to every copy of multicast memory. It needs Tile IR 13.5.
    ///
    /// # Safety
    /// As for [`store`](Self::store), on every device that holds a copy.
    #[track_caller]
    pub unsafe fn multimem_store(
        &self,
        index: impl Indices,
        tile: impl Operand<T>,
        access: Access,
    ) -> Token {
        self.write(
            index,
            tile,
            access,
            |tracer, Place { view, indices, in_bounds }, tile, mut access| {
                let ((order, scope), token) = (access.take_order(), access.finish(tracer)?);
                Ok(Op::MultimemStoreViewTko { order, scope, in_bounds, view, tile, indices, token })
            },
        )
    }

    /// Atomically combines `tile` with every copy of multicast memory. It needs Tile IR 13.5.
    ///
    /// # Safety
    /// As for [`atomic_reduce`](Self::atomic_reduce), on every device that holds a copy.
    #[track_caller]
    pub unsafe fn multimem_reduce(
        &self,
        reduction: Reduction,
        index: impl Indices,
        tile: impl Operand<T>,
        access: Access,
    ) -> Token {
        self.write(
            index,
            tile,
            access,
            |tracer, Place { view, indices, in_bounds }, tile, mut access| {
                let ((order, scope), token) = (access.take_atomic_order(), access.finish(tracer)?);
                Ok(Op::MultimemReduceViewTko {
                    order,
                    scope,
                    reduction,
                    in_bounds,
                    view,
                    tile,
                    indices,
                    token,
                })
            },
        )
    }
}
