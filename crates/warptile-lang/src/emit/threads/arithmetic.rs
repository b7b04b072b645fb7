//! The thread-level operations for each elementwise one.

use warptile_simt::{Op, Operand, Scalar};
use warptile_tile_ir::{Comparison, Value};

use super::{ThreadEmitter, scalar_of};
use crate::element::Num;
use crate::emit::{Arithmetic, Binary, Unary};
use crate::error::KernelError;

impl ThreadEmitter {
    pub(super) fn arithmetic(
        &mut self,
        num: Num,
        operation: Arithmetic,
    ) -> Result<Value, KernelError> {
        let ty = scalar_of(num);
        let mut apply = |op, to, values: &[Value]| {
            let operands = Vec::from_iter(values.iter().map(|value| self.read(*value, ty)));
            self.ir.evaluate(to, op, &operands)
        };
        let result = match operation {
            Arithmetic::Unary(Unary::Abs, value) if ty.is_integer() => self.integer_abs(num, value),
            Arithmetic::Unary(op, value) => apply(unary(op), ty, &[value]),
            Arithmetic::Binary(op, values) => match binary(op) {
                Some(op) => apply(op, ty, &values),
                None => self.divide_up(ty, values),
            },
            Arithmetic::MulAdd(values) => apply(Op::MulAdd, ty, &values),
            Arithmetic::Compare(comparison, values) => {
                apply(compare(comparison), Scalar::Bool, &values)
            }
            Arithmetic::Convert(value, to) => self.convert(value, num, to)?,
            Arithmetic::Bitcast(value, to) => {
                return Ok(self.reinterpret(value, scalar_of(to).into()));
            }
        };
        Ok(self.define_result(result))
    }

    fn convert(&mut self, value: Value, from: Num, to: Num) -> Result<Operand, KernelError> {
        if let Some(num) = [from, to].iter().find(|num| Scalar::of(num.ty, num.signed).is_none()) {
            return Err(KernelError::TileLevelOnly {
                what: format!("a cast to or from {}", num.ty),
            });
        }
        let (mut operand, to) = (self.read(value, scalar_of(from)), scalar_of(to));
        // ptxas may leave stale bits above the narrow result of a float, and then compare them too.
        if from.ty.is_float() && to.is_integer() && to.bits() < 32 {
            operand =
                self.ir.convert(operand, if to.is_signed() { Scalar::I32 } else { Scalar::U32 });
        }
        Ok(self.ir.convert(operand, to))
    }

    /// ptxas takes an `abs` for never negative, and so converts the least integer's to a float as
    /// signed. `max(x, !x)` plus the sign bit is a spelling that no compiler turns into one.
    fn integer_abs(&mut self, num: Num, value: Value) -> Operand {
        let (ty, unsigned) = (scalar_of(num), scalar_of(Num { signed: false, ..num }));
        let (x, bits) = (self.read(value, ty), self.read(value, unsigned));
        let flipped = self.ir.evaluate(ty, Op::Xor, &[x, Operand::Const(ty, num.ty.mask())]);
        let greater = self.ir.evaluate(ty, Op::Max, &[x, flipped]);
        let top = Operand::Const(unsigned, (ty.bits() - 1).into());
        let sign = self.ir.evaluate(unsigned, Op::Shr, &[bits, top]);
        let sign = self.ir.evaluate(ty, Op::Bitcast, &[sign]);
        self.ir.evaluate(ty, Op::Add, &[greater, sign])
    }

    fn divide_up(&mut self, ty: Scalar, values: [Value; 2]) -> Operand {
        let (both, zero) = (values.map(|value| self.read(value, ty)), Operand::Const(ty, 0));
        let [quotient, rest] = [Op::Div, Op::Rem].map(|op| self.ir.evaluate(ty, op, &both));
        let mut was_rounded_down = self.ir.evaluate(Scalar::Bool, Op::Ne, &[rest, zero]);
        if ty.is_signed() {
            let signs = self.ir.evaluate(ty, Op::Xor, &[rest, both[1]]);
            let is_positive = self.ir.evaluate(Scalar::Bool, Op::Ge, &[signs, zero]);
            was_rounded_down =
                self.ir.evaluate(Scalar::Bool, Op::And, &[was_rounded_down, is_positive]);
        }
        let extra =
            self.ir.evaluate(ty, Op::Select, &[was_rounded_down, Operand::Const(ty, 1), zero]);
        self.ir.evaluate(ty, Op::Add, &[quotient, extra])
    }
}

fn unary(op: Unary) -> Op {
    match op {
        Unary::Neg => Op::Neg,
        Unary::Abs => Op::Abs,
        Unary::Floor => Op::Floor,
        Unary::Ceil => Op::Ceil,
        Unary::Sqrt => Op::Sqrt,
        Unary::Rsqrt => Op::Rsqrt,
        Unary::Exp => Op::Exp,
        Unary::Exp2 => Op::Exp2,
        Unary::Ln => Op::Ln,
        Unary::Log2 => Op::Log2,
        Unary::Sin => Op::Sin,
        Unary::Cos => Op::Cos,
        Unary::Tan => Op::Tan,
        Unary::Sinh => Op::Sinh,
        Unary::Cosh => Op::Cosh,
        Unary::Tanh => Op::Tanh,
    }
}

/// The IR has no division that rounds up.
fn binary(op: Binary) -> Option<Op> {
    Some(match op {
        Binary::Add => Op::Add,
        Binary::Sub => Op::Sub,
        Binary::Mul => Op::Mul,
        Binary::MulHigh => Op::MulHigh,
        Binary::Div => Op::Div,
        Binary::DivCeil => return None,
        Binary::Rem => Op::Rem,
        Binary::Min => Op::Min,
        Binary::Max => Op::Max,
        Binary::And => Op::And,
        Binary::Or => Op::Or,
        Binary::Xor => Op::Xor,
        Binary::Shl => Op::Shl,
        Binary::Shr => Op::Shr,
        Binary::Pow => Op::Pow,
        Binary::Atan2 => Op::Atan2,
    })
}

fn compare(comparison: Comparison) -> Op {
    match comparison {
        Comparison::Equal => Op::Eq,
        Comparison::NotEqual => Op::Ne,
        Comparison::LessThan => Op::Lt,
        Comparison::LessThanOrEqual => Op::Le,
        Comparison::GreaterThan => Op::Gt,
        _ => Op::Ge,
    }
}
