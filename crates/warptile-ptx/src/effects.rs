//! What an instruction does besides computing its results.

bitflags::bitflags! {
    /// What an instruction does besides computing its results from its operands.
    ///
    /// An instruction with no effects may be moved or merged, and deleted if nothing uses its results.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Effects: u32 {
        /// It reads memory.
        const READS = 1;
        /// It writes memory.
        const WRITES = 1 << 1;
        /// It is a barrier, a fence, a wait or an access that other accesses must not cross.
        const ORDERS = 1 << 2;
        /// Several threads run it together, so it must stay in its place in the control flow.
        const COLLECTIVE = 1 << 3;
        /// It reads or changes other state of the thread, such as its stack or a clock.
        const STATE = 1 << 4;
        /// It reads or writes the carry flag.
        const CARRY = 1 << 5;
        /// It starts, commits or waits for work that goes on after it returns.
        const ASYNC = 1 << 6;
        /// The next instruction to run may not be the one after it.
        const BRANCHES = 1 << 7;
        /// It leaves the function.
        const EXITS = 1 << 8;
        /// It reads through a cache that is not kept coherent, so ptxas may move it above any wait.
        const NON_COHERENT = 1 << 9;
        /// It only tells the caches about an address.
        const CACHE_HINT = 1 << 10;
        /// It reaches global memory through a texture or a surface.
        const IMAGE = 1 << 11;
        /// It writes its destination registers after it has returned.
        const LATE_RESULT = 1 << 12;
        /// Ordinary accesses to the registers of a late result must come before it.
        const REGISTER_FENCE = 1 << 13;
        /// Late results may be read after it.
        const REGISTER_WAIT = 1 << 14;
        /// ptxas serialises or ignores it in a kernel that calls a function.
        const NO_CALLS = 1 << 15;
        /// It waits for the grids before this one, as a dependent launch must.
        const GRID_WAIT = 1 << 16;
    }
}
