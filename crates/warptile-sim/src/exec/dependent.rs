//! Programmatic dependent launch. Launches run one after another, so an access that could overlap
//! the kernel ahead is found from what that kernel used.

use std::ops::Range;

use super::{Core, Outcome};
use crate::FailureKind;
use crate::cluster::Channel;
use crate::memory::Memory;
use crate::order::Access;
use crate::warp::LANES;

impl Core<'_, '_> {
    /// `griddepcontrol.wait`.
    pub(super) fn wait_for_producer(&mut self) {
        let producer = self.cluster.actor(Channel::Producer);
        self.warp.update_clocks(self.active, |clock, _| clock.learn(producer, 1));
        self.machine.summary.waited_first |= !self.block().has_launched_dependents;
    }

    /// Refuses an access to `bytes` of a buffer that the kernel ahead may still be using.
    pub(super) fn require_producer_done(
        &mut self,
        access: &Access,
        buffer: usize,
        bytes: Range<usize>,
    ) -> Outcome {
        let (producer, own) = (self.cluster.actor(Channel::Producer), self.cluster.number);
        let conflict = self.machine.producer.iter().find(|other| {
            other.buffer == buffer
                && (other.writes || access.stamp.is_write)
                && bytes.start < other.bytes.end
                && other.bytes.start < bytes.end
        });
        let Some(other) = conflict.filter(|_| access.clock.time(own, own, producer) == 0) else {
            return Ok(());
        };
        let place = self.name(Memory::Global(buffer), bytes.start.max(other.bytes.start) as i64);
        let kind = FailureKind::BeforeWait { place, access: access.stamp.describe() };
        let report = self.fail_in(access.stamp.issuer() as usize % LANES, kind);
        let deed = if other.writes { "writes" } else { "reads" };
        Err(match other.span.clone() {
            Some(span) => report.with_note(span, format!("the previous kernel {deed} it here")),
            None => report,
        })
    }
}
