//! Rules for conversions to and from floats.

use super::facts::Provenance;
use super::rewriter::Rewriter;
use crate::ScalarType::{F32, F64, I1, I8, I16, I32, I64};
use crate::{Comparison, Inst, NanOrdering, Op, Overflow, Rounding, Signedness};

/// A saturating conversion to i1 does not clamp, so it becomes a comparison.
pub fn saturating_to_i1(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::FToI { saturating: true, signedness, mut source, .. } = inst.op else { return None };
    if rewriter.element(inst.results.at(0))? != I1 {
        return None;
    }
    if !matches!(rewriter.element(source)?, F32 | F64) {
        let widen = Op::FToF { rounding: Rounding::NearestEven, source };
        source = rewriter.emit_as(widen, source, F32);
    }
    let (comparison, limit) = match signedness {
        Signedness::Signed => (Comparison::LessThanOrEqual, -1.0),
        Signedness::Unsigned => (Comparison::GreaterThanOrEqual, 1.0),
    };
    let limit = rewriter.element(source)?.float_format()?.encode(limit);
    let rhs = rewriter.constant_like(source, limit);
    inst.op = Op::CmpF { comparison, ordering: NanOrdering::Ordered, lhs: source, rhs };
    Some(())
}

/// ptxas may convert a float into half of a register, and then compare the whole register. So a
/// narrow integer is reached through 32 bits.
pub fn stale_upper_half(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::FToI { saturating, signedness, .. } = inst.op else { return None };
    let result = inst.results.at(0);
    let to = rewriter.element(result).filter(|to| matches!(to, I8 | I16))?;
    let mut source = rewriter.emit_as(inst.op.clone(), result, I32);
    if saturating {
        let greatest = to.mask() >> u32::from(signedness == Signedness::Signed);
        let rhs = rewriter.constant_like(source, greatest);
        source = rewriter.emit_like(Op::MinI { signedness, lhs: source, rhs }, source);
        if signedness == Signedness::Signed {
            let rhs = rewriter.constant_like(source, !greatest & I32.mask());
            source = rewriter.emit_like(Op::MaxI { signedness, lhs: source, rhs }, source);
        }
    }
    inst.op = Op::TruncI { overflow: Overflow::None, source };
    Some(())
}

/// ptxas takes an absolute value for never negative, and so converts that of the least integer as
/// signed. Optimisers find absolute values in many spellings, so the source is hidden from them
/// unless it is too simple to be one.
pub fn unsigned_absolute_value(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::IToF { source, .. } = &mut inst.op else { return None };
    let ty = rewriter.element(*source).filter(|ty| ty.bits() >= 8)?;
    let is_folded = rewriter.element(inst.results.at(0))?.bits() <= 8;
    match rewriter.facts(*source).provenance {
        Provenance::Input => return None,
        // A constant that goes to a narrow float would meet `folded_conversion`.
        Provenance::Constant | Provenance::Adjusted if !is_folded => return None,
        _ => *source = rewriter.opaque(*source, ty),
    }
    Some(())
}

/// A constant that is too large for a float of 8 bits or fewer becomes infinite or NaN, where any
/// other value saturates. So a source that might be constant is hidden from the optimiser.
pub fn folded_conversion(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::FToF { source, .. } = &mut inst.op else { return None };
    let width = rewriter.element(*source)?.bytes();
    let ty = [I8, I16, I32, I64].into_iter().find(|ty| ty.bytes() == width)?;
    if rewriter.element(inst.results.at(0))?.bits() > 8
        || rewriter.element(*source)?.bits() != ty.bits()
        || rewriter.facts(*source).provenance == Provenance::Input
    {
        return None;
    }
    let bits = rewriter.emit_as(Op::Bitcast { source: *source }, *source, ty);
    let bits = rewriter.opaque(bits, ty);
    *source = rewriter.emit_like(Op::Bitcast { source: bits }, *source);
    Some(())
}
