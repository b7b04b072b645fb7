//! The Hopper version: persistent blocks, each with a producer thread and consumer warpgroups.
//!
//! Two blocks form a cluster, and each loads half of the operand that they share. A tile's
//! accumulator is rounded into spare registers, and stored a box at a time during the next tile's main loop.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::prelude::*;
use warptile::thread::wgmma::{self, Descriptor};
use warptile::thread::*;
use warptile::{Boxes, Launch, Result};

use super::Accumulation;
use super::epilogue::{self, Activation, Epilogue, FloatView, Terms};
use super::plan::{BAND, Plan, STORE_BUFFERS};
use crate::hopper::*;
use crate::numbers::words;
use crate::views::{ending_in, last};

/// The elements along K of one stage, and of one `wgmma`.
const fn depths<T: Element>() -> [usize; 2] {
    [ROW_BYTES / T::TYPE.bytes(), 32 / T::TYPE.bytes()]
}

fn is_transposed<T: Element>(operand: &Tensor<T>) -> bool {
    last(operand.strides()) != [1]
}

/// The shape of a box of one matrix in `tensor`, which may be a batch of them.
fn in_one_matrix<T: Element>(tensor: &Tensor<T>, shape: [usize; 2]) -> Vec<usize> {
    ending_in(&vec![1; tensor.shape().len()], shape)
}

/// The boxes of a block's share of an operand's tile, which has `extent` rows.
fn boxes<T: Element>(operand: &Tensor<T>, extent: usize, sharers: usize) -> Result<Boxes<T>> {
    let [depth, _] = depths::<T>();
    let boxes = match is_transposed(operand) {
        true => operand.transpose()?.boxes(in_one_matrix(operand, [depth / sharers, depth])),
        false => operand.boxes(in_one_matrix(operand, [extent / sharers, depth])),
    };
    Ok(boxes.swizzle(SWIZZLE))
}

/// Whether the kernel can read an operand whose last axis is K.
pub fn can_read<T: Element>(operand: &Tensor<T>) -> Result<bool> {
    let has_layout = T::TYPE.bits() == 16 || !is_transposed(operand);
    Ok(has_layout && fits_i32(operand.shape()) && boxes(operand, GROUP_ROWS, 1)?.is_possible())
}

pub fn can_write<U: Element>() -> bool {
    U::TYPE.bits() == 32 || U::TYPE.bits() == 16 && U::TYPE.is_float()
}

/// The launch, if this version can do the product. The operands have shapes `[m, k]` and `[n, k]`,
/// and `c` may have columns of padding. A split has as many parts as [`parts`](super::plan::parts) gave.
pub fn launch<T: MmaInto<f32>, U: Element>(
    c: &mut Tensor<U>,
    operands: [&Tensor<T>; 2],
    (multiprocessors, accumulation, is_split): (usize, Accumulation, bool),
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Result<Option<Launch>> {
    if c.is_empty() || !can_write::<U>() || !can_read(operands[0])? || !can_read(operands[1])? {
        return Ok(None);
    }
    let size: [usize; 2] = last(c.shape());
    let (matrices, promotes) =
        (c.len() / size[0] / size[1], T::TYPE.bits() == 8 && accumulation != Accumulation::Fast);
    let plan = Plan::choose(
        size,
        matrices,
        operands.map(is_transposed),
        U::TYPE.bytes(),
        promotes,
        multiprocessors,
    );
    let (plan, clusters) = (Plan { is_split, ..plan }, matrices * plan.clusters(size));
    let [a, b] = [0, 1].map(|axis| boxes(operands[axis], plan.tile[axis], plan.cluster[1 - axis]));
    let swizzle = if plan.store_bytes == ROW_BYTES { SWIZZLE } else { Swizzle::Bytes64 };
    let ranks = [c.shape().len(), operands[0].shape().len(), operands[1].shape().len()];
    let shape = in_one_matrix(c, [WARP_ROWS, plan.store_bytes / U::TYPE.bytes()]);
    let c = c.boxes_mut(shape).swizzle(swizzle);
    if !c.is_possible() || !fits_i32(&[clusters]) {
        return Ok(None);
    }
    let blocks = clusters.min(multiprocessors / plan.blocks()) * plan.blocks();
    // SAFETY: The shapes agree, the boxes and the launch follow the plan, and the launch checks `c`.
    let launch =
        unsafe { gemm(c, a?, b?, epilogue.terms(), (plan, ranks), activation) }.exclusive_outputs();
    let launch = launch.threads(128 * (plan.consumers() as u32 + 1)).cluster(plan.blocks() as u32);
    Ok(Some(launch.grid([blocks as u32, 1, 1])))
}

/// One operand's buffers in the pipeline.
struct Operand<'a, T> {
    map: &'a TensorMap<T>,
    buffers: Ptr<T, Shared>,
    /// The tile's extent along M or N.
    extent: usize,
    rank: usize,
    is_transposed: bool,
    /// How many blocks want the same tile of it.
    sharers: usize,
}

