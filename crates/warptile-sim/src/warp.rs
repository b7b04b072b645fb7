//! A warp: its registers, where each of its lanes is, and what each knows.

use std::cell::OnceCell;
use std::rc::Rc;

use warptile_ptx::Scope;

use crate::memory::Scratch;
use crate::order::{Clock, Published};
use crate::program::{Function, STACK_TOP};

pub(crate) const LANES: usize = 32;

/// The numbers of the bits that are set in `mask`.
pub(crate) fn lanes(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes of `among` for which `test` holds.
pub(crate) fn lanes_where(among: u32, test: impl Fn(usize) -> bool) -> u32 {
    lanes(among).fold(0, |mask, lane| mask | u32::from(test(lane)) << lane)
}

/// A value of up to 64 bits in each lane.
#[derive(Clone, Copy, Default)]
pub(crate) struct Value {
    pub bits: [u64; LANES],
    /// The lanes in which it comes from memory that was never written.
    pub undefined: u32,
    /// The number of the `wgmma` that wrote it, or 0.
    pub wgmma: u32,
    /// The instruction that it is undefined or in flight because of.
    pub origin: u32,
    /// In a register: how many groups of `wgmma`s had been committed when it was written, and the
    /// number of the last `wgmma` that took it as part of A.
    pub written_after: u32,
    pub reader: u32,
}

impl Value {
    pub fn from_fn(bits: impl FnMut(usize) -> u64) -> Value {
        Value { bits: std::array::from_fn(bits), ..Value::default() }
    }

    /// Makes `lanes` undefined, because `source` is.
    pub fn taint(&mut self, lanes: u32, source: &Value) {
        if lanes != 0 {
            (self.undefined, self.origin) = (self.undefined | lanes, source.origin);
        }
    }
}

/// One call of a function, by some of a warp's lanes.
pub(crate) struct Frame {
    pub function: usize,
    pub registers: Vec<Value>,
    /// The local address of its first variable.
    pub base: u64,
    /// The lanes that have not returned. With none, the frame is free.
    pub lanes: u32,
    /// The calling frame, and the call.
    pub caller: Option<(usize, u32)>,
    pub depth: usize,
}

impl Frame {
    pub fn new(number: usize, function: &Function, base: u64, lanes: u32) -> Frame {
        let mut registers = vec![Value::default(); function.registers as usize];
        registers[STACK_TOP as usize].bits = [base.saturating_add(function.frame_bytes); LANES];
        Frame { function: number, registers, base, lanes, caller: None, depth: 0 }
    }
}

/// Lanes that are at the same instruction of the same frame, and so run together.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub lanes: u32,
    pub frame: usize,
    pub pc: u32,
    pub state: State,
    pub poll: Option<Poll>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Running,
    /// It lets the others run first.
    Yielded,
    /// It can do nothing until the machine's epoch is another than this.
    Blocked(u64),
    /// It waits for these lanes to reach the same collective instruction.
    Gathering(u32),
}

/// The progress of a loop that reads what another thread may change. If two passes write the same
/// values to their registers, and no memory has changed, the loop is blocked.
#[derive(Clone, Copy)]
pub(crate) struct Poll {
    /// The instruction that last polled, and for an mbarrier its offset in shared memory.
    pub pc: u32,
    pub mbarrier: Option<usize>,
    pub has_polled: bool,
    /// A hash of what this pass has written, and that of the last pass with its epoch.
    pub hash: u64,
    pub last: Option<(u64, u64)>,
}

/// What a barrier gives its waiters once all have arrived.
#[derive(Default)]
pub(crate) struct Arrivals {
    pub clock: Clock,
    pub threads: u32,
    /// How many lanes gave a true predicate, and how many a false one.
    pub votes: [u32; 2],
}

pub(crate) type Ticket = Rc<OnceCell<Arrivals>>;

/// Asynchronous operations of one kind, which are numbered from 1.
#[derive(Clone, Default)]
pub(crate) struct Queue {
    pub issued: u32,
    pub committed: u32,
    /// The last operation of each recent group, oldest first.
    groups: Vec<u32>,
}

impl Queue {
    /// More groups than any wait leaves pending.
    const KEPT: usize = 256;

    pub fn commit(&mut self) {
        self.committed += 1;
        if self.groups.len() == 2 * Queue::KEPT {
            self.groups.drain(..Queue::KEPT);
        }
        self.groups.push(self.issued);
    }

    /// The last operation that is complete once only `pending` groups are not.
    pub fn completed(&self, pending: u64) -> u32 {
        self.groups.iter().nth_back(pending as usize).copied().unwrap_or(0)
    }
}

/// What is particular to one thread, apart from its registers.
#[derive(Clone, Default)]
pub(crate) struct Lane {
    pub clock: Rc<Clock>,
    /// What its last release fence covers, which a later relaxed write then releases.
    pub fenced: Option<(Scope, Rc<Clock>)>,
    /// What its relaxed reads have seen, from its own cluster and from any, which a later fence acquires.
    pub observed: [Published; 2],
    pub local: Scratch,
    pub copies: Queue,
    pub bulk_stores: Queue,
    pub cluster_ticket: Option<Ticket>,
    /// How often it has arrived at the cluster's barrier.
    pub cluster_rounds: u32,
}

