//! The Hopper version: persistent blocks, each with a producer thread and consumer warpgroups.
//!
//! Two blocks form a cluster, and each loads half of the operand that they share. A tile's
//! accumulator is rounded into spare registers, and stored a box at a time during the next tile's main loop.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::prelude::*;
use warptile::thread::wgmma::{self, Descriptor};
use warptile::thread::*;
use warptile::{Launch, Result};

use super::plan::{BAND, Plan, STORE_BUFFERS};
use crate::hopper::*;
use crate::numbers::words;

/// The elements along K of one stage, and of one `wgmma`.
const fn depths<T: Element>() -> [usize; 2] {
    [ROW_BYTES / T::TYPE.bytes(), 32 / T::TYPE.bytes()]
}

/// The launch, if this version can do the product. The operands have shapes `[m, k]` and `[n, k]`.
pub fn launch<T: MmaInto<f32>, U: Element>(
    c: &mut Tensor<U>,
    operands: [&Tensor<T>; 2],
    (multiprocessors, is_fast): (usize, bool),
    epilogue: impl Fn(Tile<f32>) -> Tile<f32> + Sync + 'static,
) -> Result<Option<Launch>> {
    let size = [c.shape()[0], c.shape()[1]];
    let is_transposed = operands.map(|operand| operand.strides()[1] != 1);
    let has_words = U::TYPE.bits() == 32 || U::TYPE.bits() == 16 && U::TYPE.is_float();
    let has_operands = T::TYPE.bits() == 16 || is_transposed == [false; 2];
    if !has_words || !has_operands || !operands.iter().all(|operand| fits_i32(operand.shape())) {
        return Ok(None);
    }
    let (promotes, [depth, _]) = (T::TYPE.bits() == 8 && !is_fast, depths::<T>());
    let plan = Plan::choose(size, is_transposed, U::TYPE.bytes(), promotes, multiprocessors);
    let boxes = |axis: usize| {
        let (operand, sharers) = (operands[axis], plan.cluster[1 - axis]);
        let boxes = match is_transposed[axis] {
            true => operand.transpose()?.boxes([depth / sharers, depth]),
            false => operand.boxes([plan.tile[axis] / sharers, depth]),
        };
        Result::<_>::Ok(boxes.swizzle(SWIZZLE))
    };
    let swizzle = if plan.store_bytes == ROW_BYTES { SWIZZLE } else { Swizzle::Bytes64 };
    let (a, b) = (boxes(0)?, boxes(1)?);
    let c = c.boxes_mut([WARP_ROWS, plan.store_bytes / U::TYPE.bytes()]).swizzle(swizzle);
    if !(a.is_possible() && b.is_possible() && c.is_possible()) {
        return Ok(None);
    }
    let blocks = plan.clusters(size).min(multiprocessors / plan.blocks()) * plan.blocks();
    // SAFETY: The shapes agree, the boxes and the launch follow the plan, and the launch checks `c`.
    let launch = unsafe { gemm(c, a, b, plan, epilogue) }.exclusive_outputs();
    Ok(Some(
        launch.threads(128 * (plan.consumers() as u32 + 1)).cluster(plan.blocks() as u32).grid([
            blocks as u32,
            1,
            1,
        ]),
    ))
}

/// One operand's buffers in the pipeline.
struct Operand<'a, T> {
    map: &'a TensorMap<T>,
    buffers: Ptr<T, Shared>,
    /// The tile's extent along M or N.
    extent: usize,
    is_transposed: bool,
    /// How many blocks want the same tile of it.
    sharers: usize,
}

impl<'a, T: Element> Operand<'a, T> {
    fn new(map: &'a TensorMap<T>, plan: &Plan, axis: usize) -> Self {
        let buffers = dynamic_shared(plan.stages() * plan.tile[axis] * depths::<T>()[0], 1024);
        Operand {
            map,
            buffers,
            extent: plan.tile[axis],
            is_transposed: plan.is_transposed[axis],
            sharers: plan.cluster[1 - axis],
        }
    }

    fn stage_elements(&self) -> u32 {
        (self.extent * depths::<T>()[0]) as u32
    }

