//! What all operations on single elements share, and the simplest of them.

use std::cmp::Ordering;

use warptile_tile_ir::{Comparison, Inst, NanOrdering, Op, ScalarType};

use super::{convert, float, integer};
use crate::code::Step;
use crate::machine::{Machine, Outcome};
use crate::number::{Float, Int};
use crate::tile::{Tile, Words};
use crate::{FailureKind, Origin, memory, undefined};

/// The operands of an elementwise operation.
pub(super) struct Lanes<'a> {
    pub inst: &'a Inst,
    /// The operands, and the last again in place of those that it lacks.
    pub words: [&'a [u64]; 3],
    /// The types of the same.
    pub types: [ScalarType; 3],
    pub result: ScalarType,
    marks: Option<Words>,
}

/// An element that makes an operation undefined behaviour.
pub(super) type Fault = Box<(usize, FailureKind)>;

impl Lanes<'_> {
    pub fn len(&self) -> usize {
        self.words[0].len()
    }

    /// Fails at the first defined element for which `fault` gives a reason.
    pub fn check(&self, fault: &dyn Fn(usize) -> Option<FailureKind>) -> Result<(), Fault> {
        let is_defined = |at: &usize| self.marks.as_ref().is_none_or(|marks| marks[*at] == 0);
        let found = (0..self.len()).filter(is_defined).find_map(|at| Some((at, fault(at)?)));
        found.map_or(Ok(()), |found| Err(found.into()))
    }

    /// Makes the result undefined where `is_undefined` holds.
    pub fn spoil(&mut self, origin: Origin, is_undefined: &dyn Fn(usize) -> bool) {
        let count = self.len();
        for at in (0..count).filter(|at| is_undefined(*at)) {
            let mark = &mut self.marks.get_or_insert_with(|| Words::splat(0, count)).to_mut()[at];
            if *mark == 0 {
                *mark = undefined::mark(self.inst, origin);
            }
        }
    }
}

/// What `comparison` gives for each ordering.
fn judge(comparison: Comparison) -> impl Fn(Ordering) -> u64 + Copy {
    let greater_equal_less: u64 = match comparison {
        Comparison::Equal => 0b010,
        Comparison::NotEqual => 0b101,
        Comparison::LessThan => 0b001,
        Comparison::LessThanOrEqual => 0b011,
        Comparison::GreaterThan => 0b100,
        _ => 0b110,
    };
    move |order| greater_equal_less >> (order as i8 + 1) & 1
}

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn elementwise(&self, step: &Step) -> Outcome<Tile> {
        let (inst, result) = (step.inst, step.results[0]);
        let operand = |nth: usize| self.tile(step.operands[nth.min(step.operands.len() - 1)]);
        let mut tiles = [operand(0), operand(1), operand(2)];
        // A fold's body runs on many elements at once, but its constants are single.
        let count = tiles[0].len().max(tiles[1].len()).max(tiles[2].len());
        let spread;
        if count > 1 && tiles.iter().any(|tile| tile.len() == 1) {
            spread = tiles.map(|tile| tile.spread(count));
            tiles = spread.each_ref();
        }
        let [types @ .., result_type] = step.types;
        let mut lanes = Lanes {
            inst,
            words: tiles.map(|tile| &*tile.words),
            types,
            result: result_type,
            marks: undefined::spread(&inst.op, types[0], &tiles),
        };

        let [a, b, c] = lanes.words;
        let words = match inst.op {
            Op::Select { .. } => {
                let choices = a.iter().zip(b).zip(c);
                Vec::from_iter(choices.map(|((on, yes), no)| if *on != 0 { *yes } else { *no }))
                    .into()
            }
            Op::CmpI { comparison, signedness, .. } => {
                let (judge, int) = (judge(comparison), Int::new(types[0], signedness));
                Words::zip(a, b, |a, b| judge(int.rank(a).cmp(&int.rank(b))))
            }
            Op::CmpF { comparison, ordering, .. } => {
                let (judge, float) = (judge(comparison), Float::new(types[0]));
                let with_nan = u64::from(ordering == NanOrdering::Unordered);
                Words::zip(a, b, |a, b| {
                    float.value(a).partial_cmp(&float.value(b)).map_or(with_nan, judge)
                })
            }
            Op::Offset { pointer, .. } if memory::pointee(self.ty(pointer)).bits() == 4 => {
                Words::from_fn(count, &|at| {
                    a[at].wrapping_add_signed(types[1].sign_extend(b[at]) / 2)
                })
            }
            Op::Offset { pointer, .. } => {
                let (ty, size) = (types[1], memory::pointee(self.ty(pointer)).bytes() as i64);
                Words::zip(a, b, |at, by| {
                    at.wrapping_add_signed(ty.sign_extend(by).wrapping_mul(size))
                })
            }
            Op::Bitcast { .. }
            | Op::IntToPtr { .. }
            | Op::PtrToInt { .. }
            | Op::PtrToPtr { .. } => tiles[0].words.clone(),
            Op::FToF { .. } | Op::FToI { .. } | Op::IToF { .. } => convert::floats(&mut lanes),
            _ if types[0].is_float() => float::arithmetic(&lanes),
            _ => integer::arithmetic(&mut lanes)
                .map_err(|fault| self.fail_at(inst, fault.1, self.shape(result), fault.0))?,
        };
        Ok(Tile::new(words, lanes.marks))
    }
}
