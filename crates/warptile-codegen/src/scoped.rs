//! A map that forgets, at the end of a block, what was added inside it.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Scoped<K, V> {
    entries: FxHashMap<K, V>,
    /// Each insertion's key, and the value that it hid.
    log: Vec<(K, Option<V>)>,
}

/// A moment to go back to.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Scoped { entries: FxHashMap::default(), log: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash, V> Scoped<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let hidden = self.entries.insert(key.clone(), value);
        self.log.push((key, hidden));
    }

    pub fn mark(&self) -> Mark {
        Mark(self.log.len())
    }

    pub fn rewind(&mut self, Mark(length): Mark) {
        for (key, hidden) in self.log.drain(length..).rev() {
            match hidden {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }
}
