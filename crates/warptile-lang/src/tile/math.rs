//! Named elementwise functions.

use warptile_tile_ir::{Op, Rounding, Value};

use super::{Binary, Operand, Tile};
use crate::{Element, Float, Int, Number, Signed};

impl<T: Element> Tile<T> {
    #[track_caller]
    pub(super) fn unary(self, op: fn(Value) -> Op) -> Self {
        match crate::thread::math::unary(op, self.handle, T::TYPE) {
            Some(result) => Tile::new(result),
            None => self.map(|tracer, source| Ok(tracer.emit_like(op(source), source))),
        }
    }
}

macro_rules! unary {
    ($($kind:ident { $($(#[$doc:meta])* $method:ident $op:expr;)* })*) => {$(
        impl<T: $kind> Tile<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self) -> Self {
                self.unary($op)
            }
        )*}
    )*};
}

unary! {
    Signed {
        /// The absolute value. The least integer gives itself.
        abs |source| if T::TYPE.is_float() { Op::AbsF { source } } else { Op::AbsI { source } };
    }
    Float {
        /// Rounds down to a whole number.
        floor |source| Op::Floor { source };
        /// Rounds up to a whole number.
        ceil |source| Op::Ceil { source };
        /// The square root, correctly rounded.
        sqrt |source| Op::Sqrt { flush_to_zero: false, rounding: Rounding::NearestEven, source };
        /// One over the square root.
        rsqrt |source| Op::Rsqrt { flush_to_zero: false, source };
        /// e to this power.
        exp |source| Op::Exp { rounding: Rounding::Full, source };
        /// 2 to this power.
        exp2 |source| Op::Exp2 { flush_to_zero: false, source };
        /// The natural logarithm.
        ln |source| Op::Log { source };
        /// The logarithm to base 2.
        log2 |source| Op::Log2 { source };
        /// The sine.
        sin |source| Op::Sin { source };
        /// The cosine.
        cos |source| Op::Cos { source };
        /// The tangent.
        tan |source| Op::Tan { source };
        /// The hyperbolic sine.
        sinh |source| Op::Sinh { source };
        /// The hyperbolic cosine.
        cosh |source| Op::Cosh { source };
        /// The hyperbolic tangent.
        tanh |source| Op::Tanh { rounding: Rounding::Full, source };
    }
}

macro_rules! binary {
    ($($kind:ident { $($(#[$doc:meta])* $method:ident $binary:ident;)* })*) => {$(
        impl<T: $kind> Tile<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, rhs: impl Operand<T>) -> Self {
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
        powf Pow;
        /// The angle whose tangent is `self / rhs`.
        atan2 Atan2;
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
