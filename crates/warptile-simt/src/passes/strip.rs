//! Makes a kernel what it would have been without its annotations, down to its variables' numbers.
//!
//! Variables and `if`s are the nodes of a graph. What an effect needs is kept. Of the rest, whatever
//! is joined to an annotation goes. So does an empty `if`, which may be all that one left behind.

use crate::graph::Graph;
use crate::ir::{rename, walk};
use crate::{Action, Annotation, Block, Intrinsic, Kernel, Operand, Statement, Var};

fn is_idle(action: &Action) -> bool {
    match action {
        Action::If { then, otherwise, .. } => then.is_empty() && otherwise.is_empty(),
        _ => matches!(action, Action::Annotate(_)),
    }
}

pub(super) fn run(kernel: &mut Kernel) {
    if !kernel.has(is_idle) {
        return;
    }
    let vars = kernel.types.len();
    let mut graph = Needs { needs: Graph::new(vars), roots: Vec::new(), seeds: Vec::new() };
    let mut originals: Vec<Var> = (0..vars as u32).map(Var).collect();
    walk(&kernel.body, &mut |statement| {
        if let Action::Annotate(Annotation {
            intrinsic: Intrinsic::Copy,
            result: Some(copy),
            operands,
            ..
        }) = &statement.action
        {
            originals[copy.index()] = operands[0].var().map_or(*copy, |of| originals[of.index()]);
        }
    });
    graph.seeds.extend((0..vars).filter(|var| originals[*var].index() != *var));
    rename(&mut kernel.body, &|var| originals[var.index()]);

    graph.roots.extend(kernel.params.iter().map(|param| param.index()));
    graph.block(&kernel.body, None);
    let goes = graph.unneeded();
    sweep(&mut kernel.body, &goes, &mut { vars });

    let mut kept = (0..).map(Var);
    let numbers: Vec<_> =
        goes[..vars].iter().map(|goes| if *goes { None } else { kept.next() }).collect();
    kernel.renumber(&numbers);
}

struct Needs {
    /// For each variable, and then for each `if` in order, the nodes that it needs.
    needs: Graph,
    /// What effects need.
    roots: Vec<usize>,
    /// What annotations name.
    seeds: Vec<usize>,
}

/// The variables that a statement gives values to, if it does nothing else.
fn computed(action: &Action) -> Option<&[Var]> {
    match action {
        _ if action.is_array() => None,
        Action::Let { .. } | Action::Load { .. } => Some(action.declared()),
        Action::Set { var, .. } => Some(std::slice::from_ref(var)),
        _ => None,
    }
}

impl Needs {
    fn block(&mut self, block: &[Statement], mut guard: Option<usize>) {
        let outer = guard;
        for Statement { action, .. } in block {
            let read = action.reads().into_iter().filter_map(Operand::var);
            let mut nodes: Vec<usize> = read.chain(action.writes()).map(Var::index).collect();
            nodes.extend(outer);
            match (action, computed(action)) {
                (Action::Annotate(_), _) => self.seeds.append(&mut nodes),
                (Action::If { .. }, _) => {
                    let node = self.needs.add_node();
                    self.link(node, nodes);
                    guard = Some(node);
                    self.seeds.extend(guard.filter(|_| is_idle(action)));
                }
                (Action::Declare(vars), _) => {
                    vars.iter().for_each(|var| self.link(var.index(), outer));
                }
                (_, Some(vars)) => {
                    vars.iter().for_each(|var| self.link(var.index(), nodes.iter().copied()))
                }
                _ => {
                    guard = outer;
                    self.roots.append(&mut nodes);
                }
            }
            action.blocks().for_each(|inner| self.block(inner, guard));
        }
    }

    fn unneeded(mut self) -> Vec<bool> {
        let is_needed = self.needs.reached(self.roots);
        self.needs.make_undirected();
        self.needs.reached_through(self.seeds, |node| !is_needed[node])
    }

    fn link(&mut self, from: usize, to: impl IntoIterator<Item = usize>) {
        to.into_iter().for_each(|to| self.needs.link(from, to));
    }
}

/// `next_if` is the node of the next `if`.
fn sweep(block: &mut Block, goes: &[bool], next_if: &mut usize) {
    block.retain_mut(|Statement { action, .. }| {
        let stays = match action {
            Action::Annotate(_) => false,
            Action::If { .. } => !goes[std::mem::replace(next_if, *next_if + 1)],
            Action::Declare(vars) => {
                vars.retain(|var| !goes[var.index()]);
                !vars.is_empty()
            }
            _ => computed(action).is_none_or(|vars| !goes[vars[0].index()]),
        };
        action.blocks_mut().for_each(|inner| sweep(inner, goes, next_if));
        stays
    });
}
