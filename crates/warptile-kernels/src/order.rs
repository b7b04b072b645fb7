//! Whether a kernel overlaps the one before it.

use warptile::Launch;
use warptile::prelude::*;

use crate::Result;

/// How a kernel is ordered after the one before it on its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Staged)]
pub struct Order {
    overlaps: bool,
    /// Whether weights may be read before the wait.
    reads_early: bool,
}

impl Order {
    /// It starts when the one before has finished.
    pub const SERIAL: Order = Order { overlaps: false, reads_early: false };

    /// It starts while the one before still runs, but touches no memory until that has finished.
    pub(crate) const WAITING: Order = Order { overlaps: true, reads_early: false };

    /// It starts, and fetches its weights, while the one before still runs: a programmatic dependent
    /// launch. It needs sm_90 and tileiras 13.4, or the interpreter.
    ///
    /// # Safety
    ///
    /// For every call that is given this: no kernel that may still be running writes the call's
    /// `weights`, or what its documentation calls so. Those are all the kernels back to the last
    /// serial one, with that one.
    pub const unsafe fn overlapped() -> Order {
        Order { overlaps: true, reads_early: true }
    }

    pub(crate) fn overlaps(self) -> bool {
        self.overlaps
    }

    pub(crate) fn reads_early(self) -> bool {
        self.reads_early
    }

    /// In a kernel: lets the next one start.
    pub(crate) fn begin(self) {
        if self.overlaps {
            pdl::launch_dependents();
        }
    }

    /// In a kernel, on every path: waits for the one before.
    pub(crate) fn wait(self) {
        if self.overlaps {
            pdl::wait();
        }
    }

    /// Queues a kernel that was given `self`. It may read the parameters `early` before it waits.
    pub(crate) fn queue(
        self,
        mut launch: Launch,
        early: &[&'static str],
        device: &Device,
    ) -> Result<()> {
        if self.overlaps {
            let early = if self.reads_early { early } else { &[] };
            // SAFETY: Every block of this crate's kernels waits, none needs another kernel to be
            // running, and each keeps to its arguments. Only weights are read early, and whoever made
            // `self` vouches for those.
            launch = unsafe {
                early
                    .iter()
                    .fold(launch.programmatic_dependent_launch(), |it, name| it.independent(name))
            };
        }
        Ok(launch.launch(device)?)
    }
}
