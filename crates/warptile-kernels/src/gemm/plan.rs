//! Choosing the Hopper kernel's shape for a product.

use warptile::prelude::*;

use crate::hopper::{GROUP_ROWS, ROW_BYTES, SHARED_BYTES, WARP_ROWS};

const MOST_STAGES: usize = 8;

/// How many tiles along M run at the same time, and so share the right operand in the L2 cache.
pub const BAND: usize = 16;

/// How many TMA stores each warp can have in flight.
pub const STORE_BUFFERS: usize = 2;

/// What the kernel is specialised on. Each pair is for M and then for N.
#[derive(Clone, Copy, Debug, Staged)]
pub struct Plan {
    /// A block's part of the product.
    pub tile: [usize; 2],
    /// The blocks of a cluster. Those along one axis share the other axis's operand.
    pub cluster: [usize; 2],
    /// Whether the operand is contiguous along M or N, and not along K.
    pub is_transposed: [bool; 2],
    /// The bytes of a row of the boxes that the product is stored in.
    pub store_bytes: usize,
    /// Whether each stage's products are summed from zero and then added in `f32`, as FP8 needs.
    pub promotes: bool,
    /// Whether a tile's stores overlap the next tile's main loop.
    pub defers: bool,
    /// Whether there is one band, so that no column of the right operand is wanted again later.
    pub is_one_band: bool,
    /// Whether each matrix of the output is the product over its share of K.
    pub is_split: bool,
}

/// Into how many parts to split the `steps` along K. None of them is empty.
///
/// It compares estimates in clocks. A block's step is bound by its loads or by its products, all blocks
/// by the GPU's memory, and a split also pays for its partial sums and two more launches.
pub fn parts(size: [usize; 2], steps: usize, multiprocessors: usize) -> usize {
    const BLOCK_BYTES_A_CLOCK: usize = 48;
    const MEMORY_BYTES_A_CLOCK: usize = 1600;
    const LAUNCHES: usize = 8000;
    let clocks = |parts: &usize| {
        let plan = Plan::choose(size, *parts, [false; 2], 4, false, multiprocessors);
        let loaded = (plan.tile[0].min(size[0]) + plan.tile[1].min(size[1])) * ROW_BYTES;
        let step = (loaded / BLOCK_BYTES_A_CLOCK).max(plan.tile[0] * plan.tile[1] / 64).max(200);
        let blocks = plan.waves(size, *parts, multiprocessors) * steps.div_ceil(*parts) * step;
        let memory = (size[0] + size[1]) * steps * ROW_BYTES / MEMORY_BYTES_A_CLOCK;
        let split = LAUNCHES + parts * size[0] * size[1] * 8 / MEMORY_BYTES_A_CLOCK;
        blocks.max(memory) + if *parts > 1 { split } else { 0 }
    };
    let filling = |columns: usize| {
        multiprocessors / (size[0].div_ceil(2 * GROUP_ROWS) * size[1].div_ceil(columns))
    };
    if filling(256) < 2 || steps < 16 {
        return 1;
    }
    let counts = [1, filling(64), filling(128), filling(256)];
    let counts = counts.map(|parts| steps.div_ceil(steps.div_ceil(parts.max(1))));
    counts.into_iter().min_by_key(clocks).expect("there are candidates")
}

impl Plan {
    /// For an output of `matrices`, each of `size`.
    pub fn choose(
        size: [usize; 2],
        matrices: usize,
        is_transposed: [bool; 2],
        output_bytes: usize,
        promotes: bool,
        multiprocessors: usize,
    ) -> Plan {
        let rows = if size[0] <= GROUP_ROWS { GROUP_ROWS } else { 2 * GROUP_ROWS };
        // A transposed operand comes in boxes of 64.
        let step = if is_transposed[1] { 64 } else { 32 };
        let candidates = (64..=256).step_by(step).map(|columns| {
            let tile = [rows, columns];
            let counts = [0, 1].map(|axis| size[axis].div_ceil(tile[axis]));
            let cluster = match counts.map(|count| count % 2 == 0 || count > 16) {
                [true, _] => [2, 1],
                [_, true] => [1, 2],
                _ => [1, 1],
            };
            let store_bytes = if (columns * output_bytes).is_multiple_of(ROW_BYTES) {
                ROW_BYTES
            } else {
                ROW_BYTES / 2
            };
            // Partial sums take the registers that a finished tile would wait in.
            let (defers, is_one_band) = (output_bytes == 2 && !promotes, counts[0] <= BAND);
            Plan {
                tile,
                cluster,
                is_transposed,
                store_bytes,
                promotes,
                defers,
                is_one_band,
                is_split: false,
            }
        });
        // A narrower tile loads more bytes for each multiplication, which costs about as much as 32 more columns.
        let cost = |plan: &Plan| plan.waves(size, matrices, multiprocessors) * (plan.tile[1] + 32);
        candidates.min_by_key(cost).expect("there are candidates")
    }

    /// How many tiles the busiest block takes.
    fn waves(&self, size: [usize; 2], matrices: usize, multiprocessors: usize) -> usize {
        (matrices * self.clusters(size)).div_ceil(multiprocessors / self.blocks())
    }

    pub fn blocks(&self) -> usize {
        self.cluster[0] * self.cluster[1]
    }

    /// How many clusters' worth of tiles cover the product.
    pub fn clusters(&self, size: [usize; 2]) -> usize {
        (0..2).map(|axis| size[axis].div_ceil(self.tile[axis] * self.cluster[axis])).product()
    }

    /// The columns whose partial sums are taken at one time: all, if the registers allow.
    pub fn promoted_columns(&self) -> usize {
        if self.tile[1] <= 192 { self.tile[1] } else { self.tile[1] / 2 }
    }

    pub fn consumers(&self) -> usize {
        self.tile[0] / GROUP_ROWS
    }

    pub fn stage_bytes(&self) -> usize {
        (self.tile[0] + self.tile[1]) * ROW_BYTES
    }

    pub fn stages(&self) -> usize {
        let staging = self.consumers() * 4 * STORE_BUFFERS * WARP_ROWS * self.store_bytes;
        ((SHARED_BYTES - staging) / self.stage_bytes()).min(MOST_STAGES)
    }
}
