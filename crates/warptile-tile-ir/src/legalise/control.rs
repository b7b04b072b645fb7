//! Rules for loops and branches.

use super::rewriter::Rewriter;
use crate::ScalarType::{I32, I64};
use crate::Signedness::{Signed, Unsigned};
use crate::{Block, Comparison, Inst, Op, Overflow, Rounding, Signedness, Type, Value};

/// A start or a step up to this size leaves room for any number of stages in 32 bits.
const SMALL: u64 = 1 << 24;

pub fn signedness(is_unsigned: bool) -> Signedness {
    if is_unsigned { Unsigned } else { Signed }
}

/// To pipeline a `for`, tileiras adds its stages to the start and takes them from the end, and lets
/// both wrap. 13.2 also cannot schedule a counter of under 32 bits. So every counter is made signed
/// and wide, starts near 0, and ends no lower than it starts.
pub fn short_unsigned_loop(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::For { unsigned, lower, upper, step, body, .. } = &mut inst.op else { return None };
    let ty = rewriter.element(*lower)?;
    let is_small = |value| rewriter.integer(value).is_some_and(|it| it.unsigned_abs() <= SMALL);
    let [starts_natural, ends_natural] = [*lower, *upper].map(|it| rewriter.facts(it).is_natural);
    let is_signed = !*unsigned || starts_natural && ends_natural;
    let signedness = signedness(std::mem::take(unsigned));
    if ty.bits() >= 32 && is_signed && is_small(*lower) && is_small(*step) {
        if !ends_natural {
            *upper = rewriter.emit_like(Op::MaxI { signedness, lhs: *upper, rhs: *lower }, *upper);
        }
        return Some(());
    }

    // The distance between the ends fits an i32 if both lie in one half of their type's range.
    let spans_half = if signedness == Signed { starts_natural } else { ends_natural };
    let count_type = if ty.bits() < 32 || ty.bits() == 32 && spans_half { I32 } else { I64 };
    let passes = count_passes(rewriter, signedness, [*lower, *upper, *step]);
    let count = rewriter.value(Type::scalar(count_type));
    let counter = std::mem::replace(&mut body.args[0], count);
    let (prologue, ()) = rewriter.collect(|rewriter| {
        let (lhs, overflow) = (rewriter.resize(count, Signed, ty), Overflow::None);
        let rhs = rewriter.emit_like(Op::MulI { overflow, lhs, rhs: *step }, lhs);
        rewriter.define(counter.into(), Op::AddI { overflow, lhs: *lower, rhs });
    });
    body.ops.splice(..0, prologue);
    *upper = rewriter.resize(passes, Unsigned, count_type);
    [*lower, *step] = [0, 1].map(|bits| rewriter.constant_like(*upper, bits));
    Some(())
}

/// How many passes a loop makes, as an i64 that is not negative.
pub fn count_passes(
    rewriter: &mut Rewriter<'_>,
    signedness: Signedness,
    [lower, upper, step]: [Value; 3],
) -> Value {
    let is_empty = rewriter.compare(Comparison::GreaterThanOrEqual, signedness, [lower, upper]);
    // The distance between any two integers fits a u64.
    let [lower, upper, rhs] = [lower, upper, step].map(|it| rewriter.resize(it, signedness, I64));
    let overflow = Overflow::None;
    let mut passes = rewriter.emit_like(Op::SubI { overflow, lhs: upper, rhs: lower }, upper);
    if rewriter.integer(step) != Some(1) {
        let (signedness, rounding) = (Unsigned, Rounding::PositiveInf);
        passes = rewriter.emit_like(Op::DivI { signedness, rounding, lhs: passes, rhs }, upper);
    }
    // No loop lives to see 2^62 passes, so a longer one may as well be that long.
    let [zero, most] = [0, 1 << 62].map(|bits| rewriter.constant_like(passes, bits));
    let passes =
        rewriter.emit_like(Op::MinI { signedness: Unsigned, lhs: passes, rhs: most }, most);
    rewriter.emit_like(Op::Select { condition: is_empty, if_true: zero, if_false: passes }, zero)
}

/// tileiras 13.3 cannot compile an `if` in a reduction or a scan. Nothing there has effects, so both
/// arms run, and a `select` picks each result.
pub fn branch_in_a_fold(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::If { condition, then_block, else_block } = &mut inst.op else { return None };
    let is_scalar = |value| rewriter.ty(value).as_tile().is_some_and(|tile| tile.shape.is_empty());
    if !rewriter.is_in_fold || !inst.results.iter().all(is_scalar) {
        return None;
    }
    let sides = [speculated(rewriter, then_block)?, speculated(rewriter, else_block)?];
    for arm in [then_block, else_block] {
        arm.ops.pop();
        rewriter.splice(arm.ops.drain(..));
    }
    for (nth, result) in inst.results.iter().enumerate() {
        let (if_true, if_false) = (sides[0][nth], sides[1][nth]);
        rewriter.define(result.into(), Op::Select { condition: *condition, if_true, if_false });
    }
    rewriter.remove();
    Some(())
}

/// What `arm` yields, if it may run when it is not chosen. A division could then be undefined.
fn speculated(rewriter: &Rewriter<'_>, arm: &Block) -> Option<Box<[Value]>> {
    let (mut constants, mut may_trap) = (Vec::new(), false);
    arm.walk(&mut |inst| match inst.op {
        Op::Constant { .. } => constants.push(inst.results.at(0)),
        Op::DivI { rhs, .. } | Op::RemI { rhs, .. } => {
            may_trap |= rewriter.facts(rhs).constant.is_none() && !constants.contains(&rhs);
        }
        _ => {}
    });
    match &arm.ops.last()?.op {
        Op::Yield { values } if !may_trap => Some(values.clone()),
        _ => None,
    }
}

/// Tile IR has no timer, so an annotation goes, and a range's token is zero.
pub fn annotation(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::Annotate { .. } = inst.op else { return None };
    match inst.results.iter().next() {
        Some(_) => inst.op = Op::Constant { elements: [0].into() },
        None => rewriter.remove(),
    }
    Some(())
}
