//! Making a kernel what it would have been without its annotations, down to its variables' numbers.
//!
//! Variables and `if`s are the nodes of a graph. What an effect needs is kept. Of the rest, whatever
//! is joined to an annotation goes. So does an empty `if`, which may be all that one left behind.

use std::borrow::Cow;

use super::{Annotation, Intrinsic, flood};
use crate::ir::walk;
use crate::ops::Rule;
use crate::{Action, Block, Kernel, Operand, Statement, Var};

fn is_idle(action: &Action) -> bool {
    match action {
        Action::If { then, otherwise, .. } => then.is_empty() && otherwise.is_empty(),
        _ => matches!(action, Action::Annotate(_)),
    }
}

pub(super) fn kernel(kernel: &Kernel) -> Cow<'_, Kernel> {
    if !kernel.has(is_idle) {
        return Cow::Borrowed(kernel);
    }
    let (mut kernel, vars) = (kernel.clone(), kernel.types.len());
    let mut graph = Graph { needs: vec![Vec::new(); vars], roots: Vec::new(), seeds: Vec::new() };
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

    let count =
        |next: &mut u32, goes: &bool| Some(Var(std::mem::replace(next, *next + u32::from(!goes))));
    let numbers: Vec<Var> = goes[..vars].iter().scan(0, count).collect();
    rename(&mut kernel.body, &|var| numbers[var.index()]);
    kernel.params.iter_mut().for_each(|param| *param = numbers[param.index()]);
    kernel.types =
        kernel.types.iter().zip(&goes).filter(|(_, goes)| !**goes).map(|(ty, _)| *ty).collect();
    Cow::Owned(kernel)
}

struct Graph {
    /// For each variable, and then for each `if` in order, the nodes that it needs.
    needs: Vec<Vec<usize>>,
    roots: Vec<usize>,
    seeds: Vec<usize>,
}

/// The variables that a statement gives values to, if it does nothing else.
fn computed(action: &Action) -> Option<&[Var]> {
    match action {
        Action::Let { op, .. } if matches!(op.rule(), Rule::Array(_)) => None,
        Action::Let { .. } | Action::Load { .. } => Some(action.declared()),
        Action::Set { var, .. } => Some(std::slice::from_ref(var)),
        _ => None,
    }
}

impl Graph {
    fn block(&mut self, block: &[Statement], mut guard: Option<usize>) {
        let outer = guard;
        for Statement { action, .. } in block {
            let read = action.reads().into_iter().filter_map(Operand::var);
            let mut nodes: Vec<usize> = read.chain(action.writes()).map(Var::index).collect();
            nodes.extend(outer);
            match (action, computed(action)) {
                (Action::Annotate(_), _) => self.seeds.append(&mut nodes),
                (Action::If { .. }, _) => {
                    guard = Some(self.needs.len());
                    self.needs.push(nodes);
                    self.seeds.extend(guard.filter(|_| is_idle(action)));
                }
                (Action::Declare(vars), _) => {
                    vars.iter().for_each(|var| self.needs[var.index()].extend(outer));
                }
                (_, Some(vars)) => {
                    vars.iter().for_each(|var| self.needs[var.index()].extend(&nodes))
                }
                _ => {
                    guard = outer;
                    self.roots.append(&mut nodes);
                }
            }
            action.blocks().for_each(|inner| self.block(inner, guard));
        }
    }

    fn unneeded(self) -> Vec<bool> {
        let is_needed = flood(&self.needs, self.roots, &|_| true);
        let mut joined = self.needs.clone();
        for (node, needs) in self.needs.iter().enumerate() {
            needs.iter().for_each(|needed| joined[*needed].push(node));
        }
        flood(&joined, self.seeds, &|node| !is_needed[node])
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

fn rename(block: &mut Block, new: &dyn Fn(Var) -> Var) {
    use std::slice::from_mut as one;
    for Statement { action, .. } in block {
        let (vars, pointer, operands): (&mut [Var], Option<&mut Var>, &mut [Operand]) = match action
        {
            Action::Declare(vars) => (vars, None, &mut []),
            Action::Let { var, operands, .. } => (one(var), None, operands),
            Action::Set { var, value } => (one(var), None, one(value)),
            Action::Load { vars, pointer } => (vars, Some(pointer), &mut []),
            Action::Store { pointer, values } => (&mut [], Some(pointer), values),
            Action::If { condition, .. } | Action::Assert { condition, .. } => {
                (&mut [], None, one(condition))
            }
            Action::Print { values, .. } => (&mut [], None, values),
            Action::Annotate(Annotation { result, operands, .. }) => {
                (result.as_mut_slice(), None, operands)
            }
            Action::For { var, start, end, .. } => {
                *start = start.var().map_or(*start, |var| new(var).into());
                (one(var), None, one(end))
            }
            Action::Ptx(instruction) => {
                instruction.replace_registers(|register, _| register.var = new(register.var));
                continue;
            }
            Action::Loop { .. }
            | Action::Scope(_)
            | Action::Break
            | Action::Continue
            | Action::Return
            | Action::Assembly(_) => (&mut [], None, &mut []),
        };
        vars.iter_mut().chain(pointer).for_each(|var| *var = new(*var));
        for operand in operands {
            *operand = operand.var().map_or(*operand, |var| new(var).into());
        }
        action.blocks_mut().for_each(|inner| rename(inner, new));
    }
}
