//! Rules for `alloca`.

use super::control::{count_passes, signedness};
use super::rewriter::Rewriter;
use crate::{
    Block, Comparison, ElementType, Inst, Op, Overflow, ScalarType, Signedness, Type, Value,
};

/// The pipeliner frees an alloca in a `for` before its last use. It leaves a `loop` alone.
pub fn alloca_in_a_for(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::For { unsigned, lower, upper, step, ref initial, ref mut body } = inst.op else {
        return None;
    };
    let mut has_alloca = false;
    body.walk(&mut |inst| has_alloca |= matches!(inst.op, Op::Alloca { .. }));
    if !has_alloca {
        return None;
    }
    // The loop carries the passes that are left, and the counter, ahead of the other values.
    let passes = count_passes(rewriter, signedness(unsigned), [lower, upper, step]);
    let (left, counter) = (rewriter.value(Type::scalar(ScalarType::I64)), body.args[0]);
    let (prologue, next) = rewriter.collect(|rewriter| {
        let [zero, one] = [0, 1].map(|bits| rewriter.constant_like(left, bits));
        let condition = rewriter.compare(Comparison::Equal, Signedness::Signed, [left, zero]);
        let then_block = rewriter.region(|_| Op::Break { values: body.args[1..].into() });
        let else_block = rewriter.region(|_| Op::Yield { values: [].into() });
        rewriter.push(Op::If { condition, then_block, else_block }, []);
        let fewer = Op::SubI { overflow: Overflow::None, lhs: left, rhs: one };
        [rewriter.emit_like(fewer, left), rewriter.add(counter, step)]
    });
    let mut body = std::mem::take(body);
    carry(&mut body, &next);
    body.args.insert(0, left);
    body.ops.splice(..0, prologue);
    inst.op = Op::Loop { initial: [&[passes, lower], &initial[..]].concat().into(), body };
    Some(())
}

/// Puts `first` ahead of the values of each `continue` of the loop whose body is `block`.
fn carry(block: &mut Block, first: &[Value]) {
    for inst in &mut block.ops {
        match &mut inst.op {
            Op::Continue { values } => *values = [first, values].concat().into(),
            op @ Op::If { .. } => op.for_each_region_mut(&mut |arm| carry(arm, first)),
            _ => {}
        }
    }
}

/// An alloca of tf32 gets two bytes for each element, so it asks for twice as many.
pub fn tf32_alloca(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::Alloca { count, .. } = &mut inst.op else { return None };
    let ElementType::Pointer(pointer) = rewriter.ty(inst.results.at(0)).as_tile()?.element else {
        return None;
    };
    (pointer.pointee == ScalarType::TF32).then(|| *count = count.saturating_mul(2))
}
