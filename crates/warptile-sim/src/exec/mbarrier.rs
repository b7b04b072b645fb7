//! mbarriers.

use std::mem;
use std::ops::Range;

use warptile_ptx::{Scope, Space};

use super::{Core, Flow, Outcome};
use crate::WarningKind;
use crate::cluster::{self, Channel};
use crate::memory::{Memory, Place};
use crate::order::{Access, Clock, Conflict, Missing, Stamp};
use crate::program::{Mbarrier, Op};
use crate::warp::{Value, lanes, lanes_where};

const BYTES: usize = 8;
const MAX_COUNT: u64 = (1 << 20) - 1;

/// The rank of an mbarrier's block, and its offset in that block's shared memory.
#[derive(Clone, Copy)]
pub(super) struct Id(pub usize, pub usize);

impl Core<'_, '_> {
    fn locate_mbarrier(&self, lane: usize, space: Space, address: u64) -> Outcome<Id> {
        match self.locate(lane, space, address, BYTES, BYTES as u64)? {
            Place { memory: Memory::Shared(rank), offset } => Ok(Id(rank, offset)),
            _ => Err(self.misused(lane, "an mbarrier must lie in shared memory".to_owned())),
        }
    }

    /// The mbarrier at `address`, whose initialisation must be ordered before `lane`.
    pub(super) fn find_mbarrier(&self, lane: usize, space: Space, address: u64) -> Outcome<Id> {
        let Id(rank, offset) = self.locate_mbarrier(lane, space, address)?;
        let Some(mbarrier) = self.cluster.blocks[rank].mbarriers.get(&offset) else {
            let place = self.name(Memory::Shared(rank), offset as i64);
            return Err(self.misused(lane, format!("no mbarrier has been initialised at {place}")));
        };
        let (access, earlier) = (self.access(lane, true, Some(Scope::Cluster)), mbarrier.init);
        if access.unordered(&earlier) != 0 {
            return Err(self.race(
                &access,
                Memory::Shared(rank),
                Conflict { earlier, offset, missing: Missing::Order },
            ));
        }
        Ok(Id(rank, offset))
    }

    /// Refuses a write to `bytes` of block `rank`'s shared memory if a valid mbarrier lies there.
    /// Triton overwrites some that it has never used, which does no harm.
    pub(super) fn overwrite_mbarriers(
        &mut self,
        access: &Access,
        rank: usize,
        bytes: Range<usize>,
    ) -> Outcome {
        let starts = bytes.start.saturating_sub(BYTES - 1)..bytes.end;
        while let Some((&offset, it)) =
            self.cluster.blocks[rank].mbarriers.range(starts.clone()).next()
        {
            let (lane, note) =
                (access.stamp.issuer() as usize % 32, (it.init.pc, "it is initialised here"));
            let is_unused = (it.phase, it.pending, it.bytes) == (0, it.count, 0);
            if !is_unused && !matches!(self.instr.op, Op::Mbarrier(..)) {
                let place = self.name(Memory::Shared(rank), offset as i64);
                let reason =
                    format!("the mbarrier at {place} is overwritten before `mbarrier.inval`");
                return Err(self.noting(self.misused(lane, reason), note.0, note.1));
            }
            self.cluster.blocks[rank].mbarriers.remove(&offset);
            self.warn(lane, WarningKind::NotInvalidated, Some(note));
        }
        Ok(())
    }

    /// Notes a fence that follows the initialisation of the block's mbarriers.
    pub(super) fn fence_mbarriers(&mut self) {
        self.block().mbarriers.values_mut().for_each(|it| it.is_fenced = true);
    }

    pub(super) fn state(&mut self, Id(rank, offset): Id) -> &mut cluster::Mbarrier {
        self.cluster.blocks[rank].mbarriers.get_mut(&offset).expect("`find_mbarrier` found it")
    }

    /// The actor and the time of what counts toward an mbarrier's current phase.
    pub(super) fn phase_of(&mut self, id: Id) -> (u32, u32) {
        let state = self.state(id);
        (state.actor, state.time())
    }

    /// Takes `count` from the arrivals that are pending, and adds `bytes` to those that are expected.
    pub(super) fn signal(&mut self, lane: usize, id: Id, count: i64, bytes: i64) -> Outcome {
        let state = self.state(id);
        (state.pending, state.bytes) = (state.pending - count, state.bytes + bytes);
        if state.pending < 0 {
            let reason = format!(
                "phase {} of an mbarrier has more than its {} arrivals, and lacks {} bytes",
                state.phase, state.count, state.bytes
            );
            return Err(self.misused(lane, reason));
        }
        if state.complete_if_full() {
            let (waits, clock) = (mem::take(&mut state.waits), state.completed.clone().into());
            let completion = Access { clock, ..self.access(lane, true, None) };
            if let Some(late) = waits.iter().find(|it| completion.unordered(it) == it.lanes) {
                self.warn(lane, WarningKind::MissedPhase, Some((late.pc, "this is the wait")));
            }
        }
        self.machine.epoch += 1;
        Ok(())
    }

