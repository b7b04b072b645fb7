//! An estimate of the time that a [`Plan`] takes.
//!
//! The constants are in nanoseconds, and were fitted to an H200's times for several thousand plans of
//! shapes like those of `sweep-gemm`.

use super::plan::{Plan, Problem, oriented};
use crate::hopper::GROUP_ROWS;

/// For each stage: a product of a row and a column, the wait for a warpgroup's products, and the way
/// from memory, which the stages in flight share.
const PRODUCT: f32 = 0.0154;
const WAIT: f32 = 47.7;
const LATENCY: f32 = 984.0;

/// For 128 bytes: into or out of shared memory, and out of the GPU's memory.
const SHARED_ACCESS: f32 = 0.392;
const MEMORY_LOAD: f32 = 0.0374;
/// The same into one multiprocessor, and out of the whole L2 cache. The three figures are for rows that
/// are whole cache lines apart, whole sectors of 32 bytes, and neither.
const BLOCK_LOAD: [f32; 3] = [0.2, 0.689, 1.18];
const CACHE_LOAD: [f32; 3] = [0.0104, 0.0127, 0.0187];

/// A fixed time, and one for each element.
type Overhead = [f32; 2];

/// Starting and ending a tile, in each kernel, and starting a cluster that shares loads.
const PERSISTENT_TILE: Overhead = [2470.0, 0.0421];
const SPLIT_TILE: Overhead = [1560.0, 0.15];
const MULTICAST: Overhead = [208.0, 0.0];
/// Adding partial sums within a cluster, and in a second launch, which also takes time for each part.
const CLUSTER_SUM: Overhead = [379.0, 0.0446];
const LAUNCHED_SUM: Overhead = [3140.0, 0.00182];
const PART: Overhead = [40.0, 0.0];
/// What an output that TMA cannot write adds, in the tile kernel and in the split one.
const NARROW_STORES: [Overhead; 2] = [[537.0, 0.00026], [0.0, 0.143]];

impl Problem {
    pub fn cost(&self, plan: &Plan) -> u64 {
        let (stage, is_swapped, parts) = match plan {
            Plan::Persistent(plan) => (plan.stage, false, [1; 2]),
            Plan::Split(plan) => (plan.stage, plan.is_swapped, [plan.blocks, plan.clusters]),
        };
        let (size, [rows, columns]) = (oriented(self.size, is_swapped), stage.tile);
        let (tiles, turns) = (stage.tiles(size), self.turns(&stage, is_swapped, parts));
        let (rounds, lone_step) = match plan {
            Plan::Split(plan) => {
                (turns.div_ceil(plan.occupancy), WAIT + PRODUCT * (GROUP_ROWS * columns) as f32)
            }
            Plan::Persistent(_) => (turns, 0.0),
        };
        let filled = [0, 1].map(|side| stage.tile[side].min(size[side]));
        // The time for so many rows of both operands, of which a block loads only its share.
        let loading = |rows: [usize; 2], each: [f32; 3]| -> f32 {
            let kinds = oriented(self.alignment, is_swapped)
                .map(|bytes| usize::from(bytes < 128) + usize::from(bytes < 32));
            (0..2)
                .map(|side| each[kinds[side]] * rows[side] as f32 / stage.sharers[side] as f32)
                .sum()
        };
        // TMA writes both operands, and each `wgmma` reads its rows and all the columns.
        let accesses = 2 * rows + columns + rows / GROUP_ROWS * columns;

        let (share, steps) = (self.steps.div_ceil(parts[0] * parts[1]), self.steps * self.matrices);
        let bounds = [
            (share * turns, PRODUCT * (rows * columns) as f32),
            (share * turns, SHARED_ACCESS * accesses as f32),
            (share * turns, loading(filled, BLOCK_LOAD)),
            (share * rounds, lone_step),
            (share * rounds, LATENCY / stage.count as f32),
            (steps, loading([size[0] * tiles[1], size[1] * tiles[0]], CACHE_LOAD)),
            (steps, MEMORY_LOAD * (size[0] + size[1]) as f32),
        ];
        // Bounds that are close to one another do not overlap perfectly.
        let powers = bounds.map(|(steps, each)| (steps as f64 * f64::from(each)).powi(4));
        let main_loop = powers.iter().sum::<f64>().sqrt().sqrt() as f32;

        let (own, all) = (turns * filled[0] * filled[1], self.matrices * size[0] * size[1]);
        let is_narrow = usize::from(!self.has_aligned_output && parts[1] == 1);
        let mut overheads = vec![(MULTICAST, usize::from(stage.blocks() > 1), 0)];
        overheads.extend(match plan {
            Plan::Persistent(_) => {
                vec![(PERSISTENT_TILE, 1, own), (NARROW_STORES[0], is_narrow, all)]
            }
            Plan::Split(plan) => vec![
                (SPLIT_TILE, rounds, own),
                (NARROW_STORES[1], is_narrow, own),
                (CLUSTER_SUM, usize::from(plan.blocks > 1), own),
                (LAUNCHED_SUM, usize::from(plan.clusters > 1), plan.clusters * all),
                (PART, plan.clusters - 1, 0),
            ],
        });
        let paid = overheads.into_iter().filter(|(_, times, _)| *times > 0);
        let paid = paid
            .map(|([fixed, each], times, elements)| fixed * times as f32 + each * elements as f32);
        (main_loop + paid.sum::<f32>()) as u64
    }
}
