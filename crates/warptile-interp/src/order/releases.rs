//! Order between blocks: what each release publishes, and who has acquired it.
//!
//! A release that follows the last of a chain joins that chain, so a lock or a counter that any
//! number of blocks pass through is a single range in a token.

use rustc_hash::FxHashMap;

use super::set::Set;

struct Release {
    /// Its chain, then its place there.
    key: u64,
    /// The accesses of its own block that it follows.
    accesses: Set,
    /// Itself and the releases that it follows.
    releases: Set,
    block: u64,
    /// Whether its scope goes beyond its block.
    is_wide: bool,
}

/// Releases are numbered from 1.
#[derive(Default)]
pub(super) struct Releases {
    all: Vec<Release>,
    /// For each chain, the key that its next release will have.
    chain_ends: Vec<u64>,
    by_block: FxHashMap<u64, Vec<u32>>,
    pub bytes: u64,
}

impl Releases {
    pub fn count(&self) -> u32 {
        self.all.len() as u32
    }

    /// `known`, and all that the releases with these numbers follow.
    pub fn join(&self, mut known: Set, numbers: &mut [u32]) -> Set {
        // A later release often follows the earlier ones, which then add nothing.
        numbers.sort_unstable();
        for release in numbers.iter().rev().map(|number| &self.all[*number as usize - 1]) {
            if !known.contains(release.key) {
                known = known.union(&release.releases);
            }
        }
        known
    }

    /// Whether an access by `block` and the release with this number are in each other's scopes.
    pub fn reaches(&self, number: u32, block: u64, is_wide: bool) -> bool {
        let release = &self.all[number as usize - 1];
        release.block == block || is_wide && release.is_wide
    }

    pub fn publish(&mut self, block: u64, is_wide: bool, accesses: Set, follows: &Set) -> u32 {
        let mut ends = follows.ranges().iter().map(|(_, end)| *end);
        let key =
            ends.find(|end| self.chain_ends[(end >> 32) as usize] == *end).unwrap_or_else(|| {
                self.chain_ends.push(0);
                (self.chain_ends.len() as u64 - 1) << 32
            });
        self.chain_ends[(key >> 32) as usize] = key + 1;
        let releases = follows.with(key);
        self.bytes +=
            (128 + size_of_val(accesses.ranges()) + size_of_val(releases.ranges())) as u64;
        self.all.push(Release { key, accesses, releases, block, is_wide });
        self.by_block.entry(block).or_default().push(self.all.len() as u32);
        self.count()
    }

    /// Whether one of the `known` releases published the access `key` of `block`. Only releases
    /// numbered above `after` can have, and at most `effort` of them are tried.
    pub fn published(&self, known: &Set, block: u64, key: u64, after: u32, effort: usize) -> bool {
        let Some(numbers) = self.by_block.get(&block) else { return false };
        let numbers = &numbers[numbers.partition_point(|number| *number <= after)..];
        numbers.last().into_iter().chain(numbers).take(effort).any(|number| {
            let release = &self.all[*number as usize - 1];
            known.contains(release.key) && release.accesses.contains(key)
        })
    }
}
