//! The Hopper version for 16-bit operands whose rows TMA cannot read, where a copy would cost more than
//! the product.
//!
//! `cp.async` brings the aligned 16-byte chunks that cover each row's part of a stage, so the row starts
//! up to 7 elements into its buffer. The warps shift it into place as they read it, for `mma.sync`. The
//! blocks of a cluster share K, and the longer side of the output is the left one.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::ir::ScalarType;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use super::epilogue::{self, Activation, Epilogue, FloatView, Terms};
use super::plan::oriented;
use crate::hopper::{Partials, SHARED_BYTES, fits_i32, resident_blocks};
use crate::row_partition::at;
use crate::views::{has_vector_rows, last};

/// The elements along K of a stage and of a chunk, and the chunks that cover a row's part of a stage.
const DEPTH: usize = 64;
const CHUNK: usize = 8;
const CHUNKS: usize = DEPTH / CHUNK + 1;
const WARPS: usize = 4;
const STAGES: usize = 3;
const MOST_COLUMNS: usize = 64;

/// How the blocks share a product.
#[derive(Clone, Copy, Debug, Staged)]
pub struct Unaligned {
    tile: [usize; 2],
    is_swapped: bool,
    /// The blocks of a cluster, and the clusters, that share a tile. Several clusters need a second launch.
    blocks: usize,
    pub clusters: usize,
    /// Whether a row may start in the middle of a word.
    is_odd: bool,
}

impl Unaligned {
    /// The plan, if this version suits the product. The operands have shapes `[m, k]` and `[n, k]`.
    pub fn new<T: Element>(
        operands: [&Tensor<T>; 2],
        multiprocessors: usize,
        may_allocate: bool,
    ) -> Option<Unaligned> {
        let (&[m @ (1..), k @ (1..)], &[n @ (1..), _]) = (operands[0].shape(), operands[1].shape())
        else {
            return None;
        };
        // A chunk then holds nothing but the operand's own elements.
        let is_dense = |it: &Tensor<T>| {
            has_vector_rows(it)
                || it.is_contiguous() && it.select(0, 0).is_ok_and(|row| has_vector_rows(&row))
        };
        let has_type = matches!(T::TYPE, ScalarType::F16 | ScalarType::BF16);
        let (is_swapped, steps) = (m < n, k.div_ceil(DEPTH));
        let [long, short] = oriented([m, n], is_swapped);
        // Each tile across reads the long operand again, and a copy that outgrows the cache costs more.
        let is_thin = short <= MOST_COLUMNS || short <= 96 && long * k >= 1 << 23;
        if !(has_type && is_thin && fits_i32(&[m, n, k]) && operands.into_iter().all(is_dense)) {
            return None;
        }
        let across = short.div_ceil(MOST_COLUMNS);
        let columns = short.div_ceil(across).next_multiple_of(8);
        let rows = if columns > 32 && long >= 768 { 128 } else { 64 };
        let is_odd = operands.iter().any(|it| it.strides()[0] % 2 == 1);
        let mut plan =
            Unaligned { tile: [rows, columns], is_swapped, blocks: 1, clusters: 1, is_odd };
        let tiles = long.div_ceil(rows) * across;
        // The sums of a wide tile cost more than a third block on each multiprocessor gains.
        let occupancy = plan.occupancy().min(if columns > 16 { 2 } else { 4 });
        let room = |blocks: usize| occupancy * resident_blocks(blocks, multiprocessors) / tiles;
        let blocks = (2..=8).rev().find(|it| *it <= room(*it).min(steps / 2)).unwrap_or(1);
        // A second launch costs as much as several steps.
        if may_allocate && blocks == 8 && steps > 14 * blocks {
            plan.clusters = (room(blocks).min(steps / 4) / blocks).max(1);
        }
        Some(Unaligned { blocks, ..plan })
    }

    /// The 32-bit words of a stage.
    fn words(&self) -> usize {
        (self.tile[0] + self.tile[1]) * CHUNKS * 4
    }

    fn occupancy(&self) -> usize {
        (SHARED_BYTES / (4 * STAGES * self.words() + 1024)).min(4)
    }
}

