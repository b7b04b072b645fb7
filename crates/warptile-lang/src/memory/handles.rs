//! The types through which a kernel reads and writes tensors.

use std::marker::PhantomData;
use std::sync::MutexGuard;

use warptile_tile_ir::{Hint, Padding};

use super::access::Access;
use crate::element::Num;
use crate::stage::{At, Staged, Stop, Traced, Tracer, Visitor, attempt, refused};
use crate::tile::per_axis;
use crate::{Element, Indices, Operand, Scalar, Shape, Tile};

/// One of a launch's tensors.
#[derive(Clone, Copy)]
pub(crate) struct TensorRef {
    pub launch: u64,
    pub number: usize,
    pub origin: At,
}

impl TensorRef {
    pub fn resolve(self, tracer: &mut Tracer) -> Traced<usize> {
        tracer.check_owner(self.launch, self.origin).map(|()| self.number)
    }

    #[track_caller]
    pub fn count<T: Element>(self, axis: usize, tile: usize) -> Scalar<T> {
        Tile::record(|tracer| {
            self.resolve(tracer).and_then(|tensor| tracer.count(tensor, axis, tile, Num::of::<T>()))
        })
    }

    #[track_caller]
    pub fn stride(self, axis: usize) -> Scalar<i64> {
        Tile::record(|tracer| self.resolve(tracer).and_then(|tensor| tracer.stride(tensor, axis)))
    }
}

/// A tensor that a kernel reads. No block can write to it during the launch.
pub struct View<T> {
    pub(crate) tensor: TensorRef,
    element: PhantomData<T>,
}

/// A [`View`] cut into a grid of tiles.
pub struct Tiles<T> {
    tensor: TensorRef,
    /// `None` if the shape was refused.
    shape: Option<Vec<usize>>,
    access: Access,
    element: PhantomData<T>,
}

/// This block's tile of an output. No other block can read or write it.
///
/// Its loads and stores happen in program order.
pub struct OutTile<T> {
    pub(crate) tensor: TensorRef,
    access: Access,
    /// Not `Send`: a store from another thread would never be recorded.
    element: PhantomData<(T, MutexGuard<'static, ()>)>,
}

impl<T: Element> View<T> {
    pub(crate) fn new(tensor: TensorRef) -> Self {
        View { tensor, element: PhantomData }
    }

    /// The number of axes.
    #[track_caller]
    pub fn rank(&self) -> usize {
        attempt(|tracer| {
            self.tensor.resolve(tracer).map(|tensor| tracer.memory.tensors[tensor].sizes.len())
        })
        .unwrap_or(0)
    }

    /// Cuts the view into tiles of `shape`.
    #[track_caller]
    #[doc(alias = "load", alias = "partition")]
    pub fn tiles(&self, shape: impl Shape) -> Tiles<T> {
        let shape = shape.as_ref();
        let shape = attempt(|tracer| {
            let tensor = self.tensor.resolve(tracer)?;
            tracer.memory.tensors[tensor].param.check_tile(shape)?;
            Ok(shape.to_vec())
        });
        Tiles { tensor: self.tensor, shape, access: Access::DEFAULT, element: PhantomData }
    }
}

impl<T: Element> Tiles<T> {
    /// How many tiles there are along `axis`. The last may reach past the edge.
    #[track_caller]
    pub fn count(&self, axis: usize) -> Scalar<i32> {
        match &self.shape {
            Some(shape) => self.tensor.count(axis, shape.get(axis).copied().unwrap_or(1)),
            None => Tile::new(refused()),
        }
    }

    /// Loads the tile at `index`, which counts tiles. Whatever is outside the tensor is padding.
    #[track_caller]
    pub fn load(&self, index: impl Indices) -> Tile<T> {
        let index = index.list();
        Tile::record(|tracer| {
            let (tensor, shape) =
                (self.tensor.resolve(tracer)?, self.shape.as_ref().ok_or(Stop::Reported)?);
            tracer.load(tensor, shape, self.access, &index)
        })
    }
}

impl<T: Element> OutTile<T> {
    pub(crate) fn new(tensor: TensorRef) -> Self {
        OutTile { tensor, access: Access::DEFAULT, element: PhantomData }
    }

    /// The tensor's number, and the shape of its tiles.
    pub(super) fn resolve(&self, tracer: &mut Tracer) -> Traced<(usize, Vec<usize>)> {
        let tensor = self.tensor.resolve(tracer)?;
        let tiling = tracer.memory.tensors[tensor].param.tiling();
        Ok((tensor, tiling.map(|tiling| tiling.tile.to_vec()).unwrap_or_default()))
    }

