//! Operators and comparisons.

use std::ops;

use warptile_tile_ir::Comparison;

use super::{Index, Operand, Tile, scalar};
use crate::element::{Num, for_each};
use crate::emit::{Binary, Unary};
use crate::{Bits, Element, Int, Number, Signed};

impl<T: Element> Tile<T> {
    #[track_caller]
    pub(super) fn binary(self, binary: Binary, rhs: impl Operand<T>) -> Self {
        let operands = [self.handle, rhs.into_tile().handle];
        Tile::record(|tracer| {
            let [lhs, rhs] = tracer.unify(operands)?;
            Ok(tracer.binary(binary, Num::of::<T>(), lhs, rhs))
        })
    }

    #[track_caller]
    pub(crate) fn compare(self, comparison: Comparison, rhs: impl Operand<T>) -> Tile<bool> {
        let operands = [self.handle, rhs.into_tile().handle];
        Tile::record(|tracer| {
            let [lhs, rhs] = tracer.unify(operands)?;
            Ok(tracer.compare(comparison, Num::of::<T>(), lhs, rhs))
        })
    }
}

macro_rules! operators {
    ($($kind:ident: $($name:ident $method:ident $assign:ident $assign_method:ident $binary:ident),*;)*) => {$($(
        impl<T: $kind, R: Operand<T>> ops::$name<R> for Tile<T> {
            type Output = Tile<T>;

            #[track_caller]
            fn $method(self, rhs: R) -> Tile<T> {
                self.binary(Binary::$binary, rhs)
            }
        }

        impl<T: $kind, R: Operand<T>> ops::$assign<R> for Tile<T> {
            #[track_caller]
            fn $assign_method(&mut self, rhs: R) {
                *self = ops::$name::$method(*self, rhs);
            }
        }
    )*)*};
}

operators! {
    Number: Add add AddAssign add_assign Add, Sub sub SubAssign sub_assign Sub,
        Mul mul MulAssign mul_assign Mul, Div div DivAssign div_assign Div,
        Rem rem RemAssign rem_assign Rem;
    Bits: BitAnd bitand BitAndAssign bitand_assign And, BitOr bitor BitOrAssign bitor_assign Or,
        BitXor bitxor BitXorAssign bitxor_assign Xor;
}

macro_rules! shifts {
    ($($name:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        /// As in a release build, only the low bits of the amount count.
        impl<T: Int, R: Index> ops::$name<R> for Tile<T> {
            type Output = Tile<T>;

            #[track_caller]
            fn $method(self, amount: R) -> Tile<T> {
                self.binary(Binary::$name, amount.into_index().cast::<T>())
            }
        }

        impl<T: Int, R: Index> ops::$assign<R> for Tile<T> {
            #[track_caller]
            fn $assign_method(&mut self, amount: R) {
                *self = ops::$name::$method(*self, amount);
            }
        }
    )*};
}
shifts!(Shl shl ShlAssign shl_assign, Shr shr ShrAssign shr_assign);

macro_rules! scalar_on_left {
    ($ty:ty: $($name:ident $method:ident),*) => {$(
        impl ops::$name<Tile<$ty>> for $ty {
            type Output = Tile<$ty>;

            #[track_caller]
            fn $method(self, rhs: Tile<$ty>) -> Tile<$ty> {
                ops::$name::$method(scalar(self), rhs)
            }
        }
    )*};
}
macro_rules! numbers { ($($ty:ty),*) => { $(scalar_on_left!($ty: Add add, Sub sub, Mul mul, Div div, Rem rem);)* } }
macro_rules! bits { ($($ty:ty),*) => { $(scalar_on_left!($ty: BitAnd bitand, BitOr bitor, BitXor bitxor);)* } }
macro_rules! shifted { ($($ty:ty),*) => { $(scalar_on_left!($ty: Shl shl, Shr shr);)* } }
for_each!(number: numbers);
for_each!(int: bits);
for_each!(int: shifted);
bits!(bool);

impl<T: Signed> ops::Neg for Tile<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl<T: Bits> ops::Not for Tile<T> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self ^ T::from_raw(T::TYPE.mask())
    }
}

macro_rules! comparisons {
    ($($method:ident $operator:literal $comparison:ident),*) => {
        impl<T: Element> Tile<T> {$(
            #[doc = concat!("`self ", $operator, " rhs`, element by element.")]
            #[track_caller]
            pub fn $method(self, rhs: impl Operand<T>) -> Tile<bool> {
                self.compare(Comparison::$comparison, rhs)
            }
        )*}
    };
}
comparisons!(eq "==" Equal, ne "!=" NotEqual, lt "<" LessThan, le "<=" LessThanOrEqual, gt ">" GreaterThan, ge ">=" GreaterThanOrEqual);

impl Tile<bool> {
    /// Each element from `if_true` where `self` is true, and from `if_false` elsewhere.
    #[track_caller]
    pub fn select<T: Element>(
        self,
        if_true: impl Operand<T>,
        if_false: impl Operand<T>,
    ) -> Tile<T> {
        let handles = [self.handle, if_true.into_tile().handle, if_false.into_tile().handle];
        Tile::record(|tracer| {
            let [condition, if_true, if_false] = tracer.unify(handles)?;
            let result = tracer.select(condition, if_true, if_false);
            Ok(tracer.choose_range(result, Num::of::<T>(), [if_true, if_false]))
        })
    }
}
