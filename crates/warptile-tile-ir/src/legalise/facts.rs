//! What the rules know of values. It is worked out in one pass, as each instruction is finished.

use super::rewriter::Rewriter;
use crate::{Inst, Op, Predicate, Signedness, Value};

/// What holds for every element of a value. The default is that nothing is known.
#[derive(Clone, Default)]
pub(super) struct Facts {
    /// Its bits, if it is filled with one constant.
    pub constant: Option<u64>,
    /// Whether it is an integer whose top bit is clear.
    pub is_natural: bool,
    /// For an integer, a bound on its absolute value.
    pub magnitude: Option<u64>,
    /// The base-2 logarithm of a power of two that divides it.
    pub alignment: u32,
    pub provenance: Provenance,
    /// The operation that made it, if it is a view.
    pub view: Option<Box<Op>>,
}

/// How much an optimiser can find out about a value.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Provenance {
    /// It can compute the value.
    Constant,
    /// Nothing: it comes from memory or a parameter, or is float arithmetic on such values.
    Input,
    /// It is one input put through integer operations with constants.
    Adjusted,
    #[default]
    Unknown,
}

impl Facts {
    pub fn of_input() -> Facts {
        Facts { provenance: Provenance::Input, ..Facts::default() }
    }
}

impl Rewriter<'_> {
    pub fn facts(&self, value: Value) -> &Facts {
        &self.facts[value.index()]
    }

    /// The value of a constant integer, read as signed.
    pub fn integer(&self, value: Value) -> Option<i64> {
        Some(self.element(value)?.sign_extend(self.facts(value).constant?))
    }

    /// Records the facts of the results of `inst`, and of the arguments of its regions.
    pub fn learn(&mut self, inst: &Inst) {
        if let Op::For { lower, unsigned: false, body, .. } = &inst.op {
            self.facts[body.args[0].index()].is_natural = self.facts(*lower).is_natural;
        }
        for result in inst.results.iter() {
            let mut facts = self.derive(&inst.op, result);
            // The rule that made the value may know more of it.
            facts.magnitude = facts.magnitude.or(self.facts(result).magnitude);
            self.facts[result.index()] = facts;
        }
    }

    fn derive(&self, op: &Op, result: Value) -> Facts {
        let mut facts = Facts { provenance: self.provenance(op), ..Facts::default() };
        let is_natural = |value: &Value| self.facts(*value).is_natural;
        match op {
            Op::Constant { elements } => {
                if let (&[bits], Some(ty)) = (&elements[..], self.element(result)) {
                    let value = ty.sign_extend(bits);
                    (facts.constant, facts.magnitude) = (Some(bits), Some(value.unsigned_abs()));
                    (facts.is_natural, facts.alignment) = (value >= 0, bits.trailing_zeros());
                }
            }
            Op::Reshape { source } | Op::Broadcast { source } | Op::Permute { source, .. } => {
                return self.facts(*source).clone();
            }
            Op::Assume { predicate, source } => {
                facts = self.facts(*source).clone();
                match *predicate {
                    Predicate::DivBy(by) => facts.alignment = facts.alignment.max(by.ilog2()),
                    Predicate::Bounded { lower: Some(0..), .. } => facts.is_natural = true,
                    _ => {}
                }
            }
            Op::MakeTensorView { .. }
            | Op::MakePartitionView { .. }
            | Op::MakeStridedView { .. }
            | Op::MakeGatherScatterView { .. } => facts.view = Some(Box::new(op.clone())),
            Op::MmaI { acc, .. } => {
                let sides = self.facts(*acc).magnitude.zip(self.largest_sum(op));
                facts.magnitude = sides.map(|(acc, sum)| acc.saturating_add(sum));
            }
            Op::GetTileBlockId {} | Op::GetNumTileBlocks {} => facts.is_natural = true,
            Op::ExtI { signedness, source } => {
                facts.is_natural = *signedness == Signedness::Unsigned || is_natural(source);
            }
            Op::DivI { signedness: Signedness::Unsigned, lhs, .. } | Op::RemI { lhs, .. } => {
                facts.is_natural = is_natural(lhs);
            }
            Op::MinI { signedness: Signedness::Unsigned, lhs, rhs }
            | Op::MaxI { signedness: Signedness::Signed, lhs, rhs }
            | Op::AndI { lhs, rhs } => facts.is_natural = is_natural(lhs) || is_natural(rhs),
            Op::DivI { lhs, rhs, .. } | Op::MinI { lhs, rhs, .. } | Op::MaxI { lhs, rhs, .. } => {
                facts.is_natural = is_natural(lhs) && is_natural(rhs);
            }
            _ => {}
        }
        facts
    }

    fn provenance(&self, op: &Op) -> Provenance {
        let mut varying = Vec::new();
        op.for_each_operand(|operand| varying.push(self.facts(operand).provenance));
        varying.retain(|provenance| *provenance != Provenance::Constant);
        match op {
            Op::Constant { .. } | Op::Iota {} => Provenance::Constant,
            Op::LoadViewTko { .. } | Op::LoadPtrTko { .. } | Op::GetTileBlockId {} => {
                Provenance::Input
            }
            Op::AddF { .. }
            | Op::SubF { .. }
            | Op::MulF { .. }
            | Op::DivF { .. }
            | Op::Fma { .. }
            | Op::FToF { .. }
            | Op::MmaF { .. }
            | Op::MmaI { .. }
                if varying.contains(&Provenance::Input) =>
            {
                Provenance::Input
            }
            Op::AddI { .. }
            | Op::SubI { .. }
            | Op::MulI { .. }
            | Op::AndI { .. }
            | Op::OrI { .. }
            | Op::XorI { .. }
            | Op::ShlI { .. }
            | Op::ShrI { .. }
            | Op::ExtI { .. }
            | Op::TruncI { .. } => match varying[..] {
                [] => Provenance::Constant,
                [Provenance::Input | Provenance::Adjusted] => Provenance::Adjusted,
                _ => Provenance::Unknown,
            },
            _ => Provenance::Unknown,
        }
    }
}
