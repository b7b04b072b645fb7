//! A kernel for each section of the ISA that Hopper can run. Textures and surfaces are in `images`.

#![allow(unsafe_op_in_unsafe_fn, reason = "each kernel's contract is that its whole block runs it")]

use warptile::Result;
use warptile::prelude::*;
use warptile::thread::wgmma::{self, Descriptor};
use warptile::thread::*;

use super::{Route, on};
use crate::Case;

pub fn cases() -> Vec<Case> {
    on! {
        ANY: integers, carries, floats, halves, comparisons, half_comparisons, logic, data_movement,
            control_flow, synchronisation, warp_matrices, stack, video, miscellany;
        CLUSTERS: barriers_in_memory;
        HOPPER: warpgroup_matrices::<false>, warpgroup_matrices::<true>, warpgroup_bytes;
    }
}

/// Well-mixed bits for each thread.
const MIX: u32 = 0x9e37_79b9;

fn words(wide: Scalar<u64>) -> [Scalar<u32>; 2] {
    [wide.cast(), (wide >> 32).cast()]
}

fn half_pair(low: f32, high: f32) -> u32 {
    u32::from(f16::from_f32(low).to_bits()) | u32::from(f16::from_f32(high).to_bits()) << 16
}

fn integers(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (a, b) = (thread * MIX, !thread);
        let [low, high] = words(ptx!("mul.wide.u32", a, b));
        let (dot, field) = (ptx!("dp4a.u32.u32", a, b, 5), ptx!("bfe.s32", a as i32, 4, 8));
        vec![
            low,
            high,
            ptx!("popc.b32", a),
            ptx!("clz.b32", a),
            ptx!("brev.b32", a),
            dot,
            field as u32,
        ]
    }
    route.each_thread(32, staged, |thread| {
        let (a, b) = (thread.wrapping_mul(MIX), !thread);
        let wide = u64::from(a) * u64::from(b);
        let dot = a
            .to_le_bytes()
            .into_iter()
            .zip(b.to_le_bytes())
            .map(|(a, b)| u32::from(a) * u32::from(b));
        vec![
            wide as u32,
            (wide >> 32) as u32,
            a.count_ones(),
            a.leading_zeros(),
            a.reverse_bits(),
            dot.sum::<u32>() + 5,
            (a >> 4) as i8 as u32,
        ]
    })
}

fn carries(route: &Route) -> Result<()> {
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (a, b) = (thread * MIX, !thread * 77);
        vec![
            ptx!("add.cc.u32", a, b),
            ptx!("addc.u32", thread, 1),
            ptx!("sub.cc.u32", a, b),
            ptx!("subc.u32", thread, 1),
        ]
    }
    route.each_thread(32, staged, |thread| {
        let a = u64::from(thread.wrapping_mul(MIX)) | u64::from(thread) << 32;
        let b = u64::from((!thread).wrapping_mul(77)) | 1 << 32;
        [a.wrapping_add(b), a.wrapping_sub(b)]
            .into_iter()
            .flat_map(|wide| [wide as u32, (wide >> 32) as u32])
            .collect()
    })
}

fn floats(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let x = thread as f32 + 1.0;
        let results = [
            ptx!("add.rp.f32", x, 1e-20),
            ptx!("add.rm.f32", x, -1e-20),
            ptx!("rcp.rn.f32", x),
            ptx!("copysign.f32", -1.0, x),
            ptx!("mul.sat.f32", x, 0.125),
        ];
        results
            .map(Scalar::bitcast)
            .into_iter()
            .chain([ptx!("testp.infinite.f32", 1.0 / (x - 3.0)) as u32])
            .collect()
    }
    route.each_thread(32, staged, |thread| {
        let x = thread as f32 + 1.0;
        let results = [x.next_up(), x.next_down(), x.recip(), -x, (x / 8.0).min(1.0)];
        results.map(f32::to_bits).into_iter().chain([(thread == 2).into()]).collect()
    })
}

fn halves(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let x = thread as f32;
        let (pair, brain) = (ptx!("cvt.rn.f16x2.f32", -x, x), ptx!("cvt.rn.bf16.f32", x));
        let fused: Scalar<bf16> = ptx!("fma.rn.bf16", brain, brain, brain);
        let sum: Scalar<f16> = ptx!("add.f16", x.cast::<f16>(), scalar(f16::from_f32(0.5)));
        vec![
            ptx!("fma.rn.relu.f16x2", pair, ptx!("abs.f16x2", pair), pair),
            fused.bitcast::<u16>() as u32,
            sum.bitcast::<u16>() as u32,
        ]
    }
    route.each_thread(32, staged, |thread| {
        let x = thread as f32;
        vec![
            half_pair(x * x + x, 0.0),
            bf16::from_f32(x * x + x).to_bits().into(),
            half_pair(x + 0.5, 0.0),
        ]
    })
}

