//! Replaces division by a constant with a multiply and shifts. ptxas would run its general routine.
//!
//! The multipliers are those of Granlund and Montgomery's "Division by Invariant Integers using
//! Multiplication".

use super::rewrite::rewrite;
use crate::{Action, Builder, Kernel, Op, Operand, Scalar};

/// The divisor of a division or a remainder that this pass replaces.
fn divisor(action: &Action) -> Option<i128> {
    let Action::Let { op: Op::Div | Op::Rem, operands, .. } = action else { return None };
    let Operand::Const(ty, _) = operands[1] else { return None };
    operands[1].integer().filter(|divisor| divisor.abs() >= 2 && ty.bits() >= 32)
}

pub(super) fn run(kernel: &mut Kernel) {
    rewrite(
        kernel,
        |_, action| divisor(action).is_some(),
        |ir, action| {
            let (Some(divisor), Action::Let { var, op, operands }) = (divisor(&action), action)
            else {
                return;
            };
            let (ty, dividend, magnitude) =
                (ir.type_of(var).carrier(), operands[0], divisor.unsigned_abs());
            let constant = |value: i128| Operand::Const(ty, ty.wrap(value));
            let (op, operands) = if op == Op::Rem && !ty.is_signed() && magnitude.is_power_of_two()
            {
                (Op::And, vec![dividend, constant(divisor - 1)])
            } else {
                let quotient = quotient(ir, ty, dividend, magnitude);
                match op {
                    Op::Div => (if divisor < 0 { Op::Neg } else { Op::Copy }, vec![quotient]),
                    _ => (
                        Op::Add,
                        vec![ir.arithmetic(Op::Mul, quotient, constant(-divisor.abs())), dividend],
                    ),
                }
            };
            ir.push(Action::Let { var, op, operands });
        },
    );
}

/// `n / divisor`, rounded toward zero, for a divisor of at least 2.
fn quotient(ir: &mut Builder, ty: Scalar, n: Operand, divisor: u128) -> Operand {
    let (width, log) = (ty.bits(), (divisor - 1).ilog2() + 1);
    let constant = |value: u128| Operand::Const(ty, ty.wrap(value as i128));
    let shift = |ir: &mut Builder, value: Operand, by: u32| {
        ir.arithmetic(Op::Shr, value, Operand::Const(ir.type_of(value).carrier(), by.into()))
    };
    match (ty.is_signed(), divisor.is_power_of_two()) {
        (false, true) => shift(ir, n, log),
        (false, false) => {
            let multiplier = (((1 << log) - divisor) << width) / divisor + 1;
            let high = ir.arithmetic(Op::MulHigh, n, constant(multiplier));
            let rest = ir.arithmetic(Op::Sub, n, high);
            let half = shift(ir, rest, 1);
            let sum = ir.arithmetic(Op::Add, half, high);
            shift(ir, sum, log - 1)
        }
        (true, true) => {
            // A negative dividend gains `divisor - 1`, so that the shift rounds it up.
            let sign = shift(ir, n, width - 1);
            let sign = ir.convert(sign, ty.unsigned());
            let bias = shift(ir, sign, width - log);
            let bias = ir.convert(bias, ty);
            let sum = ir.arithmetic(Op::Add, n, bias);
            shift(ir, sum, log)
        }
        (true, false) => {
            let multiplier = (1 << (width + log - 1)) / divisor + 1;
            let high = ir.arithmetic(Op::MulHigh, n, constant(multiplier));
            let sum = ir.arithmetic(Op::Add, high, n);
            let (floor, sign) = (shift(ir, sum, log - 1), shift(ir, n, width - 1));
            ir.arithmetic(Op::Sub, floor, sign)
        }
    }
}
