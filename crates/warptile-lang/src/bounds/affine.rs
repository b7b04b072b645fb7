//! Affine reasoning, which sees that `i - j` is not negative in `for j in 0..=i`.
//!
//! Intervals forget that two operands are related. So a formula is first expanded into a sum of
//! terms, newest first, in which a counter is replaced by whichever of its bounds makes the sum
//! greatest. Related terms then cancel, and what is left is judged by its interval.

use std::collections::BTreeMap;

use super::formula::Formula;
use super::{Claim, Formulas, Id, Operation};

/// How many terms are expanded for one claim. The rest are left as they are.
const STEPS: usize = 128;

/// Terms with larger factors are not expanded, so that no sum overflows.
const MAX_FACTOR: i128 = 1 << 40;

#[derive(Clone, Default)]
struct Sum {
    /// Each term's factor.
    terms: BTreeMap<Id, i128>,
    constant: i128,
}

impl Sum {
    fn of(terms: impl IntoIterator<Item = (Id, i128)>) -> Sum {
        let mut sum = Sum::default();
        terms.into_iter().for_each(|(id, factor)| sum.add(id, factor));
        sum
    }

    fn add(&mut self, id: Id, factor: i128) {
        *self.terms.entry(id).or_default() += factor;
    }
}

struct Expansion<'a> {
    formulas: &'a mut Formulas,
    steps: usize,
    has_assumed_no_wrap: bool,
}

impl Formulas {
    /// The claim that `low + gap <= high`.
    pub fn claim(&mut self, low: Id, gap: i128, high: Id) -> Claim {
        let mut expansion = Expansion { formulas: self, steps: STEPS, has_assumed_no_wrap: false };
        let (formula, constant) = expansion.greatest(Sum::of([(low, 1), (high, -1)]));
        if !expansion.has_assumed_no_wrap {
            return Claim { formula, limit: -gap - constant };
        }
        // A value that does wrap is still within its type, which may be enough.
        let expanded = self.with_constant(Operation::Add, formula, constant);
        let plain = self.apply(Operation::Sub, low, high);
        Claim { formula: self.apply(Operation::Min, expanded, plain), limit: -gap }
    }
}

impl Expansion<'_> {
    /// A formula and a constant, whose sum has a greatest value that `sum` does not exceed.
    fn greatest(&mut self, mut sum: Sum) -> (Id, i128) {
        let mut total = self.formulas.constant(0);
        while let Some((id, factor)) = sum.terms.pop_last() {
            if let Some(term) = self.expand(id, factor, &mut sum) {
                total = self.formulas.apply(Operation::Add, total, term);
            }
        }
        (total, sum.constant)
    }

    /// Adds `id` times `factor` to `sum` as simpler terms, or else gives it as a formula.
    fn expand(&mut self, id: Id, factor: i128, sum: &mut Sum) -> Option<Id> {
        let formula = self.formulas.node(id).formula;
        let constant = |id| match self.formulas.node(id).formula {
            Formula::Const(value) if value.abs() <= MAX_FACTOR => Some(value),
            _ => None,
        };
        self.steps = self.steps.saturating_sub(1);
        match formula {
            _ if factor == 0 => {}
            _ if self.steps == 0 || factor.abs() > MAX_FACTOR => return self.term(id, factor),
            Formula::Const(value) if value.abs() >> 70 == 0 => sum.constant += value * factor,
            Formula::Between([start, _]) if factor < 0 => sum.add(start, factor),
            Formula::Between([_, end]) => {
                sum.add(end, factor);
                sum.constant -= factor;
            }
            Formula::Apply(operation @ (Operation::Add | Operation::Sub), [lhs, rhs]) => {
                sum.add(lhs, factor);
                sum.add(rhs, if operation == Operation::Add { factor } else { -factor });
            }
            Formula::Apply(Operation::Mul, [lhs, rhs]) => match (constant(lhs), constant(rhs)) {
                (Some(by), _) => sum.add(rhs, factor * by),
                (_, Some(by)) => sum.add(lhs, factor * by),
                _ => return self.term(id, factor),
            },
            Formula::Apply(operation @ (Operation::Min | Operation::Max), operands) => {
                let rest = std::mem::take(&mut sum.terms);
                let [lhs, rhs] = operands.map(|operand| {
                    self.greatest_of(Sum::of(rest.clone().into_iter().chain([(operand, factor)])))
                });
                let is_min = (operation == Operation::Min) == (factor > 0);
                let operation = if is_min { Operation::Min } else { Operation::Max };
                return Some(self.formulas.apply(operation, lhs, rhs));
            }
            Formula::Wrap(value, num) => {
                self.has_assumed_no_wrap = true;
                sum.add(value, factor);
                // An unsigned difference fits only because its operands are related.
                let range = if num.signed { value } else { self.range_of(value) };
                return Some(self.formulas.add(Formula::WrapError(range, num)));
            }
            _ => return self.term(id, factor),
        }
        None
    }

    fn term(&mut self, id: Id, factor: i128) -> Option<Id> {
        Some(self.formulas.with_constant(Operation::Mul, id, factor))
    }

    fn greatest_of(&mut self, sum: Sum) -> Id {
        let (formula, constant) = self.greatest(sum);
        self.formulas.with_constant(Operation::Add, formula, constant)
    }

    /// A formula whose interval holds every value of `id`.
    fn range_of(&mut self, id: Id) -> Id {
        let [negated, greatest] = [-1, 1].map(|factor| self.greatest_of(Sum::of([(id, factor)])));
        let start = self.formulas.with_constant(Operation::Mul, negated, -1);
        let end = self.formulas.with_constant(Operation::Add, greatest, 1);
        self.formulas.between(start, end)
    }
}
