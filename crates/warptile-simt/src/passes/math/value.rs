//! Values whose operators append IR, so that the math functions read as formulas.

use std::cell::RefCell;
use std::ops;

use crate::{Action, Builder, Op, Operand, Scalar, Unroll};

/// A number or a `bool` of the kernel that is being built.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    ir: &'a RefCell<Builder>,
    operand: Operand,
}

/// A value, or a literal that takes the type of the value that it is used with.
pub(super) trait Like<'a> {
    fn like(self, other: Value<'a>) -> Value<'a>;
}

impl<'a> Like<'a> for Value<'a> {
    fn like(self, _: Value<'a>) -> Value<'a> {
        self
    }
}

impl<'a> Like<'a> for f64 {
    fn like(self, other: Value<'a>) -> Value<'a> {
        other.with(other.pick((self as f32).into(), self.into()))
    }
}

impl<'a> Like<'a> for i64 {
    fn like(self, other: Value<'a>) -> Value<'a> {
        other.with(Operand::Const(other.ty(), other.ty().wrap(self.into())))
    }
}

macro_rules! comparisons {
    ($($method:ident $op:ident,)*) => {$(
        pub fn $method(self, other: impl Like<'a>) -> Self {
            self.apply(Scalar::Bool, Op::$op, &[self, other.like(self)])
        }
    )*};
}

impl<'a> Value<'a> {
    pub fn new(ir: &'a RefCell<Builder>, operand: Operand) -> Self {
        Value { ir, operand }
    }

    pub fn operand(self) -> Operand {
        self.operand
    }

    pub fn ty(self) -> Scalar {
        self.ir.borrow().type_of(self.operand).carrier()
    }

    fn with(self, operand: Operand) -> Self {
        Value { operand, ..self }
    }

    /// `single` if it has 32 bits, and `double` if it has 64.
    pub fn pick<T>(self, single: T, double: T) -> T {
        if self.ty().bits() == 32 { single } else { double }
    }

    /// The bits that a float of its width has after the point, and the bias of its exponent.
    pub fn format(self) -> (i64, i64) {
        self.pick((23, 127), (52, 1023))
    }

    /// The sum of `parts`, which is exact to more bits than any one holds, as `N` floats of its type.
    pub fn split_constant<const N: usize>(self, mut parts: [f64; N]) -> [f64; N] {
        for at in 0..self.pick(N, 0) {
            let rounded = f64::from(parts[at] as f32);
            let lost = std::mem::replace(&mut parts[at], rounded) - rounded;
            parts.get_mut(at + 1).into_iter().for_each(|next| *next += lost);
        }
        parts
    }

    pub fn constant(self, literal: impl Like<'a>) -> Self {
        literal.like(self)
    }

    fn apply(self, ty: Scalar, op: Op, values: &[Self]) -> Self {
        let operands: Vec<Operand> = values.iter().map(|value| value.operand).collect();
        self.with(self.ir.borrow_mut().evaluate(ty, op, &operands))
    }

    pub fn binary(self, op: Op, other: impl Like<'a>) -> Self {
        self.apply(self.ty(), op, &[self, other.like(self)])
    }

    /// The result of the instruction `name`, with its type, on it and `others`.
    pub fn instruction(self, name: &str, others: &[Self]) -> Self {
        let (ty, all) = (self.ty(), [&[self], others].concat());
        let inputs: Vec<Operand> = all.iter().map(|value| value.operand).collect();
        self.with(self.ir.borrow_mut().result_of(&format!("{name}.{ty}"), ty, &inputs))
    }

    comparisons!(eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge,);

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn abs(self) -> Self {
        self.apply(self.ty(), Op::Abs, &[self])
    }

    pub fn floor(self) -> Self {
        self.apply(self.ty(), Op::Floor, &[self])
    }

    /// The nearest whole number.
    pub fn round(self) -> Self {
        self.instruction(&format!("cvt.rni.{}", self.ty()), &[])
    }

