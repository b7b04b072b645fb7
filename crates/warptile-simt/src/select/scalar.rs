//! Operations that give one value.

use warptile_ptx::{RegisterId, RegisterType, ResolvedOperand, Special};

use super::{Selector, raw};
use crate::ops::{Origin, Rule};
use crate::{Op, Operand, Scalar, Type, Var};

impl Selector<'_> {
    pub(super) fn define(&mut self, var: Var, op: Op, operands: &[Operand]) {
        let (ty, to) = (self.kernel.type_of(var), self.register(var));
        let from = operands.first().map_or(ty, |first| self.kernel.type_of(*first));
        match (op.rule(), from, ty) {
            (Rule::Array(_), ..) => self.array_address(var),
            (Rule::Offset, ..) => self.offset(var, operands[0], operands[1]),
            (Rule::Convert, Type::Pointer(from, _), Type::Pointer(space, _)) => {
                self.change_space(to, operands[0], from, space);
            }
            (Rule::Id(id), ..) => {
                let Origin::Register(name, _) = id.origin() else {
                    unreachable!("lowering leaves no other id");
                };
                let special = Special::named(name).expect("the table has each id's register");
                self.emit("mov.u32", [to.into(), special.into()]);
            }
            (Rule::Convert | Rule::Bitcast, ..) => {
                self.convert(to, op, [from.carrier(), ty.carrier()], operands[0]);
            }
            _ if matches!(op, Op::Copy | Op::Aligned) => {
                let value = self.value(operands[0]);
                self.copy(ty.carrier(), to, value);
            }
            _ => self.compute(to, op, [from.carrier(), ty.carrier()], operands),
        }
    }

    fn convert(&mut self, to: RegisterId, op: Op, [from, ty]: [Scalar; 2], operand: Operand) {
        // A constant would be read as one of the result's type.
        let value = self.held(operand).into();
        let are_integers = from.is_integer() && ty.is_integer();
        if op == Op::Bitcast || from == ty || are_integers && from.bits() == ty.bits() {
            return self.copy(if from == ty { ty } else { ty.unsigned() }, to, value);
        }
        let rounding = match (from.is_integer(), ty.is_integer()) {
            (false, true) => ".rzi",
            (true, true) => "",
            (false, false) if ty.bits() > from.bits() => "",
            (_, false) => ".rn",
        };
        self.emit(&format!("cvt{rounding}.{}.{}", ty.typed(), from.typed()), [to.into(), value]);
    }

    fn compute(&mut self, to: RegisterId, op: Op, [from, ty]: [Scalar; 2], operands: &[Operand]) {
        let (name, typed, is_float) = (op.name(), from.typed(), !from.is_integer());
        let mut all = vec![ResolvedOperand::from(to)];
        all.extend(operands.iter().map(|operand| self.value(*operand)));
        let opcode: &[&str] = match op {
            Op::Floor => &["cvt.rmi", typed, typed],
            Op::Ceil => &["cvt.rpi", typed, typed],
            Op::MulAdd => &["fma.rn", typed],
            Op::Sqrt | Op::Div if is_float => &[name, "rn", typed],
            Op::Mul if !is_float => &["mul.lo", typed],
            Op::MulHigh => &["mul.hi", typed],
            Op::Not | Op::And | Op::Or | Op::Xor => &[name, raw(from)],
            Op::Shl | Op::Shr => {
                // The amount is a `.u32` whatever is shifted.
                if from.bits() > 32 && operands[1].var().is_some() {
                    let amount = self.temporary(RegisterType::B32);
                    let wide = std::mem::replace(&mut all[2], amount.into());
                    self.emit("cvt.u32.u64", [amount.into(), wide]);
                }
                &[name, if op == Op::Shl { raw(from) } else { typed }]
            }
            Op::Ne if is_float => &["setp.neu", typed],
            _ if op.rule() == Rule::Compare => &["setp", name, typed],
            Op::Select => {
                all[1] = self.held(operands[0]).into();
                all[1..].rotate_left(1);
                &["selp", raw(ty)]
            }
            _ => &[name, typed],
        };
        self.ptx.instruction(None, &opcode.join("."), all);
    }
}
