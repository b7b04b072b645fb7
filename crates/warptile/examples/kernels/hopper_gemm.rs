//! Matrix multiplication on Hopper: one warp feeds two warpgroups through a pipeline of buffers.

use warptile::prelude::*;
use warptile::thread::wgmma::{self, Descriptor};
use warptile::thread::*;
use warptile::{Boxes, Launch};

/// A block's tile of the product, and how much of K one stage of the pipeline holds.
const BM: usize = 128;
const BN: usize = 256;
const BK: usize = 64;
const STAGES: usize = 4;

/// The side of the boxes that the product is stored in. A consumer owns so many rows.
const SIDE: usize = 64;
const SWIZZLE: Swizzle = Swizzle::Bytes128;

/// `c = a * transpose(b)`, on `blocks` persistent blocks: one for each multiprocessor.
///
/// # Panics
/// Unless the shapes are `[m, n]`, `[m, k]` and `[n, k]`.
///
/// # Safety
/// `c` shares no memory with `a` or `b`, and its elements do not overlap.
pub unsafe fn product(
    c: &mut Tensor<bf16>,
    a: &Tensor<bf16>,
    b: &Tensor<bf16>,
    blocks: u32,
) -> Launch {
    assert!(
        matches!((c.shape(), a.shape(), b.shape()), ([m, n], [am, ak], [bn, bk]) if (m, n, ak) == (am, bn, bk))
    );
    let [c, a, b] = [c.boxes_mut([SIDE, SIDE]), a.boxes([BM, BK]), b.boxes([BN, BK])]
        .map(|boxes: Boxes<_>| boxes.swizzle(SWIZZLE));
    // SAFETY: The shapes and the boxes are as it asks, and the caller keeps `c` apart.
    unsafe { hopper_gemm(c, a, b) }.grid([blocks, 1, 1])
}

/// Where one side stands in the pipeline.
#[derive(Clone, Copy, Staged)]
struct Cursor {
    stage: Scalar<u32>,
    parity: Scalar<u32>,
}

#[device]
impl Cursor {
    fn advance(&mut self) {
        let wraps = self.stage == STAGES as u32 - 1;
        self.stage = wraps.select(0, self.stage + 1);
        self.parity ^= wraps as u32;
    }
}

/// # Safety
/// The maps are as [`product`] makes them, and the grid lies along x.
#[kernel(threads = 384, occupancy = 1)]
pub unsafe fn hopper_gemm(c: &TensorMap<bf16>, a: &TensorMap<bf16>, b: &TensorMap<bf16>) {
    let left = dynamic_shared::<bf16>(STAGES * BM * BK, 1024);
    let right = dynamic_shared::<bf16>(STAGES * BN * BK, 1024);
    let staging = dynamic_shared::<bf16>(4 * SIDE * SIDE, 1024);
    let (full, empty) = (Mbarrier::array(STAGES), Mbarrier::array(STAGES));
    if thread_id() == 0 {
        for stage in unroll(0..STAGES) {
            full.at(stage).init(1);
            empty.at(stage).init(2);
        }
        Mbarrier::fence_init();
    }
    sync_block();

    let tiles = [c.size(0).div_ceil(BM as i32), c.size(1).div_ceil(BN as i32)];
    let steps = a.size(1).div_ceil(BK as i32);
    let mut at = Cursor { stage: scalar(0), parity: scalar(0) };
    // The shuffle shows the assembler that a warp's threads all take the same role.
    let role = shuffle(warpgroup_id_u32(), 0);
    let leads = thread_id() % 128 == 0;

    if role == 0 {
        wgmma::shrink_registers(40);
        if leads {
            for [i, j] in loop_grid(tiles).parallel(Team::BlockX) {
                for k in 0..steps {
                    iket::range_push_with("load", k);
                    let (barrier, k) = (full.at(at.stage), k * BK as i32);
                    let waiting = iket::range_start("wait for space");
                    empty.at(at.stage).wait(at.parity ^ 1);
                    iket::range_end(waiting);
                    barrier.arrive_expecting(a.bytes() + b.bytes());
                    a.load(
                        left.offset(at.stage * a.elements() as u32),
                        [i * BM as i32, k],
                        barrier,
                    );
                    b.load(
                        right.offset(at.stage * b.elements() as u32),
                        [j * BN as i32, k],
                        barrier,
                    );
                    at.advance();
                    iket::range_pop();
                }
            }
        }
    } else {
        wgmma::grow_registers(232);
        let consumer = role - 1;
        let rows = Descriptor::k_major(left.offset(consumer * (SIDE * BK) as u32), SWIZZLE);
        let columns = Descriptor::k_major(right, SWIZZLE);
        let staging = staging.offset(consumer * (2 * SIDE * SIDE) as u32);
        for [i, j] in loop_grid(tiles).parallel(Team::BlockX) {
            let mut acc = [scalar(0f32); BN / 2];
            let mut last = at.stage;
            for k in (0..steps).no_unroll() {
                iket::range_push_with("multiply", k);
                let rows = rows.offset(at.stage * a.elements() as u32);
                let columns = columns.offset(at.stage * b.elements() as u32);
                full.at(at.stage).wait(at.parity);
                wgmma::fence();
                for depth in unroll((0..BK).step_by(16)) {
                    wgmma::mma(&mut acc, rows.offset(depth), columns.offset(depth), true);
                }
                wgmma::commit();
                // This step stays in flight, and the one before gives its stage back.
                wgmma::wait(1);
                if leads & (k > 0) {
                    empty.at(last).arrive();
                }
                last = at.stage;
                at.advance();
                iket::range_pop();
            }
            iket::range_push("store");
            wgmma::wait(0);
            if leads {
                empty.at(last).arrive();
            }

            let top = i * BM as i32 + (consumer * SIDE as u32) as i32;
            for (number, acc) in acc.chunks(SIDE / 2).enumerate() {
                let buffer = staging.offset(number % 2 * SIDE * SIDE);
                if leads {
                    tma::wait_read(1);
                }
                sync_named(role, 128);
                stage_box(buffer, acc);
                tma::fence_shared();
                sync_named(role, 128);
                if leads {
                    c.store(buffer, [top, j * BN as i32 + (number * SIDE) as i32]);
                    tma::commit();
                }
            }
            iket::range_pop();
        }
        tma::wait_read(0);
    }
}

/// Rounds a warpgroup's accumulator for one box, and lays it out as the tensor map expects.
///
/// # Safety
/// The whole warpgroup must reach it, and nothing else may be using `buffer`.
#[device]
unsafe fn stage_box(buffer: Ptr<bf16, Shared>, acc: &[Scalar<f32>]) {
    let (row, half) = (warp_id_u32() % 4 * 16 + lane_id_u32() % 16, lane_id_u32() / 16);
    for (number, eight) in acc.chunks(8).enumerate() {
        let place = SWIZZLE.apply(row * 128 + half * 16 + number as u32 * 32);
        // SAFETY: The caller brings the warp, and each lane names a row of 16 bytes in the buffer.
        unsafe {
            let pairs = [0, 2, 4, 6].map(|at| ptx!("cvt.rn.bf16x2.f32", eight[at + 1], eight[at]));
            ptx!(
                "stmatrix.sync.aligned.m8n8.x4.shared.b16",
                buffer.cast::<u8>().offset(place),
                pairs
            );
        }
    }
}
