//! Choosing a Hopper kernel for a product, and its shape.

use std::cell::RefCell;
use std::collections::HashMap;

use warptile::prelude::*;

use super::operands::Stage;
use crate::hopper::{GROUP_ROWS, ROW_BYTES, SHARED_BYTES, WARP_ROWS, resident_blocks};

/// How many tiles along M run at the same time, and so share the right operand in the L2 cache.
pub const BAND: usize = 16;

/// How many TMA stores each warp can have in flight.
pub const STORE_BUFFERS: usize = 2;

/// The registers of each of two consumer warpgroups, and of the producer's that gives them its own.
pub const TRADED_REGISTERS: usize = 232;
pub const PRODUCER_REGISTERS: usize = 40;

/// The most choices that a thread remembers. Making one takes longer than a launch.
const REMEMBERED: usize = 4096;

/// All that the choice depends on. Each pair is for M and then for N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub size: [usize; 2],
    /// The stages along K.
    pub steps: usize,
    /// How many products there are, and whether the output has an axis for them.
    pub matrices: usize,
    pub is_batch: bool,
    pub is_transposed: [bool; 2],
    /// The greatest power of 2, up to the bytes of a cache line, that an operand's rows are a multiple of apart.
    pub alignment: [usize; 2],
    pub output_bytes: usize,
    /// Whether the persistent kernel can make the output, and whether TMA can store it. If not, the
    /// tile kernel takes its place.
    pub may_persist: bool,
    pub has_aligned_output: bool,
    pub promotes: bool,
    /// Whether it may take scratch memory and a second launch.
    pub may_allocate: bool,
    pub multiprocessors: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Plan {
    Persistent(Persistent),
    Split(Split),
}

/// The shape of the [persistent](super::persistent) kernel.
#[derive(Clone, Copy, Debug, Staged)]
pub struct Persistent {
    pub stage: Stage,
    /// The bytes of a row of the boxes that the product is stored in.
    pub store_bytes: usize,
    /// Whether a tile's stores overlap the next tile's main loop.
    pub defers: bool,
}

/// The shape of the kernel that [splits K](super::split).
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub stage: Stage,
    /// Whether the stage's left operand is the product's right one.
    pub is_swapped: bool,
    /// The blocks of a cluster, and the clusters, that share a tile. Several clusters need a second launch.
    pub blocks: usize,
    pub clusters: usize,
    /// How many blocks fit on a multiprocessor.
    pub occupancy: usize,
}

/// `pair` as the kernel has it, which may have swapped the operands.
pub fn oriented<T: Copy>(pair: [T; 2], is_swapped: bool) -> [T; 2] {
    if is_swapped { [pair[1], pair[0]] } else { pair }
}

impl Problem {
    /// The plan with the least [estimated time](super::cost), if there is any.
    pub fn plan(self) -> Option<Plan> {
        thread_local!(static CHOSEN: RefCell<HashMap<Problem, Option<Plan>>> = RefCell::default());
        CHOSEN.with_borrow_mut(|chosen| {
            if chosen.len() == REMEMBERED {
                chosen.clear();
            }
            *chosen.entry(self).or_insert_with(|| {
                let persistent = self.persistent().filter(|_| self.may_persist);
                let splits = [self.splits(false), self.splits(true)].into_iter().flatten();
                let plans = persistent.map(Plan::Persistent).chain(splits.map(Plan::Split));
                plans.min_by_key(|it| self.cost(it))
            })
        })
    }

    fn persistent(&self) -> impl Iterator<Item = Persistent> {
        let Problem { size, is_transposed, output_bytes, promotes, .. } = *self;
        let rows = if size[0] <= GROUP_ROWS { GROUP_ROWS } else { 2 * GROUP_ROWS };
        // A transposed operand comes in boxes of 64.
        let step = if is_transposed[1] { 64 } else { 32 };
        let pairs = move |columns| [[1, 2], [2, 1], [1, 1]].map(|sharers| (columns, sharers));
        // The tile kernel has only the one shape.
        let has_choice = self.has_aligned_output;
        let shapes = (64..=256).step_by(step).flat_map(pairs);
        shapes.filter(move |it| has_choice || *it == (128, [1, 1])).map(
            move |(columns, sharers)| {
                let tile = [rows, columns];
                let store_bytes = if (columns * output_bytes).is_multiple_of(ROW_BYTES) {
                    ROW_BYTES
                } else {
                    ROW_BYTES / 2
                };
                let room = SHARED_BYTES - rows * STORE_BUFFERS * store_bytes;
                let count = (room / ((rows + columns) * ROW_BYTES)).min(8);
                // With one band, no column of the right operand is wanted again later.
                let is_streamed = [false, size[0] <= BAND * rows];
                let stage = Stage { tile, sharers, is_transposed, is_streamed, promotes, count };
                // Partial sums take the registers that a finished tile would wait in.
                Persistent { stage, store_bytes, defers: output_bytes == 2 && !promotes }
            },
        )
    }

