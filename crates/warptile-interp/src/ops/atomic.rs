//! Atomic updates. The elements of a tile take their turns in row-major order.

use warptile_dtype::Round;
use warptile_tile_ir::{AtomicMode, ScalarType};

use super::float::flush;
use crate::access::{Access, mark_of};
use crate::machine::{Machine, Outcome};
use crate::memory::{self, DEFINED, Run};
use crate::number::Float;
use crate::order::{Action, Manner};
use crate::tile::{Tile, Words};

#[derive(Clone, Copy)]
pub(super) enum Update<'a> {
    Combine(AtomicMode),
    Swap { expected: &'a Tile },
}

fn combine(mode: AtomicMode, ty: ScalarType, old: u64, operand: u64) -> u64 {
    let add = |a, b| {
        let float = Float::new(ty);
        float.round(float.value(a) + float.value(b), Round::NearestEven)
    };
    let is_less = ty.sign_extend(old) < ty.sign_extend(operand);
    match mode {
        AtomicMode::And => old & operand,
        AtomicMode::Or => old | operand,
        AtomicMode::Xor => old ^ operand,
        AtomicMode::Add => old.wrapping_add(operand) & ty.mask(),
        AtomicMode::AddF if ty == ScalarType::F32 => flush(add(flush(old), flush(operand))),
        AtomicMode::AddF => add(old, operand),
        AtomicMode::Max if !is_less => old,
        AtomicMode::Min if is_less => old,
        AtomicMode::UMax => old.max(operand),
        AtomicMode::UMin => old.min(operand),
        _ => operand,
    }
}

impl<'a> Machine<'a> {
    /// Updates memory with `operands`, and gives `rest` with the old values in place of those
    /// that `runs` cover.
    pub(super) fn update(
        &mut self,
        access: &Access<'a>,
        runs: &[Run],
        update: Update,
        operands: &Tile,
        rest: Tile,
    ) -> Outcome<Tile> {
        let (inst, width, count) = (access.inst(), access.width(), rest.len());
        let (mut olds, mut marks) =
            (rest.words, rest.marks.unwrap_or_else(|| Words::splat(0, count)));
        let (old_words, old_marks) = (olds.to_mut(), marks.to_mut());
        // A swap that fails only reads.
        let (mut swapped, mut failed) = (Vec::new(), Vec::new());
        for run in runs {
            for (nth, at) in run.places().enumerate() {
                let (allocation, bit) = (self.memory.of(run), run.bit(nth));
                let old = memory::load(allocation.bytes(), bit, width);
                let held = allocation.marks.as_ref().map(|held| &held[run.bytes(nth, width)]);
                (old_words[at], old_marks[at]) = (old, held.map_or(0, |held| mark_of(inst, held)));
                let (operand, mark) = (operands.words[at], operands.mark(at));
                let (new, mark) = match update {
                    Update::Combine(AtomicMode::Exchange) => (operand, mark),
                    Update::Combine(mode) => {
                        (combine(mode, access.ty, old, operand), mark.max(old_marks[at]))
                    }
                    Update::Swap { expected } => {
                        let (alone, compared) = (
                            Run { first: at, count: 1, start: bit, ..*run },
                            old_marks[at].max(expected.mark(at)),
                        );
                        if compared != 0 {
                            return Err(self.undefined(
                                inst,
                                compared,
                                "compared",
                                access.shape,
                                at,
                            ));
                        }
                        if old != expected.words[at] {
                            failed.push(alone);
                            continue;
                        }
                        swapped.push(alone);
                        (operand, mark)
                    }
                };
                if mark != 0 && !allocation.is_scratch() {
                    return Err(self.undefined(inst, mark, "stored", access.shape, at));
                }
                self.memory.version += u64::from(new != old);
                let allocation = self.memory.of_mut(run);
                memory::store(allocation.bytes_mut(), bit, width, new);
                if let Some(held) = &mut allocation.marks {
                    held[run.bytes(nth, width)].fill(DEFINED.max(mark as u32));
                }
            }
        }
        let written = if matches!(update, Update::Swap { .. }) { &swapped } else { runs };
        let mut token = self.admit(access, written)?;
        if !failed.is_empty() {
            let manner = Manner { action: Action::Load, ..access.manner };
            token = token.join(&self.admit(&Access { manner, ..*access }, &failed)?);
        }
        self.give_token(inst, token);
        Ok(Tile::new(olds, Some(marks)))
    }
}
