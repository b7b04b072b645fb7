//! Named elementwise functions.

use super::{Operand, Tile};
use crate::element::Num;
use crate::emit::{Arithmetic, Binary, Unary};
use crate::{Element, Float, Int, Number, Signed};

impl<T: Element> Tile<T> {
    #[track_caller]
    pub(super) fn unary(self, op: Unary) -> Self {
        self.map(|tracer, source| Ok(tracer.compute(Num::of::<T>(), Arithmetic::Unary(op, source))))
    }
}

macro_rules! unary {
    ($($kind:ident { $($(#[$doc:meta])* $method:ident $op:ident;)* })*) => {$(
        impl<T: $kind> Tile<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self) -> Self {
                self.unary(Unary::$op)
            }
        )*}
    )*};
}

unary! {
    Signed {
        /// The absolute value. The least integer gives itself.
        abs Abs;
    }
    Float {
        /// Rounds down to a whole number.
        floor Floor;
        /// Rounds up to a whole number.
        ceil Ceil;
        /// The square root, correctly rounded.
        sqrt Sqrt;
        /// One over the square root.
        rsqrt Rsqrt;
        /// e to this power.
        exp Exp;
        /// 2 to this power.
        exp2 Exp2;
        /// The natural logarithm.
        ln Ln;
        /// The logarithm to base 2.
        log2 Log2;
        /// The sine.
        sin Sin;
        /// The cosine.
        cos Cos;
        /// The tangent.
        tan Tan;
        /// The hyperbolic sine.
        sinh Sinh;
        /// The hyperbolic cosine.
        cosh Cosh;
        /// The hyperbolic tangent.
        tanh Tanh;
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

impl<T: Number> Tile<T> {
    /// Each element, kept from `low` to `high`. A NaN stays, and `low > high` is a panic.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<T>, high: impl Operand<T>) -> Self {
        let (low, high) = (low.into_tile(), high.into_tile());
        low.le(high).__assert(|| "the bounds of `clamp` are out of order, or NaN".to_owned());
        if !T::TYPE.is_float() {
            return self.max(low).min(high);
        }
        self.lt(low).select(low, self.gt(high).select(high, self))
    }
}

impl<T: Float> Tile<T> {
    /// `self * factor + addend`, rounded once.
    #[track_caller]
    pub fn mul_add(self, factor: impl Operand<T>, addend: impl Operand<T>) -> Self {
        let handles = [self.handle, factor.into_tile().handle, addend.into_tile().handle];
        Tile::record(|tracer| {
            let operands = tracer.unify(handles)?;
            Ok(tracer.compute(Num::of::<T>(), Arithmetic::MulAdd(operands)))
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
