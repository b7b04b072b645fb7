//! The record of accesses to one piece of memory.

use smallvec::SmallVec;
use warptile_ptx::Scope;

use super::Clock;
use crate::warp::{lanes, lanes_where};

const WORD_BYTES: usize = 4;
const PAGE_WORDS: usize = 256;

/// A word's stamps are pruned whenever they outgrow their room, once it has this many.
const PRUNE_AT: usize = 4;
/// A word keeps no more stamps than this. Forgetting one can hide a race, but never invents one.
const MAX_STAMPS: usize = 40;

/// What carries an access out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Engine {
    Thread,
    /// `cp.async`, `st.async` or `red.async`.
    Copy,
    /// A bulk copy, which uses the async proxy.
    Bulk,
    /// `wgmma`, which uses the async proxy.
    Wgmma,
    /// An operation on an mbarrier.
    Signal,
}

/// One access, or the same access by several lanes of a warp.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub cluster: u32,
    /// Its actors are this plus the number of each bit of `lanes`.
    pub actor: u32,
    pub lanes: u32,
    pub time: u32,
    pub pc: u32,
    /// The number in the cluster of the thread that issued it, less the number of its lane's bit.
    pub thread: u16,
    /// The rank of that thread's block.
    pub rank: u8,
    pub engine: Engine,
    pub is_write: bool,
    /// Whether NVIDIA's own compilers and libraries leave out the proxy fence that should follow it.
    pub is_often_unfenced: bool,
    /// Among which threads it is atomic, if it is.
    pub scope: Option<Scope>,
    /// The bytes of the word that it reaches.
    pub bytes: u8,
}

impl Stamp {
    pub fn issuer(&self) -> u32 {
        u32::from(self.thread) + self.lanes.trailing_zeros()
    }

    pub fn describe(&self) -> &'static str {
        match (self.engine, self.is_write) {
            (Engine::Thread, false) => "read",
            (Engine::Thread, true) if self.scope.is_some() => "atomic write",
            (Engine::Thread, true) => "write",
            (Engine::Copy, false) => "asynchronous copy's read",
            (Engine::Copy, true) => "asynchronous write",
            (Engine::Bulk, false) => "bulk copy's read",
            (Engine::Bulk, true) => "bulk copy's write",
            (Engine::Wgmma, _) => "wgmma's read",
            (Engine::Signal, _) => "signal to an mbarrier",
        }
    }

    fn is_async_proxy(&self) -> bool {
        matches!(self.engine, Engine::Bulk | Engine::Wgmma)
    }

    fn is_atomic_with(&self, other: &Stamp) -> bool {
        self.scope.is_some_and(|scope| match scope {
            Scope::Cta => (self.cluster, self.rank) == (other.cluster, other.rank),
            Scope::Cluster => self.cluster == other.cluster,
            Scope::Gpu | Scope::Sys => true,
        })
    }

    fn is_of_kind(&self, other: &Stamp) -> bool {
        (self.is_write, self.scope, self.engine) == (other.is_write, other.scope, other.engine)
    }
}

/// An access that is being made.
#[derive(Clone)]
pub(crate) struct Access {
    pub stamp: Stamp,
    /// What is ordered before the thread that issues it.
    pub clock: std::rc::Rc<Clock>,
}

impl Access {
    /// The lanes of `earlier` that are not ordered before this.
    #[inline]
    pub fn unordered(&self, earlier: &Stamp) -> u32 {
        let (own, is_alone) = (self.stamp.cluster, self.stamp.lanes.is_power_of_two());
        let is_unordered = |lane: &usize| {
            let actor = earlier.actor + *lane as u32;
            let is_program_order =
                is_alone && (earlier.cluster, actor) == (own, self.stamp.issuer());
            !is_program_order && self.clock.time(own, earlier.cluster, actor) < earlier.time
        };
        lanes(earlier.lanes).filter(is_unordered).fold(0, |mask, lane| mask | 1 << lane)
    }

    /// The fence that `earlier` needs before this and has not had, with the lanes that lack it.
    fn unfenced(&self, earlier: &Stamp, is_shared: bool) -> Option<(Missing, u32)> {
        let (own, is_plain) = (&self.stamp, earlier.engine == Engine::Thread);
        let (missing, time): (_, fn(&Clock, u32) -> u32) = if earlier.cluster != own.cluster {
            return None;
        } else if own.is_async_proxy()
            && !earlier.is_async_proxy()
            && (is_shared || earlier.is_write)
        {
            (Missing::ProxyFence, Clock::fenced_time)
        } else if earlier.rank != own.rank && is_plain && !own.is_write {
            (Missing::ClusterScope, Clock::shared_time)
        } else {
            return None;
        };
        let is_unfenced = |lane| time(&self.clock, earlier.actor + lane as u32) < earlier.time;
        Some((missing, lanes_where(earlier.lanes, is_unfenced))).filter(|(_, lanes)| *lanes != 0)
    }
}

/// What two accesses lack.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    Order,
    ProxyFence,
    /// They are in two blocks, and are ordered only by a release of block scope.
    ClusterScope,
}

/// An earlier access that a new one is not ordered after.
pub(crate) struct Conflict {
    pub earlier: Stamp,
    pub offset: usize,
    pub missing: Missing,
}

type Word = SmallVec<[Stamp; 1]>;

/// For each word, the accesses that a later one may still race with.
#[derive(Default)]
pub(crate) struct Shadow {
    pages: Vec<Vec<Word>>,
    /// The memory that this takes.
    pub taken: u64,
    /// An instruction that the last access followed with no proxy fence, as is often done.
    pub unfenced: Option<u32>,
}

