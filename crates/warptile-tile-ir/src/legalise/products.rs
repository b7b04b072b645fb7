//! Rules for matrix products.

use super::rewriter::Rewriter;
use crate::{Block, Inst, Op, Overflow, Predicate, Rounding, ScalarType, Signedness, Type, Value};

/// The longest K over which the products of any bytes sum to less than 2^31.
const SAFE_DEPTH: usize = 1 << 15;

/// The K of the tensor cores' tf32 instruction.
const TF32_DEPTH: usize = 8;

impl Rewriter<'_> {
    /// The most that an integer product can add to an element of its accumulator, or take from it.
    pub fn largest_sum(&self, product: &Op) -> Option<u64> {
        let Op::MmaI { lhs_signedness, rhs_signedness, lhs, .. } = product else { return None };
        let byte = |it: &Signedness| if *it == Signedness::Signed { 128 } else { 255 };
        Some(*self.shape(*lhs).last()? as u64 * byte(lhs_signedness) * byte(rhs_signedness))
    }
}

/// An integer product wraps, but tileiras has the tensor cores saturate, at some tile sizes. So one
/// that might overflow starts from zero, and is then added to its accumulator. The assembler must
/// not see a start of zero, or it would fold a later sum back into the product.
pub fn saturating_integer_product(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::MmaI { lhs_signedness, rhs_signedness, lhs, rhs, acc } = inst.op else { return None };
    let sum = rewriter.largest_sum(&inst.op)?;
    let product = |lhs, rhs, acc| Op::MmaI { lhs_signedness, rhs_signedness, lhs, rhs, acc };
    if rewriter.facts(acc).magnitude.is_some_and(|start| start.saturating_add(sum) < 1 << 31) {
        inst.op = product(lhs, rhs, hide_zero(rewriter, acc)?);
        return Some(());
    }
    let rank = rewriter.shape(lhs).len();
    if rewriter.shape(lhs)[rank - 1] > SAFE_DEPTH {
        let [first, second] = [0, 1].map(|half| {
            [(lhs, rank - 1), (rhs, rank - 2)].map(|(it, axis)| half_of(rewriter, it, axis, half))
        });
        let acc = rewriter.emit_like(product(first[0], first[1], acc), acc);
        rewriter.define(inst.results, product(second[0], second[1], acc));
        rewriter.remove();
        return Some(());
    }
    let zero = rewriter.constant_like(acc, 0);
    let rhs = rewriter.emit_like(product(lhs, rhs, zero), acc);
    inst.op = Op::AddI { overflow: Overflow::None, lhs: acc, rhs };
    Some(())
}

/// Hidden zeros in place of `acc`, if it is the constant zero.
fn hide_zero(rewriter: &mut Rewriter<'_>, acc: Value) -> Option<Value> {
    (rewriter.facts(acc).constant == Some(0)).then(|| {
        let hidden = rewriter.hidden_zeros(ScalarType::I32, acc);
        rewriter.facts[hidden.index()].magnitude = Some(0);
        hidden
    })
}

fn half_of(rewriter: &mut Rewriter<'_>, source: Value, axis: usize, half: u64) -> Value {
    let mut shape = rewriter.shape(source);
    shape[axis] /= 2;
    let indices = (0..shape.len()).map(|along| {
        let elements = [if along == axis { half } else { 0 }].into();
        rewriter.emit(Op::Constant { elements }, Type::scalar(ScalarType::I32))
    });
    let indices = indices.collect();
    rewriter.emit(Op::Extract { source, indices }, Type::tile(ScalarType::I8, shape))
}

/// Bounds the integer accumulators that a `for` carries, so that an ordinary GEMM keeps its sums
/// in the tensor cores. The loop must have constant bounds, or `assume` a bound on its counter.
pub fn bound_accumulators(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::For { lower, upper, initial, body, .. } = &mut inst.op else { return None };
    let products = body.ops.iter().filter(|inst| matches!(inst.op, Op::MmaI { .. }));
    let products: rustc_hash::FxHashMap<_, _> =
        products.map(|inst| (inst.results.at(0), &inst.op)).collect();
    if products.is_empty() {
        return None;
    }
    let assumed = body.ops.iter().filter_map(|inst| match inst.op {
        Op::Assume { predicate: Predicate::Bounded { upper, .. }, source } => {
            upper.filter(|_| source == body.args[0])
        }
        _ => None,
    });
    let last = assumed.chain(rewriter.integer(*upper).map(|end| end.saturating_sub(1))).min()?;
    let earlier_passes = u64::try_from(last.checked_sub(rewriter.integer(*lower)?)?).ok()?;
    for ((arg, start), mut next) in
        body.args[1..].iter().zip(initial.iter_mut()).zip(only_exit(body)?)
    {
        let mut per_pass = 0u64;
        while let Some(product @ Op::MmaI { acc, .. }) = products.get(next) {
            (per_pass, next) = (per_pass.saturating_add(rewriter.largest_sum(product)?), acc);
        }
        if let Some(magnitude) =
            rewriter.facts(*start).magnitude.filter(|_| next == arg && per_pass > 0)
        {
            let earlier = per_pass.saturating_mul(earlier_passes);
            rewriter.facts[arg.index()].magnitude = Some(magnitude.saturating_add(earlier));
            // A loop of one pass would be unrolled.
            *start = hide_zero(rewriter, *start).unwrap_or(*start);
        }
    }
    Some(())
}

/// What the body of a `for` hands to its next pass, if it has just one `continue`.
fn only_exit(body: &Block) -> Option<&[Value]> {
    let mut exits = 0;
    body.walk(&mut |inst| exits += usize::from(matches!(inst.op, Op::Continue { .. })));
    match &body.ops.last()?.op {
        Op::Continue { values } if exits == 1 => Some(values),
        _ => None,
    }
}

/// A product of tf32 that is thinner than the tensor cores' gives wrong sums, so it is taken in f32.
pub fn thin_tf32_product(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::MmaF { lhs, rhs, .. } = &mut inst.op else { return None };
    if rewriter.element(*lhs)? != ScalarType::TF32 || *rewriter.shape(*lhs).last()? >= TF32_DEPTH {
        return None;
    }
    for side in [lhs, rhs] {
        let widen = Op::FToF { rounding: Rounding::NearestEven, source: *side };
        *side = rewriter.emit_as(widen, *side, ScalarType::F32);
    }
    Some(())
}
