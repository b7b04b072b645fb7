//! `load_like`: an input's tile in the place of an output's, broadcast as in NumPy.

use super::access::{Access, OutOfRange};
use super::output::Place;
use crate::arguments::TensorParam;
use crate::element::Num;
use crate::stage::{Traced, Tracer};
use crate::tile::AnyIndex;
use crate::{Element, KernelError, OutTile, Tile, View};

impl<T: Element> View<T> {
    /// Loads the tile that has the shape and place of `out`, with zero past the edge.
    ///
    /// As in NumPy, the view repeats along its axes of size 1 and along the leading axes that it
    /// lacks, so a bias of shape `[n]` or `[1, n]` reaches every row. A view that is otherwise
    /// smaller than the output is refused: [`tiles`](Self::tiles) pads one.
    #[track_caller]
    pub fn load_like<U: Element>(&self, out: &OutTile<U>) -> Tile<T> {
        Tile::record(|tracer| {
            let (input, place) = (self.tensor.resolve(tracer)?, out.place(tracer)?);
            tracer.load_like(input, &place)
        })
    }
}

impl Tracer {
    fn load_like(&mut self, input: usize, place: &Place) -> Traced {
        let (output, tile) = (place.tensor, &place.shape[..]);
        let Some(missing) = tile.len().checked_sub(self.memory.tensors[input].sizes.len()) else {
            return Err(self.cannot_broadcast(input, output).into());
        };
        let (mut repeated, mut shape, mut index) = (Vec::from_iter(0..missing), vec![], vec![]);
        for (axis, extent) in tile.iter().copied().enumerate().skip(missing) {
            let (own, one) =
                (self.count_formula(input, axis - missing, 1), self.formulas.constant(1));
            let needed = self.count_formula(output, axis, 1);
            let (extent, place) = if self.at_most(needed, own) {
                (extent, place.index[axis])
            } else if self.at_most(own, one) && self.at_most(one, own) {
                repeated.push(axis);
                (1, self.constant(Num::I32.ty, 0, &[]))
            } else {
                return Err(self.cannot_broadcast(input, output).into());
            };
            shape.push(extent);
            index.push(AnyIndex(self.handle(Some(place)), Num::I32));
        }
        let loaded = self.load(input, &shape, (Access::DEFAULT, OutOfRange::Pad), &index)?;
        let loaded = self.expand(loaded, tile);
        repeated.retain(|axis| tile[*axis] > 1);
        if repeated.is_empty() && place.exists.is_none() {
            return Ok(loaded);
        }
        // The copies end at the output's edge, so that a sum over the tile counts each once.
        let is_inside = self.is_inside_own(place, &repeated);
        let zero = self.constant_like(loaded, 0);
        Ok(self.select(is_inside, loaded, zero))
    }

    fn cannot_broadcast(&self, input: usize, output: usize) -> KernelError {
        let [(name, shape), (output, output_shape)] = [input, output].map(|number| {
            let TensorParam { name, tensor, .. } = &self.memory.tensors[number].param;
            (*name, tensor.shape().to_vec())
        });
        KernelError::CannotBroadcast { name, shape, output, output_shape }
    }
}