pub(crate) struct Warp {
    /// Its block's rank in the cluster, and its number in the block.
    pub rank: usize,
    pub number: usize,
    /// The number in the cluster of its lane 0, which is also that lane's number as an actor.
    pub first_thread: u32,
    /// The lanes that have not exited.
    pub live: u32,
    pub splits: Vec<Split>,
    pub frames: Vec<Frame>,
    pub lanes: Vec<Lane>,
    /// The time of its lanes' accesses.
    pub now: u32,
    pub barrier_ticket: Option<Ticket>,
    pub wgmmas: Queue,
    /// The last `wgmma` that it has waited for.
    pub wgmmas_done: u32,
    /// How many groups it had committed at its last `wgmma.fence`.
    pub fenced_after: Option<u32>,
    /// What `setmaxnreg` last gave each of its threads.
    pub registers: Option<u64>,
    /// The lanes that have written memory while others waited for them at an aligned barrier.
    pub strays: u32,
}

impl Warp {
    pub fn new(rank: usize, number: usize, first_thread: u32, frame: Frame) -> Warp {
        let live = frame.lanes;
        Warp {
            rank,
            number,
            first_thread,
            live,
            splits: vec![Split { lanes: live, frame: 0, pc: 0, state: State::Running, poll: None }],
            frames: vec![frame],
            lanes: vec![Lane::default(); LANES],
            now: 1,
            barrier_ticket: None,
            wgmmas: Queue::default(),
            wgmmas_done: 0,
            fenced_after: None,
            registers: None,
            strays: 0,
        }
    }

    /// Takes out the split that should run next: that of the deepest call and the lowest address, so
    /// that lanes which have diverged catch up with each other.
    pub fn next_split(&mut self) -> Option<Split> {
        let running = self.splits.iter().enumerate().filter(|(_, it)| it.state == State::Running);
        let rank = |split: &Split| (std::cmp::Reverse(self.frames[split.frame].depth), split.pc);
        let (index, _) = running.min_by_key(|(_, split)| rank(split))?;
        let mut split = self.splits.swap_remove(index);
        self.splits.retain(|other| {
            let is_here = (other.frame, other.pc) == (split.frame, split.pc);
            if is_here {
                (split.lanes, split.poll) = (split.lanes | other.lanes, None);
            }
            !is_here
        });
        Some(split)
    }

    /// The lanes of `mask`, in groups that share one clock.
    fn clock_groups(&self, mut mask: u32) -> smallvec::SmallVec<[u32; 4]> {
        let mut groups = smallvec::SmallVec::new();
        while let Some(first) = lanes(mask).next() {
            let group = lanes_where(mask, |lane| {
                Rc::ptr_eq(&self.lanes[lane].clock, &self.lanes[first].clock)
            });
            groups.push(group);
            mask &= !group;
        }
        groups
    }

    /// Changes the clocks of `mask`'s lanes. `change` is called once for each group of lanes that
    /// share a clock, and they go on sharing it.
    pub fn update_clocks(&mut self, mask: u32, mut change: impl FnMut(&mut Clock, u32)) {
        for group in self.clock_groups(mask) {
            let mut clock = Clock::clone(&self.lanes[group.trailing_zeros() as usize].clock);
            change(&mut clock, group);
            self.set_clocks(group, clock);
        }
    }

    pub fn set_clocks(&mut self, mask: u32, clock: Clock) {
        let clock = Rc::new(clock);
        lanes(mask).for_each(|lane| self.lanes[lane].clock = clock.clone());
    }

    fn joined(&self, groups: &[u32]) -> Clock {
        let mut clocks = groups.iter().map(|it| &*self.lanes[it.trailing_zeros() as usize].clock);
        let mut all = clocks.next().cloned().unwrap_or_default();
        clocks.for_each(|other| all.join(other));
        all
    }

    /// All that `mask`'s lanes have done and know. Their later accesses are not part of it.
    pub fn release(&mut self, mask: u32) -> Clock {
        let mut clock = self.joined(&self.clock_groups(mask));
        clock.learn_lanes(self.first_thread, mask, self.now);
        self.now += 1;
        clock
    }

    /// Gives `fence` the clock of each of `mask`'s lanes, and all that the lane has done and knows.
    pub fn fence(&mut self, mask: u32, fence: fn(&mut Clock, &Clock)) {
        let (first, now) = (self.first_thread, self.now);
        self.update_clocks(mask, |clock, group| {
            let mut covered = clock.clone();
            covered.learn_lanes(first, group, now);
            fence(clock, &covered);
        });
        self.now += 1;
    }

    /// What a relaxed operation by `mask`'s lanes releases: whatever their earlier fences cover.
    pub fn release_fenced(&self, mask: u32) -> Clock {
        let mut clock = Clock::default();
        lanes(mask)
            .filter_map(|lane| self.lanes[lane].fenced.as_ref())
            .for_each(|(_, it)| clock.join(it));
        clock
    }

    pub fn acquire(&mut self, mask: u32, released: &Clock) {
        self.update_clocks(mask, |clock, _| clock.join(released));
    }

    /// Gives each of `mask`'s lanes what the others have acquired, but not their own accesses.
    pub fn pool_clocks(&mut self, mask: u32) {
        let groups = self.clock_groups(mask);
        if groups.len() > 1 {
            let clock = self.joined(&groups);
            self.set_clocks(mask, clock);
        }
    }

    /// Orders the accesses of `mask`'s lanes so far before all their later ones.
    pub fn synchronize(&mut self, mask: u32) {
        let clock = self.release(mask);
        self.set_clocks(mask, clock);
    }
}
