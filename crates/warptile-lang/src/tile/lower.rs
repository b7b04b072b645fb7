//! Elementwise operations on values of one shape, with the checks that give them Rust's meaning.

use warptile_tile_ir::{Comparison, NanOrdering, Op, Overflow, Rounding, ScalarType, Type, Value};

use crate::element::Num;
use crate::stage::{Fact, Tracer};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    DivCeil,
    Rem,
    Min,
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Pow,
    Atan2,
}

/// `text` as a `printf` format that prints it. Assertions' messages are used as formats too.
pub(crate) fn printf_text(text: &str) -> String {
    text.replace('%', "%%").replace('\0', "\\0")
}

impl Tracer {
    pub(crate) fn constant(&mut self, ty: ScalarType, bits: u64, shape: &[usize]) -> Value {
        let value = self.emit(Op::Constant { elements: [bits].into() }, Type::tile(ty, shape));
        self.with_fact(value, Fact::Const(bits))
    }

    pub(crate) fn constant_like(&mut self, like: Value, bits: u64) -> Value {
        let value = self.emit_like(Op::Constant { elements: [bits].into() }, like);
        self.with_fact(value, Fact::Const(bits))
    }

    /// The bare operation, which may be undefined for some operands.
    pub(crate) fn apply(&mut self, binary: Binary, num: Num, lhs: Value, rhs: Value) -> Value {
        let (signedness, overflow) = (num.signedness(), Overflow::None);
        let (rounding, flush_to_zero, propagate_nan) = (Rounding::NearestEven, false, false);
        let op = match (binary, num.ty.is_float()) {
            (Binary::Add, true) => Op::AddF { flush_to_zero, rounding, lhs, rhs },
            (Binary::Sub, true) => Op::SubF { flush_to_zero, rounding, lhs, rhs },
            (Binary::Mul, true) => Op::MulF { flush_to_zero, rounding, lhs, rhs },
            (Binary::Div, true) => Op::DivF { flush_to_zero, rounding, lhs, rhs },
            (Binary::Rem, true) => Op::RemF { lhs, rhs },
            (Binary::Min, true) => Op::MinF { propagate_nan, flush_to_zero, lhs, rhs },
            (Binary::Max, true) => Op::MaxF { propagate_nan, flush_to_zero, lhs, rhs },
            (Binary::Pow, _) => Op::FPowF { lhs, rhs },
            (Binary::Atan2, _) => Op::Atan2 { lhs, rhs },
            (Binary::Add, false) => Op::AddI { overflow, lhs, rhs },
            (Binary::Sub, false) => Op::SubI { overflow, lhs, rhs },
            (Binary::Mul, false) => Op::MulI { overflow, lhs, rhs },
            (Binary::Div, false) => Op::DivI { signedness, rounding: Rounding::Zero, lhs, rhs },
            (Binary::DivCeil, _) => {
                Op::DivI { signedness, rounding: Rounding::PositiveInf, lhs, rhs }
            }
            (Binary::Rem, false) => Op::RemI { signedness, lhs, rhs },
            (Binary::Min, false) => Op::MinI { signedness, lhs, rhs },
            (Binary::Max, false) => Op::MaxI { signedness, lhs, rhs },
            (Binary::And, _) => Op::AndI { lhs, rhs },
            (Binary::Or, _) => Op::OrI { lhs, rhs },
            (Binary::Xor, _) => Op::XorI { lhs, rhs },
            (Binary::Shl, _) => Op::ShlI { overflow, lhs, rhs },
            (Binary::Shr, _) => Op::ShrI { signedness, lhs, rhs },
        };
        self.emit_like(op, lhs)
    }

    pub(crate) fn with_constant(
        &mut self,
        binary: Binary,
        num: Num,
        lhs: Value,
        bits: u64,
    ) -> Value {
        let rhs = self.constant_like(lhs, bits);
        self.apply(binary, num, lhs, rhs)
    }

    /// The operation as a release build of Rust does it.
    pub(crate) fn binary(&mut self, binary: Binary, num: Num, lhs: Value, mut rhs: Value) -> Value {
        match binary {
            Binary::Div | Binary::DivCeil | Binary::Rem if !num.ty.is_float() => {
                rhs = self.checked_divisor(binary == Binary::Rem, num, lhs, rhs);
            }
            Binary::Shl | Binary::Shr => {
                let mask = u64::from(num.ty.bits() - 1);
                rhs = match self.fact(rhs) {
                    Fact::Const(amount) => self.constant_like(rhs, amount & mask),
                    _ => self.with_constant(Binary::And, num, rhs, mask),
                };
            }
            _ => {}
        }
        let result = self.apply(binary, num, lhs, rhs);
        self.with_fact(result, self.derived_fact(binary, num, lhs, rhs))
    }

