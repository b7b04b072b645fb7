//! Unrolls the loops that ask for it, and those that are known to run once.
//!
//! Outer loops go first, and the copies are folded before the loops inside them are unrolled, since
//! an inner loop's bounds may have become constant. A loop that is left is marked `unroll(never)`, so
//! that ptxas does not unroll it further.

use std::mem;

use super::fold;
use super::rewrite::{Copier, with_builder};
use crate::ir::extent;
use crate::{
    Action, Block, Builder, Kernel, LoopKind, Op, Operand, Scalar, Statement, Unroll, Var,
};

pub(super) fn run(kernel: &mut Kernel) {
    while kernel.has(is_unrolled) {
        with_builder(kernel, |ir| {
            let body = mem::take(&mut ir.kernel.body);
            outermost(ir, body);
        });
        fold::run(kernel);
    }
}

fn is_unrolled(action: &Action) -> bool {
    match *action {
        Action::For { kind: LoopKind::Unrolled, .. }
        | Action::For { kind: LoopKind::Serial, unroll: Unroll::By(_), .. }
        | Action::Loop { unroll: Unroll::By(_), .. } => true,
        Action::For { kind: LoopKind::Serial, start, end, .. } => extent(start, end) == Some(1),
        _ => false,
    }
}

/// Appends `block`, with the outermost loops that ask for it unrolled.
fn outermost(ir: &mut Builder, block: Block) {
    for Statement { mut action, span } in block {
        ir.set_span(span);
        match action {
            Action::For { var, start, end, kind, unroll, body } if is_unrolled(&action) => {
                let factor = if let Unroll::By(factor) = unroll { factor.into() } else { 1 };
                let body = Body::new(body);
                match extent(start, end) {
                    Some(trips) if kind == LoopKind::Unrolled || trips <= factor => {
                        wholly(ir, var, start, trips, &body);
                    }
                    _ => partly(ir, var, [start, end], factor, body),
                }
            }
            Action::Loop { unroll: Unroll::By(factor), body } => {
                let body = Body::new(body);
                repeat(ir, |ir| (0..factor).for_each(|_| body.append(ir, Copier::default())));
            }
            _ => {
                for inner in action.blocks_mut() {
                    *inner = ir.block(|ir| outermost(ir, mem::take(inner)));
                }
                ir.push(action);
            }
        }
    }
}

fn wholly(ir: &mut Builder, var: Var, start: Operand, trips: u64, body: &Body) {
    let copies = ir.block(|ir| {
        (0..trips).for_each(|trip| body.append_at(ir, var, start, trip));
    });
    if body.breaks { run_once(ir, copies) } else { ir.kernel.body.extend(copies) }
}

fn partly(ir: &mut Builder, var: Var, [start, end]: [Operand; 2], factor: u64, body: Body) {
    let ty = ir.type_of(var).carrier();
    let serial = |start, end, body| Action::For {
        var,
        start,
        end,
        kind: LoopKind::Serial,
        unroll: Unroll::Never,
        body,
    };
    if factor == 1 {
        return ir.push(serial(start, end, body.statements));
    }
    let is_exact = extent(start, end).is_some_and(|trips| trips % factor == 0);
    // The bounds are read once, and the body may assign the variables that they came from.
    let [index, end] = [start, end].map(|bound| ir.compute(ty, Op::Copy, [bound]));
    let is_below = |ir: &mut Builder, limit: Operand| {
        Operand::from(ir.compute(Scalar::Bool, Op::Lt, [index.into(), limit]))
    };
    let advance = |ir: &mut Builder, by: u64| {
        let next = ir.binary(Op::Add, index, Operand::Const(ty, ty.wrap(by.into())));
        ir.set(index, next);
    };
    if body.breaks && !is_exact {
        // A `break` could not leave a second loop too, so each copy tests the bound.
        return repeat(ir, |ir| {
            for _ in 0..factor {
                let has_more = is_below(ir, end.into());
                ir.break_unless(has_more);
                body.append_at(ir, var, index.into(), 0);
                advance(ir, 1);
            }
        });
    }
    let groups_end = if is_exact { end.into() } else { last_whole(ir, start, end.into(), factor) };
    let condition = is_below(ir, groups_end);
    let then = ir.block(|ir| {
        repeat(ir, |ir| {
            (0..factor).for_each(|trip| body.append_at(ir, var, index.into(), trip));
            advance(ir, factor);
            let has_more = is_below(ir, groups_end);
            ir.break_unless(has_more);
        });
    });
    ir.push(Action::If { condition, then, otherwise: Block::new() });
    if !is_exact {
        ir.push(serial(index.into(), end.into(), body.statements));
    }
}

