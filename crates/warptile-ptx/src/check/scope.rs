//! The names in scope, and what each stands for.

use rustc_hash::FxHashMap;

use crate::syntax::Function;
use crate::{RegisterType, Space};

#[derive(Clone, Copy, Debug)]
pub(super) enum Symbol<'a> {
    Register {
        ty: RegisterType,
        lanes: u8,
    },
    Variable {
        space: Space,
        bytes: Option<u64>,
        role: Role,
        is_extern: bool,
    },
    /// A texture, a sampler or a surface.
    Handle,
    Function(&'a Function<'a>),
    Label,
    BranchTargets,
    CallTargets,
    /// Its declaration was refused or is not at hand, so its uses draw no errors.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A function's own parameter, which it may not write.
    Input,
    Result,
    /// Declared by a statement. In `.param` memory, it is for a call.
    Declared,
}

struct Entry<'a> {
    name: &'a str,
    /// The entry declares `name0` up to one short of this.
    count: Option<u64>,
    symbol: Symbol<'a>,
    /// The entry of an outer block that this one hides.
    hides: Option<usize>,
}

#[derive(Default)]
pub(super) struct Scopes<'a> {
    entries: Vec<Entry<'a>>,
    /// The innermost entry of each single name, and of each numbered run.
    singles: FxHashMap<&'a str, usize>,
    runs: FxHashMap<&'a str, usize>,
    /// The first entry of the innermost block.
    block: usize,
}

impl<'a> Scopes<'a> {
    /// Opens a block, and gives what [`Self::leave`] needs.
    pub fn enter(&mut self) -> usize {
        std::mem::replace(&mut self.block, self.entries.len())
    }

    pub fn leave(&mut self, outer: usize) {
        for entry in self.entries.drain(self.block..).rev() {
            let names = if entry.count.is_some() { &mut self.runs } else { &mut self.singles };
            match entry.hides {
                Some(hidden) => names.insert(entry.name, hidden),
                None => names.remove(entry.name),
            };
        }
        self.block = outer;
    }

    /// What the innermost block has already declared under this name.
    pub fn clash(&self, name: &str, count: Option<u64>) -> Option<Symbol<'a>> {
        let found = if count.is_some() { self.runs.get(name).copied() } else { self.index(name) };
        found.filter(|index| *index >= self.block).map(|index| self.entries[index].symbol)
    }

    pub fn declare(&mut self, name: &'a str, count: Option<u64>, symbol: Symbol<'a>) {
        let names = if count.is_some() { &mut self.runs } else { &mut self.singles };
        let hides = names.insert(name, self.entries.len());
        self.entries.push(Entry { name, count, symbol, hides });
    }

    pub fn find(&self, name: &str) -> Option<Symbol<'a>> {
        self.index(name).map(|index| self.entries[index].symbol)
    }

    fn index(&self, name: &str) -> Option<usize> {
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
        let (stem, number) = name.split_at(name.len() - digits);
        let in_run = number.parse::<u64>().ok().and_then(|number| {
            std::iter::successors(self.runs.get(stem).copied(), |index| self.entries[*index].hides)
                .find(|index| Some(number) < self.entries[*index].count)
        });
        in_run.max(self.singles.get(name).copied())
    }
}
