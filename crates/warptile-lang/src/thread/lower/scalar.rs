//! Tile IR's operations on single values.

use warptile_simt::{Action, Op as Simt, Operand, Scalar, Type};
use warptile_tile_ir::{Comparison, Inst, Op, Predicate, Rounding, Signedness, Value};

use super::{Lowered, Lowering, tile_level};

const NEAREST: Rounding = Rounding::NearestEven;

fn comparing(comparison: Comparison) -> Simt {
    match comparison {
        Comparison::Equal => Simt::Eq,
        Comparison::NotEqual => Simt::Ne,
        Comparison::LessThan => Simt::Lt,
        Comparison::LessThanOrEqual => Simt::Le,
        Comparison::GreaterThan => Simt::Gt,
        _ => Simt::Ge,
    }
}

impl Lowering<'_> {
    /// The type of `value`, read as signed or not.
    pub(super) fn with_sign(&self, value: Value, signed: bool) -> Scalar {
        let tile = self.recorded.ty(self.recorded.type_of(value)).as_tile();
        tile.and_then(|tile| Scalar::of(tile.scalar()?, signed)).unwrap_or(Scalar::U8)
    }

    /// For an operation that is the same either way, the sign that a variable among `values` has.
    fn either_sign(&self, values: &[Value]) -> Type {
        let var = values.iter().find_map(|value| self.get(*value).ok()?.var());
        var.map_or_else(|| self.plain_type(values[0]), |var| self.ir.type_of(var))
    }

    pub(super) fn scalar(&mut self, inst: &Inst) -> Lowered<()> {
        let name = inst.op.info().name;
        let mut values = Vec::new();
        inst.op.for_each_operand(&mut |operand: Value| values.push(operand));
        if let Op::Assert { message, condition } = &inst.op {
            // The message was escaped as a format, which at this level it is not.
            let (condition, message) = (self.get(*condition)?, message.replace("%%", "%"));
            if condition != true.into() {
                self.ir.push(Action::Assert { condition, message });
            }
            return Ok(());
        }
        let Some(result) = inst
            .results
            .iter()
            .next()
            .filter(|_| inst.op.info().effect == warptile_tile_ir::Effect::Pure)
        else {
            return tile_level(format!("Tile IR's `{name}`"));
        };
        // Tokens and views mean nothing here, and whatever uses one is refused.
        let Some(tile) = self.recorded.ty(self.recorded.type_of(result)).as_tile() else {
            return Ok(());
        };
        if !tile.shape.is_empty() {
            // Only the first tile of a computation is worth a refusal.
            values
                .iter()
                .filter(|value| !self.is_token(**value))
                .try_for_each(|value| self.get(*value).map(drop))?;
            return tile_level(format!("a tile of shape {:?}", tile.shape));
        }

        let sign = |signedness: &Signedness| Some(*signedness == Signedness::Signed);
        let (op, signed) = match &inst.op {
            Op::Constant { elements } => {
                self.bind(result, Operand::Const(self.with_sign(result, true), elements[0]));
                return Ok(());
            }
            Op::Assume { predicate, source } => return self.assume(result, predicate, *source),
            Op::DivI { signedness, rounding: Rounding::PositiveInf, lhs, rhs } => {
                let quotient = self.divide_up(
                    self.with_sign(result, *signedness == Signedness::Signed),
                    [*lhs, *rhs],
                )?;
                self.bind(result, quotient);
                return Ok(());
            }
            Op::AddF { flush_to_zero: false, rounding: NEAREST, .. } | Op::AddI { .. } => {
                (Simt::Add, None)
            }
            Op::SubF { flush_to_zero: false, rounding: NEAREST, .. } | Op::SubI { .. } => {
                (Simt::Sub, None)
            }
            Op::MulF { flush_to_zero: false, rounding: NEAREST, .. } | Op::MulI { .. } => {
                (Simt::Mul, None)
            }
            Op::DivF { flush_to_zero: false, rounding: NEAREST, .. } => (Simt::Div, None),
            Op::Fma { flush_to_zero: false, rounding: NEAREST, .. } => (Simt::MulAdd, None),
            Op::Sqrt { flush_to_zero: false, rounding: NEAREST, .. } => (Simt::Sqrt, None),
            Op::MinF { flush_to_zero: false, propagate_nan: false, .. } => (Simt::Min, None),
            Op::MaxF { flush_to_zero: false, propagate_nan: false, .. } => (Simt::Max, None),
            Op::NegF { .. } | Op::NegI { .. } => (Simt::Neg, Some(true)),
            Op::AbsF { .. } | Op::AbsI { .. } => (Simt::Abs, Some(true)),
            Op::Floor { .. } => (Simt::Floor, None),
            Op::Ceil { .. } => (Simt::Ceil, None),
            Op::DivI { signedness, rounding: Rounding::Zero, .. } => (Simt::Div, sign(signedness)),
            Op::RemI { signedness, .. } => (Simt::Rem, sign(signedness)),
            Op::MinI { signedness, .. } => (Simt::Min, sign(signedness)),
            Op::MaxI { signedness, .. } => (Simt::Max, sign(signedness)),
            Op::ShrI { signedness, .. } => (Simt::Shr, sign(signedness)),
            Op::ShlI { .. } => (Simt::Shl, None),
            Op::AndI { .. } => (Simt::And, None),
            Op::OrI { .. } => (Simt::Or, None),
            Op::XorI { .. } => (Simt::Xor, None),
            Op::CmpF { comparison, .. } => (comparing(*comparison), None),
            Op::CmpI { comparison, signedness, .. } => (comparing(*comparison), sign(signedness)),
            Op::Select { .. } => (Simt::Select, None),
            Op::Bitcast { .. } => (Simt::Bitcast, None),
            Op::TruncI { .. } | Op::FToF { rounding: NEAREST, .. } => (Simt::Convert, None),
            Op::ExtI { signedness, .. }
            | Op::IToF { signedness, rounding: NEAREST, .. }
            | Op::FToI {
                signedness,
                rounding: Rounding::NearestIntToZero,
                saturating: false,
                ..
            } => (Simt::Convert, sign(signedness)),
            _ => return tile_level(format!("Tile IR's `{name}`, as it is used here,")),
        };

        let (condition, values) = values.split_at(usize::from(op == Simt::Select));
        let from = signed.map_or_else(
            || self.either_sign(values),
            |signed| self.with_sign(values[0], signed).into(),
        );
        let to = match op {
            Simt::Convert => {
                let unknown = [values[0], result].into_iter().filter_map(|value| {
                    self.recorded.ty(self.recorded.type_of(value)).as_tile()?.scalar()
                });
                if let Some(element) =
                    unknown.into_iter().find(|element| Scalar::of(*element, true).is_none())
                {
                    return tile_level(format!("a cast to or from {element}"));
                }
                self.with_sign(result, signed.unwrap_or(from.carrier().is_signed())).into()
            }
            Simt::Bitcast => self.with_sign(result, false).into(),
            Simt::Eq | Simt::Ne | Simt::Lt | Simt::Le | Simt::Gt | Simt::Ge => Scalar::Bool.into(),
            _ => from,
        };
        let mut operands =
            condition.iter().map(|value| self.get(*value)).collect::<Lowered<Vec<_>>>()?;
        for value in values {
            operands.push(self.get_as(*value, from)?);
        }
        match self.ir.evaluate(to, op, &operands) {
            Operand::Var(var) => self.bind_owned(result, var),
            constant => self.bind(result, constant),
        }
        Ok(())
    }

    fn assume(&mut self, result: Value, predicate: &Predicate, source: Value) -> Lowered<()> {
        let mut operand = self.get(source)?;
        if let Predicate::DivBy(divisor) = predicate {
            operand = self
                .ir
                .binary(Simt::Aligned, operand, 1u64 << divisor.trailing_zeros().min(30))
                .into();
        }
        self.bind(result, operand);
        Ok(())
    }

    fn divide_up(&mut self, ty: Scalar, [lhs, rhs]: [Value; 2]) -> Lowered<Operand> {
        let (both, zero) = ([self.get_as(lhs, ty)?, self.get_as(rhs, ty)?], Operand::Const(ty, 0));
        let [quotient, rest] = [Simt::Div, Simt::Rem].map(|op| self.ir.evaluate(ty, op, &both));
        let mut was_lowered = self.ir.evaluate(Scalar::Bool, Simt::Ne, &[rest, zero]);
        if ty.is_signed() {
            let signs = self.ir.evaluate(ty, Simt::Xor, &[rest, both[1]]);
            let is_positive = self.ir.evaluate(Scalar::Bool, Simt::Ge, &[signs, zero]);
            was_lowered = self.ir.evaluate(Scalar::Bool, Simt::And, &[was_lowered, is_positive]);
        }
        let extra = self.ir.evaluate(ty, Simt::Select, &[was_lowered, Operand::Const(ty, 1), zero]);
        Ok(self.ir.evaluate(ty, Simt::Add, &[quotient, extra]))
    }
}
