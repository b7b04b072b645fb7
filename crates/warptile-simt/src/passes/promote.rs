//! Replaces a thread's array with a variable for each element, if all its indices are constant.
//!
//! Any other array of a thread stays in local memory.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::rewrite;
use super::stable::Stable;
use crate::ir::walk;
use crate::layout::Layout;
use crate::{Action, Kernel, Op, Operand, Statement, Var};

/// For each pointer that is known to be into an array, the array and the element's index.
type Pointers = FxHashMap<Var, (Var, i128)>;

/// The pointer of a load or a store, and how many elements it moves.
fn access(action: &Action) -> Option<(Var, usize)> {
    match action {
        Action::Load { pointer, vars } => Some((*pointer, vars.len())),
        Action::Store { pointer, values } => Some((*pointer, values.len())),
        _ => None,
    }
}

pub(super) fn run(kernel: &mut Kernel) {
    if !kernel.has(|action| matches!(action, Action::Let { op: Op::Registers, .. })) {
        return;
    }
    let pointers = promotable(kernel);
    let mut elements = BTreeMap::new();
    let mut types = kernel.types.clone();
    walk(&kernel.body, &mut |statement| {
        let Some((pointer, count)) = access(&statement.action) else { return };
        let Some((array, first)) = pointers.get(&pointer).copied() else { return };
        let element = types[array.index()].pointer().expect("an array is a pointer").1;
        for index in (first..).take(count) {
            elements.entry((array, index)).or_insert_with(|| {
                types.push(element.into());
                Var(types.len() as u32 - 1)
            });
        }
    });
    kernel.types = types;
    let from = |pointer: Var| {
        let (array, first) = pointers[&pointer];
        elements.range((array, first)..(array, i128::MAX)).map(|(_, var)| *var)
    };
    let is_promoted = |_: &Kernel, action: &Action| match action {
        Action::Let { var, .. } => pointers.contains_key(var),
        _ => access(action).is_some_and(|(pointer, _)| pointers.contains_key(&pointer)),
    };
    rewrite(kernel, is_promoted, |ir, action| match action {
        Action::Let { var, op: Op::Registers, .. } => ir.push(Action::Declare(from(var).collect())),
        Action::Load { vars, pointer } => {
            vars.into_iter().zip(from(pointer)).for_each(|(var, element)| ir.define(var, element));
        }
        Action::Store { pointer, values } => {
            from(pointer).zip(values).for_each(|(element, value)| ir.set(element, value));
        }
        _ => {}
    });
}

/// The pointers into those arrays whose addresses are used only to reach known elements.
fn promotable(kernel: &Kernel) -> Pointers {
    let (stable, layout) = (Stable::of(kernel), Layout::of(kernel));
    let (mut pointers, mut escaped) = (Pointers::default(), FxHashSet::default());
    walk(&kernel.body, &mut |Statement { action, .. }| {
        let known = |operand: Operand| pointers.get(&operand.var()?).copied();
        let derived = match action {
            Action::Let { var, op: Op::Registers, .. } => Some((*var, 0)),
            Action::Let { var, op: Op::Copy | Op::Aligned, operands } if stable.has(*var) => {
                known(operands[0])
            }
            Action::Let { var, op: Op::Offset, operands } if stable.has(*var) => known(operands[0])
                .zip(operands[1].integer())
                .map(|((array, at), by)| (array, at + by)),
            _ => None,
        };
        if let Some(element) = derived {
            pointers.insert(action.declared()[0], element);
            return;
        }
        let is_inside = |(array, first): (Var, i128)| {
            let end = access(action).map(|(_, count)| first + count as i128);
            first >= 0 && end.is_some_and(|end| end <= layout.array(array).length.into())
        };
        action.for_each_read(|operand| {
            escaped.extend(known(operand).filter(|at| !is_inside(*at)).map(|(array, _)| array));
        });
    });
    pointers.retain(|_, (array, _)| !escaped.contains(array));
    pointers
}
