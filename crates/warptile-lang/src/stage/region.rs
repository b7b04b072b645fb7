//! Regions: the bodies of branches, loops and folds, and the scope of their values.

use super::Tracer;
use crate::emit::Body;
use crate::error::KernelError;
use crate::limits::MAX_NESTING;

impl Tracer {
    /// Starts a region that may not run exactly once.
    pub fn open(&mut self) -> Region {
        let region = self.enter_region(true);
        self.level.emitter_mut().open();
        region
    }

    /// Starts the scope of a region whose body the caller opens.
    pub(super) fn enter_region(&mut self, conditional: bool) -> Region {
        // A function or a labelled block is a level only once the device has jumped in it.
        let left = self.frames[1..].iter().filter(|it| it.runs_once() && it.was_left()).count();
        if conditional && self.conditional_depth + left >= MAX_NESTING {
            self.abandon(KernelError::TooDeep);
        }
        self.conditional_depth += usize::from(conditional);
        Region { conditional, outer_values: self.in_scope.len(), first_index: self.entries.len() }
    }

    /// Ends a region, and takes its values out of scope.
    pub fn close(&mut self, region: Region) -> Closed {
        self.conditional_depth -= usize::from(region.conditional);
        let values = self.in_scope.split_off(region.outer_values);
        values.iter().for_each(|index| self.entries[*index].in_scope = false);
        Closed { body: self.level.emitter_mut().close(), values }
    }

    /// Runs a closed region's operations here instead, with its values back in scope.
    pub(super) fn inline(&mut self, region: Closed) {
        self.level.emitter_mut().inline(region.body);
        region.values.iter().for_each(|index| self.entries[*index].in_scope = true);
        self.in_scope.extend(region.values);
    }
}

/// An open region.
#[must_use]
pub(crate) struct Region {
    conditional: bool,
    outer_values: usize,
    /// Values with a lower index were defined outside it.
    pub(super) first_index: usize,
}

/// A closed region.
pub(crate) struct Closed {
    pub body: Body,
    /// The index of each value that it defines.
    values: Vec<usize>,
}
