//! The answers that a kernel relies on, and checking them against another launch.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::formula::Formula;
use super::{Claim, Formulas, Id, Inputs, Interval};

/// The claims that a trace has decided. Of those on one formula, only the tightest that held and the
/// loosest that failed are kept, so the list stays short however far a loop is unrolled.
#[derive(Default)]
pub(crate) struct Decisions(BTreeMap<(Id, bool), i128>);

impl Decisions {
    /// Whether all of `claims` hold, in this launch and in every other that will share its kernel.
    pub fn decide(&mut self, formulas: &Formulas, claims: &[Claim]) -> bool {
        // A certain claim can seem to fail in a launch whose loop has no passes.
        let is_open = |claim: &&Claim| !formulas.is_certain(**claim);
        let failed =
            claims.iter().filter(is_open).find(|it| !it.holds_of(formulas.node(it.formula).now));
        let (holds, reasons) = (failed.is_none(), failed.map_or(claims, std::slice::from_ref));
        for claim in reasons.iter().filter(is_open) {
            let node = formulas.node(claim.formula);
            if node.reads_sizes || node.reads_scalars {
                let limit = self.0.entry((claim.formula, holds)).or_insert(claim.limit);
                *limit = if holds { claim.limit.min(*limit) } else { claim.limit.max(*limit) };
            }
        }
        holds
    }

    /// The same, with only the formulas that they need.
    pub fn into_requirements(self, formulas: &Formulas) -> Requirements {
        let mut numbers: Vec<Option<Id>> = vec![None; formulas.nodes.len()];
        self.0.keys().for_each(|(id, _)| numbers[id.0 as usize] = Some(Id(0)));
        let mut needed = Vec::new();
        for (at, node) in formulas.nodes.iter().enumerate().rev() {
            if numbers[at].is_some() {
                let mut formula = node.formula;
                formula.operands_mut().iter().for_each(|id| numbers[id.0 as usize] = Some(Id(0)));
                needed.push((at, formula));
            }
        }
        needed.reverse();
        (0..).zip(&needed).for_each(|(number, (at, _))| numbers[*at] = Some(Id(number)));
        let renumbered = |id: Id| numbers[id.0 as usize].expect("its formula is needed");
        for (_, formula) in &mut needed {
            formula.operands_mut().iter_mut().for_each(|id| *id = renumbered(*id));
        }
        let answer = |((id, holds), limit)| (Claim { formula: renumbered(id), limit }, holds);
        Requirements {
            reads_scalars: self.0.keys().any(|(id, _)| formulas.node(*id).reads_scalars),
            formulas: needed.into_iter().map(|(_, formula)| formula).collect(),
            answers: self.0.into_iter().map(answer).collect(),
        }
    }
}

/// Claims, each with the answer that a launch must give.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Requirements {
    formulas: Box<[Formula]>,
    answers: Box<[(Claim, bool)]>,
    pub reads_scalars: bool,
}

impl Requirements {
    pub fn are_met_by(&self, inputs: Inputs<'_>) -> bool {
        let mut values = SmallVec::<[Interval; 32]>::new();
        for formula in &self.formulas {
            let input = |input| Interval::point(inputs.get(input));
            values.push(formula.evaluate(input, |id| values[id.0 as usize]));
        }
        let answer = |claim: Claim| claim.holds_of(values[claim.formula.0 as usize]);
        self.answers.iter().all(|(claim, holds)| answer(*claim) == *holds)
    }
}
