//! Eliminates dead code.
//!
//! Variables and statements are the nodes of a graph. A statement with an effect is live. So are the
//! variables that a live statement names, the statements around it, and whatever writes a live variable.

use crate::graph::Graph;
use crate::{Action, Block, Kernel, Op, Operand, Statement};

pub(super) fn run(kernel: &mut Kernel) {
    let (mut needs, mut roots) = (Graph::new(kernel.types.len()), Vec::new());
    link(&kernel.body, None, &mut needs, &mut roots);
    sweep(&mut kernel.body, &needs.reached(roots), &mut kernel.types.len());
}

/// Whether the statement matters even if nothing reads what it or its blocks write.
fn has_effect(action: &Action) -> bool {
    match action {
        // Shared memory is laid out, and its size is reported, from all the arrays that are declared.
        Action::Let { op, .. } => matches!(op, Op::Shared | Op::LargeShared | Op::DynamicShared),
        Action::Ptx(instruction) => !instruction.effects().is_empty(),
        Action::Declare(_)
        | Action::Set { .. }
        | Action::Load { .. }
        | Action::If { .. }
        | Action::For { .. }
        | Action::Scope(_) => false,
        // A `loop` may never end.
        _ => true,
    }
}

fn link(block: &[Statement], parent: Option<usize>, needs: &mut Graph, roots: &mut Vec<usize>) {
    for Statement { action, .. } in block {
        let node = needs.add_node();
        roots.extend(has_effect(action).then_some(node));
        parent.into_iter().for_each(|parent| needs.link(node, parent));
        action.for_each_read(|operand| {
            if let Operand::Var(var) = operand {
                needs.link(node, var.index());
            }
        });
        action.declared().iter().for_each(|var| needs.link(var.index(), node));
        action.for_each_assigned(|var| {
            needs.link(var.index(), node);
            // An instruction's other results must stay declared.
            needs.link(node, var.index());
        });
        action.blocks().for_each(|inner| link(inner, Some(node), needs, roots));
    }
}

/// `next` is the node of the block's first statement.
fn sweep(block: &mut Block, is_live: &[bool], next: &mut usize) {
    block.retain_mut(|Statement { action, .. }| {
        let node = std::mem::replace(next, *next + 1);
        action.blocks_mut().for_each(|inner| sweep(inner, is_live, next));
        if let Action::Declare(vars) = action {
            vars.retain(|var| is_live[var.index()]);
        }
        is_live[node]
    });
}
