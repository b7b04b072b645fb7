//! warptile's own capture: kernels record their events themselves, in one pass.
//!
//! A launch gets a buffer of 16-byte cells, with a column for each warp of the grid. Three rows
//! describe the warp. Then come `n` rows for the events that lane 0 takes part in, which it counts in
//! a register, and `n` for the rest. A warp fills in its own column, so the buffer needs no clearing.
//!
//! | row | low 8 bytes | high 8 bytes |
//! |---|---|---|
//! | 0 | the events without lane 0, kept or not | the events with it |
//! | 1 | the time of the warp's entry | the time of its exit |
//! | 2 | its SM, in 4 bytes | |
//! | 3 on | 48 bits of time, 15 of ID, and 1 that marks a range's end | the payload |
//!
//! [`Recorder`] writes the PTX that does so. [`Shape`] sizes the buffer, and [`Writer`] stores it.

mod file;
mod recorder;

pub use file::{LAUNCH, MAGIC, NOTE, Origin, VERSION, Writer};
pub use recorder::Recorder;

use crate::abi::number;

pub(crate) const CELL_BYTES: usize = 16;
pub(crate) const HEAD_ROWS: u32 = 3;
/// How many low bits of a record's first word are its time. The rest are its tag.
pub const TIME_BITS: u32 = 48;
/// The bit of a record's tag that marks the end of a range. The rest are its event's ID.
pub const ENDS: u32 = 1 << 15;

/// How much one launch may record. Events past that are counted and dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most events that a warp keeps, 4096 by default. A range is two. It keeps as many again
    /// of those that its lane 0 does not reach.
    pub events_per_warp: u64,
    /// The most GPU memory for events: 256 MiB by default, and at most 4 GiB. In a large grid each
    /// warp keeps fewer.
    pub launch_bytes: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { events_per_warp: 4096, launch_bytes: 256 << 20 }
    }
}

/// The size of one launch's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    row_bytes: u32,
    capacity: u32,
}

impl Shape {
    /// The shape for a launch, or `None` if it has 2^28 warps or more, or none.
    pub fn new(grid: [u32; 3], block: [u32; 3], limits: Limits) -> Option<Shape> {
        let size = |shape: [u32; 3]| shape.into_iter().try_fold(1, u32::checked_mul);
        let warps = size(grid)?.checked_mul(size(block)?.div_ceil(32))?;
        let row_bytes = warps.checked_mul(CELL_BYTES as u32)?;
        let rows = limits.launch_bytes.checked_div(row_bytes.into())?;
        // The recorder finds a row by an offset of 32 bits.
        let rows = rows.min((u32::MAX / row_bytes).saturating_sub(HEAD_ROWS).into());
        Some(Shape { row_bytes, capacity: limits.events_per_warp.min(rows / 2) as u32 })
    }

    /// The kernel's arguments: the bytes in a row, and the rows for each kind of event.
    pub fn arguments(self) -> [u32; 2] {
        [self.row_bytes, self.capacity]
    }

    /// The size of the buffer.
    pub fn bytes(self) -> usize {
        self.row_bytes() * (HEAD_ROWS + 2 * self.capacity) as usize
    }

    /// The size of its first row, which [`used_bytes`](Self::used_bytes) needs.
    pub fn row_bytes(self) -> usize {
        self.row_bytes as usize
    }

    /// How much of the buffer a finished launch has written to.
    pub fn used_bytes(self, first_row: &[u8]) -> usize {
        let end = |cell| self.kept(cell).into_iter().filter_map(Iterator::last).max();
        let last = first_row.chunks(CELL_BYTES).filter_map(end).max();
        last.map_or(HEAD_ROWS as usize, |last| last + 1) * self.row_bytes()
    }

    /// The rows that hold a warp's events, with lane 0 and without, by its first cell.
    fn kept(self, cell: &[u8]) -> [std::ops::Range<usize>; 2] {
        [(HEAD_ROWS, number(cell, 8, 8)), (HEAD_ROWS + self.capacity, number(cell, 0, 8))].map(
            |(first, count)| {
                first as usize
                    ..first as usize + count.unwrap_or(0).min(self.capacity.into()) as usize
            },
        )
    }
}
