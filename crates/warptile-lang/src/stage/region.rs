//! Regions: the bodies of branches, loops and folds, and the scope of their values.

use warptile_tile_ir::{Block, MAX_NESTING, Op, Value};

use super::Tracer;
use crate::KernelError;

impl Tracer {
    /// Starts a region. `conditional` says that it may not run exactly once.
    pub fn open(&mut self, conditional: bool) -> Region {
        // A function or a labelled block is a level only once the device has jumped in it.
        let left = self.frames[1..].iter().filter(|it| it.runs_once() && it.was_left()).count();
        if conditional && self.conditional_depth + left >= MAX_NESTING {
            self.abandon(KernelError::TooDeep);
        }
        self.conditional_depth += usize::from(conditional);
        self.ir.open(Block::default());
        Region { conditional, outer_values: self.in_scope.len(), first_index: self.entries.len() }
    }

    /// Ends a region, and takes its values out of scope.
    pub fn close(&mut self, region: Region) -> Closed {
        self.conditional_depth -= usize::from(region.conditional);
        let values = self.in_scope.split_off(region.outer_values);
        values.iter().for_each(|value| self.entries[value.index()].in_scope = false);
        Closed { block: self.ir.close(), values }
    }

    /// Runs a closed region's operations here instead, with its values back in scope.
    pub(super) fn inline(&mut self, region: Closed) {
        self.ir.splice(region.block.ops);
        region.values.iter().for_each(|value| self.entries[value.index()].in_scope = true);
        self.in_scope.extend(region.values);
    }

    /// Appends operations to a block that was closed.
    pub(super) fn append<R>(
        &mut self,
        block: &mut Block,
        inside: impl FnOnce(&mut Tracer) -> R,
    ) -> R {
        let region = self.open(false);
        self.ir.close();
        self.ir.open(std::mem::take(block));
        let result = inside(self);
        *block = self.close(region).block;
        result
    }

    /// Ends `block` with `terminator`, unless a jump already has.
    pub fn terminate(&mut self, block: &mut Block, terminator: Op) {
        if !is_terminated(block) {
            self.append(block, |tracer| tracer.push(terminator, &[]));
        }
    }
}

pub(super) fn is_terminated(block: &Block) -> bool {
    block
        .ops
        .last()
        .is_some_and(|last| last.op.info().effect == warptile_tile_ir::Effect::Terminator)
}

/// An open region.
#[must_use]
pub(crate) struct Region {
    conditional: bool,
    outer_values: usize,
    /// Values with a lower index were defined outside it.
    pub(super) first_index: usize,
}

/// A closed region.
pub(crate) struct Closed {
    pub block: Block,
    pub(super) values: Vec<Value>,
}
