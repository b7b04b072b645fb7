//! Accesses through tiles of pointers.

use warptile_tile_ir::{AtomicMode, Op, Value};

use super::atomic::Update;
use crate::access::Access;
use crate::code::Step;
use crate::machine::{Machine, Outcome};
use crate::memory::{Address, Run};
use crate::number::Float;
use crate::order::Action;
use crate::tile::{Tile, Words};
use crate::{FailureKind, Origin, undefined};

/// The elements that an access touches.
struct Reached {
    runs: Vec<Run>,
    /// The elements whose address or mask is undefined, each with its mark.
    unknown: Vec<(usize, u64)>,
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn through_pointers(&mut self, step: &'a Step<'a>) -> Outcome {
        let (inst, result) = (step.inst, step.inst.results.at(0));
        let masked_off = |access: &Access, count| Tile {
            words: Words::splat(undefined::garbage(access.ty), count),
            marks: Some(Words::splat(undefined::mark(inst, Origin::Masked), count)),
        };
        let (mut tile, unknown) = match inst.op {
            Op::LoadPtrTko { order, scope, pointer, mask, padding, token, .. } => {
                let access = self.access(step, (Action::Load, order, scope), result, token);
                let Reached { runs, unknown } = self.follow(&access, pointer, mask, &|_| true)?;
                let token = self.admit(&access, &runs)?;
                self.give_token(inst, token);
                let count = self.tile(pointer).len();
                let rest = match (mask, padding) {
                    (None, _) => Words::splat(0, count).into(),
                    (_, None) => masked_off(&access, count),
                    (_, Some(padding)) => self.tile(padding).clone(),
                };
                (self.read(&access, &runs, rest), unknown)
            }
            Op::StorePtrTko { order, scope, pointer, tile, mask, token, .. } => {
                let access = self.access(step, (Action::Store, order, scope), tile, token);
                let reached = self.follow(&access, pointer, mask, &|_| false)?;
                return self.store(&access, &reached.runs, &self.tile(tile).clone());
            }
            Op::AtomicRmwTko { order, scope, mode, pointer, tile, mask, token } => {
                let access = self.access(step, (Action::Update, order, Some(scope)), tile, token);
                let tile = self.tile(tile).clone();
                let changes_nothing = |at: usize| match mode {
                    _ if tile.mark(at) != 0 => false,
                    AtomicMode::Add | AtomicMode::Or | AtomicMode::Xor => tile.words[at] == 0,
                    AtomicMode::AddF => Float::new(access.ty).value(tile.words[at]) == 0.0,
                    _ => false,
                };
                let Reached { runs, unknown } =
                    self.follow(&access, pointer, mask, &changes_nothing)?;
                let rest = masked_off(&access, tile.len());
                (self.update(&access, &runs, Update::Combine(mode), &tile, rest)?, unknown)
            }
            Op::AtomicCasTko { order, scope, pointer, expected, new, mask, token } => {
                let access = self.access(step, (Action::Update, order, Some(scope)), new, token);
                let Reached { runs, unknown } = self.follow(&access, pointer, mask, &|_| false)?;
                let (expected, new) = (self.tile(expected).clone(), self.tile(new).clone());
                let swap = Update::Swap { expected: &expected };
                (self.update(&access, &runs, swap, &new, expected.clone())?, unknown)
            }
            _ => unreachable!("only accesses through pointers come here"),
        };
        let count = tile.len();
        for (at, mark) in unknown {
            tile.marks.get_or_insert_with(|| Words::splat(0, count)).to_mut()[at] = mark;
        }
        self.set(result, tile);
        Ok(())
    }

    /// Checks each pointer that is not masked off. An element that `only_reads` may have an
    /// undefined address or mask, as long as a check of the kernel's own keeps it in bounds.
    fn follow(
        &self,
        access: &Access,
        pointer: Value,
        mask: Option<Value>,
        only_reads: &dyn Fn(usize) -> bool,
    ) -> Outcome<Reached> {
        let (pointers, mask) = (self.tile(pointer), mask.map(|mask| self.tile(mask)));
        let (inst, shape, width) = (access.inst(), access.shape, access.width());
        let mut reached = Reached { runs: Vec::new(), unknown: Vec::new() };
        for (at, address) in pointers.words.iter().map(|bits| Address(*bits)).enumerate() {
            let (is_on, mask_mark) =
                mask.map_or((true, 0), |mask| (mask.words[at] != 0, mask.mark(at)));
            if !is_on && mask_mark == 0 {
                continue;
            }
            let (offset, mark) = (address.offset(), pointers.mark(at).max(mask_mark));
            let checked = self.reach(access, address).and_then(|memory| {
                let (name, length) = (&memory.name, memory.bytes().len());
                match usize::try_from(offset) {
                    Ok(start) if start + access.ty.bytes() <= length => Ok(()),
                    _ => Err(FailureKind::OutOfBounds {
                        memory: name.clone(),
                        offset: offset.into(),
                        length,
                    }),
                }
            });
            if mark != 0 {
                if !only_reads(at) || is_on && checked.is_err() {
                    let usage = if pointers.mark(at) != 0 {
                        "used as an address"
                    } else {
                        "used as a mask"
                    };
                    return Err(self.undefined(inst, mark, usage, shape, at));
                }
                reached.unknown.push((at, mark));
                continue;
            }
            checked.map_err(|kind| self.fail_at(inst, kind, shape, at))?;
            let (allocation, start) = (address.allocation(), offset as u64 * 8);
            match reached.runs.last_mut() {
                Some(run)
                    if (run.places().end, run.allocation, run.bit(run.count))
                        == (at, allocation, start) =>
                {
                    run.count += 1;
                }
                _ => {
                    reached.runs.push(Run { first: at, count: 1, allocation, start, stride: width })
                }
            }
        }
        Ok(reached)
    }
}
