//! A pipeline: a circular queue of stages in shared memory, which a producer thread fills through
//! TMA and consumer warpgroups read. Each stage has a full barrier and an empty one.

use warptile::prelude::*;
use warptile::thread::*;

#[derive(Clone, Copy)]
pub struct Pipeline {
    full: Mbarrier,
    empty: Mbarrier,
    stages: u32,
    /// The blocks along the cluster's first axis, each of which may write to every other's buffers, or 1.
    blocks: u32,
}

/// A producer's or a consumer's next stage, and the phase of its barrier.
#[derive(Clone, Copy, Staged)]
pub struct Cursor {
    pub stage: Scalar<u32>,
    parity: Scalar<u32>,
}

impl Cursor {
    pub fn start() -> Cursor {
        Cursor { stage: scalar(0), parity: scalar(0) }
    }
}

#[device]
impl Pipeline {
    /// # Safety
    /// The whole block must reach it, and then [`cluster_sync`], before the pipeline is used.
    pub unsafe fn new(stages: usize, readers: usize, blocks: usize) -> Pipeline {
        let (full, empty) = (Mbarrier::array(stages), Mbarrier::array(stages));
        if thread_id() == 0 {
            for stage in unroll(0..stages) {
                full.at(stage).init(1);
                empty.at(stage).init(readers * blocks);
            }
            Mbarrier::fence_init();
        }
        Pipeline { full, empty, stages: stages as u32, blocks: blocks as u32 }
    }

    pub fn next(&self, at: Cursor) -> Cursor {
        let wraps = at.stage == self.stages - 1;
        Cursor { stage: wraps.select(0, at.stage + 1), parity: at.parity ^ wraps as u32 }
    }

    /// The cursor of use number `step`, counted from the start.
    pub fn cursor(&self, step: Scalar<u32>) -> Cursor {
        Cursor { stage: step % self.stages, parity: step / self.stages % 2 }
    }

    /// Waits until the stage is free in every block. It gives the barrier that `bytes` will fill.
    ///
    /// # Safety
    /// One thread of the block calls it, for each cursor in turn.
    pub unsafe fn claim(&self, at: Cursor, bytes: usize) -> Mbarrier {
        self.empty.at(at.stage).wait(at.parity ^ 1);
        self.full.at(at.stage).arrive_expecting(bytes);
        self.full.at(at.stage)
    }

    /// The barrier that [`claim`](Self::claim) gave for this cursor.
    pub fn claimed(&self, at: Cursor) -> Mbarrier {
        self.full.at(at.stage)
    }

    /// # Safety
    /// The reader has not yet released this cursor, and has released the stage's previous use.
    pub unsafe fn wait_full(&self, at: Cursor) {
        self.full.at(at.stage).wait(at.parity);
    }

    /// # Safety
    /// Each reading warpgroup calls it once for each cursor, when all its reads have finished.
    pub unsafe fn release(&self, at: Cursor) {
        let thread = thread_id_u32() % 128;
        if thread < self.blocks {
            match self.blocks {
                1 => self.empty.at(at.stage).arrive(),
                _ => self
                    .empty
                    .at(at.stage)
                    .arrive_in_block(first_sharer(self.blocks as usize) + thread),
            }
        }
    }

    /// The same where each reader is a warp, which loaded from the stage itself, and there is one block.
    ///
    /// # Safety
    /// Each reading warp calls it once for each cursor, after all its loads. The producer has a proxy
    /// fence after each claim.
    pub unsafe fn release_by_warp(&self, at: Cursor) {
        sync_warp();
        if lane_id() == 0 {
            self.empty.at(at.stage).arrive();
        }
    }
}

/// The rank of the first of the `blocks` along the cluster's first axis that this one is among.
pub fn first_sharer(blocks: usize) -> Scalar<u32> {
    if cluster_shape()[1] == 1 { scalar(0) } else { cluster_rank_u32() & !(blocks as u32 - 1) }
}

/// Waits for the cluster, so that its barriers are ready, or so that nobody signals one whose block
/// has ended. It orders no data, which spares it a fence of the whole GPU.
///
/// # Safety
/// Every thread of the cluster must reach it.
pub unsafe fn cluster_sync() {
    if cluster_shape() == [1; 3] {
        return sync_block();
    }
    ptx!("barrier.cluster.arrive.relaxed");
    ptx!("barrier.cluster.wait");
}

/// Runs `load` in one thread of warp `chosen`. From the nested `if`s, ptxas can tell that only one runs it.
///
/// # Safety
/// The whole warp must reach it, and `warp` is the same in all its threads.
#[device]
#[allow(clippy::collapsible_if)]
pub unsafe fn in_elected_thread(warp: Scalar<u32>, chosen: usize, load: impl Fn() + Sync) {
    if warp == chosen as u32 {
        if elect() {
            load();
        }
    }
}
