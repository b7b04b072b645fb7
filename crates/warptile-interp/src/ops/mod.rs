//! What each operation does, one family a file. This one sends each operation to its family.

mod atomic;
mod control;
mod convert;
mod elementwise;
mod float;
mod fold;
mod integer;
mod matrix;
mod pointer;
mod print;
mod promise;
mod rounding;
mod shape;
mod view;

pub(crate) use control::{Frame, Stop};
pub(crate) use view::View;
use warptile_tile_ir::{Inst, Op};

use crate::code::Step;
use crate::machine::{Machine, Outcome};
use crate::memory;
use crate::order::Token;
use crate::tile::Tile;

impl<'a> Machine<'a> {
    /// Runs an operation that leaves control where it is.
    fn execute(&mut self, step: &'a Step<'a>) -> Outcome {
        let inst = step.inst;
        let tile = match &inst.op {
            Op::Assert { message, condition } => return self.assert(inst, message, *condition),
            Op::Assume { predicate, source } => return self.assume(inst, predicate, *source),
            Op::PrintTko { format, values, token } => {
                return self.print(inst, format, values, *token);
            }
            Op::Annotate { .. } if step.results.is_empty() => return Ok(()),
            Op::Annotate { .. } => Tile::scalar(0),
            Op::GetTileBlockId {} => return self.give_triple(inst, self.block.id),
            Op::GetNumTileBlocks {} => return self.give_triple(inst, self.grid),
            Op::Reduce { .. } | Op::Scan { .. } => return self.fold(step),
            Op::MakeToken {}
            | Op::JoinTokens { .. }
            | Op::MemoryFenceAliasTko { .. }
            | Op::GdcLaunchDependentsTko { .. }
            | Op::GdcWaitTko { .. } => return self.join_tokens(step),
            Op::MakeTensorView { base, shape, strides } => {
                return self.make_view(inst, *base, shape, strides);
            }
            Op::MakePartitionView { source }
            | Op::MakeStridedView { source }
            | Op::MakeGatherScatterView { source }
            | Op::Reshape { source } => {
                self.set_datum(inst.results.at(0), self.datum(*source).clone());
                return Ok(());
            }
            Op::GetTensorShape { source } | Op::GetIndexSpaceShape { source } => {
                return self.give_sizes(inst, *source);
            }
            Op::LoadViewTko { .. }
            | Op::LoadViewMasked { .. }
            | Op::StoreViewTko { .. }
            | Op::AtomicRedViewTko { .. } => return self.through_view(step),
            Op::LoadPtrTko { .. }
            | Op::StorePtrTko { .. }
            | Op::AtomicCasTko { .. }
            | Op::AtomicRmwTko { .. } => return self.through_pointers(step),
            Op::GetGlobal { name } => Tile::scalar(self.memory.global(name).0),
            Op::Alloca { global, count, alignment } => {
                let size = memory::bytes_of(memory::pointee(self.ty(inst.results.at(0))), *count);
                let room =
                    self.memory.alloca(size, *alignment as u64, (!global).then_some(self.block.id));
                self.frame().allocas.push(room);
                Tile::scalar(room.0)
            }
            Op::MmaF { .. } | Op::MmaI { .. } | Op::MmaFScaled { .. } => self.matrix_product(step),
            op if shape::is_shaping(op) => self.shaping(inst)?,
            _ => self.elementwise(step)?,
        };
        self.set(step.results[0], tile);
        Ok(())
    }

    fn give_triple(&mut self, inst: &Inst, triple: [u32; 3]) -> Outcome {
        for (result, number) in inst.results.iter().zip(triple) {
            self.set(result, Tile::scalar(number.into()));
        }
        Ok(())
    }

    fn join_tokens(&mut self, step: &Step) -> Outcome {
        let tokens = step.operands.iter().map(|token| self.token(Some(*token)));
        let mut token = tokens.fold(Token::default(), |joined, token| joined.join(&token));
        match step.inst.op {
            Op::GdcWaitTko { .. } => (token.has_waited, self.block.has_waited) = (true, true),
            Op::GdcLaunchDependentsTko { .. } => self.block.signalled_first |= !token.has_waited,
            _ => {}
        }
        self.give_token(step.inst, token);
        Ok(())
    }
}
