//! A block's named barriers, and the cluster's barrier.

use warptile_ptx::Operation;

use super::{Core, Flow, Outcome};
use crate::cluster::NAMED_BARRIERS;
use crate::program::Op;
use crate::warp::{LANES, Split, State, lanes, lanes_where};
use crate::{FailureKind, Report, WarningKind};

impl Core<'_, '_> {
    pub(super) fn misused(&self, lane: usize, reason: String) -> Report {
        self.fail_in(lane, FailureKind::Barrier { reason })
    }

    /// A warp arrives as 32 threads, once all its lanes that have not exited are here.
    pub(super) fn barrier_arrive(&mut self, waits: bool, is_aligned: bool) -> Outcome<Flow> {
        let is_partner =
            |op: &Op| !is_aligned && matches!(op, Op::BarrierArrive { is_aligned: false, .. });
        let Some(parties) = self.gather(u32::MAX, is_partner) else {
            return self.wait_for_lanes(u32::MAX, is_aligned);
        };
        let (live, leader) = (self.warp.live, self.leader());
        if std::mem::take(&mut self.warp.strays) & !live != 0 {
            self.warn(leader, WarningKind::SkippedBarrier, None);
        }
        let [ids, counts, votes] = [0, 1, 2].map(|nth| self.gathered(&parties, nth));
        let (ids, count, votes) = (ids?.bits, counts?.bits[leader] as u32, votes?);
        let (id, expected) = (ids[leader] as usize, (count > 0).then_some(count));
        self.require_defined(&votes, live, "a barrier's reduction")?;
        self.require(
            leader,
            id < NAMED_BARRIERS && count.is_multiple_of(32),
            "a barrier is from 0 to 15, and counts whole warps",
        )?;
        self.require(
            leader,
            lanes(live).all(|lane| ids[lane] == ids[leader]),
            "the lanes of a warp name different barriers",
        )?;
        let (clock, yes) =
            (self.warp.release(live), lanes_where(live, |lane| votes.bits[lane] & 1 != 0));
        let block = &mut self.cluster.blocks[self.warp.rank];
        let (all, barrier) = (block.live_warps * LANES as u32, &mut block.barriers[id]);
        let [earlier, own] = [barrier.expected, expected].map(|count| count.unwrap_or(all));
        if barrier.arrivals.threads > 0 && earlier != own {
            return Err(self.misused(
                leader,
                format!("barrier {id} is given {own} threads here, and {earlier} by another warp"),
            ));
        }
        let arrivals = &mut barrier.arrivals;
        arrivals.clock.join(&clock);
        arrivals.threads += LANES as u32;
        arrivals.votes =
            [arrivals.votes[0] + yes.count_ones(), arrivals.votes[1] + (live & !yes).count_ones()];
        self.warp.barrier_ticket = waits.then(|| barrier.ticket.clone());
        barrier.expected = expected;
        barrier.complete_if_full(all);
        self.machine.epoch += 1;
        Ok(Flow::Next)
    }

    /// Notes a store by lanes that others are waiting for at an aligned barrier.
    pub(super) fn note_strays(&mut self) {
        let is_at_barrier = |split: &Split| {
            let op = &self.machine.program.code[split.pc as usize].op;
            matches!(
                (split.state, op),
                (State::Gathering(_), Op::BarrierArrive { is_aligned: true, .. })
            )
        };
        if self.warp.splits.iter().any(is_at_barrier) {
            self.warp.strays |= self.active;
        }
    }

    pub(super) fn barrier_wait(&mut self, operation: Option<Operation>) -> Flow {
        let ticket = self.warp.barrier_ticket.clone().unwrap_or_default();
        let Some(arrivals) = ticket.get() else { return self.blocked() };
        // The warp's own arrival is in the barrier's clock, so that holds all that it knew.
        self.warp.set_clocks(self.active, arrivals.clock.clone());
        let [yes, no] = arrivals.votes;
        self.set_bits(0, |_, _| match operation {
            Some(Operation::And) => (no == 0).into(),
            Some(Operation::Or) => (yes > 0).into(),
            _ => yes.into(),
        });
        Flow::Next
    }

    pub(super) fn cluster_arrive(&mut self, releases: bool) -> Outcome {
        let clock = if releases {
            self.warp.release(self.active).for_cluster()
        } else {
            self.warp.release_fenced(self.active)
        };
        for lane in lanes(self.active) {
            self.warp.lanes[lane].cluster_rounds += 1;
            if self.warp.lanes[lane]
                .cluster_ticket
                .replace(self.cluster.barrier.ticket.clone())
                .is_some()
            {
                return Err(self.misused(
                    lane,
                    "the thread arrives at the cluster's barrier twice, with no wait".to_owned(),
                ));
            }
        }
        let (live, barrier) = (self.cluster.live_threads(), &mut self.cluster.barrier);
        barrier.arrivals.clock.join(&clock);
        barrier.arrivals.threads += self.active.count_ones();
        barrier.complete_if_full(live);
        self.machine.epoch += 1;
        Ok(())
    }

    pub(super) fn cluster_wait(&mut self) -> Outcome<Flow> {
        let Some(ticket) = self.warp.lanes[self.leader()].cluster_ticket.clone() else {
            return Err(self.misused(
                self.leader(),
                "the thread waits at the cluster's barrier, and has not arrived".to_owned(),
            ));
        };
        let Some(arrivals) = ticket.get() else { return Ok(self.blocked()) };
        self.warp.acquire(self.active, &arrivals.clock);
        let rounds = self.warp.lanes[self.leader()].cluster_rounds;
        self.block().cluster_rounds = rounds.max(self.block().cluster_rounds);
        lanes(self.active).for_each(|lane| self.warp.lanes[lane].cluster_ticket = None);
        Ok(Flow::Next)
    }
}
