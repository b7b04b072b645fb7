//! The names in scope, and what each stands for.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::SymbolId;

/// A declaration, and for one of `%r<8>` which of its registers is meant.
pub(crate) type Found = (SymbolId, u32);

struct Entry {
    name: Arc<str>,
    /// The entry declares `name0` up to one short of this.
    count: Option<u32>,
    symbol: SymbolId,
    /// The entry of an outer block that this one hides.
    hides: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Scopes {
    entries: Vec<Entry>,
    /// The innermost entry of each single name, and of each numbered run.
    singles: FxHashMap<Arc<str>, usize>,
    runs: FxHashMap<Arc<str>, usize>,
    /// The first entry of the innermost block.
    block: usize,
}

impl Scopes {
    /// Opens a block, and gives what [`Self::leave`] needs.
    pub fn enter(&mut self) -> usize {
        std::mem::replace(&mut self.block, self.entries.len())
    }

    pub fn leave(&mut self, outer: usize) {
        for entry in self.entries.drain(self.block..).rev() {
            let names = if entry.count.is_some() { &mut self.runs } else { &mut self.singles };
            match entry.hides {
                Some(hidden) => names.insert(entry.name, hidden),
                None => names.remove(&entry.name),
            };
        }
        self.block = outer;
    }

    /// What the innermost block has already declared under this name.
    pub fn clash(&self, name: &str, count: Option<u32>) -> Option<SymbolId> {
        let found = match count {
            Some(_) => self.runs.get(name).copied(),
            None => self.lookup(name).map(|(index, _)| index),
        };
        found.filter(|index| *index >= self.block).map(|index| self.entries[index].symbol)
    }

    pub fn declare(&mut self, name: Arc<str>, count: Option<u32>, symbol: SymbolId) {
        let names = if count.is_some() { &mut self.runs } else { &mut self.singles };
        let hides = names.insert(name.clone(), self.entries.len());
        self.entries.push(Entry { name, count, symbol, hides });
    }

    pub fn find(&self, name: &str) -> Option<Found> {
        self.lookup(name).map(|(index, number)| (self.entries[index].symbol, number))
    }

    fn lookup(&self, name: &str) -> Option<(usize, u32)> {
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
        let (stem, number) = name.split_at(name.len() - digits);
        let in_run = number.parse::<u32>().ok().and_then(|number| {
            std::iter::successors(self.runs.get(stem).copied(), |index| self.entries[*index].hides)
                .find(|index| Some(number) < self.entries[*index].count)
                .map(|index| (index, number))
        });
        in_run.max(self.singles.get(name).map(|index| (*index, 0)))
    }
}
