//! The Hopper version, for a few tokens and 4-bit weights. Memory bounds it.
//!
//! A cluster has one tile of outputs, and its blocks share K. TMA fills a pipeline, and each warp
//! multiplies a quarter of each stage. A sum does not care about the order of its terms, so the
//! inputs are permuted to match the order in which the levels come out of their words.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::ir::ScalarType;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use crate::Gpu;
use crate::hopper::*;
use crate::row_partition::at;

/// The outputs of a block, and the weights along K of a stage.
const OUTPUTS: usize = 128;
const DEPTH: usize = 2 * ROW_BYTES;
/// A warp's part of each. Its weights along K have one scale.
const ROWS: usize = OUTPUTS / 2;
const SPAN: usize = DEPTH / 2;
/// The inputs along K of a box, and the tokens of one `mma`.
const WIDTH: usize = ROW_BYTES / 2;
const TOKENS: usize = 8;
const STAGES: usize = 3;

/// What the kernel is specialised on.
#[derive(Clone, Copy, Staged)]
struct Shape {
    tokens: usize,
    /// How many times [`SPAN`] a group is.
    spans: u32,
    partials: Partials,
}

/// What [`dequantise`] gives for a level of 1: the least `T` times the greatest power of 2.
fn unit<T: Half>() -> f64 {
    if T::TYPE == ScalarType::BF16 { 1.0 / 64.0 } else { 1.0 / 512.0 }
}

/// The eight levels in `word`, times [`unit`], as pairs of `T`. Pair `i` is levels `i` and `i + 4`.
///
/// A `T` whose bits are a number under 256 is that many times the least `T`, so a mask makes a level a float.
fn dequantise<T: Half>(word: Scalar<u32>) -> [Scalar<u32>; 4] {
    let pair = |value: f64| scalar(T::from_f64(value).to_raw() as u32 * 0x1_0001);
    let greatest = 2f64.powi(if T::TYPE == ScalarType::BF16 { 127 } else { 15 });
    let (opcode, shift) = (format!("fma.rn.{}x2", T::TYPE), pair(-8.0 * unit::<T>()));
    let levels = [word, word >> 8].map(|bytes| {
        [(0x000f_000f, greatest), (0x00f0_00f0, greatest / 16.0)].map(|(mask, factor)| {
            // SAFETY: It is defined for all operands, and touches no memory.
            unsafe { ptx!(opcode, bytes & mask, pair(factor), shift => Scalar<u32>) }
        })
    });
    [levels[0][0], levels[0][1], levels[1][0], levels[1][1]]
}

/// The sums of a warp's part of one stage, for each [`TOKENS`] and each 16 rows.
///
/// # Safety
/// The whole warp must reach it. `levels` is its first row, `inputs` is the first of its boxes, and it has
/// that `half` of the stage along K, which is loaded.
#[device]
unsafe fn multiply_span<T: Half>(
    [levels, inputs]: [Ptr<u8, Shared>; 2],
    half: Scalar<u32>,
    tokens: usize,
) -> Vec<[[Scalar<f32>; 4]; ROWS / 16]> {
    let (lane, row_bytes) = (lane_id_u32(), ROW_BYTES as u32);
    // Tokens that are 4 apart share a turn of the banks, since the swizzle then keeps them apart.
    let token = lane / 8 + (lane & 4);
    let opcode = format!("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32", T::TYPE);
    let mut sums = vec![[[scalar(0f32); 4]; ROWS / 16]; tokens / TOKENS];
    for piece in unroll(0..SPAN / 32) {
        let own = levels.offset(SWIZZLE.apply(lane * row_bytes + half * 64 + piece as u32 * 16));
        let words: [[Scalar<u32>; 4]; 2] = [0, 32].map(|down| {
            ptx!("ldmatrix.sync.aligned.m8n8.x4.shared.b16", own.offset(down * ROW_BYTES))
        });
        let pairs = Vec::from_iter(words.as_flattened().iter().map(|word| dequantise::<T>(*word)));
        let own = SWIZZLE.apply(token * row_bytes + lane % 4 * 16 + piece as u32 % 2 * 64);
        for (nth, sums) in sums.iter_mut().enumerate() {
            let down = piece / 2 * tokens + nth * TOKENS;
            let eight =
                inputs.offset(own).offset(down * ROW_BYTES).cast::<u32>().load_vector::<4>();
            for part in [0, 1] {
                let right = [0x5410, 0x7632].map(
                    |pick| ptx!("prmt.b32", eight[part], eight[part + 2], pick => Scalar<u32>),
                );
                for (rows, sums) in pairs.chunks(2).zip(&mut *sums) {
                    let left = [0, 1, 2, 3].map(|at| rows[at % 2][2 * part + at / 2]);
                    *sums = ptx!(opcode, left, right, *sums => [Scalar<f32>; 4]);
                }
            }
        }
    }
    sums
}

