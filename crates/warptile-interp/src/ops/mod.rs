//! What each operation does, one family a file. This one sends each operation to its family.

mod compare;
mod control;
mod convert;
mod float;
mod fold;
mod integer;
mod matrix;
mod promise;
mod shape;
mod view;

pub(crate) use view::View;
use warptile_tile_ir::{Inst, Op, ScalarType};

use crate::machine::{Machine, Outcome};
use crate::tile::{Tile, Word};

/// A use for an operation on two elements: across two tiles, or along one as a fold.
trait WithBinary {
    type Output;

    fn with<W: Word>(self, apply: impl Fn(W, W) -> W) -> Self::Output;
}

impl WithBinary for (&Tile, &Tile) {
    type Output = Tile;

    fn with<W: Word>(self, apply: impl Fn(W, W) -> W) -> Tile {
        self.0.zip(self.1, apply)
    }
}

impl<'a> Machine<'a, '_> {
    /// Runs an operation that leaves control where it is.
    fn execute(&mut self, inst: &'a Inst) -> Outcome {
        match &inst.op {
            Op::Assert { message, condition } => self.assert(inst, message, *condition),
            Op::GetTileBlockId {} => self.give_triple(inst, self.block),
            Op::GetNumTileBlocks {} => self.give_triple(inst, self.grid),
            // Operations run in program order, which honours every token.
            Op::MakeToken {} => Ok(()),
            Op::MakeTensorView { base, shape, strides } => {
                self.make_view(inst, *base, shape, strides)
            }
            Op::MakePartitionView { source } => {
                self.pass(&[*source], inst.results.iter());
                Ok(())
            }
            Op::LoadViewTko { in_bounds, view, indices, .. } => {
                self.load(inst, *view, indices, in_bounds)
            }
            Op::StoreViewTko { in_bounds, tile, view, indices, .. } => {
                self.store(inst, *tile, *view, indices, in_bounds)
            }
            _ => {
                let tile = self.evaluate(inst)?;
                self.set(inst.results.at(0), tile);
                Ok(())
            }
        }
    }

    /// The one tile that an operation gives. Each family passes over the operations of the others.
    fn evaluate(&self, inst: &Inst) -> Outcome<Tile> {
        let families = [
            Self::shaping,
            Self::integer_arithmetic,
            Self::comparison,
            Self::float_arithmetic,
            Self::conversion,
            Self::matrix_product,
            Self::assumption,
        ];
        for family in families {
            if let Some(tile) = family(self, inst)? {
                return Ok(tile);
            }
        }
        Err(self.unsupported(inst, ""))
    }

    fn give_triple(&mut self, inst: &Inst, triple: [u32; 3]) -> Outcome {
        for (result, number) in inst.results.iter().zip(triple) {
            self.set(result, Tile::splat(ScalarType::I32, 1, number.into()));
        }
        Ok(())
    }
}