/// The operands are those that the plan was made for, and `c` has a matrix for each of its clusters if
/// there are several.
pub fn launch<T: MmaInto<f32>, U: Element>(
    c: &mut Tensor<U>,
    operands: [&Tensor<T>; 2],
    plan: Unaligned,
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Launch {
    let Unaligned { tile, is_swapped, blocks, clusters, .. } = plan;
    let (size, [depth]) = (oriented(last(c.shape()), is_swapped), last(operands[0].shape()));
    let share = depth.div_ceil(DEPTH).div_ceil(blocks * clusters) as u32;
    let shape = (plan, Partials::new(c, oriented(tile, is_swapped), 1));
    let operands = oriented(operands, is_swapped);
    // SAFETY: The shapes agree, the launch follows the plan, and the launch checks `c`.
    let launch = unsafe { unaligned_gemm(c, operands, share, epilogue.terms(), shape, activation) };
    let tiles = size[0].div_ceil(tile[0]) * size[1].div_ceil(tile[1]);
    let launch = launch.occupancy(plan.occupancy() as u32).cluster([1, blocks as u32]);
    launch.exclusive_outputs().grid([tiles, blocks, clusters].map(|it| it as u32))
}

/// How many elements into a chunk `row` starts.
fn shift<T: Element>(operand: &View<T>, row: Scalar<u32>) -> Scalar<u32> {
    row * operand.raw().stride(0).cast::<u32>() % CHUNK as u32
}

/// One chunk that a thread copies in every step.
#[derive(Clone, Copy)]
struct Chunk<T> {
    /// Its number in a stage, and whether it has one.
    place: Scalar<u32>,
    exists: Scalar<bool>,
    /// Its address in the first step, and the elements from there to the end of its row.
    from: Ptr<T>,
    left: Scalar<i32>,
}

/// This thread's chunks of the `count` rows of `operand` from `top` on, which follow `above` rows in a stage.
#[device]
fn chunks<T: Element>(
    operand: &View<T>,
    top: Scalar<u32>,
    [above, count]: [usize; 2],
) -> Vec<Chunk<T>> {
    let chunk = |first: usize| {
        let number = thread_id_u32() + first as u32;
        let row = top + number / CHUNKS as u32;
        let start = (number % CHUNKS as u32 * CHUNK as u32) as i32 - shift(operand, row) as i32;
        Chunk {
            place: number + (above * CHUNKS) as u32,
            exists: scalar(first + 32 * WARPS <= count * CHUNKS)
                | (number < (count * CHUNKS) as u32),
            from: at(&operand.raw(), &[row as i32, start]),
            left: (row < operand.size(0) as u32).select(operand.size(1) - start, 0),
        }
    };
    (0..count * CHUNKS).step_by(32 * WARPS).map(chunk).collect()
}

/// A thread's 16 elements of 8 rows, whose first lies at `rows`. A sum does not care about the order of
/// its terms, so each thread takes those that are cheapest to read.
///
/// # Safety
/// The rows have been loaded, and `shift` is that of this thread's row.
unsafe fn fragments(rows: Ptr<u32, Shared>, shift: Scalar<u32>, is_odd: bool) -> [Scalar<u32>; 8] {
    let (row, quarter) = (lane_id_u32() / 4, lane_id_u32() % 4);
    let own =
        rows.offset(row * (4 * CHUNKS) as u32 + shift / 2 + quarter * if is_odd { 8 } else { 1 });
    if !is_odd {
        return std::array::from_fn(|nth| own.offset(4 * nth).load());
    }
    let words: [_; 9] = std::array::from_fn(|nth| own.offset(nth).load());
    std::array::from_fn(|nth| ptx!("shf.r.wrap.b32", words[nth], words[nth + 1], shift * 16))
}

/// # Safety
/// The arguments and the launch are as [`launch`] makes them. A block takes `share` steps along K.
#[kernel(threads = 128)]
unsafe fn unaligned_gemm<T: MmaInto<f32>, U: Element>(
    c: &Memory<U>,
    operands: [View<T>; 2],
    share: Scalar<u32>,
    terms: Terms<Scalar<f32>, FloatView>,
    (plan, partials): (Unaligned, Partials),
    activation: impl Fn(Tile<f32>) -> Tile<f32> + Sync,
) {
    let Unaligned { tile: [rows, columns], is_swapped, blocks, clusters, is_odd } = plan;
    let memory = dynamic_shared::<u32>((STAGES * plan.words()).max(partials.bytes() / 4), 16);
    if clusters > 1 {
        pdl::launch_dependents();
    }
    let ([tile, part, matrix], across) =
        (block_id_u32(), (operands[1].size(0) as u32).div_ceil(columns as u32));
    let corner = [tile / across * rows as u32, tile % across * columns as u32];
    let first = (matrix * blocks as u32 + part) * share;
    let steps =
        (operands[0].size(1) as u32).div_ceil(DEPTH as u32).min(first + share).max(first) - first;
    let own = [
        chunks(&operands[0], corner[0], [0, rows]),
        chunks(&operands[1], corner[1], [rows, columns]),
    ]
    .concat();
    let stage = |step: Scalar<u32>| memory.offset(step % STAGES as u32 * plan.words() as u32);
    let load = |step: Scalar<u32>| {
        if step < steps {
            let k = ((first + step) * DEPTH as u32) as i32;
            for Chunk { place, exists, from, left } in own.iter().copied() {
                // It reads only so many bytes, and fills the rest with zeros.
                let bytes = (left - k).clamp(0, CHUNK as i32) as u32 * 2;
                if exists {
                    ptx!(
                        "cp.async.cg.shared.global.L2::128B",
                        stage(step).offset(place * 4),
                        from.offset(k),
                        16,
                        bytes
                    );
                }
            }
        }
        ptx!("cp.async.commit_group");
    };

    let (height, shifts) =
        (rows / WARPS, operands.each_ref().map(|it| shift(it, lane_id_u32() / 4)));
    let top = warp_id_u32() * height as u32;
    let opcode = format!("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32", T::TYPE);
    let mut acc = vec![[scalar(0f32); 4]; height / 16 * columns / 8];
    (0..STAGES as u32 - 1).for_each(|step| load(scalar(step)));
    for step in (0..steps).no_unroll() {
        ptx!("cp.async.wait_group", STAGES as u32 - 2);
        sync_block();
        load(step + (STAGES as u32 - 1));
        let read = |side: usize, row: Scalar<u32>| {
            fragments(stage(step).offset(row * (4 * CHUNKS) as u32), shifts[side], is_odd)
        };
        let left = Vec::from_iter((0..height as u32).step_by(8).map(|row| read(0, top + row)));
        for (nth, sums) in acc.chunks_mut(height / 16).enumerate() {
            let right = read(1, scalar((rows + 8 * nth) as u32));
            for k in [0, 2, 4, 6] {
                for (left, sums) in left.chunks(2).zip(&mut *sums) {
                    let left = [0, 1, 2, 3].map(|at| left[at % 2][k + at / 2]);
                    *sums = ptx!(opcode, left, [right[k], right[k + 1]], *sums => [Scalar<f32>; 4]);
                }
            }
        }
    }

    // The sums take the place of the stages, which the other warps may still be reading.
    sync_block();
    let (slots, halves) = (memory.cast::<f32>(), height as i32 / 8);
    for (at, sum) in (0i32..).zip(acc.into_iter().flatten()) {
        let row = top as i32 + lane_id() / 4 + at / 2 % halves * 8;
        let column = lane_id() % 4 * 2 + (at / 2 / halves * 8 + at % 2);
        partials.place(slots, scalar(0), oriented([row, column], is_swapped)).store(sum);
    }
    let [row, column] = oriented(corner, is_swapped).map(|it| it as i32);
    let origin = [matrix as i32, row, column];
    partials.add_up(slots, (c, &origin[usize::from(clusters == 1)..]), |sum, index| {
        epilogue::apply(sum, &terms, &activation, |number| {
            epilogue::read(&terms.1[number].0, index)
        })
    });
}