    /// The tile's sizes, for `let [rows, columns] = out.shape()`. `N` must be the rank.
    #[track_caller]
    pub fn shape<const N: usize>(&self) -> [usize; N] {
        attempt(|tracer| per_axis(&self.resolve(tracer)?.1)).unwrap_or([1; N])
    }

    /// The tile's sizes, for code that works at any rank.
    #[track_caller]
    pub fn dims(&self) -> Vec<usize> {
        attempt(|tracer| self.resolve(tracer)).map(|(_, shape)| shape).unwrap_or_default()
    }

    /// The tile's place in the grid, counted in tiles. `N` must be the rank.
    #[track_caller]
    pub fn index<const N: usize>(&self) -> [Scalar<i32>; N] {
        let indices = self.indices();
        attempt(|_| per_axis(&indices)).unwrap_or([Tile::new(refused()); N])
    }

    /// The tile's place in the grid, for code that works at any rank.
    #[track_caller]
    pub fn indices(&self) -> Vec<Scalar<i32>> {
        let indices = attempt(|tracer| {
            self.tensor.resolve(tracer)?;
            Ok(tracer
                .memory
                .index
                .iter()
                .map(|index| Tile::new(tracer.handle(Some(*index))))
                .collect())
        });
        indices.unwrap_or_default()
    }

    /// What the tile holds now. Whatever is outside the tensor is padding.
    #[track_caller]
    pub fn load(&self) -> Tile<T> {
        Tile::record(|tracer| {
            let (tensor, shape) = self.resolve(tracer)?;
            tracer.load_own(tensor, &shape, self.access)
        })
    }

    /// Stores `value`, broadcast to the tile's shape. Whatever is outside the tensor is dropped.
    #[track_caller]
    pub fn store(&mut self, value: impl Operand<T>) {
        let value = value.into_tile();
        attempt(|tracer| {
            let ((tensor, shape), value) = (self.resolve(tracer)?, tracer.value(value.handle)?);
            tracer.store_own(tensor, &shape, self.access, value)
        });
    }
}

/// Gives each type that has a `tensor` the methods that read its sizes and strides.
macro_rules! sizes {
    ($($handle:ident)*) => {$(
        impl<T: Element> $handle<T> {
            /// The length of the whole tensor's `axis`, in elements. It must fit the type.
            #[track_caller]
            #[doc(alias = "len", alias = "shape", alias = "dim")]
            pub fn size(&self, axis: usize) -> $crate::Scalar<i32> {
                self.tensor.count(axis, 1)
            }

            /// Like [`size`](Self::size), for an axis of 2^31 elements or more.
            #[track_caller]
            pub fn size_i64(&self, axis: usize) -> $crate::Scalar<i64> {
                self.tensor.count(axis, 1)
            }

            /// The elements from one index along `axis` to the next.
            #[track_caller]
            pub fn stride(&self, axis: usize) -> $crate::Scalar<i64> {
                self.tensor.stride(axis)
            }
        }
    )*};
}
sizes!(View OutTile);
pub(crate) use sizes;

macro_rules! options {
    ($($handle:ident { $($field:ident),* })*) => {$(
        impl<T: Element> $handle<T> {
            fn with(&self, access: Access) -> Self {
                $handle { access, $($field: self.$field.clone()),* }
            }

            /// The same, with loads giving `padding` outside the tensor. The default is zero.
            #[must_use]
            pub fn padding(&self, padding: Padding) -> Self {
                self.with(Access { padding, ..self.access })
            }

            /// The same, with a hint of how slow each access is, from 1 to 10. A slower one is
            /// started further ahead.
            #[must_use]
            #[track_caller]
            pub fn latency(&self, latency: u32) -> Self {
                let latency = attempt(|_| Ok(Hint::Latency(latency).check().map(|()| latency)?));
                self.with(Access { latency, ..self.access })
            }

            /// The same, with the tensor memory accelerator allowed or not. By default it is
            /// allowed only in a kernel that has an [`mma`](crate::mma).
            #[must_use]
            pub fn tma(&self, tma: bool) -> Self {
                self.with(Access { tma: Some(tma), ..self.access })
            }
        }
    )*};
}
options!(Tiles { tensor, shape, element } OutTile { tensor, element });

impl<T> Clone for View<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<T> {}

impl<T: Element> Clone for Tiles<T> {
    fn clone(&self) -> Self {
        self.with(self.access)
    }
}

// Which tensor a variable names is decided on the host.
impl<T> Staged for View<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.host(&self.tensor.number);
    }
}

impl<T> Staged for Tiles<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.host(&(self.tensor.number, &self.shape, self.access));
    }
}

impl<T> Staged for OutTile<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.host(&(self.tensor.number, self.access));
    }
}
