//! An estimate of the time that a [`Plan`] takes.
//!
//! The constants are in nanoseconds, and were fitted to an H200's times for a few thousand plans of 68
//! shapes. On those, the plan with the least estimate is within 2% of the fastest on average, and 13% at worst.

use super::plan::{Plan, Problem, oriented};

/// For each stage: a product of a row and a column, and the least that a block takes.
const PRODUCT: f32 = 0.0201;
const LEAST_STEP: f32 = 60.0;

/// For 128 bytes: into one multiprocessor, out of the whole L2 cache, and out of the GPU's memory.
const BLOCK_LOAD: f32 = 1.16;
const CACHE_LOAD: f32 = 0.0148;
const MEMORY_LOAD: f32 = 0.0382;

/// A fixed time, and one for each element.
type Overhead = [f32; 2];

/// Starting and ending a tile, in each kernel.
const PERSISTENT_TILE: Overhead = [2250.0, 0.029];
const SPLIT_TILE: Overhead = [1750.0, 0.091];
/// Adding partial sums within a cluster, and in a second launch.
const CLUSTER_SUM: Overhead = [410.0, 0.031];
const LAUNCHED_SUM: Overhead = [2040.0, 0.0048];
/// What the tile kernel adds, for an output that TMA cannot write.
const NARROW_STORES: Overhead = [2000.0, 0.0005];

impl Problem {
    pub fn cost(&self, plan: &Plan) -> u64 {
        let (stage, is_swapped, parts) = match plan {
            Plan::Persistent(plan) => (plan.stage, false, [1; 2]),
            Plan::Split(plan) => (plan.stage, plan.is_swapped, [plan.blocks, plan.clusters]),
        };
        let size = oriented(self.size, is_swapped);
        let (tiles, turns) = (stage.tiles(size), self.turns(&stage, is_swapped, parts));
        let rounds =
            if let Plan::Split(plan) = plan { turns.div_ceil(plan.occupancy) } else { turns };
        let filled = [0, 1].map(|side| stage.tile[side].min(size[side]));
        // The sum over both operands of their rows, of which a block loads only its share.
        let loaded =
            |rows: [usize; 2]| (rows[0] / stage.sharers[0] + rows[1] / stage.sharers[1]) as f32;

        let step =
            (PRODUCT * (stage.tile[0] * stage.tile[1]) as f32).max(BLOCK_LOAD * loaded(filled));
        let (share, steps) = (self.steps.div_ceil(parts[0] * parts[1]), self.steps * self.matrices);
        let bounds = [
            share as f32 * (turns as f32 * step).max(rounds as f32 * LEAST_STEP),
            steps as f32 * CACHE_LOAD * loaded([size[0] * tiles[1], size[1] * tiles[0]]),
            steps as f32 * MEMORY_LOAD * (size[0] + size[1]) as f32,
        ];
        // Bounds that are close to one another do not overlap perfectly.
        let main_loop = bounds.iter().map(|bound| bound.powi(3)).sum::<f32>().cbrt();

        let (own, all) = (turns * filled[0] * filled[1], self.matrices * size[0] * size[1]);
        let overheads = match plan {
            Plan::Persistent(_) => {
                vec![
                    (PERSISTENT_TILE, 1, own),
                    (NARROW_STORES, usize::from(!self.has_aligned_output), all),
                ]
            }
            Plan::Split(plan) => vec![
                (SPLIT_TILE, rounds, own),
                (CLUSTER_SUM, usize::from(plan.blocks > 1), own),
                (LAUNCHED_SUM, usize::from(plan.clusters > 1), plan.clusters * all),
            ],
        };
        let paid = overheads.into_iter().filter(|(_, times, _)| *times > 0);
        let paid = paid
            .map(|([fixed, each], times, elements)| fixed * times as f32 + each * elements as f32);
        (main_loop + paid.sum::<f32>()) as u64
    }
}
