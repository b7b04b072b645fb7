//! The thread-level version, for a few tokens and 4-bit weights. Memory bounds it.
//!
//! A block's warps share K. A sum does not care about the order of its terms, so a lane feeds the tensor
//! cores the vectors that it loaded, and the operands never pass through shared memory.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use crate::Half;
use crate::hopper::fits_i32;
use crate::row_partition::{at, has_aligned_rows};

const WARPS: usize = 8;
/// The outputs of a block, and the weights along K of a warp's step.
const ROWS: usize = 32;
const DEPTH: usize = 128;
/// The tokens of one `mma`.
const TOKENS: usize = 8;
/// How many steps ahead the weights are loaded.
const AHEAD: usize = 2;

/// The eight levels in `word` as pairs of `T`. Pair `i` is levels `i` and `i + 4`.
fn dequantise<T: Half>(word: Scalar<u32>) -> [Scalar<u32>; 4] {
    // From this number on, a step of the last bit is 1, so a level can be written into the low bits.
    let base = if T::TYPE == warptile::ir::ScalarType::BF16 { 128.0 } else { 1024.0 };
    let [base, one, shift] =
        [base, 1.0, -8.0 - base].map(|it| scalar(T::from_f64(it).to_raw() as u32 * 0x1_0001));
    let opcode = format!("fma.rn.{}x2", T::TYPE);
    // SAFETY: It is defined for all operands, and touches no memory.
    [0, 4, 8, 12].map(|bits| unsafe {
        ptx!(opcode, ((word >> bits) & 0x000f_000f) | base, one, shift => Scalar<u32>)
    })
}

/// A lane's part of one step, for every eighth row: 32 levels and their scale.
#[derive(Clone, Copy, Staged)]
struct Fetched<T: Half> {
    words: [[Scalar<u32>; 4]; ROWS / 8],
    scales: [Scalar<T>; ROWS / 8],
}

/// # Safety
/// The tensors are as [`launch`] requires, `x` has up to `tokens` rows, and there is a block for each
/// [`ROWS`] of `packed`. A group is `steps` of [`DEPTH`].
#[kernel(threads = 256, occupancy = 2)]
unsafe fn multiply<T: Half, U: Float>(
    y: &Memory<U>,
    x: &View<T>,
    packed: &View<u8>,
    scales: &View<T>,
    (tokens, steps): (usize, u32),
) {
    let ([block, ..], quad, member) = (block_id(), lane_id() >> 2, lane_id() & 3);
    let (first, count) = (block * ROWS as i32, x.size(1) as u32 / DEPTH as u32);
    let rows: [_; ROWS / 8] =
        std::array::from_fn(|nth| (first + quad + 8 * nth as i32).min(packed.size(0) - 1));
    let words = rows.map(|row| at(&packed.raw(), &[row]).cast::<u32>().offset(member * 4));
    let factors = rows.map(|row| at(&scales.raw(), &[row]));
    let inputs = (0..tokens as i32).step_by(TOKENS).map(|token| (quad + token).min(x.size(0) - 1));
    let inputs = Vec::from_iter(
        inputs.map(|token| at(&x.raw(), &[token]).cast::<u32>().offset(member * 16)),
    );
    let fetch = |step: Scalar<u32>| {
        let step = step.min(count - 1);
        Fetched {
            words: words.map(|row| {
                ptx!("ld.global.L1::no_allocate.v4.b32", row.offset(step * (DEPTH as u32 / 8)))
            }),
            scales: factors.map(|row| row.read((step / steps) as i64 * scales.stride(1))),
        }
    };

    let opcode = format!("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32", T::TYPE);
    let zeros = vec![[[scalar(0f32); 4]; ROWS / 16]; inputs.len()];
    let (mut acc, mut step) = (zeros.clone(), warp_id_u32());
    let mut ahead: [_; AHEAD] = std::array::from_fn(|nth| fetch(step + (nth * WARPS) as u32));
    while step < count {
        let (now, mut sums) = (ahead[0], zeros.clone());
        ahead.rotate_left(1);
        if step + ((AHEAD * WARPS) as u32) < count {
            ahead[AHEAD - 1] = fetch(step + (AHEAD * WARPS) as u32);
        }
        for word in unroll(0..4) {
            let levels = now.words.map(|row| dequantise::<T>(row[word]));
            for (input, sums) in inputs.iter().zip(&mut sums) {
                let eight =
                    input.offset(step * (DEPTH as u32 / 2)).offset(word * 4).load_vector::<4>();
                for half in [0, 1] {
                    let right = [0x5410, 0x7632].map(
                        |pick| ptx!("prmt.b32", eight[half], eight[half + 2], pick => Scalar<u32>),
                    );
                    for (rows, sums) in levels.chunks(2).zip(&mut *sums) {
                        let left = [0, 1, 2, 3].map(|at| rows[at % 2][2 * half + at / 2]);
                        *sums = ptx!(opcode, left, right, *sums => [Scalar<f32>; 4]);
                    }
                }
            }
        }
        for (at, (total, sum)) in
            acc.iter_mut().flatten().flatten().zip(sums.iter().flatten().flatten()).enumerate()
        {
            *total = sum.mul_add(now.scales[at / 2 % (ROWS / 8)].cast::<f32>(), *total);
        }
        step += WARPS as u32;
    }

    // For each warp and token, the sums of the block's rows. The padding spreads them over the banks.
    let pitch = ROWS + 4;
    let slots = shared::<f32>(WARPS * tokens * pitch, 16);
    let own = slots.offset((warp_id() * tokens as i32 + member * 2) * pitch as i32 + quad);
    for (at, total) in acc.iter().flatten().flatten().enumerate() {
        own.write((at / (ROWS / 4) * TOKENS + at % 2) * pitch + at / 2 % (ROWS / 8) * 8, *total);
    }
    sync_block();
    for some in unroll((0..tokens).step_by(WARPS)) {
        let (token, row) = (warp_id() + some as i32, first + lane_id());
        let parts = (0..WARPS)
            .map(|warp| slots.offset(warp * tokens * pitch).read(token * pitch as i32 + lane_id()));
        let total = parts.fold(scalar(0.0), |total, part| total + part);
        if (token < y.size(0)) & (row < y.size(1)) {
            at(y, &[token, row]).store(total.cast::<U>());
        }
    }
}

/// The launch, if this version can do the product. The shapes agree.
pub fn launch<T: Half, U: Float>(
    y: &mut Tensor<U>,
    x: &Tensor<T>,
    packed: &Tensor<u8>,
    scales: &Tensor<T>,
    group: usize,
) -> Option<Launch> {
    let (&[m @ 1..=16, k @ (1..)], n @ (1..)) = (x.shape(), packed.shape()[0]) else { return None };
    let fits = k % DEPTH == 0
        && group.is_multiple_of(DEPTH)
        && fits_i32(&[n, k])
        && has_aligned_rows(x)
        && has_aligned_rows(packed);
    let (sizes, grid) =
        ((m.next_multiple_of(TOKENS), (group / DEPTH) as u32), [n.div_ceil(ROWS) as u32, 1, 1]);
    // SAFETY: The sizes and the alignment fit, the grid is as asked, and the launch checks `y`.
    fits.then(|| unsafe { multiply(y, x, packed, scales, sizes) }.grid(grid).exclusive_outputs())
}