    /// ptxas takes an `abs` for never negative, and so converts the least integer's to a float as
    /// signed. A thread computes `max(x, !x)` plus the sign bit, which no compiler turns into one.
    pub(crate) fn integer_abs(&mut self, num: Num, value: Value) -> Value {
        if self.threads.is_none() {
            return self.emit_like(Op::AbsI { source: value }, value);
        }
        let flipped = self.with_constant(Binary::Xor, num, value, num.ty.mask());
        let greater = self.apply(Binary::Max, num, value, flipped);
        let top = u64::from(num.ty.bits() - 1);
        let sign = self.with_constant(Binary::Shr, Num { signed: false, ..num }, value, top);
        self.apply(Binary::Add, num, greater, sign)
    }

    fn checked_divisor(&mut self, is_remainder: bool, num: Num, lhs: Value, rhs: Value) -> Value {
        let minus_one = num.ty.mask();
        if matches!(self.fact(rhs), Fact::Const(bits) if bits != 0 && !(num.signed && bits == minus_one))
        {
            return rhs;
        }
        let (by_zero, overflow) = match is_remainder {
            true => (
                "attempt to calculate the remainder with a divisor of zero",
                "attempt to calculate the remainder with overflow",
            ),
            false => ("attempt to divide by zero", "attempt to divide with overflow"),
        };
        let one = self.constant_like(rhs, 1);
        let nonzero = self.differs(num, rhs, 0);
        let rhs = self.checked(nonzero, by_zero, rhs, one);
        if !num.signed || self.bound_above(num, lhs).is_some() {
            return rhs;
        }
        let (not_least, not_minus_one) =
            (self.differs(num, lhs, num.least()), self.differs(num, rhs, minus_one));
        let fits = self.apply(Binary::Or, Num::BOOL, not_least, not_minus_one);
        self.checked(fits, overflow, rhs, one)
    }

    pub(crate) fn differs(&mut self, num: Num, value: Value, bits: u64) -> Value {
        let other = self.constant_like(value, bits);
        self.compare(Comparison::NotEqual, num, value, other)
    }

    /// `value`, asserting `holds`. A block may run on after a failed assertion, and then gets `harmless`.
    pub(crate) fn checked(
        &mut self,
        holds: Value,
        message: &str,
        value: Value,
        harmless: Value,
    ) -> Value {
        if self.fact(holds) == Fact::Const(1) {
            return value;
        }
        self.assert(holds, message);
        self.select(holds, value, harmless)
    }

    pub(crate) fn assert(&mut self, condition: Value, message: &str) {
        self.push(Op::Assert { message: printf_text(message).into(), condition }, &[]);
    }

    pub(crate) fn compare(
        &mut self,
        comparison: Comparison,
        num: Num,
        lhs: Value,
        rhs: Value,
    ) -> Value {
        let [lhs, rhs] = [lhs, rhs].map(|side| self.convert(side, num, num.widened()));
        let (num, shape) = (num.widened(), self.shape(lhs).to_vec());
        let op = if num.ty.is_float() {
            // As in Rust, NaN is unequal to everything and satisfies nothing else.
            let ordering = if comparison == Comparison::NotEqual {
                NanOrdering::Unordered
            } else {
                NanOrdering::Ordered
            };
            Op::CmpF { comparison, ordering, lhs, rhs }
        } else if let (Fact::Const(a), Fact::Const(b)) = (self.fact(lhs), self.fact(rhs)) {
            let order = num.integer(a).cmp(&num.integer(b));
            let holds = match comparison {
                Comparison::Equal => order.is_eq(),
                Comparison::NotEqual => order.is_ne(),
                Comparison::LessThan => order.is_lt(),
                Comparison::LessThanOrEqual => order.is_le(),
                Comparison::GreaterThan => order.is_gt(),
                _ => order.is_ge(),
            };
            return self.constant(ScalarType::I1, holds.into(), &shape);
        } else {
            Op::CmpI { comparison, signedness: num.signedness(), lhs, rhs }
        };
        self.emit(op, Type::tile(ScalarType::I1, shape))
    }

    pub(crate) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit_like(Op::Select { condition, if_true, if_false }, if_true)
    }
}
