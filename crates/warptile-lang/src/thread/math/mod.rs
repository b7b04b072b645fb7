//! The functions that Tile IR has and PTX lacks, written in the kernel language.
//!
//! `exp`, `exp2`, `rsqrt` and `tanh` have versions in `f32`. The rest work in `f64`.

mod circular;
mod exponential;

use warptile_tile_ir::{Op, ScalarType};

use super::instruction;
use crate::element::Num;
use crate::stage::{Handle, at_caller, attempt, record, with_tracer};
use crate::tile::Binary;
use crate::{Float, Scalar, Tile, device, scalar};

type Real = Scalar<f64>;

#[track_caller]
fn is_thread_level() -> bool {
    with_tracer(|tracer| tracer.threads.is_some()) == Some(true)
}

/// `value`, which is a `from`, as a `to`.
fn converted(value: Handle, from: ScalarType, to: ScalarType) -> Handle {
    let [from, to] = [from, to].map(|ty| Num { ty, signed: true });
    record(|tracer| tracer.value(value).map(|value| tracer.convert(value, from, to)))
}

fn through<T: Float, const N: usize>(
    operands: [Handle; N],
    ty: ScalarType,
    function: impl FnOnce([Scalar<T>; N]) -> Scalar<T>,
) -> Handle {
    let result = function(operands.map(|operand| Tile::new(converted(operand, ty, T::TYPE))));
    converted(result.handle, T::TYPE, ty)
}

/// The result of `op`, if this kernel is thread-level and has to compute it here.
#[track_caller]
pub(crate) fn unary(
    op: fn(warptile_tile_ir::Value) -> Op,
    x: Handle,
    ty: ScalarType,
) -> Option<Handle> {
    if !is_thread_level() {
        return None;
    }
    let op = attempt(|tracer| tracer.value(x).map(op))?;
    type Single = fn(Scalar<f32>) -> Scalar<f32>;
    let (double, single): (fn(Real) -> Real, Option<Single>) = match op {
        Op::Rsqrt { .. } => {
            (|x| pure("rsqrt.approx.f64", [x]), Some(|x| pure("rsqrt.approx.f32", [x])))
        }
        Op::Exp2 { .. } => (exponential::exp2, Some(|x| pure("ex2.approx.f32", [x]))),
        Op::Exp { .. } => (exponential::exp, Some(exponential::exp_single)),
        Op::Tanh { .. } => (exponential::tanh, Some(exponential::tanh)),
        Op::Log { .. } => (exponential::ln, None),
        Op::Log2 { .. } => (exponential::log2, None),
        Op::Sinh { .. } => (exponential::sinh, None),
        Op::Cosh { .. } => (exponential::cosh, None),
        Op::Sin { .. } => (|x| circular::sin_cos(x)[0], None),
        Op::Cos { .. } => (|x| circular::sin_cos(x)[1], None),
        Op::Tan { .. } => (circular::tan, None),
        _ => return None,
    };
    Some(at_caller(|| match single.filter(|_| ty != ScalarType::F64) {
        Some(single) => through([x], ty, |[x]| single(x)),
        None => through([x], ty, |[x]| double(x)),
    }))
}

/// Like [`unary`].
#[track_caller]
pub(crate) fn binary(binary: Binary, operands: [Handle; 2], ty: ScalarType) -> Option<Handle> {
    let function = match binary {
        Binary::Rem if ty.is_float() => remainder,
        Binary::Pow => exponential::pow,
        Binary::Atan2 => circular::atan2,
        _ => return None,
    };
    if !is_thread_level() {
        return None;
    }
    Some(at_caller(|| through(operands, ty, |[a, b]| function(a, b))))
}

fn pure<T: crate::Number, const N: usize>(opcode: &str, operands: [Scalar<T>; N]) -> Scalar<T> {
    // SAFETY: Each instruction that is named here is defined for all operands, and touches no memory.
    unsafe { instruction(opcode, operands.map(Into::into)) }
}

fn with_sign_of<T: Float>(sign: Scalar<T>, magnitude: Scalar<T>) -> Scalar<T> {
    pure(&format!("copysign.{}", T::TYPE), [sign, magnitude])
}

/// The sum of `coefficient(n) * x^n`, for `n` below `terms`.
fn series<T: Float>(x: Scalar<T>, terms: u32, coefficient: impl Fn(u32) -> f64) -> Scalar<T> {
    let last = scalar(T::from_f64(coefficient(terms - 1)));
    (0..terms - 1).rev().fold(last, |sum, n| sum.mul_add(x, T::from_f64(coefficient(n))))
}

fn over_factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product::<f64>().recip()
}

fn nearest_whole(x: Real) -> Real {
    pure("cvt.rni.f64.f64", [x])
}

/// Long division in binary, where every step is exact.
#[device]
fn remainder(dividend: Real, divisor: Real) -> Real {
    let (mut rest, divisor) = (dividend.abs(), divisor.abs());
    if (rest < f64::INFINITY) & (divisor > 0.0) {
        let mut multiple = divisor;
        while multiple + multiple <= rest {
            multiple += multiple;
        }
        while rest >= divisor {
            rest = rest.ge(multiple).select(rest - multiple, rest);
            multiple = pure("mul.rn.f64", [multiple, scalar(0.5)]);
        }
        with_sign_of(dividend, rest)
    } else {
        scalar(f64::NAN)
    }
}