/// Where the last whole group of `factor` iterations from `start` ends.
fn last_whole(ir: &mut Builder, start: Operand, end: Operand, factor: u64) -> Operand {
    let ty = ir.type_of(start).carrier();
    let last = ir.arithmetic(Op::Max, end, start);
    let trips = ir.arithmetic(Op::Sub, last, start);
    let trips = ir.convert(trips, ty.unsigned());
    let left_over = ir.arithmetic(Op::Rem, trips, Operand::Const(ty.unsigned(), factor));
    let left_over = ir.convert(left_over, ty);
    ir.arithmetic(Op::Sub, end, left_over)
}

fn repeat(ir: &mut Builder, inside: impl FnOnce(&mut Builder)) {
    let body = ir.block(inside);
    ir.push(Action::Loop { unroll: Unroll::Never, body });
}

/// Appends a loop that runs once, which a `break` in `body` leaves early.
fn run_once(ir: &mut Builder, mut body: Block) {
    body.push(Statement { action: Action::Break, span: ir.span.clone() });
    ir.push(Action::Loop { unroll: Unroll::Auto, body });
}

/// A loop's body, and which jumps of that loop it has.
struct Body {
    statements: Block,
    breaks: bool,
    continues: bool,
}

impl Body {
    fn new(mut statements: Block) -> Body {
        let (mut breaks, mut continues) = (false, false);
        for_each_jump(&mut statements, &mut |jump| {
            breaks |= matches!(jump.action, Action::Break);
            continues |= matches!(jump.action, Action::Continue);
        });
        Body { statements, breaks, continues }
    }

    /// Appends a copy in which `var` is `base + offset`.
    fn append_at(&self, ir: &mut Builder, var: Var, base: Operand, offset: u64) {
        let ty = ir.type_of(var).carrier();
        let copier = Copier::defining(
            ir,
            var,
            Op::Add,
            vec![base, Operand::Const(ty, ty.wrap(offset.into()))],
        );
        self.append(ir, copier);
    }

    /// Appends a copy. Its `continue` goes to its own end, and its `break` leaves the loop around it.
    fn append(&self, ir: &mut Builder, mut copier: Copier) {
        let mut copy: Block = self.statements.iter().map(|one| copier.copy(ir, one)).collect();
        if !self.continues {
            return ir.push(Action::Scope(copy));
        }
        let goes_on = self.breaks.then(|| ir.compute(Scalar::Bool, Op::Copy, [true.into()]));
        for_each_jump(&mut copy, &mut |jump| {
            let was = mem::replace(&mut jump.action, Action::Break);
            if let (Action::Break, Some(var)) = (was, goes_on) {
                let note =
                    Statement { action: Action::Set { var, value: false.into() }, ..jump.clone() };
                jump.action = Action::Scope(vec![note, jump.clone()]);
            }
        });
        run_once(ir, copy);
        goes_on.into_iter().for_each(|goes_on| ir.break_unless(goes_on.into()));
    }
}

/// Calls `visit` on each `break` and `continue` that no loop inside `block` catches.
fn for_each_jump(block: &mut Block, visit: &mut impl FnMut(&mut Statement)) {
    for statement in block {
        match &mut statement.action {
            Action::Break | Action::Continue => visit(statement),
            Action::For { .. } | Action::Loop { .. } => {}
            other => other.blocks_mut().for_each(|inner| for_each_jump(inner, visit)),
        }
    }
}
