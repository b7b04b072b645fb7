//! Barriers in shared memory, which count arrivals and the bytes of asynchronous copies.

use super::{Input, Ptr, Shared, instruction, shared};
use crate::stage::at_caller;
use crate::{Index, Scalar, Staged, device};

/// An `mbarrier`, or the first of an array of them. Most of its methods need sm_90.
///
/// A phase completes when the arrivals that it was initialised with have come, and all the bytes
/// that it expects. Phases count from 0, and a wait names one by its parity.
#[derive(Clone, Copy, Staged)]
pub struct Mbarrier(Ptr<u64, Shared>);

impl From<Mbarrier> for Input<'_> {
    fn from(barrier: Mbarrier) -> Self {
        barrier.0.into()
    }
}

impl From<Ptr<u64, Shared>> for Mbarrier {
    fn from(place: Ptr<u64, Shared>) -> Self {
        Mbarrier(place)
    }
}

impl Mbarrier {
    /// The first of `count` new barriers in static shared memory. Each needs [`init`](Self::init).
    #[track_caller]
    pub fn array(count: usize) -> Mbarrier {
        Mbarrier(shared(count, 8))
    }

    /// The barrier `index` places further on.
    #[track_caller]
    pub fn at(self, index: impl Index) -> Mbarrier {
        Mbarrier(self.0.offset(index))
    }

    /// Starts phase 0, with `arrivals` to come in each phase.
    ///
    /// # Safety
    /// One thread calls it, once. A barrier must come between that and any use by another thread,
    /// and [`fence_init`](Self::fence_init) too before a use by a copy or by another block.
    #[track_caller]
    pub unsafe fn init(self, arrivals: impl Index) {
        instruction(
            "mbarrier.init.shared.b64",
            [self.into(), arrivals.into_index().cast::<u32>().into()],
        )
    }

    /// Makes this thread's earlier calls of [`init`](Self::init) visible to copies and to the cluster.
    #[track_caller]
    pub fn fence_init() {
        // SAFETY: A fence has no operands, and asks nothing of other threads.
        unsafe { instruction("fence.mbarrier_init.release.cluster", []) }
    }

    /// Arrives, releasing this thread's earlier accesses to the block.
    ///
    /// # Safety
    /// It must be initialised, and its phase must still lack an arrival.
    #[track_caller]
    pub unsafe fn arrive(self) {
        let _state: Scalar<u64> = instruction("mbarrier.arrive.shared.b64", [self.into()]);
    }

    /// Makes the phase wait for `bytes` more from copies, and arrives.
    ///
    /// # Safety
    /// As for [`arrive`](Self::arrive). A phase can expect less than 1 MiB.
    #[track_caller]
    pub unsafe fn arrive_expecting(self, bytes: impl Index) {
        let bytes = bytes.into_index().cast::<u32>();
        let _state: Scalar<u64> =
            instruction("mbarrier.arrive.expect_tx.shared.b64", [self.into(), bytes.into()]);
    }

    /// Arrives at this barrier's twin in the block of the cluster that has `rank`. It releases
    /// nothing to that block, so it can say "I have read this" but not "I have written that".
    ///
    /// # Safety
    /// As for [`arrive`](Self::arrive), of the twin. That block must not have ended.
    #[track_caller]
    pub unsafe fn arrive_in_block(self, rank: impl Index) {
        instruction("mbarrier.arrive.shared::cluster.b64", [self.0.in_block(rank).into()])
    }

    /// Whether the phase with this `parity`, 0 or 1, has completed. It may pause for a while first.
    /// If it has, what was released to it is visible.
    ///
    /// # Safety
    /// It must be initialised, and the phase that is meant must be the current one or the one before.
    #[track_caller]
    pub unsafe fn try_wait(self, parity: impl Index) -> Scalar<bool> {
        let parity = parity.into_index().cast::<u32>();
        instruction(
            "mbarrier.try_wait.parity.acquire.cta.shared::cta.b64",
            [self.into(), parity.into()],
        )
    }

    /// Waits until the phase with this `parity` has completed. A new barrier lets parity 1 through.
    ///
    /// # Safety
    /// As for [`try_wait`](Self::try_wait).
    #[track_caller]
    pub unsafe fn wait(self, parity: impl Index) {
        /// # Safety
        /// That of `wait`.
        #[device]
        unsafe fn spin(barrier: Mbarrier, parity: Scalar<u32>) {
            while !barrier.try_wait(parity) {}
        }
        at_caller(|| spin(self, parity.into_index().cast()));
    }
}
