//! What the warps of a cluster share: shared memory, barriers, and the numbering of actors.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use rustc_hash::FxHashMap;

use crate::memory::{Place, Scratch};
use crate::order::{Clock, Releases, Shadow, Stamp};
use crate::tensor_map::MAP_BYTES;
use crate::warp::{Arrivals, Ticket};

pub(crate) const NAMED_BARRIERS: usize = 16;

/// A named barrier, or the cluster's, in its current round.
#[derive(Default)]
pub(crate) struct Barrier {
    pub arrivals: Arrivals,
    /// How many threads it waits for, unless that is all that have not exited.
    pub expected: Option<u32>,
    pub ticket: Ticket,
}

impl Barrier {
    /// Starts the next round if all have arrived, out of `live` threads.
    pub fn complete_if_full(&mut self, live: u32) {
        if self.arrivals.threads > 0 && self.arrivals.threads >= self.expected.unwrap_or(live) {
            let Barrier { arrivals, ticket, .. } = mem::take(self);
            _ = ticket.set(arrivals);
        }
    }
}

pub(crate) struct Mbarrier {
    pub init: Stamp,
    /// Whether a fence has followed `init`.
    pub is_fenced: bool,
    pub actor: u32,
    pub phase: u32,
    pub count: i64,
    pub pending: i64,
    /// The bytes that are expected, less those that have arrived.
    pub bytes: i64,
    /// What has been released to it so far, and what had been when its last phase completed.
    pub arriving: Clock,
    pub completed: Clock,
    /// Each warp's last wait for the phase before this one.
    pub waits: Vec<Stamp>,
}

impl Mbarrier {
    /// The time of the copies that count toward the current phase.
    pub fn time(&self) -> u32 {
        self.phase + 1
    }

    /// Starts the next phase if this one lacks nothing, and tells whether it did.
    pub fn complete_if_full(&mut self) -> bool {
        let is_full = self.pending == 0 && self.bytes == 0;
        if is_full {
            self.arriving.learn(self.actor, self.time());
            self.completed = self.arriving.clone();
            (self.phase, self.pending) = (self.phase + 1, self.count);
        }
        is_full
    }
}

/// What the other warps of its warpgroup need to know of a warp's `wgmma`s.
#[derive(Clone, Default)]
pub(crate) struct Wgmmas {
    pub issued: u32,
    /// Its recent fences, newest first: how many it had issued then, and what it had done and knew.
    pub fences: VecDeque<(u32, Clock)>,
}

/// An access to a block's shared memory that the block must outlast.
pub(crate) struct Visit {
    pub stamp: Stamp,
    /// The round of the cluster's barrier that it comes before, unless it is asynchronous.
    pub round: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Block {
    pub id: [u32; 3],
    pub shared: Scratch,
    pub shadow: Shadow,
    /// The warps and the threads that have not exited.
    pub live_warps: u32,
    pub live_threads: u32,
    pub barriers: [Barrier; NAMED_BARRIERS],
    /// The valid ones, by their offsets in shared memory.
    pub mbarriers: BTreeMap<usize, Mbarrier>,
    /// Each warp's progress.
    pub wgmmas: Vec<Wgmmas>,
    /// What its atomic writes of block scope have released.
    pub releases: Releases,
    /// The last visit of each actor, and with `true` the last signal of each thread of another block.
    pub visits: FxHashMap<(u32, bool), Visit>,
    /// How many rounds of the cluster's barrier it has waited for.
    pub cluster_rounds: u32,
    /// What each tensor map held when the block last acquired it.
    pub acquired_maps: FxHashMap<Place, [u8; MAP_BYTES]>,
    /// What `setmaxnreg` has given up and not taken, summed over warps, for each of their threads.
    pub spare_registers: u64,
    pub has_launched_dependents: bool,
    /// What its exited threads knew.
    pub exited: Clock,
    /// Its clocks read the sum of these.
    pub steps: u64,
    pub slept: u64,
}

/// A channel on which asynchronous operations complete. Each number is a thread's in the cluster.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Channel {
    Copies(u32),
    BulkReads(u32),
    BulkWrites(u32),
    /// That of the warpgroup which this thread starts.
    Wgmmas(u32),
    /// The kernel ahead of a dependent launch.
    Producer,
}

pub(crate) struct Cluster {
    pub number: u32,
    pub blocks: Vec<Block>,
    pub barrier: Barrier,
    /// What its atomic writes of cluster scope have released.
    pub releases: Releases,
    channels: FxHashMap<Channel, u32>,
    actors: u32,
}

impl Cluster {
    /// The first actors are its `threads`.
    pub fn new(number: u32, blocks: Vec<Block>, threads: u32) -> Cluster {
        let (barrier, releases, channels) = Default::default();
        Cluster { number, blocks, barrier, releases, channels, actors: threads }
    }

    pub fn new_actor(&mut self) -> u32 {
        self.actors += 1;
        self.actors - 1
    }

    pub fn actor(&mut self, channel: Channel) -> u32 {
        self.channels.get(&channel).copied().unwrap_or_else(|| {
            let actor = self.new_actor();
            self.channels.insert(channel, actor);
            actor
        })
    }

    pub fn live_threads(&self) -> u32 {
        self.blocks.iter().map(|block| block.live_threads).sum()
    }
}
