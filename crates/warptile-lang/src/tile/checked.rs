//! Elementwise operations on values of one shape, with the checks that give them Rust's meaning.

use warptile_tile_ir::{Comparison, ScalarType, Value};

use crate::element::Num;
use crate::emit::{Arithmetic, Binary};
use crate::stage::{Fact, Tracer};

impl Tracer {
    /// The operation as a release build of Rust does it.
    pub(crate) fn binary(&mut self, binary: Binary, num: Num, lhs: Value, mut rhs: Value) -> Value {
        let written = rhs;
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
        // A divisor that its check would replace is 0 or -1, and then the formula claims nothing.
        let is_shift = matches!(binary, Binary::Shl | Binary::Shr);
        if is_shift || rhs == written {
            return result;
        }
        self.derive_range(result, (binary, num), [lhs, written])
    }

    fn checked_divisor(&mut self, is_remainder: bool, num: Num, lhs: Value, rhs: Value) -> Value {
        let minus_one = num.ty.mask();
        let divisors = self.interval(rhs, num);
        if divisors.low > 0 || divisors.high < -1 {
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
        if !num.signed || self.interval(lhs, num).low >= 0 {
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

    pub(crate) fn compare(
        &mut self,
        comparison: Comparison,
        num: Num,
        lhs: Value,
        rhs: Value,
    ) -> Value {
        let [lhs, rhs] = [lhs, rhs].map(|side| self.convert(side, num, num.widened()));
        let num = num.widened();
        let (Fact::Const(a), Fact::Const(b), false) =
            (self.fact(lhs), self.fact(rhs), num.ty.is_float())
        else {
            return self.compute(num, Arithmetic::Compare(comparison, [lhs, rhs]));
        };
        let order = num.integer(a).cmp(&num.integer(b));
        let holds = match comparison {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::LessThan => order.is_lt(),
            Comparison::LessThanOrEqual => order.is_le(),
            Comparison::GreaterThan => order.is_gt(),
            _ => order.is_ge(),
        };
        let shape = self.shape(lhs).to_vec();
        self.constant(ScalarType::I1, holds.into(), &shape)
    }
}
