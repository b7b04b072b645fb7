//! Barriers.

use super::instruction;
use crate::Index;

macro_rules! barriers {
    ($($(#[$doc:meta])* $name:ident = $($opcode:literal $($input:literal)?),*;)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// Every thread that it waits for must reach this same call, or have ended.
        #[track_caller]
        pub unsafe fn $name() {
            $(instruction::<(), _>($opcode, [$($input.into())?]);)*
        }
    )*};
}

barriers! {
    /// Waits for the whole block, and orders its accesses from before against those after.
    #[doc(alias = "__syncthreads")]
    sync_block = "bar.sync" 0;
    /// The same for the warp.
    #[doc(alias = "__syncwarp")]
    sync_warp = "bar.warp.sync" 0xffff_ffff_u32;
    /// The same for the cluster. It needs sm_90.
    sync_cluster = "barrier.cluster.arrive", "barrier.cluster.wait";
}

/// Waits at barrier `id`, from 1 to 15, until `threads` have arrived there.
///
/// # Safety
/// Exactly so many threads, in whole warps, must reach this or [`arrive_named`] with that `id`.
#[track_caller]
pub unsafe fn sync_named(id: impl Index, threads: usize) {
    instruction("bar.sync", [id.into_index().cast::<u32>().into(), threads.into()])
}

/// Arrives at barrier `id`, and does not wait.
///
/// # Safety
/// As for [`sync_named`].
#[track_caller]
pub unsafe fn arrive_named(id: impl Index, threads: usize) {
    instruction("bar.arrive", [id.into_index().cast::<u32>().into(), threads.into()])
}