/// # Safety
/// The arguments and the launch are as [`launch`] makes them. A block takes `share` stages along K.
#[kernel(threads = 160)]
unsafe fn multiply<T: Half, U: Float>(
    y: &Memory<U>,
    x: &TensorMap<T>,
    packed: &TensorMap<u8>,
    scales: &View<T>,
    share: Scalar<u32>,
    shape: Shape,
) {
    let Shape { tokens, spans, partials } = shape;
    let stage_bytes = packed.bytes() + DEPTH / WIDTH * x.bytes();
    let memory = dynamic_shared::<u8>((STAGES * stage_bytes).max(partials.bytes()), 1024);
    let warp = shuffle(warp_id_u32(), 0);
    if thread_id() == 128 {
        packed.prefetch();
        x.prefetch();
    }
    let pipeline = Pipeline::new(STAGES, 4, 1);
    sync_block();

    let [tile, part, _] = block_id_u32();
    let (top, first) = ((tile * OUTPUTS as u32) as i32, part * share);
    let steps = (x.size(1) as u32).div_ceil(DEPTH as u32).min(first + share).max(first) - first;
    let (slots, start) = (memory.cast(), |at: Cursor| memory.offset(at.stage * stage_bytes as u32));
    if warp == 4 {
        in_elected_thread(warp, 4, || {
            for step in (0..steps).no_unroll() {
                let (at, k) = (pipeline.cursor(step), ((first + step) * DEPTH as u32) as i32);
                let barrier = pipeline.claim(at, stage_bytes);
                tma::fence_shared();
                packed.evict_first().load(start(at), [top, k >> 1], barrier);
                for nth in unroll(0..DEPTH / WIDTH) {
                    let to = start(at).offset(packed.bytes() + nth * x.bytes());
                    x.load(to.cast(), [scalar(0), k + (nth * WIDTH) as i32], barrier);
                }
            }
        });
    } else {
        let (down, half, quad) = (warp % 2 * ROWS as u32, warp / 2, lane_id() >> 2);
        let rows = [0, 32].map(|row| (top + down as i32 + lane_id() + row).min(scales.size(0) - 1));
        let fetch = |step: Scalar<u32>| {
            let group = ((((first + step) * 2 + half) / spans) as i32).min(scales.size(1) - 1);
            rows.map(|row| at(&scales.raw(), &[row, group]).load())
        };
        let mut acc = vec![[[scalar(0f32); 4]; ROWS / 16]; tokens / TOKENS];
        let mut next = fetch(scalar(0));
        for step in (0..steps).no_unroll() {
            let (at, own) = (pipeline.cursor(step), next.map(|scale| scale.cast::<f32>()));
            next = fetch(step + 1);
            let factors: [_; ROWS / 8] =
                std::array::from_fn(|nth| shuffle(own[nth / 4], quad + nth as i32 % 4 * 8));
            let starts = [down * ROW_BYTES as u32, half * (SPAN / WIDTH * x.bytes()) as u32];
            let starts = [starts[0], starts[1] + packed.bytes() as u32];
            pipeline.wait_full(at);
            let sums = multiply_span::<T>(starts.map(|it| start(at).offset(it)), half, tokens);
            pipeline.release_by_warp(at);
            let totals = acc.iter_mut().flatten().flatten();
            for (at, (total, sum)) in totals.zip(sums.iter().flatten().flatten()).enumerate() {
                *total = sum.mul_add(factors[at / 2 % (ROWS / 8)], *total);
            }
        }
        // The sums take the place of the stages, which the other warps may still be reading.
        sync_named(1, 128);
        for (at, total) in (0i32..).zip(acc.iter().flatten().flatten()) {
            let token = lane_id() % 4 + (at / (ROWS as i32 / 4) * TOKENS as i32 + at % 2 * 4);
            let row = down as i32 + quad + at / 2 % (ROWS as i32 / 8) * 8;
            partials.place(slots, half as i32, [token, row]).store(*total);
        }
    }
    partials.add_up(slots, (y, &[scalar(0), top]), |sum, _| sum * unit::<T>().recip() as f32);
}

/// The launch, if this version can do the product. The shapes agree.
pub fn launch<T: Half, U: Float>(
    y: &mut Tensor<U>,
    x: &Tensor<T>,
    packed: &Tensor<u8>,
    scales: &Tensor<T>,
    group: usize,
) -> Option<Launch> {
    let multiprocessors = Gpu::of(x.device())?.hopper()?;
    let (&[m @ 1..=16, k @ (1..)], n @ (1..)) = (x.shape(), packed.shape()[0]) else { return None };
    let (tokens, tiles, steps) =
        (m.next_multiple_of(TOKENS), n.div_ceil(OUTPUTS), k.div_ceil(DEPTH));
    let x = x.boxes([tokens, WIDTH]).swizzle(SWIZZLE);
    let packed = packed.boxes([OUTPUTS, ROW_BYTES]).swizzle(SWIZZLE);
    if !(group.is_multiple_of(SPAN) && fits_i32(&[n, k]) && x.is_possible() && packed.is_possible())
    {
        return None;
    }
    // The most blocks along K that all run at once. Pairs always fit, with several on a multiprocessor.
    let fits = |blocks: &usize| tiles * blocks <= resident_blocks(*blocks, multiprocessors);
    let least = if tiles <= multiprocessors { 2 } else { 1 };
    let mut blocks = (3..=8).rev().find(fits).unwrap_or(least).min(steps.div_ceil(2));
    // Over a long share, a second block on most multiprocessors gains more than its sums cost.
    if steps > 16 * blocks {
        blocks = blocks.max((multiprocessors * 7 / 4 / tiles).min(7));
    }
    // The sums of 16 tokens take the registers of a third block.
    let occupancy = if tokens == TOKENS { 3 } else { 2 };
    let partials = Partials::new(y, [tokens, OUTPUTS], DEPTH / SPAN);
    let shape = Shape { tokens, spans: (group / SPAN) as u32, partials };
    // SAFETY: The shapes agree, the boxes and the grid are as it expects, and the launch checks `y`.
    let launch = unsafe { multiply(y, x, packed, scales, steps.div_ceil(blocks) as u32, shape) };
    let grid = [tiles as u32, blocks as u32, 1];
    Some(launch.occupancy(occupancy).cluster([1, blocks as u32]).grid(grid).exclusive_outputs())
}
