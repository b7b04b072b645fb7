//! The Hopper version for a large output: persistent blocks, each with a producer thread and consumer warpgroups.
//!
//! Two blocks form a cluster, and each loads half of the operand that they share. A tile's
//! accumulator is rounded into spare registers, and stored a box at a time during the next tile's main loop.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::prelude::*;
use warptile::thread::{wgmma, *};
use warptile::{Launch, Result};

use super::epilogue::{self, Activation, Epilogue, FloatView, Terms};
use super::operands::{Operands, Stage, boxes, depths, in_one_matrix};
use super::plan::{BAND, PRODUCER_REGISTERS, Persistent, STORE_BUFFERS, TRADED_REGISTERS};
use crate::Order;
use crate::hopper::*;
use crate::numbers::words;
use crate::views::last;

/// Whether it can write elements of this type, and count so many tiles.
pub fn can_write<U: Element>(c: &Tensor<U>) -> bool {
    let has_type = U::TYPE.bits() == 32 || U::TYPE.bits() == 16 && U::TYPE.is_float();
    let [rows, columns]: [usize; 2] = last(c.shape());
    let most_tiles = rows.div_ceil(GROUP_ROWS) * columns.div_ceil(GROUP_ROWS);
    has_type && fits_i32(&[c.len() / rows / columns * most_tiles])
}

/// Whether TMA can write `c` as it lies.
pub fn can_store<U: Element>(c: &mut Tensor<U>) -> bool {
    let row = in_one_matrix(c, [1, 16 / U::TYPE.bytes()]);
    c.boxes_mut(row).is_possible()
}

