//! Which annotations a warp reaches with all its lanes or with none. Those are cheaper to record.
//!
//! Variables, blocks and annotations are the nodes of a graph, along which divergence spreads. Where
//! it cannot tell, it says that they may diverge, so it refuses nothing.

use warptile_ptx::{Effects, Opcode};

use crate::graph::Graph;
use crate::{
    Action, Id, Instruction, Intrinsic, Kernel, LoopKind, Op, Operand, PtxOperand, Statement, Team,
    Var,
};

/// The node of whatever differs between lanes, and that of the kernel's body. Variables come next.
const LANE: usize = 0;
const BODY: usize = 1;

struct Divergence {
    affects: Graph,
    sites: Vec<usize>,
}

/// For each annotation in order, whether it is uniform.
pub(super) fn sites(kernel: &Kernel) -> Vec<bool> {
    let mut graph = Divergence { affects: Graph::new(kernel.types.len() + 2), sites: Vec::new() };
    graph.block(&kernel.body, BODY, BODY);
    let diverges = graph.affects.reached(vec![LANE]);
    graph.sites.iter().map(|site| !diverges[*site]).collect()
}

fn node(var: Var) -> usize {
    var.index() + 2
}

/// The source lane of a shuffle that gives every lane of the warp one value, if that lane is the same.
fn broadcast_from(instruction: &Instruction) -> Option<Option<Var>> {
    let form = instruction.form();
    let is_indexed =
        form.opcode() == Opcode::Shfl && form.has(".idx") && instruction.guard().is_none();
    match instruction.operands() {
        [_, _, lane, PtxOperand::Integer(31), PtxOperand::Integer(0xffff_ffff | -1)]
            if is_indexed =>
        {
            match lane {
                PtxOperand::Register(lane) => Some(Some(lane.var)),
                PtxOperand::Integer(_) => Some(None),
                _ => None,
            }
        }
        _ => None,
    }
}

impl Divergence {
    fn link(&mut self, from: &[usize], to: usize) {
        from.iter().for_each(|from| self.affects.link(*from, to));
    }

    fn add(&mut self, from: &[usize]) -> usize {
        let node = self.affects.add_node();
        self.link(from, node);
        node
    }

    /// `here` is the block's node, and `repeated` that of the innermost loop's body.
    fn block(&mut self, block: &[Statement], here: usize, repeated: usize) {
        for Statement { action, .. } in block {
            let mut causes: Vec<usize> =
                action.reads().into_iter().filter_map(Operand::var).map(node).collect();
            match action {
                Action::Let {
                    op: Op::Id(Id::ThreadX | Id::ThreadY | Id::ThreadZ | Id::Thread | Id::Lane),
                    ..
                }
                | Action::Load { .. } => causes.push(LANE),
                Action::For { kind: LoopKind::Parallel(team), .. }
                    if !matches!(team, Team::BlockX | Team::BlockY | Team::BlockZ) =>
                {
                    causes.push(LANE);
                }
                _ if action.has_effects(Effects::EXITS) => self.link(&[LANE], BODY),
                Action::Ptx(instruction) => {
                    causes = broadcast_from(instruction)
                        .map_or(vec![LANE], |lane| Vec::from_iter(lane.map(node)));
                }
                Action::Break | Action::Continue => self.link(&[here], repeated),
                Action::Return => self.link(&[here], BODY),
                // A payload has no say in who reaches the site, and a token has.
                Action::Annotate(annotation) if annotation.intrinsic != Intrinsic::Copy => {
                    let token = annotation.operands[..annotation.intrinsic.required()].iter();
                    causes = token.filter_map(|token| token.var()).map(node).collect();
                }
                _ => {}
            }
            causes.push(here);
            let it = self.add(&causes);
            action.writes().iter().for_each(|var| self.link(&[it], node(*var)));
            self.sites.extend(matches!(action, Action::Annotate(_)).then_some(it));
            let is_loop = matches!(action, Action::For { .. } | Action::Loop { .. });
            action
                .blocks()
                .for_each(|inner| self.block(inner, it, if is_loop { it } else { repeated }));
        }
    }
}