    /// How many tiles the busiest multiprocessor takes, if each is shared by so many `blocks` of so many `clusters`.
    pub fn turns(&self, stage: &Stage, is_swapped: bool, [blocks, clusters]: [usize; 2]) -> usize {
        let [down, across] = stage.tiles(oriented(self.size, is_swapped));
        let resident = resident_blocks(stage.blocks() * blocks, self.multiprocessors);
        (self.matrices * down * across * blocks * clusters).div_ceil(resident)
    }

    /// The stages that are worth trying for a split.
    fn stages(&self, is_swapped: bool) -> impl Iterator<Item = Stage> {
        let size = oriented(self.size, is_swapped);
        let is_transposed = oriented(self.is_transposed, is_swapped);
        // The rows of a block in those of a `wgmma`, and the blocks that share the right operand.
        let heights = [[1, 1], [1, 2], [2, 1], [2, 2], [2, 4], [3, 1], [3, 2], [4, 1], [4, 2]];
        let heights = heights.into_iter().filter(move |[groups, pair]| {
            size[0] > (groups * (pair - 1)).max(groups - 1) * GROUP_ROWS
                && (*groups <= 2 && *pair == 1 || size[1] > 64)
        });
        // TMA is slow to pad a tall box, so a thin operand goes on the right.
        let is_too_thin = size[0] < size[1].min(48);
        heights.filter(move |_| !is_too_thin).flat_map(move |[groups, pair]| {
            let down = size[0].div_ceil(groups * GROUP_ROWS).next_multiple_of(pair);
            let filling = size[1].div_ceil((self.multiprocessors / down).max(1)).clamp(64, 256);
            [64, 128, 192, 256, filling.next_multiple_of(16)].map(|most| {
                let even = size[1].div_ceil(size[1].div_ceil(most));
                let step = if is_transposed[1] {
                    64
                } else {
                    even.next_multiple_of(8).min(16).max(8 * pair)
                };
                let tile = [groups * GROUP_ROWS, even.next_multiple_of(step)];
                let is_streamed = [tile[1] >= size[1], down == pair];
                let (sharers, promotes) = ([1, pair], self.promotes);
                Stage { tile, sharers, is_transposed, is_streamed, promotes, count: 0 }
            })
        })
    }

    fn splits(&self, is_swapped: bool) -> impl Iterator<Item = Split> {
        self.stages(is_swapped).flat_map(move |stage| {
            let [down, across] = stage.tiles(oriented(self.size, is_swapped));
            let within = [1, 2, 3, 4, 5, 6, 8].map(|blocks| [blocks, 1]);
            let beyond =
                [[1, 1], [1, 2], [2, 1], [4, 1], [4, 2], [8, 1], [8, 2]].map(|[blocks, share]| {
                    let resident = resident_blocks(blocks, self.multiprocessors);
                    [blocks, resident / share / (down * across * blocks)]
                });
            let beyond =
                beyond.into_iter().filter(|it| it[1] > 1 && self.may_allocate && !self.is_batch);
            within.into_iter().chain(beyond).filter_map(move |parts @ [blocks, clusters]| {
                if stage.blocks() * blocks > 8 || blocks * clusters > self.steps {
                    return None;
                }
                // With more turns, the persistent kernel hides what each tile costs to start and to end.
                let turns = self.turns(&stage, is_swapped, parts);
                let most = if blocks == 1 && stage.tile[1] <= 64 { 8 } else { 2 };
                let mut fitting =
                    (1..=turns.min(4)).rev().filter_map(|it| Some((it, fitted(stage, it)?)));
                let (occupancy, stage) = fitting.next().filter(|_| turns <= most)?;
                Some(Split { stage, is_swapped, blocks, clusters, occupancy })
            })
        })
    }
}

/// `stage` with as many buffers as so many blocks on a multiprocessor leave room for, if they have enough
/// shared memory and registers.
fn fitted(stage: Stage, occupancy: usize) -> Option<Stage> {
    let [rows, columns] = stage.tile;
    let room = (SHARED_BYTES + 2048) / occupancy - 2048;
    let (count, partial_sums) = ((room / stage.size()).min(12), (rows + 4) * (columns + 4) * 4);
    // Each quarter of a multiprocessor has 512 registers a lane, and holds whole warps.
    let registers = match stage.slabs() {
        1 => (512 / (occupancy * (rows / WARP_ROWS + 1)).div_ceil(4)) & !7,
        _ if occupancy > 1 || stage.promotes => return None,
        _ => TRADED_REGISTERS,
    };
    let sums = stage.slabs() * columns + if stage.promotes { stage.promoted_columns() } else { 0 };
    (count >= 3 && room >= partial_sums && registers >= sums / 2 + 32)
        .then_some(Stage { count, ..stage })
}
