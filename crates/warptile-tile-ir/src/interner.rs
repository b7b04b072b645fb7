//! Numbering distinct items in the order in which they first come.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// It derefs to the items, each at its number.
#[derive(Clone)]
pub(crate) struct Interner<T> {
    items: Vec<T>,
    /// Each item's hash and number.
    numbers: HashTable<(u32, u32)>,
}

/// The table reads both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T: Hash + Eq> Interner<T> {
    pub fn number_of(&self, item: &T) -> Option<usize> {
        self.find(FxBuildHasher.hash_one(item) as u32, item)
    }

    fn find(&self, hash: u32, item: &T) -> Option<usize> {
        let is_it = |&(its_hash, at): &(u32, u32)| its_hash == hash && self[at as usize] == *item;
        Some(self.numbers.find(widened(hash), is_it)?.1 as usize)
    }

    /// The item's number, and whether it is new.
    pub fn intern(&mut self, item: T) -> (usize, bool) {
        let (hash, next) = (FxBuildHasher.hash_one(&item) as u32, self.len());
        if let Some(known) = self.find(hash, &item) {
            return (known, false);
        }
        add(&mut self.numbers, hash, next);
        self.items.push(item);
        (next, true)
    }
}

/// Not generic, so the table's growth is compiled once.
fn add(numbers: &mut HashTable<(u32, u32)>, hash: u32, number: usize) {
    let number = u32::try_from(number).expect("memory runs out before 2^32 items");
    numbers.insert_unique(widened(hash), (hash, number), |(hash, _)| widened(*hash));
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner { items: Default::default(), numbers: Default::default() }
    }
}

impl<T> Deref for Interner<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T: fmt::Debug> fmt::Debug for Interner<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.fmt(f)
    }
}
