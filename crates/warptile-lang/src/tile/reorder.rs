//! Moving elements along an axis: flips, rotations and shifts.
//!
//! Tile IR cannot index a tile. But each of these is a series of swaps between places that differ in
//! one bit of their index, and a reduction can make such a swap.

use warptile_dtype::ScalarType;

use super::{Operand, Tile};
use crate::element::Num;
use crate::emit::Binary;
use crate::stage::{at_caller, attempt, refused};
use crate::{Element, Int};

/// One axis of a tile.
#[derive(Clone)]
pub(super) struct Line {
    pub shape: Vec<usize>,
    pub axis: usize,
}

impl Line {
    /// Gives `None` if the tile or the axis was refused.
    #[track_caller]
    pub fn of<T>(tile: Tile<T>, axis: usize) -> Option<Line> {
        attempt(|tracer| {
            let value = tracer.value(tile.handle)?;
            tracer.check_axis(value, axis)?;
            Ok(Line { shape: tracer.shape(value).to_vec(), axis })
        })
    }

    pub fn len(&self) -> usize {
        self.shape[self.axis]
    }

    /// Each element's index along the axis, in a shape that broadcasts to the tile's.
    #[track_caller]
    pub fn places(&self) -> Tile<i32> {
        Tile::record(|tracer| Ok(tracer.steps_along(Num::I32, &self.shape, self.axis)))
    }

    /// The tile's elements in three axes, of which the middle one is this `bit` of the index.
    pub fn split_at(&self, bit: u32) -> [usize; 3] {
        let inner = self.shape[self.axis + 1..].iter().product::<usize>() << bit;
        [self.shape.iter().product::<usize>() / inner / 2, 2, inner]
    }

    /// For each element, the one whose index differs from its own in this `bit`.
    pub fn partners<T: Int>(&self, tile: Tile<T>, bit: u32) -> Tile<T> {
        let pairs = tile.reshape(self.split_at(bit));
        (pairs ^ pairs.fold_with(Binary::Xor, 1, None, |_| 0)).reshape(&self.shape)
    }

    /// Takes each element from the index that differs from its own in the bits of `changes`, or in
    /// all bits. A bit of `changes` may depend only on the lower bits of the index.
    fn permuted<T: Int>(&self, tile: Tile<T>, changes: Option<Tile<i32>>) -> Tile<T> {
        (0..self.len().ilog2()).fold(tile, |tile, bit| {
            let partners = self.partners(tile, bit);
            changes.map_or(partners, |bits| (bits & 1 << bit).ne(0).select(partners, tile))
        })
    }

    /// The same for any element, as an integer of its width.
    fn moved<T: Element>(&self, tile: Tile<T>, changes: Option<Tile<i32>>) -> Tile<T> {
        match T::TYPE.bits() {
            8 => self.permuted(tile.bitcast::<u8>(), changes).bitcast(),
            16 => self.permuted(tile.bitcast::<u16>(), changes).bitcast(),
            32 if T::TYPE != ScalarType::TF32 => {
                self.permuted(tile.bitcast::<u32>(), changes).bitcast()
            }
            64 => self.permuted(tile.bitcast::<u64>(), changes).bitcast(),
            _ if T::TYPE.is_float() => self.moved(tile.cast::<f32>(), changes).cast(),
            _ => self.moved(tile.cast::<i32>(), changes).cast(),
        }
    }
}

impl<T: Element> Tile<T> {
    /// Runs `inside` at the caller's line, unless `axis` is refused.
    #[track_caller]
    pub(super) fn along<U>(self, axis: usize, inside: impl FnOnce(Line) -> Tile<U>) -> Tile<U> {
        at_caller(|| Line::of(self, axis).map_or_else(|| Tile::new(refused()), inside))
    }

    /// Reverses the order of the elements along `axis`.
    #[track_caller]
    #[doc(alias = "reverse")]
    pub fn flip(self, axis: usize) -> Self {
        self.along(axis, |line| line.moved(self, None))
    }

    /// Moves each element `by` places up `axis`, or down if that is negative. Those that leave at one
    /// end come back at the other. `by` is one value.
    #[track_caller]
    #[doc(alias = "rotate")]
    pub fn roll(self, axis: usize, by: impl Operand<i32>) -> Self {
        self.along(axis, |line| {
            let by = by.into_tile().handle;
            let by = Tile::<i32>::record(|tracer| tracer.single(by, "the distance to move by"));
            let places = line.places();
            line.moved(self, Some(places ^ (places - by)))
        })
    }

    /// Like [`roll`](Self::roll), but elements that leave are lost, and `fill` comes in.
    #[track_caller]
    pub fn shift(self, axis: usize, by: impl Operand<i32>, fill: impl Operand<T>) -> Self {
        self.along(axis, |line| {
            let is_kept = (line.places() - by).cast::<u32>().lt(line.len() as u32);
            is_kept.select(self.roll(axis, by), fill)
        })
    }
}
