//! Which accesses happen before which, and which race.
//!
//! Within a block only tokens order accesses, and between blocks only a release and an acquire do.
//! Two accesses to one element race if one writes, neither happens before the other, and they are
//! not both atomic in a scope that holds both. Whether they ran close together does not matter.
//!
//! Each element has a history of the accesses that a later one could race with. Elements that have
//! been treated alike share it, so a tile is checked once for each history that it meets.

mod releases;
mod set;
mod shadow;

use std::fmt;

use rustc_hash::FxHashMap;
use warptile_tile_ir::MemoryOrder::{AcqRel, Acquire, Release, Weak};
use warptile_tile_ir::{MemoryOrder, MemoryScope, SpanId};

use self::releases::Releases;
use self::set::Set;
pub(crate) use self::shadow::Shadow;
use crate::access::Access;
use crate::memory::{Memory, Run};

/// All that happens before an access that is given it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Token {
    /// The [keys](Event::key) of this block's accesses.
    accesses: Set,
    releases: Set,
    /// Whether it follows `gdc_wait_tko`.
    pub has_waited: bool,
}

impl Token {
    pub fn join(&self, other: &Token) -> Token {
        Token {
            accesses: self.accesses.union(&other.accesses),
            releases: self.releases.union(&other.releases),
            has_waited: self.has_waited || other.has_waited,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Load,
    Store,
    Update,
}

#[derive(Clone, Copy)]
pub(crate) struct Manner {
    pub action: Action,
    pub order: MemoryOrder,
    pub scope: Option<MemoryScope>,
}

/// A history has a list for each class of access. The class is a sum of these.
const WRITES: usize = 1;
const DEVICE_WIDE: usize = 2;

impl Manner {
    fn class(self) -> usize {
        let is_wide = self.scope.is_some_and(|scope| scope != MemoryScope::TileBlock);
        WRITES * usize::from(self.action != Action::Load) + DEVICE_WIDE * usize::from(is_wide)
    }
}

impl fmt::Display for Manner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = if self.scope == Some(MemoryScope::TileBlock) { "block-scope " } else { "" };
        match (self.action, self.order) {
            (Action::Load, Weak) => f.write_str("load"),
            (Action::Store, Weak) => f.write_str("store"),
            (Action::Load, order) => write!(f, "{scope}{order} load"),
            (Action::Store, order) => write!(f, "{scope}{order} store"),
            (Action::Update, order) => write!(f, "{scope}{order} atomic"),
        }
    }
}

/// A block, as one that makes accesses.
#[derive(Default)]
pub(crate) struct Actor {
    /// The block's place in the grid, with x changing fastest.
    pub number: u64,
    /// How many accesses it has made in each series.
    pub counts: FxHashMap<u64, u32>,
}

/// An access that was made.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub block: u64,
    pub manner: Manner,
    pub span: Option<SpanId>,
    /// Its series, then its place there. A series is one operation inside a loop, or all those on
    /// one allocation outside loops. Tokens tend to hold unbroken runs of each.
    key: u64,
    /// How many releases there had been.
    releases: u32,
}

/// The latest access to an element, and the earlier ones that still matter. Number 0 is empty.
#[derive(Clone, Copy, Default)]
struct History {
    event: u32,
    /// For each class, the history whose event is the latest earlier one of that class.
    earlier: [u32; 4],
    /// The release that an acquire of the element follows, or 0.
    release: u32,
    /// The last event that met this history, and the history that it left.
    successor: (u32, u32),
}

pub(crate) struct Conflict {
    pub run: Run,
    /// The element's number in the run.
    pub nth: usize,
    /// `None` if the access conflicts with itself.
    pub earlier: Option<Event>,
}

pub(crate) struct Order {
    /// Numbered from 1.
    events: Vec<Event>,
    histories: Vec<History>,
    releases: Releases,
    kernel_acquires: bool,
    /// Whether two blocks might have raced but for a release and an acquire.
    pub has_needed_release: bool,
    /// Whether an access was dropped from a history for preceding one by another block.
    has_forgotten_across_blocks: bool,
}

impl Order {
    pub fn new(kernel_acquires: bool) -> Order {
        let (events, releases) = Default::default();
        let histories = vec![History::default()];
        Order {
            events,
            histories,
            releases,
            kernel_acquires,
            has_needed_release: false,
            has_forgotten_across_blocks: false,
        }
    }

    pub fn bytes(&self) -> u64 {
        (size_of_val(&*self.events) + size_of_val(&*self.histories)) as u64 + self.releases.bytes
    }

