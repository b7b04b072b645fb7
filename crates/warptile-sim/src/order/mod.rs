//! Happens-before, by which races are judged whatever order the simulator ran things in.
//!
//! An *actor* is whatever makes accesses in a known order: a thread, or a channel on which
//! asynchronous operations complete. Each access is recorded as a [`Stamp`] of its actor and time. A
//! thread's [`Clock`] holds, for each actor, the latest time that is ordered before the thread.
//!
//! | actor | its time counts | a thread learns it by |
//! |---|---|---|
//! | a thread | its warp's releases | a barrier, or an acquire that follows a release |
//! | an mbarrier | its phases, in which bulk copies complete | waiting for the phase |
//! | a thread's `cp.async`s, or its bulk stores | those operations | `wait_group` |
//! | a warpgroup's `wgmma`s | those operations | `wgmma.wait_group` |

mod clock;
mod shadow;

pub(crate) use self::clock::{Clock, Published, Releases};
pub(crate) use self::shadow::{Access, Conflict, Engine, Missing, Shadow, Stamp};