    pub(super) fn mbarrier(&mut self, space: Space, kind: &Mbarrier) -> Outcome<Flow> {
        let [address, first, second] = self.operands()?;
        let (mut released, mut states) = (Clock::default(), Value::default());
        match *kind {
            Mbarrier::Wait { by_parity, acquires } => return self.wait(space, by_parity, acquires),
            Mbarrier::Arrive { release: Some(Scope::Cta), .. } => {
                released = self.warp.release(self.active)
            }
            Mbarrier::Arrive { release: Some(_), .. } => {
                released = self.warp.release(self.active).for_cluster()
            }
            Mbarrier::Arrive { .. } => released = self.warp.release_fenced(self.active),
            // It releases only the copies, and yet it cannot come before a wait that is known to be over.
            Mbarrier::ArriveAfterCopies { .. } => {
                let access = self.access(self.active.trailing_zeros() as usize, false, None);
                for barrier in self.cluster.blocks[self.warp.rank].mbarriers.values_mut() {
                    barrier.waits.retain(|wait| access.unordered(wait) == wait.lanes);
                }
            }
            _ => {}
        }
        for lane in lanes(self.active) {
            let [first, second] = [first[lane], second[lane]].map(|bits| i64::from(bits as u32));
            if let Mbarrier::Init = kind {
                self.init(lane, self.locate_mbarrier(lane, space, address[lane])?, first as u64)?;
                continue;
            }
            if let Mbarrier::Invalidate = kind {
                self.invalidate(lane, self.locate_mbarrier(lane, space, address[lane])?)?;
                continue;
            }
            let id = self.find_mbarrier(lane, space, address[lane])?;
            let (count, bytes) = match *kind {
                Mbarrier::Arrive { drops, .. } => {
                    let state = self.state(id);
                    state.count -= if drops { first } else { 0 };
                    states.bits[lane] = (state.pending as u64) << 32 | u64::from(state.phase);
                    (first, second)
                }
                Mbarrier::Transact { expects } => (0, if expects { first } else { -first }),
                _ => {
                    let copies =
                        self.cluster.actor(Channel::Copies(self.warp.first_thread + lane as u32));
                    released.learn(copies, self.warp.lanes[lane].copies.issued);
                    (matches!(kind, Mbarrier::ArriveAfterCopies { counts: true }).into(), 0)
                }
            };
            if id.0 != self.warp.rank {
                let completion = self.phase_of(id);
                self.visit_mbarrier(lane, id.0, completion);
            }
            self.state(id).arriving.join(&released);
            self.signal(lane, id, count, bytes)?;
        }
        self.set(0, &states);
        // A producer that ran whole phases ahead of its waiters would hide a race behind a deadlock.
        Ok(Flow::Yield)
    }

    fn init(&mut self, lane: usize, Id(rank, offset): Id, count: u64) -> Outcome {
        self.require(
            lane,
            (1..=MAX_COUNT).contains(&count),
            "an mbarrier's count must be from 1 to 2^20 - 1",
        )?;
        let (access, count) = (self.access(lane, true, None), count as i64);
        self.write(
            &access,
            Place { memory: Memory::Shared(rank), offset },
            &count.to_le_bytes(),
            true,
        )?;
        let (init, actor) = (access.stamp, self.cluster.new_actor());
        let (arriving, completed, waits) = Default::default();
        let state = cluster::Mbarrier {
            init,
            is_fenced: false,
            actor,
            phase: 0,
            count,
            pending: count,
            bytes: 0,
            arriving,
            completed,
            waits,
        };
        self.cluster.blocks[rank].mbarriers.insert(offset, state);
        Ok(())
    }

    /// `mbarrier.inval`, which must follow the waits. Several threads may run it.
    fn invalidate(&mut self, lane: usize, Id(rank, offset): Id) -> Outcome {
        let removed = self.cluster.blocks[rank].mbarriers.remove(&offset);
        let access = self.access(lane, true, None);
        let mut waits = removed.into_iter().flat_map(|it| it.waits);
        waits.find(|it| access.unordered(it) == it.lanes).map_or(Ok(()), |earlier| {
            let conflict = Conflict { earlier, offset, missing: Missing::Order };
            Err(self.race(&access, Memory::Shared(rank), conflict))
        })
    }

    fn wait(&mut self, space: Space, by_parity: bool, acquires: bool) -> Outcome<Flow> {
        let ([address, phase], mut left, mut done) = (self.operands()?, self.active, 0);
        while let Some(lane) = lanes(left).next() {
            let group = lanes_where(left, |other| {
                (address[other], phase[other]) == (address[lane], phase[lane])
            });
            let id = self.find_mbarrier(lane, space, address[lane])?;
            let state = self.state(id);
            let (current, actor, clock) = (state.phase, state.actor, state.completed.clone());
            if (current ^ phase[lane] as u32) & if by_parity { 1 } else { u32::MAX } == 0 {
                self.note_poll(Some(id.1));
            } else {
                // A parity tells the last phase from the one before it, and from no earlier one.
                let (own, known) = (self.cluster.number, &self.warp.lanes[lane].clock);
                if by_parity && acquires && known.time(own, own, actor) + 1 < current {
                    self.warn(lane, WarningKind::SkippedPhase, None);
                }
                let stamp = Stamp { lanes: group, ..self.access(lane, false, None).stamp };
                let waits = &mut self.state(id).waits;
                waits.retain(|it| it.actor != stamp.actor);
                waits.push(stamp);
                done |= group;
                self.warp.acquire(if acquires { group } else { 0 }, &clock);
            }
            left &= !group;
        }
        self.set_bits(0, |_, lane| (done >> lane & 1).into());
        Ok(Flow::Next)
    }
}
