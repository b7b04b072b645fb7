//! Named elementwise functions.

use warptile_tile_ir::{Op, Rounding, Value};

use super::{Binary, Operand, Tile};
use crate::element::Num;
use crate::thread::math::{Function, apply, is_thread_level};
use crate::{Element, Float, Int, Number, Signed};

impl<T: Element> Tile<T> {
    #[track_caller]
    pub(super) fn unary(self, op: fn(Value) -> Op) -> Self {
        self.map(|tracer, source| Ok(tracer.emit_like(op(source), source)))
    }
}

impl<T: Signed> Tile<T> {
    /// The absolute value. The least integer gives itself.
    #[track_caller]
    pub fn abs(self) -> Self {
        match T::TYPE.is_float() {
            true => self.unary(|source| Op::AbsF { source }),
            false => self.map(|tracer, source| Ok(tracer.integer_abs(Num::of::<T>(), source))),
        }
    }
}

// Where PTX has no such instruction, `or` names the function that a thread-level kernel computes.
macro_rules! unary {
    ($($kind:ident { $($(#[$doc:meta])* $method:ident $op:expr $(, or $function:ident)?;)* })*) => {$(
        impl<T: $kind> Tile<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self) -> Self {
                $(if is_thread_level() {
                    return apply(Function::$function, [self]);
                })?
                self.unary($op)
            }
        )*}
    )*};
}

unary! {
    Float {
        /// Rounds down to a whole number.
        floor |source| Op::Floor { source };
        /// Rounds up to a whole number.
        ceil |source| Op::Ceil { source };
        /// The square root, correctly rounded.
        sqrt |source| Op::Sqrt { flush_to_zero: false, rounding: Rounding::NearestEven, source };
        /// One over the square root.
        rsqrt |source| Op::Rsqrt { flush_to_zero: false, source }, or Rsqrt;
        /// e to this power.
        exp |source| Op::Exp { rounding: Rounding::Full, source }, or Exp;
        /// 2 to this power.
        exp2 |source| Op::Exp2 { flush_to_zero: false, source }, or Exp2;
        /// The natural logarithm.
        ln |source| Op::Log { source }, or Ln;
        /// The logarithm to base 2.
        log2 |source| Op::Log2 { source }, or Log2;
        /// The sine.
        sin |source| Op::Sin { source }, or Sin;
        /// The cosine.
        cos |source| Op::Cos { source }, or Cos;
        /// The tangent.
        tan |source| Op::Tan { source }, or Tan;
        /// The hyperbolic sine.
        sinh |source| Op::Sinh { source }, or Sinh;
        /// The hyperbolic cosine.
        cosh |source| Op::Cosh { source }, or Cosh;
        /// The hyperbolic tangent.
        tanh |source| Op::Tanh { rounding: Rounding::Full, source }, or Tanh;
    }
}

macro_rules! binary {
    ($($kind:ident { $($(#[$doc:meta])* $method:ident $binary:ident $(, or $function:ident)?;)* })*) => {$(
        impl<T: $kind> Tile<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, rhs: impl Operand<T>) -> Self {
                $(if is_thread_level() {
                    return apply(Function::$function, [self, rhs.into_tile()]);
                })?
                self.binary(Binary::$binary, rhs)
            }
        )*}
    )*};
}

binary! {
    Number {
        /// The lesser of each pair of elements. A number beats a NaN.
        min Min;
        /// The greater of each pair of elements. A number beats a NaN.
        max Max;
    }
    Int {
        /// The quotient, rounded up.
        div_ceil DivCeil;
        /// `self + rhs`, which always wraps.
        wrapping_add Add;
        /// `self - rhs`, which always wraps.
        wrapping_sub Sub;
        /// `self * rhs`, which always wraps.
        wrapping_mul Mul;
    }
    Float {
        /// `self` to the power of `rhs`.
        powf Pow, or Pow;
        /// The angle whose tangent is `self / rhs`.
        atan2 Atan2, or Atan2;
    }
}

impl<T: Number> Tile<T> {
    /// Each element, kept from `low` to `high`. A NaN stays, and `low > high` is a panic.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<T>, high: impl Operand<T>) -> Self {
        let (low, high) = (low.into_tile(), high.into_tile());
        low.le(high).__assert(|| "the bounds of `clamp` are out of order, or NaN".to_owned());
        self.lt(low).select(low, self.gt(high).select(high, self))
    }
}

impl<T: Float> Tile<T> {
    /// `self * factor + addend`, rounded once.
    #[track_caller]
    pub fn mul_add(self, factor: impl Operand<T>, addend: impl Operand<T>) -> Self {
        let handles = [self.handle, factor.into_tile().handle, addend.into_tile().handle];
        Tile::record(|tracer| {
            let [lhs, rhs, acc] = tracer.unify(handles)?;
            let (flush_to_zero, rounding) = (false, Rounding::NearestEven);
            Ok(tracer.emit_like(Op::Fma { flush_to_zero, rounding, lhs, rhs, acc }, lhs))
        })
    }

    /// One over each element.
    #[track_caller]
    pub fn recip(self) -> Self {
        super::scalar(T::from_f64(1.0)) / self
    }

    /// Whether each element is NaN.
    #[track_caller]
    pub fn is_nan(self) -> Tile<bool> {
        self.ne(self)
    }
}
