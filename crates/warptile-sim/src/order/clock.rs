//! Vector clocks, within a cluster and between clusters.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::memory::Memory;
use crate::warp::lanes;

/// A time for each actor of one cluster. Actors past its end have the time 0.
type Times = Rc<Vec<u32>>;

/// Whether `times` holds all that `other` does.
fn covers(times: &Times, other: &Times) -> bool {
    Rc::ptr_eq(times, other)
        || other.len() <= times.len()
            && other.iter().zip(&**times).fold(true, |all, (a, b)| all & (a <= b))
}

fn join(into: &mut Times, from: &Times) {
    if covers(into, from) {
        return;
    }
    if covers(from, into) {
        return into.clone_from(from);
    }
    let into = Rc::make_mut(into);
    into.resize(into.len().max(from.len()), 0);
    into.iter_mut().zip(&**from).for_each(|(own, other)| *own = (*own).max(*other));
}

const BRANCHES: u32 = 8;

/// The times of any clusters' actors. It is a trie on the cluster's number whose copies share their
/// nodes, so a chain of releases through the whole grid costs little for each link.
#[derive(Clone, Default)]
pub(crate) struct Published(Option<Rc<Node>>);

#[derive(Clone, Default)]
struct Node {
    times: Times,
    children: [Published; BRANCHES as usize],
}

/// The child that holds `cluster`, and its number there, unless it is the node's own.
fn descend(cluster: u32) -> Option<(usize, u32)> {
    cluster.checked_sub(1).map(|rest| ((rest % BRANCHES) as usize, rest / BRANCHES))
}

impl Published {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn is(&self, other: &Published) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    pub fn join(&mut self, other: &Published) {
        if other.is_empty() || self.is(other) {
            return;
        }
        let (Some(own), Some(theirs)) = (&mut self.0, &other.0) else {
            return self.clone_from(other);
        };
        let mut both = Node::clone(own);
        join(&mut both.times, &theirs.times);
        both.children.iter_mut().zip(&theirs.children).for_each(|(own, other)| own.join(other));
        let adds_nothing_to = |node: &Node| {
            covers(&node.times, &both.times)
                && node.children.iter().zip(&both.children).all(|(a, b)| a.is(b))
        };
        if adds_nothing_to(theirs) {
            *own = theirs.clone();
        } else if !adds_nothing_to(own) {
            *own = Rc::new(both);
        }
    }

    fn add(&mut self, cluster: u32, times: &Times) {
        let node = Rc::make_mut(self.0.get_or_insert_default());
        match descend(cluster) {
            Some((child, rest)) => node.children[child].add(rest, times),
            None => join(&mut node.times, times),
        }
    }

    fn of(&self, cluster: u32) -> Option<&Times> {
        let node = self.0.as_ref()?;
        descend(cluster).map_or(Some(&node.times), |(child, rest)| node.children[child].of(rest))
    }
}

/// What the atomic writes to each place have released.
pub(crate) type Releases = FxHashMap<(Memory, usize), Published>;

/// What is ordered before a thread. It is cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Clock {
    /// For the actors of its own cluster.
    local: Times,
    /// What a proxy fence has ordered before asynchronous operations.
    fenced: Times,
    /// What has been released with a scope that reaches the cluster's other blocks.
    shared: Times,
    remote: Published,
}

impl Clock {
    /// The latest time of `actor` that is ordered before this, which is a clock of cluster `own`.
    pub fn time(&self, own: u32, cluster: u32, actor: u32) -> u32 {
        let times = if cluster == own { Some(&self.local) } else { self.remote.of(cluster) };
        times.and_then(|times| times.get(actor as usize)).copied().unwrap_or(0)
    }

    pub fn fenced_time(&self, actor: u32) -> u32 {
        self.fenced.get(actor as usize).copied().unwrap_or(0)
    }

    pub fn shared_time(&self, actor: u32) -> u32 {
        self.shared.get(actor as usize).copied().unwrap_or(0)
    }

    /// Learns the latest `time` of the warp's lanes in `mask`. Its lane 0 is actor `first`.
    pub fn learn_lanes(&mut self, first: u32, mask: u32, time: u32) {
        let (local, first) = (Rc::make_mut(&mut self.local), first as usize);
        local.resize(local.len().max(first + 32), 0);
        lanes(mask).for_each(|lane| local[first + lane] = time);
    }

    pub fn learn(&mut self, actor: u32, time: u32) {
        let (local, actor) = (Rc::make_mut(&mut self.local), actor as usize);
        local.resize(local.len().max(actor + 1), 0);
        local[actor] = local[actor].max(time);
    }

    pub fn join(&mut self, other: &Clock) {
        join(&mut self.local, &other.local);
        join(&mut self.fenced, &other.fenced);
        join(&mut self.shared, &other.shared);
        self.remote.join(&other.remote);
    }

    /// Orders all that `covered` knows before later asynchronous operations.
    pub fn fence_proxy(&mut self, covered: &Clock) {
        join(&mut self.fenced, &covered.local);
    }

    /// Makes the writes that `covered` knows visible to the cluster's other blocks.
    pub fn fence_cluster(&mut self, covered: &Clock) {
        join(&mut self.shared, &covered.local);
    }

    /// This, as a release of cluster scope gives it.
    pub fn for_cluster(mut self) -> Clock {
        join(&mut self.shared, &self.local);
        self
    }

    /// Adds this, which is a clock of cluster `own`, to what other clusters can acquire.
    pub fn publish(&self, own: u32, into: &mut Published) {
        into.join(&self.remote);
        if into.of(own).is_none_or(|times| !covers(times, &self.local)) {
            into.add(own, &self.local);
        }
    }

    /// Takes in `published`: all of it, or with a narrow scope only what is about cluster `own`.
    pub fn acquire(&mut self, own: u32, published: &Published, is_wide: bool) {
        if let Some(times) = published.of(own) {
            join(&mut self.local, times);
            join(&mut self.shared, times);
        }
        if is_wide {
            self.remote.join(published);
        }
    }
}