impl<'a, T: Element> Operand<'a, T> {
    fn new(map: &'a TensorMap<T>, plan: &Plan, axis: usize, rank: usize) -> Self {
        let buffers = dynamic_shared(plan.stages() * plan.tile[axis] * depths::<T>()[0], 1024);
        Operand {
            map,
            buffers,
            extent: plan.tile[axis],
            rank,
            is_transposed: plan.is_transposed[axis],
            sharers: plan.cluster[1 - axis],
        }
    }

    fn stage_elements(&self) -> u32 {
        (self.extent * depths::<T>()[0]) as u32
    }

    /// Loads this block's share of the tile at `[origin, k]`, in that `matrix` if it is a batch.
    ///
    /// # Safety
    /// The stage has been claimed with `barrier`, and the sharers are the whole cluster.
    unsafe fn load(&self, at: Cursor, [matrix, origin, k]: [Scalar<i32>; 3], barrier: Mbarrier) {
        let [depth, _] = depths::<T>();
        let rows = self.map.elements() / depth;
        let share = if self.sharers > 1 { cluster_rank() * rows as i32 } else { scalar(0) };
        let to = self.buffers.offset(at.stage * self.stage_elements()).offset(share * depth as i32);
        let copy = |to, [row, column]: [Scalar<i32>; 2]| {
            let corner = &[matrix, row, column][3 - self.rank..];
            match self.sharers {
                1 => self.map.load(to, corner, barrier),
                blocks => self.map.load_multicast(to, corner, barrier, (1 << blocks) - 1),
            }
        };
        if !self.is_transposed {
            return copy(to, [origin + share, k]);
        }
        for first in (0..self.extent).step_by(depth) {
            copy(to.offset(first * depth), [k + share, origin + first as i32]);
        }
    }

    /// The first stage, from row `first` of the tile on. That is a multiple of 64.
    fn matrix(&self, first: Scalar<u32>) -> Descriptor<T> {
        let [depth, _] = depths::<T>();
        let start = self.buffers.offset(first * depth as u32);
        match self.is_transposed {
            true => Descriptor::mn_major(start, SWIZZLE, depth * depth),
            false => Descriptor::k_major(start, SWIZZLE),
        }
    }

    /// How far element `k` lies along K.
    fn along(&self, k: usize) -> usize {
        if self.is_transposed { k * depths::<T>()[0] } else { k }
    }
}

