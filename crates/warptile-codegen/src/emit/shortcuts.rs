//! Elementwise work that has a short way for the usual case, and a branch to the long one.

use warptile_dtype::ScalarType::{I1, I32};
use warptile_simt::{Op, Var};
use warptile_tile_ir::Comparison::{GreaterThan, GreaterThanOrEqual, LessThan, LessThanOrEqual};

use super::Emitter;
use crate::ir::{Function, Integer, Kind, Value};
use crate::layout::{Layout, each_bit, subsets, union};
use crate::scalar::{Code, Elem, TRUE, Word};

/// A thread with fewer elements than this does not branch around a mask.
const MANY_ELEMENTS: usize = 16;
/// The most elements that are looked at one by one.
const FEW_ELEMENTS: usize = 8;
/// The most parts of a mask that are looked into.
const MAX_PARTS: u32 = 256;

impl Emitter<'_> {
    /// A test which, if it holds, says that all this thread's elements of `mask` are true. It looks
    /// only at the ends of each range of indices.
    pub(super) fn surely(&mut self, mask: Value, layout: &Layout) -> Option<Word> {
        self.surely_within(mask, layout, MAX_PARTS)
    }

    fn surely_within(&mut self, mask: Value, layout: &Layout, parts: u32) -> Option<Word> {
        let node = &self.graph[mask];
        let own = Layout { registers: layout.registers & !self.setup.steady[mask], ..*layout };
        let (comparison, sign) = match &node.kind {
            _ if own.len() <= 2 => return self.all_of(mask, &own),
            _ if !self.plan.kernel.uses.is_lazy[mask] || parts == 0 => {
                return self.all_of(mask, &own);
            }
            Kind::Spread(map) => {
                return self.surely_within(node.operands[0], &own.through(map), parts);
            }
            Kind::Map(Function::Integer(op @ (Integer::And | Integer::Or))) => {
                let [a, b] =
                    [0, 1].map(|place| self.surely_within(node.operands[place], &own, parts / 2));
                return Some(self.code.binary(
                    if *op == Integer::And { Op::And } else { Op::Or },
                    a?,
                    b?,
                ));
            }
            Kind::Map(Function::Integer(Integer::Compare(comparison, sign)))
                if self.graph[node.operands[0]].ty == I32 =>
            {
                (*comparison, *sign)
            }
            _ => return self.all_of(mask, &own),
        };
        let (mut sides, facts) = ([node.operands[0], node.operands[1]], &self.plan.kernel.facts);
        let comparison = match comparison {
            LessThan | LessThanOrEqual => comparison,
            GreaterThan | GreaterThanOrEqual => {
                sides.reverse();
                if comparison == GreaterThan { LessThan } else { LessThanOrEqual }
            }
            _ => return self.all_of(mask, &own),
        };
        // Such steps cannot add up to a whole wrap.
        let step = |side: Value, bit: u32| {
            facts[side].step(bit).filter(|step| step.unsigned_abs() < 1 << 24)
        };
        let unknown = union(
            each_bit(own.registers)
                .filter(|bit| sides.iter().any(|side| step(*side, *bit).is_none())),
        );
        if 1 << unknown.count_ones() > FEW_ELEMENTS {
            return None;
        }
        let mut holds = TRUE;
        for first in subsets(unknown) {
            let [lesser, greater] = sides.map(|side| {
                [-1, 1].map(|way| {
                    let moves =
                        |bit: &u32| step(side, *bit).is_some_and(|step| step.signum() == way);
                    self.element(
                        side,
                        &own.threads,
                        first | union(each_bit(own.registers & !unknown).filter(moves)),
                    )
                })
            });
            let ranges = [lesser, greater].into_iter().filter(|[least, most]| least != most);
            for (comparison, [a, b]) in ranges
                .map(|ends| (LessThanOrEqual, ends))
                .chain([(comparison, [lesser[1], greater[0]])])
            {
                let test = self.code.integer(Integer::Compare(comparison, sign), [I32, I1], a, b);
                holds = self.code.binary(Op::And, holds, test.word);
            }
        }
        Some(holds)
    }

    fn all_of(&mut self, mask: Value, layout: &Layout) -> Option<Word> {
        (layout.len() <= FEW_ELEMENTS).then(|| self.every(mask, *layout))
    }

    /// Whether all this thread's elements of `mask` are true.
    pub(super) fn every(&mut self, mask: Value, layout: Layout) -> Word {
        self.tile(mask, layout)
            .elems
            .iter()
            .fold(TRUE, |all, elem| self.code.binary(Op::And, all, elem.word))
    }

    /// `usual`, or what `otherwise` gives in the threads where `is_usual` is false.
    pub(super) fn unless(
        &mut self,
        is_usual: Word,
        usual: &[Word],
        otherwise: impl Fn(&mut Self) -> Vec<Word>,
    ) -> Vec<Var> {
        let vars: Vec<Var> = usual.iter().map(|word| self.code.variable(*word)).collect();
        self.branch(is_usual, |this, is_usual| {
            let words = if is_usual { Vec::new() } else { otherwise(this) };
            vars.iter().zip(words).for_each(|(var, word)| this.code.ir.set(*var, word));
        });
        vars
    }

    /// Keeps a mask that is made of indices to the threads in which it masks something.
    fn masked(&mut self, value: Value, layout: Layout) -> Option<Vec<Elem>> {
        let (node, ty) = (&self.graph[value], self.graph[value].ty);
        let is_broad = self.setup.steady[node.operands[0]] & layout.registers == layout.registers;
        if layout.len() < MANY_ELEMENTS
            || is_broad
            // A tile that is needed again would have to be copied.
            || self.plan.kernel.uses.users[node.operands[1]].len() > 1
            || self.graph.constant(node.operands[2]).is_none()
        {
            return None;
        }
        let is_whole = self.surely(node.operands[0], &layout)?;
        let kept = self.tile(node.operands[1], layout).elems;
        let kept = self.code.pack(ty, &kept);
        let vars = self.unless(is_whole, &kept, |this| {
            let elems = this.computed(value, layout);
            this.code.pack(ty, &elems)
        });
        Some(Code::unpack(ty, &vars, layout.len()))
    }

    fn computed(&mut self, value: Value, layout: Layout) -> Vec<Elem> {
        let steady = self.setup.steady[value];
        layout
            .indices()
            .map(|index| self.compute(value, &layout.threads, index & !steady))
            .collect()
    }

    /// Runs a node that has no effect.
    pub(super) fn elementwise(&mut self, value: Value, layout: Layout) {
        if self.defers(value, layout) {
            return;
        }
        let elems = match self.graph[value].kind {
            Kind::Map(Function::Select) if let Some(elems) = self.masked(value, layout) => elems,
            _ if self.is_division(value) => self.divided(value, layout),
            _ => self.computed(value, layout),
        };
        self.hold(value, layout, elems);
    }
}
