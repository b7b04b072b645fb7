//! Exact `f32` division of whole tiles.
//!
//! `div.rn` tests each element's operands and branches, which keeps the elements from overlapping.
//! Here several quotients share one branch, which is taken only for tiny operands or results.

use warptile_dtype::ScalarType::F32;
use warptile_simt::{Action, LoopKind, Op, Scalar, Unroll};
use warptile_tile_ir::Rounding;

use super::Emitter;
use crate::ir::{Float, Function, Kind, Value};
use crate::layout::Layout;
use crate::scalar::{Code, Elem, TRUE, Word, ZERO};

/// The quotients that share one branch.
const QUOTIENTS: usize = 8;
/// The most steps that are put off until a division needs them.
const DEFERRED_STEPS: u32 = 6;

/// The quotients by `div.rn`, in a loop that rotates its registers, since each takes much code.
fn one_by_one(code: &mut Code, pairs: &[[Word; 2]]) -> Vec<Word> {
    let [dividends, divisors] =
        [0, 1].map(|place| Vec::from_iter(pairs.iter().map(|pair| code.variable(pair[place]))));
    let body = code.block(|code| {
        let [a, b] = [dividends[0], divisors[0]].map(|var| code.snapshot(var));
        let quotient = code.binary(Op::Div, a, b);
        for (vars, last) in [(&dividends, quotient), (&divisors, b)] {
            let later = vars[1..].iter().map(|var| Word::from(*var)).chain([last]);
            vars.iter().zip(later).for_each(|(var, word)| code.ir.set(*var, word));
        }
    });
    let (var, end) = (code.ir.variable(Scalar::U32), (pairs.len() as u32).into());
    let (kind, unroll) = (LoopKind::Serial, Unroll::Never);
    code.ir.push(Action::For { var, start: ZERO, end, kind, unroll, body });
    dividends.into_iter().map(Word::from).collect()
}

impl Emitter<'_> {
    pub(super) fn is_division(&self, value: Value) -> bool {
        const DIVISION: Float =
            Float::Math { op: Op::Div, rounding: Rounding::NearestEven, flushes: false };
        let node = &self.graph[value];
        node.kind == Kind::Map(Function::Float(DIVISION))
            && node.ty == F32
            && self.role.layouts[value].len() >= 4
    }

    pub(super) fn divided(&mut self, value: Value, layout: Layout) -> Vec<Elem> {
        let (node, mut vars) = (&self.graph[value], Vec::new());
        let is_shared = self.setup.steady[node.operands[1]] & layout.registers != 0;
        for indices in Vec::from_iter(layout.indices()).chunks(QUOTIENTS) {
            let pair = |index: &u32| {
                [0, 1].map(|place| self.element(node.operands[place], &layout.threads, *index).word)
            };
            let pairs: Vec<[Word; 2]> = indices.iter().map(pair).collect();
            self.code.locate(&node.span);
            let quotient = if is_shared { Code::usual_quotient } else { Code::wide_quotient };
            let (quotients, tests): (Vec<Word>, Vec<Word>) =
                pairs.iter().map(|[a, b]| quotient(self.code, *a, *b)).unzip();
            let is_exact =
                tests.into_iter().fold(TRUE, |all, test| self.code.binary(Op::And, all, test));
            vars.extend(self.unless(is_exact, &quotients, |this| one_by_one(this.code, &pairs)));
        }
        Code::unpack(F32, &vars, layout.len())
    }

    /// Whether only divisions need a tile, within so many elementwise `steps`.
    fn feeds_division(&self, value: Value, steps: u32) -> bool {
        let (node, users) = (&self.graph[value], &self.plan.kernel.uses.users[value]);
        let follows = |user: &Value| {
            self.graph[*user].parent == node.parent
                && self.role.layouts[*user] == self.role.layouts[value]
                && (self.is_division(*user) || self.feeds_division(*user, steps - 1))
        };
        matches!(node.kind, Kind::Map(Function::Float(_)))
            && steps > 0
            && (1..=2).contains(&users.len())
            && users.iter().all(follows)
    }

    /// The assembler moves nothing across a division's branches. So what leads up to one only reads
    /// its operands, and is left for the division to compute a few elements at a time.
    pub(super) fn defers(&mut self, value: Value, layout: Layout) -> bool {
        let is_own = self.is_division(value) || self.graph.is_private(value);
        if is_own || !self.feeds_division(value, DEFERRED_STEPS) {
            return false;
        }
        for operand in &self.graph[value].operands {
            if !self.deferred.contains(operand) {
                self.tile(*operand, layout);
            }
        }
        self.deferred.insert(value);
        true
    }
}
