//! The rule for the values that a `for` hands from one pass to the next.

use rustc_hash::FxHashMap;

use super::rewriter::Rewriter;
use crate::{Block, Inst, Op, Value};

/// How a value in a loop's body comes from the carried values.
#[derive(Clone, Copy, Default)]
struct Lineage {
    /// A bit for each of the first 64 that it is computed from.
    sources: u64,
    /// Whether arithmetic made it, and not only the moving of elements.
    is_computed: bool,
}

/// tileiras loses a carried value that a pass merely permutes, that is a loaded tile, or that equals
/// another one. It gets an accumulator right: a value that is computed from its own last one. Every
/// other value goes through a `select` of its own, which no optimiser can see through.
///
/// Its other arm is the last value. Otherwise a broadcast would lend the loop a layout in which rows
/// share their registers, and the rows of the initial value would all become one.
pub fn lost_carried_value(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::For { body, .. } = &mut inst.op else { return None };
    let lineages = lineages(body);
    let Op::Continue { values } = &mut body.ops.last_mut()?.op else { return None };
    let next =
        Vec::from_iter(values.iter().map(|it| lineages.get(it).copied().unwrap_or_default()));
    let needs = |slot: usize, source: usize| next[slot].sources & bit(source) != 0;
    let (selects, ()) = rewriter.collect(|rewriter| {
        for (slot, value) in values.iter_mut().enumerate() {
            // Two values that both come from both could be equal.
            let has_twin = || (0..slot).any(|other| needs(slot, other) && needs(other, slot));
            let accumulates = next[slot].is_computed && needs(slot, slot) && !has_twin();
            if !accumulates && *value != body.args[slot + 1] && rewriter.element(*value).is_some() {
                let condition = rewriter.hidden_false(slot, *value);
                let if_true = body.args[slot + 1];
                *value =
                    rewriter.emit_like(Op::Select { condition, if_true, if_false: *value }, *value);
            }
        }
    });
    let end = body.ops.len() - 1;
    body.ops.splice(end..end, selects);
    Some(())
}

fn bit(slot: usize) -> u64 {
    1u64.unbounded_shl(slot.try_into().unwrap_or(u32::MAX))
}

fn lineages(body: &Block) -> FxHashMap<Value, Lineage> {
    let carried = body.args[1..].iter().enumerate();
    let mut all: FxHashMap<_, _> = carried
        .map(|(slot, arg)| (*arg, Lineage { sources: bit(slot), is_computed: false }))
        .collect();
    for inst in &body.ops {
        let mut lineage = Lineage { sources: 0, is_computed: true };
        match inst.op {
            Op::Reshape { source } | Op::Permute { source, .. } => {
                lineage = all.get(&source).copied().unwrap_or_default();
            }
            // These may give something that has nothing of their operands, or not their layout.
            Op::Broadcast { .. }
            | Op::Extract { .. }
            | Op::Insert { .. }
            | Op::If { .. }
            | Op::For { .. }
            | Op::Loop { .. }
            | Op::LoadViewTko { .. }
            | Op::LoadViewMasked { .. }
            | Op::LoadPtrTko { .. } => continue,
            _ => inst.op.for_each_operand(|operand| {
                lineage.sources |= all.get(&operand).map_or(0, |it| it.sources);
            }),
        }
        all.extend(inst.results.iter().map(|result| (result, lineage)));
    }
    all
}