    /// Loads this block's share of the tile at `[origin, k]`.
    ///
    /// # Safety
    /// The stage has been claimed with `barrier`, and the sharers are the whole cluster.
    unsafe fn load(&self, at: Cursor, [origin, k]: [Scalar<i32>; 2], barrier: Mbarrier) {
        let ([depth, _], [rows, _]) = (depths::<T>(), self.map.shape());
        let share = if self.sharers > 1 { cluster_rank() * rows as i32 } else { scalar(0) };
        let to = self.buffers.offset(at.stage * self.stage_elements()).offset(share * depth as i32);
        let copy = |to, corner| match self.sharers {
            1 => self.map.load(to, corner, barrier),
            blocks => self.map.load_multicast(to, corner, barrier, (1 << blocks) - 1),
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
}

#[device]
impl TileScheduler {
    fn length(&self) -> Scalar<u32> {
        self.counts[0] * self.counts[1]
    }

    /// The first row and column of this block's tile, in the cluster's part number `index`.
    fn corner(&self, index: Scalar<u32>) -> [Scalar<i32>; 2] {
        let (Plan { tile, cluster, .. }, [rows, columns]) = (self.plan, self.counts);
        let band = (BAND / cluster[0]) as u32;
        let number = index / (columns * band);
        let (rest, height) = (index - number * columns * band, (rows - number * band).min(band));
        let across = rest / height;
        let place = [
            number * band + rest - across * height,
            if number % 2 == 0 { across } else { columns - 1 - across },
        ];
        [0, 1].map(|axis| {
            ((place[axis] * cluster[axis] as u32 + cluster_rank_u32() % cluster[axis] as u32)
                * tile[axis] as u32) as i32
        })
    }
}

/// # Safety
/// The maps and the launch are as [`launch`] makes them for `plan`.
#[kernel(threads = 384, occupancy = 1)]
unsafe fn gemm<T: MmaInto<f32>, U: Element>(
    c: &TensorMap<U>,
    a: &TensorMap<T>,
    b: &TensorMap<T>,
    plan: Plan,
    epilogue: impl Fn(Tile<f32>) -> Tile<f32> + Sync,
) {
    let (consumers, [depth, _]) = (plan.consumers(), depths::<T>());
    let once = plan.is_one_band.then(|| b.evict_first());
    let operands = [Operand::new(a, &plan, 0), Operand::new(once.as_ref().unwrap_or(b), &plan, 1)];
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

    let steps = (a.size(usize::from(!plan.is_transposed[0])) as u32).div_ceil(depth as u32);
    let counts = [0, 1]
        .map(|axis| (c.size(axis) as u32).div_ceil((plan.tile[axis] * plan.cluster[axis]) as u32));
    let (scheduler, stride) = (TileScheduler { plan, counts }, cluster_count()[0] as u32);

    if warp >= 4 * consumers as u32 {
        if consumers > 1 {
            wgmma::shrink_registers(40);
        }
        in_elected_thread(warp, 4 * consumers, || {
            let (mut index, mut at) = (cluster_id_u32()[0], Cursor::start());
            // Every other tile goes back along K, and so starts with what the L2 cache still holds.
            let mut goes_back = scalar(false);
            while index < scheduler.length() {
                let corner = scheduler.corner(index);
                for step in (0..steps).no_unroll() {
                    let k = goes_back.select(steps - 1 - step, step) * depth as u32;
                    let barrier = pipeline.claim(at, plan.stage_bytes());
                    for (operand, origin) in operands.iter().zip(corner) {
                        operand.load(at, [origin, k as i32], barrier);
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
        let (mut origin, mut next_box) = ([scalar(0); 2], scalar(boxes));
        let store_held = |held: &[Scalar<u32>], origin: &[Scalar<i32>], which: Scalar<u32>| {
            for (number, words) in held.chunks(in_box).enumerate() {
                if which == number as u32 {
                    tma_store.store(number, words, origin);
                }
            }
        };
        while index < scheduler.length() {
            let mut acc = if plan.promotes { vec![scalar(0.0); length] } else { undefined(length) };
            let ([row, column], mut last) = (scheduler.corner(index), at);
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

            origin = [row + (warp * WARP_ROWS as u32) as i32, column];
            let finished: Vec<_> = acc.iter().map(|sum| epilogue(*sum)).collect();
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