/// Starts the products of one stage, as one group.
///
/// # Safety
/// As for [`wgmma::mma`], with the stage loaded.
unsafe fn start_products<T: MmaInto<f32>>(
    acc: &mut [Scalar<f32>],
    operands: &[Operand<'_, T>; 2],
    stage: [Descriptor<T>; 2],
    accumulates: Scalar<bool>,
) {
    let [depth, slice] = depths::<T>();
    wgmma::fence();
    for k in (0..depth).step_by(slice) {
        let [left, right] = [0, 1].map(|axis| stage[axis].offset(operands[axis].along(k)));
        wgmma::mma(acc, left, right, if k == 0 { accumulates } else { scalar(true) });
    }
    wgmma::commit();
}

/// Adds the products of one stage to `acc` outside the tensor cores, which keep only 14 bits of a sum
/// of FP8. They stay busy, since one warpgroup multiplies while the other adds.
///
/// # Safety
/// As for [`start_products`]. The right operand is contiguous along K.
unsafe fn add_promoted<T: MmaInto<f32>>(
    acc: &mut [Scalar<f32>],
    operands: &[Operand<'_, T>; 2],
    [left, right]: [Descriptor<T>; 2],
    plan: Plan,
    release_stage: impl Fn(),
) {
    let columns = plan.promoted_columns();
    for (first, acc) in (0..).step_by(columns).zip(acc.chunks_mut(columns / 2)) {
        let (mut partial, right) = (undefined(acc.len()), right.offset(first * depths::<T>()[0]));
        start_products(&mut partial, operands, [left, right], scalar(false));
        wgmma::wait(0);
        if first + columns == plan.tile[1] {
            release_stage();
        }
        acc.iter_mut().zip(partial).for_each(|(sum, part)| *sum += part);
    }
}

/// The order of the tiles: down bands, which go back and forth, so that what the blocks read at one
/// time stays in the L2 cache.
struct TileScheduler {
    plan: Plan,
    /// The clusters' worth of tiles along M and N.
    counts: [Scalar<u32>; 2],
    /// The matrices of the output, if it is a batch or is split.
    matrices: Option<Scalar<u32>>,
    /// The steps along all of K.
    steps: Scalar<u32>,
}

#[device]
impl TileScheduler {
    fn length(&self) -> Scalar<u32> {
        self.matrices
            .iter()
            .fold(self.counts[0] * self.counts[1], |length, matrices| length * *matrices)
    }

    /// The first step along K for that matrix of the output, and how many there are.
    fn steps(&self, matrix: Scalar<i32>) -> [Scalar<u32>; 2] {
        let Some(parts) = self.matrices.filter(|_| self.plan.is_split) else {
            return [scalar(0), self.steps];
        };
        let share = self.steps.div_ceil(parts);
        [matrix as u32 * share, share.min(self.steps - matrix as u32 * share)]
    }

    /// The matrix, first row and first column of this block's tile, in the cluster's part number `index`.
    fn corner(&self, index: Scalar<u32>) -> [Scalar<i32>; 3] {
        let (Plan { tile, cluster, .. }, [rows, columns]) = (self.plan, self.counts);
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
    (plan, ranks): (Plan, [usize; 3]),
    activation: impl Fn(Tile<f32>) -> Tile<f32> + Sync,
) {
    let (consumers, [depth, _]) = (plan.consumers(), depths::<T>());
    let once = plan.is_one_band.then(|| b.evict_first());
    let operands = [
        Operand::new(a, &plan, 0, ranks[1]),
        Operand::new(once.as_ref().unwrap_or(b), &plan, 1, ranks[2]),
    ];
    // The shuffle shows the assembler that a warp's threads all take the same role.
    let warp = shuffle(warp_id_u32(), 0);
    let tma_store = TmaStore::new(c, STORE_BUFFERS, 4 * consumers, warp);
    let pipeline = Pipeline::new(plan.stages(), consumers, plan.blocks());
    if thread_id() == 128 * consumers as i32 {
        a.prefetch();
        b.prefetch();
        c.prefetch();
    }
    cluster_sync();

    let steps =
        (a.size(ranks[1] - 1 - usize::from(plan.is_transposed[0])) as u32).div_ceil(depth as u32);
    let counts = [0, 1].map(|axis| {
        (c.size(ranks[0] - 2 + axis) as u32).div_ceil((plan.tile[axis] * plan.cluster[axis]) as u32)
    });
    let matrices = (ranks[0] == 3).then(|| c.size(0) as u32);
    let (scheduler, stride) =
        (TileScheduler { plan, counts, matrices, steps }, cluster_count()[0] as u32);

    if warp >= 4 * consumers as u32 {
        if consumers > 1 {
            wgmma::shrink_registers(40);
        }
        in_elected_thread(warp, 4 * consumers, || {
            let (mut index, mut at) = (cluster_id_u32()[0], Cursor::start());
            // Every other tile goes back along K, and so starts with what the L2 cache still holds.
            let mut goes_back = scalar(false);
            while index < scheduler.length() {
                let [matrix, corner @ ..] = scheduler.corner(index);
                let [first, steps] = scheduler.steps(matrix);
                for step in (0..steps).no_unroll() {
                    let k = (first + goes_back.select(steps - 1 - step, step)) * depth as u32;
                    let barrier = pipeline.claim(at, plan.stage_bytes());
                    for (operand, origin) in operands.iter().zip(corner) {
                        operand.load(at, [matrix, origin, k as i32], barrier);
                    }
                    at = pipeline.next(at);
                }
                (index, goes_back) = (index + stride, !goes_back);
            }
        });
    } else {
        if consumers > 1 {
            wgmma::grow_registers(232);
        }
        let (mut index, mut at) = (cluster_id_u32()[0], Cursor::start());
        let matrices =
            [operands[0].matrix(warp / 4 * GROUP_ROWS as u32), operands[1].matrix(scalar(0))];
        let (length, in_box) = (plan.tile[1] / 2, tma_store.words_in_box());
        let boxes = (plan.tile[1] / tma_store.columns()) as u32;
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
            let mut acc = if plan.promotes { vec![scalar(0.0); length] } else { undefined(length) };
            let ([matrix, row, column], mut last) = (scheduler.corner(index), at);
            let [_, steps] = scheduler.steps(matrix);
            for step in (0..steps).no_unroll() {
                let stage = [0, 1]
                    .map(|axis| matrices[axis].offset(at.stage * operands[axis].stage_elements()));
                pipeline.wait_full(at);
                if plan.promotes {
                    add_promoted(&mut acc, &operands, stage, plan, || pipeline.release(at));
                } else {
                    start_products(&mut acc, &operands, stage, step > 0);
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
            if !plan.promotes {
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
