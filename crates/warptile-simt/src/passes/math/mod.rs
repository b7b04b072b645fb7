//! Expands the math functions into arithmetic, in the precision of their operands.
//!
//! `f16` and `bf16` are worked in `f32`. Each function is written once for `f32` and `f64`, with
//! as many terms of its Taylor series as the type needs. [`Op::max_ulps`] states the errors.

mod exponential;
mod logarithm;
mod trigonometric;
mod value;

use std::cell::RefCell;
use std::mem;

use self::value::Value;
use super::rewrite::rewrite;
use crate::{Action, Builder, Kernel, Op};

pub(super) fn run(kernel: &mut Kernel) {
    rewrite(
        kernel,
        |kernel, action| action.is_math(kernel),
        |ir, action| {
            let Action::Let { var, op, operands } = action else { return };
            let ty = ir.type_of(var).carrier();
            let shared = RefCell::new(mem::replace(ir, Builder::new("")));
            let operand = |at: usize| Value::new(&shared, operands[at]).convert(ty.widened());
            let x = operand(0);
            let result = match op {
                Op::Rsqrt => x.instruction("rsqrt.approx", &[]),
                Op::Exp => exponential::exp(x),
                Op::Exp2 => exponential::exp2(x),
                Op::Sinh => exponential::sinh(x),
                Op::Cosh => exponential::cosh(x),
                Op::Tanh => exponential::tanh(x),
                Op::Ln => logarithm::ln(x),
                Op::Log2 => logarithm::log2(x),
                Op::Pow => logarithm::pow(x, operand(1)),
                Op::Sin => trigonometric::sin(x),
                Op::Cos => trigonometric::cos(x),
                Op::Tan => trigonometric::tan(x),
                Op::Atan2 => trigonometric::atan2(x, operand(1)),
                _ => remainder(x, operand(1)),
            };
            let result = result.convert(ty).operand();
            *ir = shared.into_inner();
            ir.define(var, result);
        },
    );
}

/// The sum of `coefficient(n) * x^n` for `n` below `terms`, by Horner's rule.
fn series(x: Value<'_>, terms: u32, coefficient: impl Fn(u32) -> f64) -> Value<'_> {
    let last = x.constant(coefficient(terms - 1));
    (0..terms - 1).rev().fold(last, |sum, n| sum.mul_add(x, coefficient(n)))
}

fn over_factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product::<f64>().recip()
}

/// Long division in binary, in which every step is exact.
fn remainder<'a>(dividend: Value<'a>, divisor: Value<'a>) -> Value<'a> {
    let (rest, divisor) = (dividend.abs().variable(), divisor.abs());
    let divide = || {
        let multiple = divisor.variable();
        rest.repeat_while(|| (multiple + multiple).le(rest), || multiple.set(multiple + multiple));
        rest.repeat_while(
            || rest.ge(divisor),
            || {
                rest.set(rest.ge(multiple).select(rest - multiple, rest));
                multiple.set(multiple * 0.5);
            },
        );
        [rest.with_sign_of(dividend)]
    };
    (rest.lt(f64::INFINITY) & divisor.gt(0.0)).branch(divide, || [rest.constant(f64::NAN)])[0]
}