fn comparisons(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let odd = thread % 2 == 1;
        let (p, q) =
            ptx!("setp.lt.and.u32", thread, 9, Input::negated(odd) => (Scalar<bool>, Scalar<bool>));
        vec![
            p as u32,
            q as u32,
            ptx!("set.gt.u32.u32", thread, 20),
            ptx!("selp.b32", 3, thread, odd),
            ptx!("slct.u32.s32", 1, 2, thread as i32 - 5),
        ]
    }
    route.each_thread(32, staged, |thread| {
        let even = thread % 2 == 0;
        let chosen = [
            if thread > 20 { u32::MAX } else { 0 },
            if even { thread } else { 3 },
            if thread >= 5 { 1 } else { 2 },
        ];
        [thread < 9 && even, thread >= 9 && even].map(u32::from).into_iter().chain(chosen).collect()
    })
}

fn half_comparisons(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (pair, limits) = (
            ptx!("cvt.rn.f16x2.f32", 2.0 * thread as f32, thread as f32),
            scalar(half_pair(9.0, 9.0)),
        );
        let (low, high) = ptx!("setp.lt.f16x2", pair, limits);
        vec![low as u32, high as u32, ptx!("set.ge.f16x2.f16x2", pair, limits)]
    }
    route.each_thread(32, staged, |thread| {
        let [low, high] = [thread < 9, 2 * thread < 9];
        vec![low.into(), high.into(), half_pair(f32::from(!low), f32::from(!high))]
    })
}

fn logic(route: &Route) -> Result<()> {
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (a, b, c) = (thread * MIX, !thread * MIX, thread * 0x0101_0101);
        let both = ptx!("and.pred", thread.gt(3), ptx!("not.pred", thread.gt(7)));
        vec![
            ptx!("lop3.b32", a, b, c, 0xe8),
            ptx!("shf.l.wrap.b32", a, a, thread),
            ptx!("or.b32", a, c),
            ptx!("cnot.b32", thread),
            both.cast(),
        ]
    }
    route.each_thread(32, staged, |thread| {
        let (a, b, c) =
            (thread.wrapping_mul(MIX), (!thread).wrapping_mul(MIX), thread * 0x0101_0101);
        vec![
            a & b | a & c | b & c,
            a.rotate_left(thread),
            a | c,
            (thread == 0).into(),
            (4..=7).contains(&thread).into(),
        ]
    })
}

fn data_movement(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (a, slots) = (thread * MIX, shared::<u32>(128, 16));
        let packed = ptx!("mov.b128", [a as u64, thread as u64 * 3]);
        ptx!("st.shared.b128", slots.offset(thread * 4), packed);
        sync_warp();
        let [first, _, third, _] = ptx!("ld.shared.v4.u32", slots.offset((thread ^ 1) * 4));
        let byte = ptx!("ld.shared.s8", slots.offset(thread * 4));
        let is_shared = ptx!("isspacep.shared", slots.generic());
        let clamped = ptx!("cvt.sat.u8.s32", thread as i32 * 20 - 100);
        vec![
            first,
            third,
            byte as u32,
            is_shared as u32,
            ptx!("prmt.b32", a, 0, 0x0123),
            clamped as u32,
            ptx!("mov.u32", "%lanemask_lt"),
        ]
    }
    route.each_thread(32, staged, |thread| {
        let (a, clamped) = (thread.wrapping_mul(MIX), (thread as i32 * 20 - 100).clamp(0, 255));
        vec![
            (thread ^ 1).wrapping_mul(MIX),
            (thread ^ 1) * 3,
            a as i8 as u32,
            1,
            a.swap_bytes(),
            clamped as u32,
            (1 << thread) - 1,
        ]
    })
}

fn control_flow(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        if thread == 3 {
            ptx!("exit");
        }
        if thread == 4 {
            ptx!("ret");
        }
        vec![thread]
    }
    route.each_thread(32, staged, |thread| {
        vec![if matches!(thread, 3 | 4) { 0x5555_5555 } else { thread }]
    })
}