    /// Adds an access that follows `token`, and gives the token that follows it.
    pub fn record(
        &mut self,
        memory: &mut Memory,
        actor: &mut Actor,
        access: &Access,
        runs: &[Run],
        mut token: Token,
    ) -> Result<Token, Conflict> {
        let Some(first) = runs.iter().find(|run| memory.of(run).shadow.is_some()) else {
            return Ok(token);
        };
        let (manner, width, block) = (access.manner, access.width(), actor.number);
        let is_wide = manner.class() & DEVICE_WIDE != 0;
        let acquires = matches!(manner.order, Acquire | AcqRel);
        let releases = manner.action != Action::Load
            && matches!(manner.order, Release | AcqRel)
            && self.kernel_acquires;

        // An atomic update passes on the release that it overwrites, even if it does not acquire it.
        let mut follows = token.releases.clone();
        if acquires || releases && manner.action == Action::Update {
            let mut met = Vec::new();
            _ = update(memory, runs, width, &mut |old| {
                let release = self.histories[old as usize].release;
                met.extend((release != 0 && met.last() != Some(&release)).then_some(release));
                Some(old)
            });
            met.retain(|release| self.releases.reaches(*release, block, is_wide));
            follows = self.releases.join(follows, &mut met);
            if acquires {
                token.releases = follows.clone();
            }
        }

        let series = match access.step.is_in_loop {
            true => 2 * access.inst().results.at(0).index() as u64 + 1,
            false => 2 * first.allocation as u64,
        };
        let count = actor.counts.entry(series).or_default();
        let (key, span) = (series << 32 | u64::from(*count), access.inst().span);
        *count += 1;
        self.events.push(Event { block, manner, span, key, releases: self.releases.count() });
        token.accesses = token.accesses.with(key);
        let release = releases
            .then(|| self.releases.publish(block, is_wide, token.accesses.clone(), &follows));
        // The block's next release can then join this one's chain.
        if release.is_some() && follows.ranges() == token.releases.ranges() {
            token.releases = self.releases.join(follows, &mut [self.releases.count()]);
        }

        let mut earlier = None;
        let updated = update(memory, runs, width, &mut |old| {
            self.successor(old, &token, release).map_err(|event| earlier = event).ok()
        });
        updated.map(|()| token).map_err(|(run, nth)| Conflict { run, nth, earlier })
    }

    fn event_of(&self, history: u32) -> &Event {
        &self.events[self.histories[history as usize].event as usize - 1]
    }

    /// For each class, the history whose event is the latest of that class.
    fn latest(&self, history: u32) -> [u32; 4] {
        let mut latest = self.histories[history as usize].earlier;
        if history != 0 {
            latest[self.event_of(history).manner.class()] = history;
        }
        latest
    }

    /// Whether `earlier` happens before what `block` does after `token`.
    fn precedes(&self, earlier: &Event, block: u64, token: &Token, effort: usize) -> bool {
        let Event { block: other, key, releases, .. } = *earlier;
        other == block && token.accesses.contains(key)
            || self.releases.published(&token.releases, other, key, releases, effort)
    }

    /// What the newest event makes of the history `old`, or the earlier event that it races with.
    fn successor(
        &mut self,
        old: u32,
        token: &Token,
        release: Option<u32>,
    ) -> Result<u32, Option<Event>> {
        let (event, history) = (self.events.len() as u32, self.histories[old as usize]);
        if history.successor.0 == event {
            return Ok(history.successor.1);
        }
        let this = self.events[event as usize - 1];
        let (class, is_weak) = (this.manner.class(), this.manner.order == Weak);
        if history.event == event {
            return if is_weak && class == WRITES { Err(None) } else { Ok(old) };
        }

        let mut earlier = self.latest(old);
        for (other_class, mut at) in earlier.into_iter().enumerate() {
            let conflicts =
                (class | other_class) & WRITES != 0 && class & other_class & DEVICE_WIDE == 0;
            while conflicts && at != 0 {
                let other = *self.event_of(at);
                let are_atomic =
                    other.block == this.block && !is_weak && other.manner.order != Weak;
                if !are_atomic && !self.precedes(&other, this.block, token, usize::MAX) {
                    return Err(Some(other));
                }
                self.has_needed_release |=
                    other.block != this.block || self.has_forgotten_across_blocks;
                at = self.histories[at as usize].earlier[other_class];
            }
        }

        // Whatever races with an access that is forgotten here also races with one that is kept.
        let mut is_redundant = false;
        if is_weak && class == WRITES {
            earlier = [0; 4];
        } else if earlier[class] != 0 {
            let (last, before) = (
                self.event_of(earlier[class]),
                self.histories[earlier[class] as usize].earlier[class],
            );
            let is_no_safer = is_weak
                || class & DEVICE_WIDE != 0
                || last.block == this.block && last.manner.order != Weak;
            // With no acquire, any later access is unordered with one of two blocks.
            is_redundant =
                !self.kernel_acquires && before != 0 && self.event_of(before).block != last.block;
            if is_no_safer && self.precedes(last, this.block, token, 3) {
                earlier[class] = before;
                self.has_forgotten_across_blocks |= last.block != this.block;
            }
        }
        let kept = if this.manner.action == Action::Store { 0 } else { history.release };
        let (release, newest) = (release.unwrap_or(kept), self.histories[self.histories.len() - 1]);
        if !is_redundant
            && (newest.event, newest.earlier, newest.release) != (event, earlier, release)
        {
            self.histories.push(History { event, earlier, release, successor: (0, 0) });
        }
        let new = if is_redundant { old } else { self.histories.len() as u32 - 1 };
        self.histories[old as usize].successor = (event, new);
        Ok(new)
    }
}

/// [`Shadow::update`] for each of `runs` that has a shadow.
fn update(
    memory: &mut Memory,
    runs: &[Run],
    width: u64,
    next: &mut dyn FnMut(u32) -> Option<u32>,
) -> Result<(), (Run, usize)> {
    runs.iter().try_for_each(|run| match &mut memory.of_mut(run).shadow {
        Some(shadow) => shadow.update(run, width, next).map_err(|nth| (*run, nth)),
        None => Ok(()),
    })
}
