//! Operations that give one value.

use super::{Known, Writer, emit, literal, raw};
use crate::ops::{Origin, Rule};
use crate::{Op, Operand, Scalar, Space, Type, Var};

impl Writer<'_> {
    /// Gives `var` a constant value. Instructions still name its register.
    pub(super) fn settle(&mut self, var: Var, constant: Operand) {
        if let Operand::Const(ty, bits) = constant {
            self.copy(ty, &var, &literal(ty, bits));
            if !self.assigned[var.index()] {
                self.known[var.index()] = Known::Const(constant);
            }
        }
    }

    pub(super) fn define(&mut self, var: Var, op: Op, operands: &[Operand]) {
        let ty = self.kernel.type_of(var);
        let operands: Vec<Operand> =
            operands.iter().map(|operand| self.settled(*operand)).collect();
        self.known[var.index()] = Known::Nothing;
        if let Some(constant) = op.fold(ty, &operands) {
            return self.settle(var, constant);
        }
        if let Some(element) = self.element(var, op, &operands) {
            self.known[var.index()] = element;
            return;
        }
        let from = operands.first().map_or(ty, |first| self.kernel.type_of(*first));
        match (op.rule(), from, ty) {
            (Rule::Array(_), ..) => self.allocate(var),
            (Rule::Offset, ..) => self.offset(var, operands[0], operands[1]),
            (Rule::Convert, Type::Pointer(from, _), Type::Pointer(to, _)) => {
                self.change_space(var, operands[0], from, to);
            }
            (Rule::Id(id), ..) => match id.origin() {
                Origin::Register(name, _) => emit!(self, "mov.u32 {var}, {name}"),
                _ => unreachable!("simplifying leaves no other id"),
            },
            _ => self.compute(var, op, from.carrier(), &operands),
        }
    }

    fn compute(&mut self, var: Var, op: Op, from: Scalar, operands: &[Operand]) {
        let to = self.kernel.type_of(var).carrier();
        let (name, source, is_float) = (op.name(), from.typed(), !from.is_integer());
        let mut values: Vec<String> = operands.iter().map(|operand| self.value(*operand)).collect();
        let opcode = match op {
            Op::Copy | Op::Aligned => return self.copy(to, &var, &values[0]),
            Op::Bitcast | Op::Convert
                if op == Op::Bitcast
                    || from == to
                    || !is_float && to.is_integer() && to.bits() == from.bits() =>
            {
                let value = if is_float == to.is_integer() {
                    self.held(operands[0])
                } else {
                    values.remove(0)
                };
                return self.copy(if from == to { to } else { to.unsigned() }, &var, &value);
            }
            Op::Convert => {
                values[0] = self.held(operands[0]);
                let rounding = match (is_float, to.is_integer()) {
                    (true, true) => ".rzi",
                    (false, true) => "",
                    (true, false) if to.bits() > from.bits() => "",
                    (_, false) => ".rn",
                };
                format!("cvt{rounding}.{}.{source}", to.typed())
            }
            Op::Div | Op::Rem if let Some(divisor @ (..=-2 | 2..)) = operands[1].integer() => {
                return self.divide(&var.to_string(), op, to, &values[0], divisor);
            }
            Op::Floor => format!("cvt.rmi.{source}.{source}"),
            Op::Ceil => format!("cvt.rpi.{source}.{source}"),
            Op::MulAdd => format!("fma.rn.{source}"),
            Op::Sqrt | Op::Div if is_float => format!("{name}.rn.{source}"),
            Op::Mul if !is_float => format!("mul.lo.{source}"),
            Op::Not | Op::And | Op::Or | Op::Xor => format!("{name}.{}", raw(from)),
            Op::Shl | Op::Shr => {
                if from.bits() > 32 && operands[1].var().is_some() {
                    let amount = self.temporary(Scalar::U32.register());
                    emit!(self, "cvt.u32.u64 {amount}, {}", values[1]);
                    values[1] = amount;
                }
                if op == Op::Shl { format!("shl.{}", raw(from)) } else { format!("shr.{source}") }
            }
            Op::Ne if is_float => format!("setp.neu.{source}"),
            _ if op.rule() == Rule::Compare => format!("setp.{name}.{source}"),
            Op::Select => {
                values[0] = self.held(operands[0]);
                values.rotate_left(1);
                format!("selp.{}", raw(to))
            }
            _ => format!("{name}.{source}"),
        };
        emit!(self, "{opcode} {var}, {}", values.join(", "));
    }

    fn change_space(&mut self, var: Var, pointer: Operand, from: Space, to: Space) {
        let pointer = self.value(pointer);
        match (from, to) {
            (Space::Shared, _) => {
                emit!(self, "cvt.u64.u32 {var}, {pointer}");
                emit!(self, "cvta.shared.u64 {var}, {var}");
            }
            (_, Space::Shared) => {
                let wide = self.temporary(Scalar::U64.register());
                emit!(self, "cvta.to.shared.u64 {wide}, {pointer}");
                emit!(self, "cvt.u32.u64 {var}, {wide}");
            }
            (_, Space::Generic) => emit!(self, "cvta.{from}.u64 {var}, {pointer}"),
            _ => emit!(self, "cvta.to.{to}.u64 {var}, {pointer}"),
        }
    }
}
