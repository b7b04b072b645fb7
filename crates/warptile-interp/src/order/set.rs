//! Sets of numbers that mostly come in runs.

use std::rc::Rc;

/// Sorted half-open ranges that do not touch. Clones share them.
#[derive(Clone, Debug, Default)]
pub(super) struct Set(Option<Rc<[(u64, u64)]>>);

impl Set {
    pub fn ranges(&self) -> &[(u64, u64)] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn contains(&self, number: u64) -> bool {
        let ranges = self.ranges();
        let found = ranges.get(ranges.partition_point(|(_, end)| *end <= number));
        found.is_some_and(|(start, _)| *start <= number)
    }

    pub fn with(&self, number: u64) -> Set {
        match self.ranges() {
            [] => Set(Some([(number, number + 1)].into())),
            _ => self.merge(&[(number, number + 1)]),
        }
    }

    pub fn union(&self, other: &Set) -> Set {
        match (&self.0, &other.0) {
            (None, _) => other.clone(),
            (Some(ours), Some(theirs)) if !Rc::ptr_eq(ours, theirs) => self.merge(theirs),
            _ => self.clone(),
        }
    }

    fn merge<'a>(&'a self, mut theirs: &'a [(u64, u64)]) -> Set {
        let mut ours = self.ranges();
        let mut merged: Vec<(u64, u64)> = Vec::with_capacity(ours.len() + theirs.len());
        loop {
            let takes_ours = !ours.is_empty() && theirs.first().is_none_or(|next| ours[0] <= *next);
            let side = if takes_ours { &mut ours } else { &mut theirs };
            let Some(&(start, end)) = side.split_off_first() else { break };
            match merged.last_mut() {
                Some((_, last_end)) if start <= *last_end => *last_end = end.max(*last_end),
                _ => merged.push((start, end)),
            }
        }
        if merged == self.ranges() { self.clone() } else { Set(Some(merged.into())) }
    }
}
