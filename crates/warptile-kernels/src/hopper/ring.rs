//! The barriers of a ring of buffers that one thread fills and some warpgroups read.

use warptile::prelude::*;
use warptile::thread::*;

#[derive(Clone, Copy)]
pub struct Ring {
    full: Mbarrier,
    empty: Mbarrier,
    stages: u32,
    /// The blocks of the cluster, each of which may write to every other's buffers.
    blocks: u32,
}

/// Where one side stands in a ring.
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
impl Ring {
    /// # Safety
    /// The whole block must reach it, and then [`meet`], before the ring is used.
    pub unsafe fn new(stages: usize, readers: usize, blocks: usize) -> Ring {
        let (full, empty) = (Mbarrier::array(stages), Mbarrier::array(stages));
        if thread_id() == 0 {
            for stage in unroll(0..stages) {
                full.at(stage).init(1);
                empty.at(stage).init(readers * blocks);
            }
            Mbarrier::fence_init();
        }
        Ring { full, empty, stages: stages as u32, blocks: blocks as u32 }
    }

    pub fn next(&self, at: Cursor) -> Cursor {
        let wraps = at.stage == self.stages - 1;
        Cursor { stage: wraps.select(0, at.stage + 1), parity: at.parity ^ wraps as u32 }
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

    /// # Safety
    /// The reader has not yet released this cursor, and has released the one a whole ring before.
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
                _ => self.empty.at(at.stage).arrive_in_block(thread),
            }
        }
    }
}

/// Waits for the cluster, so that its barriers are ready, or so that nobody signals one whose block
/// has ended. It orders no data, which spares it a fence of the whole GPU.
///
/// # Safety
/// Every thread of the cluster must reach it.
pub unsafe fn meet() {
    if cluster_shape() == [1; 3] {
        return sync_block();
    }
    ptx!("barrier.cluster.arrive.relaxed");
    ptx!("barrier.cluster.wait");
}

/// Runs `load` in one thread of warp `chosen`. Nested so, the assembler knows that it is alone.
///
/// # Safety
/// The whole warp must reach it, and `warp` is the same in all its threads.
#[device]
#[allow(clippy::collapsible_if)]
pub unsafe fn in_one_thread(warp: Scalar<u32>, chosen: usize, load: impl Fn() + Sync) {
    if warp == chosen as u32 {
        if elect() {
            load();
        }
    }
}