/// The operands have shapes `[m, k]` and `[n, k]`. `c` passes both tests above.
pub fn launch<T: MmaInto<f32>, U: Element>(
    c: &mut Tensor<U>,
    operands: [&Tensor<T>; 2],
    (plan, multiprocessors, order): (Persistent, usize, Order),
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Result<Launch> {
    let (size, stage): ([usize; 2], _) = (last(c.shape()), plan.stage);
    let tiles = c.len() / size[0] / size[1] * stage.tiles(size).iter().product::<usize>();
    let [a, b] = [0, 1].map(|axis| boxes(operands[axis], stage.tile[axis], stage.sharers[axis]));
    let swizzle = if plan.store_bytes == ROW_BYTES { SWIZZLE } else { Swizzle::Bytes64 };
    let ranks = [c.shape().len(), operands[0].shape().len(), operands[1].shape().len()];
    let shape = in_one_matrix(c, [WARP_ROWS, plan.store_bytes / U::TYPE.bytes()]);
    let c = c.boxes_mut(shape).swizzle(swizzle);
    let blocks = tiles.min(resident_blocks(stage.blocks(), multiprocessors));
    // SAFETY: The shapes agree, the boxes and the launch follow the plan, and the launch checks `c`.
    let launch = unsafe { gemm(c, a?, b?, epilogue.terms(), (plan, ranks, order), activation) }
        .exclusive_outputs();
    let launch =
        launch.threads(128 * (stage.consumers() as u32 + 1)).cluster(stage.blocks() as u32);
    Ok(launch.grid([blocks as u32, 1, 1]))
}

/// The order of the tiles: down bands, which go back and forth, so that what the blocks read at one
/// time stays in the L2 cache.
struct TileScheduler {
    stage: Stage,
    /// The clusters' worth of tiles along M and N.
    counts: [Scalar<u32>; 2],
    /// The matrices of the output, if it is a batch.
    matrices: Option<Scalar<u32>>,
}

#[device]
impl TileScheduler {
    fn length(&self) -> Scalar<u32> {
        self.matrices
            .iter()
            .fold(self.counts[0] * self.counts[1], |length, matrices| length * *matrices)
    }

    /// The matrix, first row and first column of this block's tile, in the cluster's part number `index`.
    fn corner(&self, index: Scalar<u32>) -> [Scalar<i32>; 3] {
        let (tile, cluster, [rows, columns]) = (self.stage.tile, self.stage.cluster(), self.counts);
        let (matrix, index) = match self.matrices {
            Some(_) => (index / (rows * columns), index % (rows * columns)),
            None => (scalar(0), index),
        };
        let band = (BAND / cluster[0]) as u32;
        let number = index / (columns * band);
        let (rest, height) = (index - number * columns * band, (rows - number * band).min(band));
        let across = rest / height;
        let place = [
            number * band + rest - across * height,
            if number % 2 == 0 { across } else { columns - 1 - across },
        ];
        let [row, column] = [0, 1].map(|axis| {
            ((place[axis] * cluster[axis] as u32 + cluster_rank_u32() % cluster[axis] as u32)
                * tile[axis] as u32) as i32
        });
        [matrix as i32, row, column]
    }
}

/// # Safety
/// The arguments and the launch are as [`launch`] makes them. `ranks` are those of the three maps.
#[kernel(threads = 384, occupancy = 1)]
unsafe fn gemm<T: MmaInto<f32>, U: Element>(
    c: &TensorMap<U>,
    a: &TensorMap<T>,
    b: &TensorMap<T>,
    terms: Terms<Scalar<f32>, FloatView>,
    (plan, ranks, order): (Persistent, [usize; 3], Order),
    activation: impl Fn(Tile<f32>) -> Tile<f32> + Sync,
) {
    let (stage, [depth, _]) = (plan.stage, depths::<T>());
    let (consumers, memory) = (stage.consumers(), dynamic_shared(stage.bytes(), 1024));
    let operands = Operands::new(memory, [a, b], stage, [ranks[1], ranks[2]]);
    // The shuffle shows the assembler that a warp's threads all take the same role.
    let warp = shuffle(warp_id_u32(), 0);
    let tma_store = TmaStore::new(c, STORE_BUFFERS, 4 * consumers, warp);
    let pipeline = Pipeline::new(stage.count, consumers, stage.blocks());
    if thread_id() == 128 * consumers as i32 {
        a.prefetch();
        b.prefetch();
        c.prefetch();
    }
    cluster_sync();
    order.wait();

    let steps = operands.steps();
    let counts = [0, 1].map(|axis| {
        (c.size(ranks[0] - 2 + axis) as u32)
            .div_ceil((stage.tile[axis] * stage.cluster()[axis]) as u32)
    });
    let matrices = (ranks[0] == 3).then(|| c.size(0) as u32);
    let (scheduler, stride) =
        (TileScheduler { stage, counts, matrices }, cluster_count()[0] as u32);

    if warp >= 4 * consumers as u32 {
        if consumers > 1 {
            wgmma::shrink_registers(PRODUCER_REGISTERS);
        }
        in_elected_thread(warp, 4 * consumers, || {
            let (mut index, mut at) = (cluster_id_u32()[0], Cursor::start());
            // Every other tile goes back along K, and so starts with what the L2 cache still holds.
            let mut goes_back = scalar(false);
            while index < scheduler.length() {
                let [matrix, corner @ ..] = scheduler.corner(index);
                for step in (0..steps).no_unroll() {
                    let k = goes_back.select(steps - 1 - step, step) * depth as u32;
                    operands.load(&pipeline, at, (matrix, corner), k);
                    at = pipeline.next(at);
                }
                (index, goes_back) = (index + stride, !goes_back);
            }
        });
    } else {
        if consumers > 1 {
            wgmma::grow_registers(TRADED_REGISTERS);
        }
        let (mut index, mut at) = (cluster_id_u32()[0], Cursor::start());
        let (length, in_box) = (stage.tile[1] / 2, tma_store.words_in_box());
        let boxes = (stage.tile[1] / tma_store.columns()) as u32;
        // The last tile's words, where they go, and the first of their boxes that is still to store.
        let mut held = undefined::<u32>(if plan.defers { boxes as usize * in_box } else { 0 });
        let (mut origin, mut next_box) = (vec![scalar(0); ranks[0]], scalar(boxes));
        let store_held = |held: &[Scalar<u32>], origin: &[Scalar<i32>], which: Scalar<u32>| {
            for (number, words) in held.chunks(in_box).enumerate() {
                if which == number as u32 {
                    tma_store.store(number, words, origin);
                }
            }
        };
        while index < scheduler.length() {
            let mut acc =
                if stage.promotes { vec![scalar(0.0); length] } else { undefined(length) };
            let ([matrix, row, column], mut last) = (scheduler.corner(index), at);
            for step in (0..steps).no_unroll() {
                operands.multiply(&mut acc, (&pipeline, at), warp, step > 0);
                if !stage.promotes {
                    // This step stays in flight, and the one before gives its stage back.
                    wgmma::wait(1);
                    if step > 0 {
                        pipeline.release(last);
                    }
                }
                if plan.defers && next_box < boxes {
                    store_held(&held, &origin, next_box);
                    next_box += 1;
                }
                (last, at) = (at, pipeline.next(at));
            }
            for which in (next_box..boxes).no_unroll() {
                store_held(&held, &origin, which);
            }
            if !stage.promotes {
                wgmma::wait(0);
                pipeline.release(last);
            }

            origin =
                [matrix, row + (warp * WARP_ROWS as u32) as i32, column][3 - ranks[0]..].to_vec();
            let finished = epilogue::apply_in_registers(&acc, &origin, &terms, &activation);
            if plan.defers {
                (held, next_box) = (words::<U>(&finished), scalar(0));
            } else {
                for (number, part) in finished.chunks(tma_store.columns() / 2).enumerate() {
                    tma_store.store(number, &words::<U>(part), &origin);
                }
            }
            index += stride;
        }
        for which in (next_box..boxes).no_unroll() {
            store_held(&held, &origin, which);
        }
        tma_store.finish();
    }
    // The other block still signals this one's barriers.
    cluster_sync();
}
