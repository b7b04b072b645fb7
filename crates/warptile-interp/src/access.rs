//! What every load, store and atomic goes through, once its elements are known to be in bounds.

use std::hint::black_box;

use warptile_tile_ir::{Inst, MemoryOrder, MemoryScope, ScalarType, Value};

use crate::code::Step;
use crate::machine::{Datum, Machine, Outcome};
use crate::memory::{self, Address, Allocation, DEFINED, Run, Touch, UNWRITTEN};
use crate::order::{Action, Conflict, Manner, Token};
use crate::tile::{Tile, Words};
use crate::{FailureKind, Origin, Report, undefined};

/// One execution of a memory operation.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub step: &'a Step<'a>,
    pub manner: Manner,
    pub token: Option<Value>,
    pub ty: ScalarType,
    pub shape: &'a [usize],
}

impl<'a> Access<'a> {
    pub fn inst(&self) -> &'a Inst {
        self.step.inst
    }

    pub fn width(&self) -> u64 {
        memory::width(self.ty)
    }
}

impl<'a> Machine<'a> {
    /// The access that `step` makes, with elements like those of `tile`.
    pub fn access(
        &self,
        step: &'a Step<'a>,
        (action, order, scope): (Action, MemoryOrder, Option<MemoryScope>),
        tile: Value,
        token: Option<Value>,
    ) -> Access<'a> {
        let (ty, shape) = (self.scalar_type(tile), self.shape(tile));
        Access { step, manner: Manner { action, order, scope }, token, ty, shape }
    }

    /// The memory that `address` points into, if this block may use it for the access's elements.
    #[inline]
    pub fn reach(&self, access: &Access, address: Address) -> Result<&Allocation<'a>, FailureKind> {
        let wild = FailureKind::WildAddress { address: address.0 };
        let Some(allocation) = self.memory.around(address) else { return Err(wild) };
        let (memory, offset) = (|| allocation.name.clone(), address.offset());
        let writes = access.manner.action != Action::Load;
        match allocation.owner {
            Some(owner) if owner != self.block.id => Err(FailureKind::Private { owner }),
            _ if offset & (access.ty.bytes() as i64 - 1) != 0 => {
                Err(FailureKind::Misaligned { memory: memory(), offset, ty: access.ty })
            }
            _ if writes && allocation.is_read_only() => {
                Err(FailureKind::ReadOnly { memory: memory() })
            }
            // No address that the kernel writes through came from this memory.
            _ if writes && allocation.shadow.is_none() => Err(wild),
            _ => Ok(allocation),
        }
    }

    /// Checks `runs` against all earlier accesses, and gives the token that follows them.
    pub fn admit(&mut self, access: &Access<'a>, runs: &[Run]) -> Outcome<Token> {
        let (token, width) = (self.token(access.token), access.width());
        let writes = access.manner.action != Action::Load;
        for run in runs {
            let (start, end) = (run.bytes(0, width).start, run.bytes(run.count - 1, width).end);
            let allocation = self.memory.of_mut(run);
            let first = Touch { start, end, span: access.inst().span };
            let touch = allocation.touched[usize::from(writes)].get_or_insert(first);
            (touch.start, touch.end) = (touch.start.min(start), touch.end.max(end));
            if !token.has_waited && !allocation.producer.is_empty() {
                self.check_producer(access, run, writes)?;
            }
        }
        if access.manner.action != Action::Store {
            self.block.reads += 1;
            self.block.polls += u64::from(access.manner.order != MemoryOrder::Weak);
        }
        let recorded =
            self.order.record(&mut self.memory, &mut self.block.actor, access, runs, token);
        let (needed, limit) = (self.order.bytes(), self.options.memory_limit);
        if needed > limit {
            let kind = FailureKind::TooMuchMemory { what: "the record of accesses", needed, limit };
            return Err(self.fail(access.inst(), kind));
        }
        recorded.map_err(|conflict| self.race(access, conflict))
    }

    fn check_producer(&self, access: &Access, run: &Run, writes: bool) -> Outcome {
        let allocation = self.memory.of(run);
        for other in allocation.producer.iter().filter(|other| other.writes || writes) {
            let bytes = |nth| run.bytes(nth, access.width());
            let overlaps = |nth: &usize| {
                bytes(*nth).start < other.bytes.end && other.bytes.start < bytes(*nth).end
            };
            let Some(nth) = (0..run.count).find(overlaps) else { continue };
            let kind = FailureKind::BeforeWait {
                memory: allocation.name.clone(),
                offset: run.bit(nth) / 8,
                access: access.manner.to_string(),
            };
            let report = self.fail_at(access.inst(), kind, access.shape, run.first + nth);
            let deed = if other.writes { "writes" } else { "reads" };
            return Err(match other.span.clone() {
                Some(span) => report.with_note(span, format!("the previous kernel {deed} it here")),
                None => report,
            });
        }
        Ok(())
    }

    #[cold]
    fn race(&self, this: &Access, Conflict { run, nth, earlier }: Conflict) -> Report {
        let (memory, offset) = (self.memory.of(&run).name.clone(), run.bit(nth) / 8);
        let fail = |kind| self.fail_at(this.inst(), kind, this.shape, run.first + nth);
        let Some(earlier) = earlier else {
            return fail(FailureKind::SelfOverlap { memory, offset });
        };
        let (access, other) = (this.manner.to_string(), earlier.manner.to_string());
        let other_block = crate::schedule::block_id(self.grid, earlier.block);
        let note = format!("the {other} by block {other_block:?} is here");
        let report = fail(match other_block == self.block.id {
            true => FailureKind::Unordered { memory, offset, access, other },
            false => FailureKind::DataRace { memory, offset, access, other, other_block },
        });
        match self.module.locate(earlier.span) {
            Some(span) => report.with_note(span, note),
            None => report,
        }
    }

    /// Gives `token` to the operation's last result.
    pub fn give_token(&mut self, inst: &Inst, token: Token) {
        let last = inst.results.at(inst.results.iter().len() - 1);
        self.set_datum(last, Datum::Token(token));
    }

    /// Replaces the elements of `tile` that `runs` cover with what memory holds.
    pub fn read(&self, access: &Access, runs: &[Run], tile: Tile) -> Tile {
        let (Tile { mut words, mut marks }, width) = (tile, access.width());
        let (count, loaded) = (words.len(), words.to_mut());
        // A tile's rows lie far apart. Touching them all first lets their cache misses overlap.
        for run in runs {
            let bytes = self.memory.of(run).bytes();
            black_box(
                bytes[(run.start / 8) as usize] | bytes[(run.bit(run.count - 1) / 8) as usize],
            );
        }
        for run in runs {
            let allocation = self.memory.of(run);
            memory::load_run(allocation.bytes(), run, width, &mut loaded[run.places()]);
            if access.ty == ScalarType::I1 {
                loaded[run.places()].iter_mut().for_each(|word| *word = u64::from(*word != 0));
            }
            if let Some(held) = &allocation.marks {
                let marks = marks.get_or_insert_with(|| Words::splat(0, count)).to_mut();
                for (nth, mark) in marks[run.places()].iter_mut().enumerate() {
                    *mark = mark_of(access.inst(), &held[run.bytes(nth, width)]);
                }
            } else if let Some(marks) = &mut marks {
                marks.to_mut()[run.places()].fill(0);
            }
        }
        Tile::new(words, marks)
    }

    /// Fails if `runs` would take an undefined element of `tile` where the host can see it.
    pub fn check_stored(&self, access: &Access, runs: &[Run], tile: &Tile) -> Outcome {
        let Some(marks) = &tile.marks else { return Ok(()) };
        let visible = runs.iter().filter(|run| !self.memory.of(run).is_scratch());
        match visible.flat_map(Run::places).find(|at| marks[*at] != 0) {
            Some(at) => Err(self.undefined(access.inst(), marks[at], "stored", access.shape, at)),
            None => Ok(()),
        }
    }

    pub fn store(&mut self, access: &Access<'a>, runs: &[Run], tile: &Tile) -> Outcome {
        self.check_stored(access, runs, tile)?;
        let (token, width) = (self.admit(access, runs)?, access.width());
        self.give_token(access.inst(), token);
        self.memory.version += u64::from(!runs.is_empty());
        for run in runs {
            let allocation = self.memory.of_mut(run);
            memory::store_run(allocation.bytes_mut(), run, width, &tile.words[run.places()]);
            if let Some(held) = &mut allocation.marks {
                for (nth, at) in run.places().enumerate() {
                    held[run.bytes(nth, width)].fill(DEFINED.max(tile.mark(at) as u32));
                }
            }
        }
        Ok(())
    }
}

/// The mark of an element that `inst` loads from bytes with these entries.
pub(crate) fn mark_of(inst: &Inst, entries: &[u32]) -> u64 {
    match entries.iter().find(|entry| **entry != DEFINED) {
        None => 0,
        Some(&UNWRITTEN) => undefined::mark(inst, Origin::Uninitialised),
        Some(mark) => u64::from(*mark),
    }
}
