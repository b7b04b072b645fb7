//! The tensors that a kernel reads.

use std::marker::PhantomData;

use super::access::{Access, OutOfRange};
use super::elements::Unit;
use super::{TensorRef, options, sizes};
use crate::stage::{Staged, Stop, Traced, Tracer, Visitor, attempt, refused};
use crate::{Element, Indices, Scalar, Shape, Tile};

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

    fn resolve(&self, tracer: &mut Tracer) -> Traced<(usize, &[usize])> {
        Ok((self.tensor.resolve(tracer)?, self.shape.as_ref().ok_or(Stop::Reported)?))
    }

    /// Loads the tile at `index`, which counts tiles. Whatever is outside the tensor is padding.
    ///
    /// An index that cannot be proved in range puts a branch around the load. In a loop around an
    /// [`mma`](crate::mma) that is slow: see [`load_clamped`](Self::load_clamped).
    #[track_caller]
    pub fn load(&self, index: impl Indices) -> Tile<T> {
        self.load_or(OutOfRange::Pad, index)
    }

    /// Like [`load`](Self::load), but an index that names no tile takes the nearest that does. It
    /// never needs a branch, so it suits an index that comes from data, such as a page number.
    #[track_caller]
    pub fn load_clamped(&self, index: impl Indices) -> Tile<T> {
        self.load_or(OutOfRange::Clamp, index)
    }

    #[track_caller]
    fn load_or(&self, out_of_range: OutOfRange, index: impl Indices) -> Tile<T> {
        let index = index.list();
        Tile::record(|tracer| {
            let (tensor, shape) = self.resolve(tracer)?;
            tracer.load(tensor, shape, (self.access, out_of_range), &index)
        })
    }

    /// Loads the tile whose first element is at `start`, which counts elements and may be negative.
    /// Whatever is outside the tensor is padding. It is a gather, so it takes no hints.
    #[track_caller]
    #[doc(alias = "window", alias = "halo", alias = "offset")]
    pub fn load_at(&self, start: impl Indices) -> Tile<T> {
        let start = start.list();
        Tile::record(|tracer| {
            let (tensor, shape) = self.resolve(tracer)?;
            let index = tracer.elements_of_tile(tensor, shape, (&start, Unit::Elements))?;
            let fill = tracer.constant(T::TYPE, self.access.fill(T::TYPE)?, &[]);
            tracer.gather(tensor, &index, fill)
        })
    }

    /// Whether each element of the tile at `index` is inside the tensor, and so is not padding.
    #[track_caller]
    #[doc(alias = "mask")]
    pub fn is_inside(&self, index: impl Indices) -> Tile<bool> {
        let index = index.list();
        Tile::record(|tracer| {
            let (tensor, shape) = self.resolve(tracer)?;
            let index = tracer.elements_of_tile(tensor, shape, (&index, Unit::Tiles))?;
            Ok(tracer.are_inside(tensor, &index, shape))
        })
    }
}

sizes!(View);
options!(Tiles { tensor, shape, element });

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
