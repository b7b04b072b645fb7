//! The functions that Tile IR has and PTX lacks, written in the kernel language.
//!
//! `exp`, `exp2`, `rsqrt` and `tanh` have versions in `f32`. The rest work in `f64`. All are
//! generic or inline, so that a program compiles only those that it calls.

mod circular;
mod exponential;

use warptile_tile_ir::ScalarType;

use super::call::call;
use super::step::type_of;
use crate::element::Num;
use crate::stage::{Handle, at_caller, record, with_tracer};
use crate::{Element, Float, Scalar, Tile, device, scalar};

type Real = Scalar<f64>;

#[track_caller]
pub(crate) fn is_thread_level() -> bool {
    with_tracer(|tracer| tracer.threads.is_some()) == Some(true)
}

/// `function` of `operands`, worked out in the type `W`.
#[track_caller]
fn through<T: Element, W: Float, const N: usize>(
    operands: [Scalar<T>; N],
    function: impl FnOnce([Scalar<W>; N]) -> Scalar<W>,
) -> Scalar<T> {
    at_caller(|| {
        let operands = operands.map(|x| Tile::new(converted(x.handle, T::TYPE, W::TYPE)));
        Tile::new(converted(function(operands).handle, W::TYPE, T::TYPE))
    })
}

/// `value`, which is a `from`, as a `to`.
fn converted(value: Handle, from: ScalarType, to: ScalarType) -> Handle {
    let [from, to] = [from, to].map(|ty| Num { ty, signed: true });
    record(|tracer| tracer.value(value).map(|value| tracer.convert(value, from, to)))
}

macro_rules! functions {
    ($($name:ident($($operand:ident),*) = $double:expr $(, $single:expr)?;)*) => {$(
        #[track_caller]
        pub(crate) fn $name<T: Element>($($operand: Scalar<T>),*) -> Scalar<T> {
            functions!(@body T [$($operand),*] $double $(, $single)?)
        }
    )*};
    (@body $T:ident $operands:tt $double:expr) => {
        through::<$T, f64, _>($operands, |$operands| $double)
    };
    (@body $T:ident $operands:tt $double:expr, $single:expr) => {
        if const { matches!($T::TYPE, ScalarType::F64) } {
            functions!(@body $T $operands $double)
        } else {
            through::<$T, f32, _>($operands, |$operands| $single)
        }
    };
}

functions! {
    rsqrt(x) = pure("rsqrt.approx.f64", &[x]), pure("rsqrt.approx.f32", &[x]);
    exp2(x) = exponential::exp2(x), pure("ex2.approx.f32", &[x]);
    exp(x) = exponential::exp(x), exponential::exp_single(x);
    tanh(x) = exponential::tanh(x), exponential::tanh(x);
    ln(x) = exponential::ln(x);
    log2(x) = exponential::log2(x);
    sinh(x) = exponential::sinh(x);
    cosh(x) = exponential::cosh(x);
    sin(x) = circular::sin_cos(x)[0];
    cos(x) = circular::sin_cos(x)[1];
    tan(x) = circular::tan(x);
    powf(x, y) = exponential::pow(x, y);
    atan2(y, x) = circular::atan2(y, x);
    rem(x, y) = remainder(x, y);
}

/// Each instruction that is named here is defined for all operands, and touches no memory.
fn pure<T: crate::Number>(opcode: &str, operands: &[Scalar<T>]) -> Scalar<T> {
    let inputs = operands.iter().map(|operand| (*operand).into()).collect();
    Tile::new(call(opcode, inputs, vec![type_of::<T>()]).next())
}

fn with_sign_of<T: Float>(sign: Scalar<T>, magnitude: Scalar<T>) -> Scalar<T> {
    pure(&format!("copysign.{}", T::TYPE), &[sign, magnitude])
}

/// The sum of `coefficient(n) * x^n`, for `n` below `terms`.
fn series<T: Float>(x: Scalar<T>, terms: u32, coefficient: fn(u32) -> f64) -> Scalar<T> {
    let last = scalar(T::from_f64(coefficient(terms - 1)));
    (0..terms - 1).rev().fold(last, |sum, n| sum.mul_add(x, T::from_f64(coefficient(n))))
}

fn over_factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product::<f64>().recip()
}

#[inline]
fn nearest_whole(x: Real) -> Real {
    pure("cvt.rni.f64.f64", &[x])
}

/// Long division in binary, where every step is exact.
#[device]
#[inline]
fn remainder(dividend: Real, divisor: Real) -> Real {
    let (mut rest, divisor) = (dividend.abs(), divisor.abs());
    if (rest < f64::INFINITY) & (divisor > 0.0) {
        let mut multiple = divisor;
        while multiple + multiple <= rest {
            multiple += multiple;
        }
        while rest >= divisor {
            rest = rest.ge(multiple).select(rest - multiple, rest);
            multiple = pure("mul.rn.f64", &[multiple, scalar(0.5)]);
        }
        with_sign_of(dividend, rest)
    } else {
        scalar(f64::NAN)
    }
}
