//! Vector clocks, within a cluster and between clusters.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::memory::Memory;

/// A time for each actor of one cluster. Actors past its end have the time 0.
type Times = Rc<Vec<u32>>;

fn join(into: &mut Times, from: &Times) {
    let is_known = || {
        from.len() <= into.len()
            && from.iter().zip(&**into).fold(true, |all, (a, b)| all & (a <= b))
    };
    if Rc::ptr_eq(into, from) || is_known() {
        return;
    }
    let into = Rc::make_mut(into);
    into.resize(into.len().max(from.len()), 0);
    into.iter_mut().zip(&**from).for_each(|(own, other)| *own = (*own).max(*other));
}

/// The times of any clusters' actors, under each cluster's number.
#[derive(Clone, Default)]
pub(crate) struct Published(Option<Rc<BTreeMap<u32, Times>>>);

impl Published {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn join(&mut self, other: &Published) {
        match (&mut self.0, &other.0) {
            (_, None) => {}
            (Some(own), Some(theirs)) if Rc::ptr_eq(own, theirs) => {}
            (Some(own), Some(theirs)) => {
                let own = Rc::make_mut(own);
                theirs.iter().for_each(|(cluster, times)| {
                    join(own.entry(*cluster).or_insert_with(|| times.clone()), times)
                });
            }
            (own @ None, theirs) => own.clone_from(theirs),
        }
    }

    fn of(&self, cluster: u32) -> Option<&Times> {
        self.0.as_ref()?.get(&cluster)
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

    pub fn learn(&mut self, actor: u32, time: u32) {
        let (local, actor) = (Rc::make_mut(&mut self.local), actor as usize);
        local.resize(local.len().max(actor + 1), 0);
        local[actor] = local[actor].max(time);
    }

    pub fn join(&mut self, other: &Clock) {
        join(&mut self.local, &other.local);
        join(&mut self.fenced, &other.fenced);
        self.remote.join(&other.remote);
    }

    /// Orders all that `covered` knows before later asynchronous operations.
    pub fn fence_proxy(&mut self, covered: &Clock) {
        join(&mut self.fenced, &covered.local);
    }

    /// Adds this, which is a clock of cluster `own`, to what other clusters can acquire.
    pub fn publish(&self, own: u32, into: &mut Published) {
        into.join(&self.remote);
        let all = Rc::make_mut(into.0.get_or_insert_default());
        join(all.entry(own).or_insert_with(|| self.local.clone()), &self.local);
    }

    /// Takes in `published`: all of it, or with a narrow scope only what is about cluster `own`.
    pub fn acquire(&mut self, own: u32, published: &Published, is_wide: bool) {
        published.of(own).into_iter().for_each(|times| join(&mut self.local, times));
        if is_wide {
            self.remote.join(published);
        }
    }
}
