//! The Hopper version for a small output. A block has one tile, and the blocks of a cluster share K.
//! A cluster may also have a pair of tiles, which share the loads of the right operand.
//!
//! The operands may change places, so that a few rows of the output are the narrow side of a `wgmma`.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::{wgmma, *};
use warptile::{Launch, Result};

use super::epilogue::{self, Activation, Epilogue, FloatView, Terms};
use super::operands::{Operands, Stage, boxes, depths};
use super::plan::{PRODUCER_REGISTERS, Split, TRADED_REGISTERS, oriented};
use crate::Order;
use crate::hopper::*;
use crate::views::last;

/// What each of three warpgroups has before and after they trade.
const LAUNCHED_REGISTERS: usize = (2 * TRADED_REGISTERS + PRODUCER_REGISTERS) / 3;

/// What the kernel is specialised on.
#[derive(Clone, Copy, Staged)]
struct Shape {
    stage: Stage,
    partials: Partials,
    is_swapped: bool,
    /// Whether each matrix of the output is the product over its share of K.
    is_partial: bool,
    /// Those of the output and of the two operands.
    ranks: [usize; 3],
    order: Order,
    /// The side that holds the caller's right matrix, which is loaded before the wait for the last kernel.
    early: usize,
}

/// The operands have shapes `[m, k]` and `[n, k]`, and `c` has a matrix for each of the plan's clusters
/// along K if there are several. If the product `is_turned`, the caller's weights come first.
pub fn launch<T: MmaInto<f32>, U: Element>(
    c: &mut Tensor<U>,
    operands: [&Tensor<T>; 2],
    (Split { stage, is_swapped, blocks, clusters, occupancy }, order, is_turned): (
        Split,
        Order,
        bool,
    ),
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Result<Launch> {
    let ([rows, columns], [depth]) = (last(c.shape()), last(operands[0].shape()));
    let [down, across] = stage.tiles(oriented([rows, columns], is_swapped));
    let (operands, matrices) = (oriented(operands, is_swapped), c.len() / rows / columns);
    let tile = oriented(stage.tile, is_swapped);
    let ranks = [c.shape().len(), operands[0].shape().len(), operands[1].shape().len()];
    let (partials, is_partial) = (Partials::new(c, tile, 1), clusters > 1);
    let early = usize::from(is_swapped == is_turned);
    let shape = Shape { stage, partials, is_swapped, is_partial, ranks, order, early };
    let [inputs, weights] =
        [1 - early, early].map(|axis| boxes(operands[axis], stage.tile[axis], stage.sharers[axis]));
    let share = depth.div_ceil(depths::<T>()[0]).div_ceil(blocks * clusters) as u32;
    // SAFETY: The shapes agree, the boxes and the launch follow the plan, and the launch checks `c`.
    let launch =
        unsafe { split_gemm(c, inputs?, weights?, share, epilogue.terms(), shape, activation) };
    let producers = if stage.slabs() > 1 { 128 } else { 32 };
    let launch =
        launch.threads(128 * stage.consumers() as u32 + producers).occupancy(occupancy as u32);
    let grid = [down, across * blocks, matrices].map(|it| it as u32);
    Ok(launch.exclusive_outputs().cluster([stage.sharers[1] as u32, blocks as u32]).grid(grid))
}

/// # Safety
/// The arguments and the launch are as [`launch`] makes them. A block takes `share` steps along K.
#[kernel(threads = 288)]
unsafe fn split_gemm<T: MmaInto<f32>, U: Element>(
    c: &Memory<U>,
    inputs: &TensorMap<T>,
    weights: &TensorMap<T>,
    share: Scalar<u32>,
    terms: Terms<Scalar<f32>, FloatView>,
    shape: Shape,
    activation: impl Fn(Tile<f32>) -> Tile<f32> + Sync,
) {
    let Shape { stage, partials, is_swapped, is_partial, ranks, order, early } = shape;
    let (consumers, blocks, [depth, _]) = (stage.consumers(), cluster_shape()[1], depths::<T>());
    let memory = dynamic_shared::<u8>(stage.bytes().max(partials.bytes()), 1024);
    let operands =
        Operands::new(memory, oriented([inputs, weights], early == 0), stage, [ranks[1], ranks[2]]);
    // The shuffle shows the assembler that a warp's threads all take the same role.
    let warp = shuffle(warp_id_u32(), 0);
    if thread_id() == 128 * consumers as i32 {
        inputs.prefetch();
        weights.prefetch();
    }
    let pipeline = Pipeline::new(stage.count, consumers, stage.sharers[1]);
    if stage.sharers[1] > 1 {
        cluster_sync()
    } else {
        sync_block()
    }

    let [down, across, matrix] = block_id_u32();
    let corner = [down * stage.tile[0] as u32, across / blocks as u32 * stage.tile[1] as u32];
    let (corner, mut part) = (corner.map(|it| it as i32), across % blocks as u32);
    if is_partial {
        part += matrix * blocks as u32;
        pdl::launch_dependents();
    }
    let (first, end) = (part * share, (part * share + share).min(operands.steps()));
    let slots = memory.cast::<f32>();
    if warp >= 4 * consumers as u32 {
        if stage.slabs() > 1 {
            wgmma::shrink_registers(PRODUCER_REGISTERS);
        }
        in_elected_thread(warp, 4 * consumers, || {
            let (place, mut next) = ((matrix as i32, corner), first);
            let k = |step: Scalar<u32>| step * depth as u32;
            if order.reads_early() {
                next = end.min(first + stage.count as u32).max(first);
                for step in (first..next).no_unroll() {
                    let at = pipeline.cursor(step - first);
                    operands.load_side(
                        early,
                        (pipeline.claim(at, stage.size()), at),
                        place,
                        k(step),
                    );
                }
                order.wait();
                for step in (first..next).no_unroll() {
                    let at = pipeline.cursor(step - first);
                    operands.load_side(1 - early, (pipeline.claimed(at), at), place, k(step));
                }
            } else {
                order.wait();
            }
            let mut at = pipeline.cursor(next - first);
            for step in (next..end).no_unroll() {
                operands.load(&pipeline, at, place, k(step));
                at = pipeline.next(at);
            }
        });
        // These warps help to add the sums up, once the consumers have given the registers back.
        if stage.slabs() > 1 {
            sync_named(2, 384);
            wgmma::grow_registers(LAUNCHED_REGISTERS);
        }
    } else {
        if stage.slabs() > 1 {
            wgmma::grow_registers(TRADED_REGISTERS);
        }
        let length = stage.tile[1] / 2;
        let mut acc = vec![scalar(0.0); stage.slabs() * length];
        let (mut at, mut last) = (Cursor::start(), Cursor::start());
        for step in (first..end).no_unroll() {
            operands.multiply(&mut acc, (&pipeline, at), warp, scalar(true));
            if !stage.promotes && consumers > 1 {
                wgmma::wait(0);
                pipeline.release(at);
            } else if !stage.promotes {
                // No other warpgroup keeps the tensor cores busy, so this step stays in flight.
                wgmma::wait(1);
                if step > first {
                    pipeline.release(last);
                }
            }
            (last, at) = (at, pipeline.next(at));
        }
        wgmma::wait(0);
        // The sums take the place of the stages, which the other warps may still be reading.
        sync_named(1, 128 * consumers);
        for (index, sum) in acc.into_iter().enumerate() {
            let (slab, [row, column]) = (index / length, wgmma::position(index % length));
            let slab = warp / 4 * stage.slabs() as u32 + slab as u32;
            let row = row + (slab * GROUP_ROWS as u32) as i32;
            let place = oriented([row, column], is_swapped);
            partials.place(slots, scalar(0), place).store(sum);
        }
        if stage.slabs() > 1 {
            wgmma::shrink_registers(LAUNCHED_REGISTERS);
            sync_named(2, 384);
        }
    }
    // The next kernel starts only now, so that its blocks are spread over multiprocessors that are all free.
    if order.overlaps() {
        sync_block();
        order.begin();
    }
    order.wait();
    let [row, column] = oriented(corner, is_swapped);
    let origin = [matrix as i32, row, column];
    partials.add_up(slots, (c, &origin[3 - ranks[0]..]), |sum, index| {
        epilogue::apply(sum, &terms, &activation, |number| {
            epilogue::read(&terms.1[number].0, index)
        })
    });
}
