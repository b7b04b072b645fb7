//! How large a kernel and a launch may be.

pub(crate) use warptile_tile_ir::MAX_NESTING;

/// The most values that one kernel may define. It stops a host loop that never ends.
pub(crate) const MAX_VALUES: usize = 1 << 21;

/// The most formulas that bound one kernel's integers. Past that, arithmetic is not followed, and
/// computed indices are guarded.
pub(crate) const MAX_FORMULAS: usize = 1 << 17;

/// The most tiles that an output may be cut into.
pub(crate) const MAX_TILES: usize = i32::MAX as usize;

/// The most tile blocks along each axis of a hardware grid.
pub(crate) const MAX_GRID: [u32; 3] = [(1 << 24) - 1, 65_535, 65_535];

/// The most blocks along each axis of a thread-level kernel's grid.
pub(crate) const MAX_THREAD_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
