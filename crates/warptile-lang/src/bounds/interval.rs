//! Interval arithmetic on integers that do not wrap.

use crate::element::Num;

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub low: i128,
    pub high: i128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Add,
    Sub,
    Mul,
    /// Rounds toward zero.
    Div,
    DivCeil,
    Rem,
    Min,
    Max,
    And,
    Shr,
}

impl Interval {
    /// Stands for no knowledge, so its ends are infinite. It fits no type.
    pub const ANY: Interval = Interval { low: -(1 << 100), high: 1 << 100 };

    pub const fn point(value: i128) -> Interval {
        Interval { low: value, high: value }
    }

    /// The values of an integer type.
    #[inline]
    pub fn of(num: Num) -> Interval {
        let count = 1i128 << num.ty.bits();
        let low = if num.signed { -count / 2 } else { 0 };
        Interval { low, high: low + count - 1 }
    }

    #[inline]
    pub fn contains(self, other: Interval) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// What the values become when they wrap into `num`.
    #[inline]
    pub fn wrapped(self, num: Num) -> Interval {
        if Interval::of(num).contains(self) { self } else { Interval::of(num) }
    }

    #[inline]
    pub fn apply(self, operation: Operation, rhs: Interval) -> Interval {
        let is_extreme = matches!(operation, Operation::Min | Operation::Max);
        match self.combine(operation, rhs).map(|[low, high]| Interval { low, high }) {
            Some(result) if is_extreme => result,
            Some(result) if [self, rhs, result].iter().all(|it| it.is_finite()) => result,
            // A claim needs only the upper end of a sum.
            Some(Interval { high, .. })
                if operation == Operation::Add
                    && [self.high, rhs.high, high]
                        .iter()
                        .all(|it| it.abs() < Interval::ANY.high) =>
            {
                Interval { high, ..Interval::ANY }
            }
            _ => Interval::ANY,
        }
    }

    #[inline]
    pub fn is_finite(self) -> bool {
        Interval::ANY.low < self.low && self.high < Interval::ANY.high
    }

    #[inline]
    fn combine(self, operation: Operation, rhs: Interval) -> Option<[i128; 2]> {
        let (Interval { low: a, high: b }, Interval { low: c, high: d }) = (self, rhs);
        // The extremes of an operation that is monotonic in each operand are at the corners.
        let corners = |f: fn(i128, i128) -> Option<i128>| {
            let all = if c == d { [f(a, c)?, f(b, c)?] } else { [f(a, c)?, f(b, d)?] };
            let rest = if c == d { all } else { [f(a, d)?, f(b, c)?] };
            let all = all.into_iter().chain(rest);
            Some([all.clone().min()?, all.max()?])
        };
        match operation {
            Operation::Add => Some([a + c, b + d]),
            Operation::Sub => Some([a - d, b - c]),
            Operation::Mul => corners(i128::checked_mul),
            Operation::Div if c > 0 => corners(i128::checked_div),
            Operation::DivCeil if c > 0 => corners(|x, y| Some(-(-x).div_euclid(y))),
            Operation::Rem if c > 0 && a >= 0 => Some([0, b.min(d - 1)]),
            Operation::Rem if c > 0 => Some([1 - d, d - 1]),
            Operation::Min => Some([a.min(c), b.min(d)]),
            Operation::Max => Some([a.max(c), b.max(d)]),
            Operation::And if a >= 0 && c >= 0 => Some([0, b.min(d)]),
            Operation::And if a >= 0 || c >= 0 => Some([0, if a >= 0 { b } else { d }]),
            Operation::Shr if c >= 0 && d < 64 => corners(|x, y| Some(x >> y)),
            _ => None,
        }
    }
}
