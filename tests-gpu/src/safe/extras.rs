//! The tensors that a random kernel writes beside its tiles: by atomics, by scatters and by whole rows.

use fastrand::Rng;
use warptile::prelude::*;

use super::any::AnyTile;

#[derive(Argument, Staged)]
pub struct Extras {
    /// A row for each kind of update, since different kinds do not commute.
    pub totals: Accumulator<i32>,
    /// A row for each block, so that no two collide.
    pub places: Scatter<i16>,
    /// It has the outputs' grid, and one more axis that each block owns whole.
    pub rows: OutTile<i32>,
}

impl Extras {
    pub fn accumulate(&mut self, rng: &mut Rng, places: Tile<i32>, values: Tile<i32>) {
        let (kind, places) = (rng.u8(..5), places & 15);
        let update = [Accumulator::add, Accumulator::max, Accumulator::min, Accumulator::xor];
        let Some(update) = update.get(usize::from(kind)) else {
            let tile = AnyTile::from(values).fit(&[1, 4]).cast();
            return self.totals.add_tile([0, rng.i32(-1..5)], tile);
        };
        update(&mut self.totals, (kind, places), values);
    }

    /// Stores some of `tile` in the block's row, at places that `datum` permutes.
    pub fn scatter(&mut self, rng: &mut Rng, tile: AnyTile, datum: Scalar<i32>) {
        let index = self.rows.indices();
        let axes = index[..index.len() - 1].iter().enumerate();
        let row = axes.fold(scalar(0), |row, (axis, index)| row * self.rows.size(axis) + *index);
        let width: usize = 1 << rng.u32(..7);
        let values = tile.fit(&[1, width]).cast();
        match rng.bool() {
            true => self.places.store_tile([row, (datum & 3) - 1], values),
            false => self.places.store([row, (Tile::iota(width) ^ datum & 63) - 2], values),
        }
    }

    /// Updates each tile of the block's row in place, and gives the old total of the row. It may start
    /// outside the row.
    #[device]
    pub fn sweep(&mut self, rng: &mut Rng, tile: AnyTile, counter: Scalar<i32>) -> Tile<i32> {
        let shape = self.rows.dims();
        let (last, values) = (shape.len() - 1, tile.fit(&shape).cast::<i32>());
        let (start, mut total) = ([scalar(0), counter - 1][rng.usize(..2)], Tile::zeros(&shape));
        for j in start..self.rows.count(last) {
            let mut own = self.rows.tile(&[vec![scalar(0); last], vec![j]].concat()[..]);
            let old = own.load();
            own.store(old * 3 + values + j);
            total += old;
        }
        total.sum(last).reshape([1])
    }
}