impl Shadow {
    /// Checks and records an access of `length` bytes. `is_repeat` says that it is a store of what
    /// the memory holds already.
    pub fn record(
        &mut self,
        access: &Access,
        (offset, length): (usize, usize),
        is_shared: bool,
        is_repeat: bool,
    ) -> Result<(), Conflict> {
        for index in offset / WORD_BYTES..(offset + length).div_ceil(WORD_BYTES) {
            let start = index * WORD_BYTES;
            let (first, end) =
                (offset.saturating_sub(start), (offset + length - start).min(WORD_BYTES));
            let stamp = Stamp { bytes: (1 << end) - (1 << first), ..access.stamp };
            let word = Self::word(&mut self.pages, &mut self.taken, index);
            // Compilers often have several threads store one value with one instruction.
            let is_twin = |old: &Stamp| {
                old.pc == stamp.pc
                    && old.is_write
                    && stamp.bytes & !old.bytes == 0
                    && access.unordered(old) != 0
            };
            let is_redundant =
                is_repeat && stamp.engine == Engine::Thread && word.iter().any(is_twin);
            if !is_redundant
                && let Some((earlier, missing)) =
                    conflict(word, access, &stamp, is_shared, &mut self.unfenced)
            {
                let offset = start + (earlier.bytes & stamp.bytes).trailing_zeros() as usize;
                return Err(Conflict { earlier, offset, missing });
            }
            let before = word.capacity();
            insert(word, access, stamp, is_redundant);
            self.taken += ((word.capacity() - before) * size_of::<Stamp>()) as u64;
        }
        Ok(())
    }

    fn word<'a>(pages: &'a mut Vec<Vec<Word>>, taken: &mut u64, index: usize) -> &'a mut Word {
        let page = index / PAGE_WORDS;
        if pages.len() <= page {
            pages.resize(page + 1, Vec::new());
        }
        if pages[page].is_empty() {
            pages[page] = vec![Word::new(); PAGE_WORDS];
            *taken += (PAGE_WORDS * size_of::<Word>()) as u64;
        }
        &mut pages[page][index % PAGE_WORDS]
    }

    /// An instruction that has written the byte at `offset`, if any has.
    pub fn writer(&self, offset: usize) -> Option<u32> {
        let index = offset / WORD_BYTES;
        let word = self.pages.get(index / PAGE_WORDS)?.get(index % PAGE_WORDS)?;
        word.iter()
            .find(|it| it.is_write && it.bytes >> (offset % WORD_BYTES) & 1 != 0)
            .map(|it| it.pc)
    }
}

/// The first of `word`'s stamps that `new` conflicts with.
fn conflict(
    word: &Word,
    access: &Access,
    new: &Stamp,
    is_shared: bool,
    unfenced: &mut Option<u32>,
) -> Option<(Stamp, Missing)> {
    let may_race = |old: &&Stamp| {
        old.bytes & new.bytes != 0
            && (old.is_write || new.is_write)
            && !(old.is_atomic_with(new) && new.is_atomic_with(old))
    };
    word.iter().filter(may_race).find_map(|old| {
        let unordered = access.unordered(old);
        if unordered == 0 {
            let (missing, lanes) = access.unfenced(old, is_shared)?;
            if old.is_often_unfenced {
                *unfenced = Some(old.pc);
                return None;
            }
            return Some((Stamp { lanes, ..*old }, missing));
        }
        // Of several stores of one value, a reader needs to follow only one.
        let is_followed_twin = |twin: &Stamp| {
            (twin.pc, twin.bytes, twin.scope) == (old.pc, old.bytes, None)
                && twin.is_write
                && access.unordered(twin) != twin.lanes
        };
        let is_excused = !new.is_write && word.iter().any(is_followed_twin);
        (!is_excused).then_some((Stamp { lanes: unordered, ..*old }, Missing::Order))
    })
}

/// Adds `new`, and drops the stamps that it makes needless.
fn insert(word: &mut Word, access: &Access, new: Stamp, is_redundant: bool) {
    let is_exclusive = new.is_write && new.scope.is_none() && !is_redundant;
    let (mut is_merged, mut has_shrunk) = (false, is_exclusive);
    for old in word.iter_mut() {
        if is_exclusive {
            old.bytes &= !new.bytes;
        }
        if (old.cluster, old.actor) != (new.cluster, new.actor) || !old.is_of_kind(&new) {
            continue;
        }
        if (old.time, old.pc, old.bytes) == (new.time, new.pc, new.bytes) {
            (old.lanes, is_merged) = (old.lanes | new.lanes, true);
        } else if (old.time, old.pc, old.lanes) == (new.time, new.pc, new.lanes) {
            (old.bytes, is_merged) = (old.bytes | new.bytes, true);
        } else if old.bytes & !new.bytes == 0 && old.time <= new.time && !is_redundant {
            (old.lanes, has_shrunk) = (old.lanes & !new.lanes, true);
        }
    }
    if has_shrunk {
        word.retain(|old| old.bytes != 0 && old.lanes != 0);
    }
    if is_merged {
        return;
    }
    if word.len() >= word.capacity().clamp(PRUNE_AT, MAX_STAMPS) {
        // One stamp stands for all the other clusters' accesses of a kind.
        let mut foreign = 0;
        word.retain(|old| {
            let is_like = old.is_of_kind(&new) && old.bytes & !new.bytes == 0;
            foreign += u32::from(is_like && old.cluster != new.cluster);
            !is_like || (old.cluster == new.cluster || foreign == 1) && access.unordered(old) != 0
        });
    }
    if word.len() >= MAX_STAMPS {
        word.remove(word.iter().position(|old| old.is_of_kind(&new)).unwrap_or(0));
    }
    word.push(new);
}
