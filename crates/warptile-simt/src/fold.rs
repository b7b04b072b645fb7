//! Working out operations on integer constants.

use crate::{Op, Operand, Scalar, Type};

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
            Op::Add => a + b()?,
            Op::Sub => a - b()?,
            Op::Mul => a.wrapping_mul(b()?),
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
}