fn synchronisation(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let wide = shuffle_up(thread as u64 * 0x1_0000_0001, 1);
        let votes =
            [warp_any(thread == 40) as u32, warp_all(thread < 40) as u32, ballot(thread % 3 == 0)];
        let moved = [
            shuffle_down(thread as u8, 2) as u32,
            shuffle(thread as f32, 5) as u32,
            (wide >> 32) as u32,
        ];
        let counted = [
            ptx!("bar.red.popc.u32", 1, thread < 50),
            ptx!("redux.sync.max.u32", thread, u32::MAX),
            ptx!("match.any.sync.b32", thread / 8, u32::MAX),
        ];
        [votes, moved, counted].concat()
    }
    route.each_thread(64, staged, |thread| {
        let (first, lane) = (thread & 32, thread & 31);
        let thirds = (0..32).filter(|lane| (first + lane) % 3 == 0).map(|lane| 1 << lane).sum();
        let moved =
            [if lane < 30 { thread + 2 } else { thread }, first + 5, thread - u32::from(lane > 0)];
        [
            [(first == 32).into(), (first == 0).into(), thirds],
            moved,
            [50, first + 31, 0xff << (lane & 24)],
        ]
        .concat()
    })
}

fn barriers_in_memory(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (barrier, slots) = (Mbarrier::array(1), shared::<u32>(128, 4));
        if thread == 0 {
            barrier.init(64);
        }
        sync_block();
        let mut seen = vec![ballot(elect()), barrier.try_wait(1) as u32];
        for phase in unroll(0..2u32) {
            slots.write(phase * 64 + thread, thread + phase);
            barrier.arrive();
            barrier.wait(phase);
            seen.push(slots.read(phase * 64 + 63 - thread));
        }
        seen[0] = ptx!("popc.b32", seen[0]);
        seen
    }
    route.each_thread(64, staged, |thread| vec![1, 1, 63 - thread, 64 - thread])
}

fn left(row: u32, k: u32) -> f32 {
    ((row * 3 + k) % 7) as f32
}

fn right(k: u32, column: u32) -> f32 {
    ((k * 5 + column * 2) % 9) as f32
}

fn dot(row: u32, column: u32, depth: u32) -> u32 {
    (0..depth).map(|k| left(row, k) * right(k, column)).sum::<f32>() as u32
}

fn staged_left(row: Scalar<u32>, k: Scalar<u32>) -> Scalar<u32> {
    (row * 3 + k) % 7
}

fn staged_right(k: Scalar<u32>, column: Scalar<u32>) -> Scalar<u32> {
    (k * 5 + column * 2) % 9
}

/// A thread's four words of a 16 x 16 piece of the left matrix, as `f16`.
unsafe fn left_fragment(thread: Scalar<u32>) -> [Scalar<u32>; 4] {
    let (row, k) = (thread / 32 * 16 + thread % 32 / 4, thread % 4 * 2);
    [(0, 0), (8, 0), (0, 8), (8, 8)].map(|(down, along)| {
        let [low, high] =
            [0, 1].map(|next| staged_left(row + down, k + (along + next)).cast::<f32>());
        ptx!("cvt.rn.f16x2.f32", high, low)
    })
}

fn warp_matrices(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let columns = shared::<f16>(8 * 16, 16);
        for [column, k] in loop_grid([8u32, 16]).parallel(Team::Warp) {
            columns.write(column * 16 + k, staged_right(k, column).cast::<f16>());
        }
        sync_warp();
        let b = ptx!(
            "ldmatrix.sync.aligned.m8n8.x2.shared.b16",
            columns.offset(thread % 8 * 16 + (thread & 8))
        );
        let sums = ptx!(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
            left_fragment(thread),
            b,
            [scalar(1f32); 4]
        );
        sums.map(Scalar::cast).into()
    }
    route.each_thread(32, staged, |thread| {
        (0..4).map(|at| 1 + dot(thread / 4 + at / 2 * 8, thread % 4 * 2 + at % 2, 16)).collect()
    })
}

fn expected_sums(thread: u32, count: u32, depth: u32) -> Vec<u32> {
    let (row, column) = (thread / 32 * 16 + thread % 32 / 4, thread % 4 * 2);
    (0..count).map(|at| dot(row + (at & 2) * 4, column + at / 4 * 8 + at % 2, depth)).collect()
}

