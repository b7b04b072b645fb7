//! The results of operations whose operands settle them.

use crate::{Kernel, Op, Operand, Scalar, Type};

impl Op {
    /// Its result, if its operands settle it. They are not checked.
    pub(crate) fn fold(self, ty: Type, operands: &[Operand]) -> Option<Operand> {
        if let (Op::Select, [Operand::Const(Scalar::Bool, holds), if_true, if_false]) =
            (self, operands)
        {
            // A variable could be assigned before the result is read.
            return Some(*if *holds == 1 { if_true } else { if_false })
                .filter(|o| o.var().is_none());
        }
        if let (Op::Copy | Op::Bitcast, Type::Scalar(to), [Operand::Const(from, bits)]) =
            (self, ty, operands)
            && from.bits() == to.bits()
        {
            return to.layout()?.holds(*bits).then_some(Operand::Const(to, *bits));
        }
        let ty = ty.scalar().filter(|ty| ty.is_integer() || *ty == Scalar::Bool)?;
        let whole = |place: usize| match *operands.get(place)? {
            Operand::Const(Scalar::Bool, bit) => Some(bit.into()),
            operand => operand.integer(),
        };
        let (a, b) = (whole(0)?, || whole(1));
        let amount = || u32::try_from(b()?).ok().filter(|amount| *amount < ty.bits());
        let value = match self {
            Op::Convert if ty == Scalar::Bool => (a != 0).into(),
            Op::Copy | Op::Convert | Op::Bitcast | Op::Aligned => a,
            Op::Neg => -a,
            Op::Abs => a.abs(),
            Op::Not => !a,
            Op::Add => a + b()?,
            Op::Sub => a - b()?,
            Op::Mul => a.wrapping_mul(b()?),
            Op::MulHigh => a.wrapping_mul(b()?) >> ty.bits(),
            Op::Div => a.checked_div(b()?)?,
            Op::Rem => a.checked_rem(b()?)?,
            Op::Min => a.min(b()?),
            Op::Max => a.max(b()?),
            Op::And => a & b()?,
            Op::Or => a | b()?,
            Op::Xor => a ^ b()?,
            Op::Shl => a << amount()?,
            Op::Shr => a >> amount()?,
            Op::Eq => (a == b()?).into(),
            Op::Ne => (a != b()?).into(),
            Op::Lt => (a < b()?).into(),
            Op::Le => (a <= b()?).into(),
            Op::Gt => (a > b()?).into(),
            Op::Ge => (a >= b()?).into(),
            _ => return None,
        };
        Some(Operand::Const(ty, ty.wrap(value)))
    }

    /// The operand that its result always equals, as `x` does `x + 0`.
    pub(crate) fn identity(
        self,
        kernel: &Kernel,
        ty: Type,
        operands: &[Operand],
    ) -> Option<Operand> {
        let whole = |operand: &Operand| match *operand {
            Operand::Const(Scalar::Bool, bit) => Some(bit.into()),
            _ => operand.integer(),
        };
        let is_bool = ty == Scalar::Bool.into();
        let (lhs, rhs) = match (self, operands) {
            (Op::Copy | Op::Aligned, [value, ..]) => return Some(*value),
            (Op::Convert | Op::Bitcast, [value]) => {
                return (kernel.type_of(*value) == ty).then_some(*value);
            }
            (Op::Select, [condition, if_true, if_false]) => {
                return Some(if whole(condition)? == 1 { *if_true } else { *if_false });
            }
            (_, [lhs, rhs]) => (*lhs, *rhs),
            _ => return None,
        };
        match (self, whole(&lhs), whole(&rhs)) {
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr | Op::Offset, _, Some(0))
            | (Op::Mul | Op::Div, _, Some(1))
            | (Op::Mul | Op::And, Some(0), _) => Some(lhs),
            (Op::Add | Op::Or | Op::Xor, Some(0), _)
            | (Op::Mul, Some(1), _)
            | (Op::Mul | Op::And, _, Some(0)) => Some(rhs),
            (Op::And, _, Some(1)) | (Op::Or, Some(1), _) if is_bool => Some(lhs),
            (Op::And, Some(1), _) | (Op::Or, _, Some(1)) if is_bool => Some(rhs),
            _ => None,
        }
    }
}
