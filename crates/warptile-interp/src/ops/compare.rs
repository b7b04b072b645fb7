//! Comparison and selection.

use std::cmp::Ordering;

use warptile_tile_ir::{Comparison, Inst, NanOrdering, Op};

use crate::machine::{Machine, Outcome};
use crate::number::{Float, Int};
use crate::tile::{Tile, Word, with_word};

/// What `comparison` gives for less, equal and greater.
fn truth_table(comparison: Comparison) -> Option<[u8; 3]> {
    Some(match comparison {
        Comparison::Equal => [0, 1, 0],
        Comparison::NotEqual => [1, 0, 1],
        Comparison::LessThan => [1, 0, 0],
        Comparison::LessThanOrEqual => [1, 1, 0],
        Comparison::GreaterThan => [0, 0, 1],
        Comparison::GreaterThanOrEqual => [0, 1, 1],
        _ => return None,
    })
}

impl Machine<'_, '_> {
    pub(super) fn comparison(&self, inst: &Inst) -> Outcome<Option<Tile>> {
        let judge = |comparison| {
            let table = truth_table(comparison).ok_or_else(|| self.unsupported(inst, ""))?;
            Outcome::Ok(move |order: Ordering| table[(order as i8 + 1) as usize])
        };
        Ok(Some(match inst.op {
            Op::CmpI { comparison, signedness, lhs, rhs } => {
                let (judge, int) =
                    (judge(comparison)?, Int::new(self.scalar_type(lhs), signedness));
                zip_bits(self.tile(lhs), self.tile(rhs), |a, b| {
                    judge(int.rank(a).cmp(&int.rank(b)))
                })
            }
            Op::CmpF { comparison, ordering, lhs, rhs } => {
                let (judge, float) = (judge(comparison)?, Float::new(self.scalar_type(lhs)));
                let with_nan = u8::from(ordering == NanOrdering::Unordered);
                zip_bits(self.tile(lhs), self.tile(rhs), |a, b| {
                    float.value(a).partial_cmp(&float.value(b)).map_or(with_nan, judge)
                })
            }
            Op::Select { condition, if_true, if_false } => {
                let (yes, no) = (self.tile(if_true), self.tile(if_false));
                let conditions = u8::of(self.tile(condition));
                with_word!(yes.word_bytes(), W => {
                    let choices = conditions.iter().zip(W::of(yes)).zip(W::of(no));
                    Tile::collect(choices.map(|((on, yes), no)| if *on != 0 { *yes } else { *no }))
                })
            }
            _ => return Ok(None),
        }))
    }
}

fn zip_bits(lhs: &Tile, rhs: &Tile, apply: impl Fn(u64, u64) -> u8) -> Tile {
    with_word!(lhs.word_bytes(), W => lhs.zip(rhs, |a: W, b: W| apply(Into::into(a), Into::into(b))))
}