/// A swizzled array of `rows` rows of 128 bytes, filled from each element's row and column.
#[device]
unsafe fn swizzled<T: Element>(
    rows: u32,
    element: impl Fn(Scalar<u32>, Scalar<u32>) -> Scalar<u32> + Sync,
) -> Ptr<T, Shared> {
    let (array, size) = (shared::<u8>(rows as usize * 128, 1024), T::TYPE.bytes() as u32);
    for [row, column] in loop_grid([rows, 128 / size]).parallel(Team::Block) {
        let place = array.offset(Swizzle::Bytes128.apply(row * 128 + column * size));
        place.cast::<T>().store(element(row, column).cast::<T>());
    }
    tma::fence_shared();
    sync_block();
    array.cast()
}

/// The left matrix is in registers, and the right one lies either way round.
fn warpgroup_matrices<const TRANSPOSED: bool>(route: &Route) -> Result<()> {
    unsafe fn staged<const TRANSPOSED: bool>(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let b = match TRANSPOSED {
            false => Descriptor::k_major(
                swizzled::<f16>(128, |column, k| staged_right(k, column)),
                Swizzle::Bytes128,
            ),
            true => {
                let boxes =
                    swizzled(32, |row, column| staged_right(row % 16, row / 16 * 64 + column));
                Descriptor::mn_major(boxes, Swizzle::Bytes128, 16 * 64)
            }
        };
        let (a, mut sums) = (left_fragment(thread), [scalar(9f32); 64]);
        wgmma::fence();
        wgmma::mma(&mut sums, a, b, false);
        wgmma::commit();
        wgmma::wait(0);
        sums.map(Scalar::cast).into_iter().chain(wgmma::position(7).map(Scalar::cast)).collect()
    }
    route.each_thread(128, staged::<TRANSPOSED>, |thread| {
        let position = [thread / 32 * 16 + thread % 32 / 4 + 8, thread % 4 * 2 + 9];
        [&expected_sums(thread, 64, 16)[..], &position].concat()
    })
}

fn warpgroup_bytes(route: &Route) -> Result<()> {
    unsafe fn staged(_: Scalar<u32>) -> Vec<Scalar<u32>> {
        let a = Descriptor::k_major(swizzled::<i8>(64, staged_left), Swizzle::Bytes128);
        let b = Descriptor::k_major(
            swizzled(16, |column, k| staged_right(k, column)),
            Swizzle::Bytes128,
        );
        let mut sums = [scalar(0i32); 8];
        wgmma::fence();
        [0, 32, 64, 96]
            .into_iter()
            .for_each(|k| wgmma::mma(&mut sums, a.offset(k), b.offset(k), true));
        wgmma::commit();
        wgmma::wait(0);
        sums.map(Scalar::cast).into()
    }
    route.each_thread(128, staged, |thread| expected_sums(thread, 8, 128))
}

fn stack(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let mark = ptx!("stacksave.u64");
        let array = ptx!("alloca.u64", (thread as u64 + 1) * 4, 8 => Ptr<u32, Local>);
        for i in 0..=thread {
            array.write(i, i * i);
        }
        let middle = array.read(thread / 2);
        ptx!("stackrestore.u64", mark);
        vec![middle]
    }
    route.each_thread(32, staged, |thread| vec![(thread / 2).pow(2)])
}

fn video(route: &Route) -> Result<()> {
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (a, b) = (thread * MIX, !thread * MIX);
        vec![
            ptx!("vabsdiff4.u32.u32.u32.add", a, b, scalar(7u32)),
            ptx!("vadd.u32.u32.u32", Input::selected(a, "b1"), Input::selected(b, "h1")),
        ]
    }
    route.each_thread(32, staged, |thread| {
        let (a, b) = (thread.wrapping_mul(MIX), (!thread).wrapping_mul(MIX));
        let distances =
            a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| u32::from(a.abs_diff(b)));
        vec![7 + distances.sum::<u32>(), (a >> 8 & 0xff) + (b >> 16)]
    })
}

fn miscellany(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(_: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (start, mut naps) = (ptx!("mov.u64", "%globaltimer"), scalar(0u32));
        while ptx!("mov.u64", "%globaltimer") - start < 200_000 {
            ptx!("nanosleep.u32", 50_000);
            naps += 1;
        }
        ptx!("pmevent", 1);
        // With no sleep, the loop would run thousands of times.
        vec![((naps > 0) & (naps < 200)) as u32]
    }
    route.each_thread(32, staged, |_| vec![1])
}
