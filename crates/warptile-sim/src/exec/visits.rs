//! A block's shared memory lasts only from its start to its exit. These checks hold other blocks,
//! and its own bulk copies, to that time.

use super::{Core, Outcome};
use crate::cluster::Visit;
use crate::order::{Access, Engine, Stamp};
use crate::warp::LANES;
use crate::{FailureKind, WarningKind};

impl Core<'_, '_> {
    /// Notes an access to the shared memory of block `rank`, which that block must outlast.
    pub(super) fn visit(&mut self, rank: usize, access: &Access) -> Outcome {
        let (stamp, lane) = (access.stamp, access.stamp.issuer() as usize % LANES);
        if stamp.engine == Engine::Thread && !self.has_started(rank, access) {
            let block = self.cluster.blocks[rank].id;
            return Err(self.fail_in(lane, FailureKind::NotStarted { block }));
        }
        let round = (stamp.engine == Engine::Thread).then(|| self.warp.lanes[lane].cluster_rounds);
        let actor = stamp.actor + stamp.lanes.trailing_zeros();
        self.cluster.blocks[rank].visits.insert((actor, false), Visit { stamp, round });
        Ok(())
    }

    /// Notes that `lane` signals an mbarrier of block `rank`, in the phase that `completion` names.
    pub(super) fn visit_mbarrier(&mut self, lane: usize, rank: usize, completion: (u32, u32)) {
        let stamp = self.async_access(lane, Engine::Signal, completion, true).stamp;
        let round = Some(self.warp.lanes[lane].cluster_rounds);
        self.cluster.blocks[rank].visits.insert((stamp.issuer(), true), Visit { stamp, round });
    }

    fn has_started(&self, rank: usize, access: &Access) -> bool {
        let (threads, own) = (self.machine.shape.warps() * LANES, self.cluster.number);
        let is_known = |thread: usize| access.clock.time(own, own, thread as u32) > 0;
        self.cluster.blocks[self.warp.rank].cluster_rounds > 0
            || (rank * threads..(rank + 1) * threads).any(is_known)
    }

    /// Refuses the block's exit if it is not ordered after every visit.
    pub(super) fn require_visits_over(&mut self) -> Outcome {
        let (block, lane) = (&self.cluster.blocks[self.warp.rank], self.leader());
        let exit = Access { clock: block.exited.clone().into(), ..self.access(lane, false, None) };
        let is_open = |visit: &&Visit| {
            visit.round.is_none_or(|round| round >= block.cluster_rounds)
                && exit.unordered(&visit.stamp) != 0
        };
        let is_own_load = |it: &Stamp| usize::from(it.rank) == self.warp.rank && it.is_write;
        let open = block.visits.values().filter(is_open).map(|visit| visit.stamp);
        let Some(first) = open.min_by_key(|it| (is_own_load(it), it.pc, it.issuer())) else {
            return Ok(());
        };
        if is_own_load(&first) {
            self.warn(lane, WarningKind::UnawaitedLoad, Some((first.pc, "this is the copy")));
            return Ok(());
        }
        let note = format!("nothing orders this {} before the exit", self.describe(&first));
        Err(self.noting(self.fail(FailureKind::ExitedInUse { block: block.id }), first.pc, note))
    }
}