    /// Within `limit` of zero. A NaN gives a number.
    pub fn clamp(self, limit: f64) -> Self {
        self.binary(Op::Max, -limit).binary(Op::Min, limit)
    }

    /// `1 / self` within an ulp, for a normal number. A subnormal result may become zero.
    pub fn recip(self) -> Self {
        self.instruction(self.pick("rcp.approx.ftz", "rcp.rn"), &[])
    }

    pub fn with_sign_of(self, sign: Self) -> Self {
        sign.instruction("copysign", &[self])
    }

    pub fn mul_add(self, factor: impl Like<'a>, addend: impl Like<'a>) -> Self {
        self.apply(self.ty(), Op::MulAdd, &[self, factor.like(self), addend.like(self)])
    }

    pub fn convert(self, to: Scalar) -> Self {
        self.with(self.ir.borrow_mut().convert(self.operand, to))
    }

    pub fn bitcast(self, to: Scalar) -> Self {
        self.apply(to, Op::Bitcast, &[self])
    }

    /// Its bits as a signed integer.
    pub fn to_signed(self) -> Self {
        self.bitcast(self.pick(Scalar::I32, Scalar::I64))
    }

    pub fn select(self, if_true: Self, if_false: impl Like<'a>) -> Self {
        self.apply(if_true.ty(), Op::Select, &[self, if_true, if_false.like(if_true)])
    }

    /// A copy that can be [set](Self::set).
    pub fn variable(self) -> Self {
        let ty = self.ty();
        self.with(self.ir.borrow_mut().compute(ty, Op::Copy, [self.operand]).into())
    }

    pub fn set(self, value: Self) {
        let var = self.operand.var().expect("only a variable is set");
        self.ir.borrow_mut().set(var, value.operand);
    }

    /// As `select`, but only the chosen side is computed.
    pub fn branch<const N: usize>(
        self,
        then: impl FnOnce() -> [Self; N],
        otherwise: impl FnOnce() -> [Self; N],
    ) -> [Self; N] {
        let outer = self.ir.borrow_mut().open();
        let values = then();
        let vars = values.map(|value| {
            let ty = value.ty();
            self.ir.borrow_mut().variable(ty)
        });
        let results = vars.map(|var| self.with(var.into()));
        let close = |outer, values: [Self; N]| {
            results.into_iter().zip(values).for_each(|(result, value)| result.set(value));
            self.ir.borrow_mut().close(outer)
        };
        let then = close(outer, values);
        let outer = self.ir.borrow_mut().open();
        let otherwise = close(outer, otherwise());
        let mut ir = self.ir.borrow_mut();
        ir.push(Action::Declare(vars.to_vec()));
        ir.push(Action::If { condition: self.operand, then, otherwise });
        results
    }

    /// Runs `body` for as long as `condition` holds. Both are of the kernel that `self` is of.
    pub fn repeat_while(self, condition: impl FnOnce() -> Self, body: impl FnOnce()) {
        let outer = self.ir.borrow_mut().open();
        let holds = condition().operand;
        self.ir.borrow_mut().break_unless(holds);
        body();
        let mut ir = self.ir.borrow_mut();
        let body = ir.close(outer);
        ir.push(Action::Loop { unroll: Unroll::Auto, body });
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<'a, T: Like<'a>> ops::$trait<T> for Value<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Div div Div, BitAnd bitand And, BitOr bitor Or, Shl shl Shl, Shr shr Shr,
}

/// A product of floats is rounded on its own and never fused, so results do not depend on ptxas.
impl<'a, T: Like<'a>> ops::Mul<T> for Value<'a> {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        match self.ty().is_integer() {
            true => self.binary(Op::Mul, other),
            false => self.instruction("mul.rn", &[other.like(self)]),
        }
    }
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(self.ty(), Op::Neg, &[self])
    }
}
