//! Which tile each block works on.

use warptile_tile_ir::{Comparison, Op, Type, Value};

use crate::arguments::{Span, Tiling};
use crate::element::Num;
use crate::emit::Binary;
use crate::limits::MAX_GRID;
use crate::stage::{Traced, Tracer};

/// The hardware grid for `tiles` tiles: one row of blocks, or as few rows as will hold them.
pub(crate) fn grid_of(tiles: u32) -> [u32; 3] {
    if tiles <= MAX_GRID[0] {
        return [tiles, 1, 1];
    }
    let rows = tiles.div_ceil(MAX_GRID[0]);
    [tiles.div_ceil(rows), rows, 1]
}

impl Tracer {
    /// Works out this block's place in the output `tensor`, and so in every other.
    ///
    /// Blocks take places in row-major order, but with a `group` over 1 they go down bands of that
    /// many rows. Either way each place gets exactly one block.
    pub(crate) fn locate_block(
        &mut self,
        tensor: usize,
        tiling: &Tiling,
        many_rows: bool,
    ) -> Traced<()> {
        let (num, group) = (Num::U32, tiling.group);
        let counts = (0..tiling.tile.len()).map(|axis| self.count_blocks(tensor, tiling, axis));
        let mut counts = counts.collect::<Traced<Vec<_>>>()?;
        let id = self.tile_ir().intern(Type::scalar(num.ty));
        let block = self.push(Op::GetTileBlockId {}, &[id; 3]);
        let mut rest = block[0];
        if many_rows {
            let width = self.push(Op::GetNumTileBlocks {}, &[id; 3])[0];
            let before = self.apply(Binary::Mul, num, block[1], width);
            rest = self.apply(Binary::Add, num, before, rest);
            let one = self.constant_like(rest, 1);
            let tiles =
                counts.iter().fold(one, |tiles, count| self.apply(Binary::Mul, num, tiles, *count));
            let is_spare = self.compare(Comparison::GreaterThanOrEqual, num, rest, tiles);
            self.when(is_spare, Tracer::leave_kernel);
        }

        // A descending axis is the fastest.
        let (in_place, turn) = (counts.clone(), tiling.descending.map_or(0, |axis| axis + 1));
        counts.rotate_left(turn);
        let mut index = Vec::new();
        if let ([.., rows, columns], 2..) = (&counts[..], group) {
            let plane = self.apply(Binary::Mul, num, *rows, *columns);
            let place = if counts.len() > 2 { self.take_digit(&mut rest, plane) } else { rest };
            index.extend(self.banded(place, [*rows, *columns], group));
        }
        for axis in (0..counts.len() - index.len()).rev() {
            index.push(if axis > 0 { self.take_digit(&mut rest, counts[axis]) } else { rest });
        }
        index.reverse();
        index.rotate_right(turn);
        if let Some(axis) = tiling.descending {
            let last = self.with_constant(Binary::Sub, num, in_place[axis], 1);
            index[axis] = self.apply(Binary::Sub, num, last, index[axis]);
        }
        for (value, count) in index.iter().zip(in_place) {
            let end = self.range(count, Num::I32);
            self.known_below(*value, end);
        }
        for output in 0..self.memory.tensors.len() {
            let Some(own) = self.memory.tensors[output].param.tiling().cloned() else { continue };
            let block = (0..own.tile.len()).map(|axis| {
                let along = own.counterpart(axis, tiling).filter(|_| own.span(axis) != Span::Whole);
                along.map_or_else(|| self.scalar_constant(Num::I32, 0), |along| index[along])
            });
            self.memory.tensors[output].block = block.collect();
        }
        Ok(())
    }

    fn count_blocks(&mut self, tensor: usize, tiling: &Tiling, axis: usize) -> Traced {
        let Span::Tiles(span) = tiling.span(axis) else {
            return Ok(self.scalar_constant(Num::I32, 1));
        };
        let tiles = self.count(tensor, axis, tiling.tile[axis], Num::I32)?;
        Ok(match span {
            1 => tiles,
            _ => self.with_constant(Binary::DivCeil, Num::I32, tiles, span as u64),
        })
    }

    /// Divides `number` by `base`, and gives the remainder.
    fn take_digit(&mut self, number: &mut Value, base: Value) -> Value {
        let digit = self.apply(Binary::Rem, Num::U32, *number, base);
        *number = self.apply(Binary::Div, Num::U32, *number, base);
        digit
    }

    /// The column and row of tile number `place`, in bands of `group` rows. The last may be short.
    fn banded(
        &mut self,
        mut place: Value,
        [rows, columns]: [Value; 2],
        group: usize,
    ) -> [Value; 2] {
        let num = Num::U32;
        let group = self.with_constant(Binary::Min, num, rows, (group as u64).min(num.greatest()));
        let band = self.apply(Binary::Mul, num, group, columns);
        let mut column = self.take_digit(&mut place, band);
        let top = self.apply(Binary::Mul, num, place, group);
        let below = self.apply(Binary::Sub, num, rows, top);
        let height = self.apply(Binary::Min, num, below, group);
        let row = self.take_digit(&mut column, height);
        [column, self.apply(Binary::Add, num, top, row)]
    }
}
