//! The warning for a load behind a branch in a loop of matrix products, which tileiras cannot pipeline.

use super::Gate;
use crate::{Block, Op};

const FINDING: &str = "this load's index is checked in a loop around an `mma`, which makes the loop several times slower";

const REMEDY: &str = "use `load_clamped`, or end the loop where the index leaves the tensor";

fn has_product(block: &Block) -> bool {
    block.ops.iter().any(|inst| match &inst.op {
        Op::MmaF { .. } | Op::MmaI { .. } | Op::MmaFScaled { .. } => true,
        Op::If { then_block, else_block, .. } => has_product(then_block) || has_product(else_block),
        _ => false,
    })
}

/// Whether `op` is a masked load, as it is traced or as it is legalised.
fn is_guarded_load(op: &Op) -> bool {
    match op {
        Op::LoadViewMasked { .. } => true,
        Op::If { then_block, else_block, .. } => {
            let only_yields = matches!(&else_block.ops[..], [last] if matches!(&last.op, Op::Yield { values } if values.len() == 1));
            only_yields
                && !has_product(then_block)
                && then_block.ops.iter().any(|inst| matches!(inst.op, Op::LoadViewTko { .. }))
        }
        _ => false,
    }
}

impl Gate<'_> {
    pub(super) fn guards(&mut self, block: &Block, repeats_product: bool) {
        for inst in &block.ops {
            if repeats_product && is_guarded_load(&inst.op) {
                self.warnings.push((self.target.warns(FINDING, REMEDY), inst.span));
            }
            let is_loop = matches!(inst.op, Op::For { .. } | Op::Loop { .. });
            for region in inst.op.regions() {
                self.guards(region, if is_loop { has_product(region) } else { repeats_product });
            }
        }
    }
}
