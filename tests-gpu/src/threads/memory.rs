//! Pointers, atomics, dynamic shared memory, tensor maps and printing.

#![allow(unsafe_op_in_unsafe_fn, reason = "each kernel's contract is that its whole block runs it")]

use warptile::Result;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use super::{Route, on};
use crate::{Case, EXPECTED_OUTPUT, Isolation};

pub fn cases() -> Vec<Case> {
    let mut cases = on! {
        ANY: pointers, atomics, large_shared_memory, every_scalar_parameter;
        CLUSTERS: boxes_past_the_edge, multicast;
    };
    cases.extend(on! { ANY: printing; }.into_iter().map(|case| case.isolated(Isolation::Process)));
    cases
}

fn pointers(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (array, own, flags) =
            (shared::<u32>(32, 4), registers::<u32>(1), shared::<bool>(32, 1));
        own.store(500);
        array.write(thread as u8, thread * 0x0101);
        flags.write(thread as i64, thread > 7);
        sync_warp();
        let either = if thread % 2 == 0 { array.offset(thread).generic() } else { own.generic() };
        let (mut walker, mut sum) = (array.offset(31), scalar(0));
        for _ in 0..thread {
            sum += walker.load();
            walker = walker.offset(-1);
        }
        let again = Ptr::<u8, Shared>::from_address(
            array.generic().narrow::<Shared>().address() + thread * 4 + 1,
        );
        vec![either.load(), sum, again.load() as u32, flags.read(31 - thread) as u32]
    }
    route.each_thread(32, staged, |thread| {
        vec![
            if thread % 2 == 0 { thread * 0x0101 } else { 500 },
            (32 - thread..32).sum::<u32>() * 0x0101,
            thread,
            (31 - thread > 7).into(),
        ]
    })
}

fn atomics(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (cells, real, wide) = (shared::<i32>(8, 4), shared::<f32>(1, 4), shared::<u64>(1, 8));
        if thread == 0 {
            for (at, start) in (0..).zip([0, 0, 0, -1, 0, 0, -1, 9]) {
                cells.write(at, start);
            }
            real.store(0.0);
            wide.store(0);
        }
        sync_block();
        let (value, bit) = (thread as i32 - 20, 1 << (thread % 5) as i32);
        _ = [
            cells.atomic_add(value),
            cells.offset(1).atomic_min(value),
            cells.offset(2).atomic_max(value),
        ];
        _ = [
            cells.offset(3).atomic_and(!bit),
            cells.offset(4).atomic_or(bit),
            cells.offset(5).atomic_xor(bit),
        ];
        _ = (real.atomic_add(0.5), wide.generic().atomic_add(1 << 31));
        let firsts = [
            cells.offset(6).atomic_compare_exchange(-1, 4) == -1,
            cells.offset(7).atomic_swap(3) == 9,
        ];
        let firsts = firsts.map(|is_first| ptx!("bar.red.popc.u32", 0, is_first));
        let cells = (0..8).map(|at| cells.read(at) as u32);
        cells.chain(firsts).chain([real.load() as u32, (wide.load() >> 32) as u32]).collect()
    }
    route.each_thread(64, staged, |_| {
        [(-20..44).sum(), -20, 43, !31, 31, 15, 4, 3, 1, 1, 32, 32].map(i32::cast_unsigned).into()
    })
}

/// # Safety
/// The launch gives 4 bytes more shared memory for each of `count`, and `out` has one element.
#[kernel(threads = 64, max_registers = 32)]
unsafe fn fill_shared(out: &Memory<u32>, count: Scalar<i32>) {
    let arrays = [
        (shared::<u32>(3, 4), scalar(3)),
        (dynamic_shared(15_001, 4), scalar(15_001)),
        (dynamic_shared(0, 256), count),
    ];
    for (weight, (array, length)) in (1..).zip(arrays) {
        for i in (0..length).parallel(Team::Block) {
            array.write(i, weight);
        }
    }
    sync_block();
    for (array, length) in arrays {
        for i in (0..length).rev().parallel(Team::Block) {
            _ = out.as_ptr().atomic_add(array.read(i) + arrays[2].0.address() % 256);
        }
    }
}

fn large_shared_memory(route: &Route) -> Result<()> {
    for count in [0, 9000] {
        let mut out = route.rig.device.zeros([1])?;
        route.run(&mut || {
            // SAFETY: The launch has the extra memory, and `out` its element.
            unsafe { fill_shared(&mut out, count) }.extra_shared(4 * count as u32).grid([1; 3])
        })?;
        assert_eq!(out.to_vec()?, [3 + 2 * 15_001 + 3 * count as u32]);
    }
    Ok(())
}

type Narrow = (Scalar<bool>, Scalar<i8>, Scalar<u16>, Scalar<bf16>);

/// # Safety
/// `out` has 7 elements.
#[kernel(threads = 1)]
unsafe fn receive(
    out: &Memory<f64>,
    (a, b, c, d): Narrow,
    e: Scalar<f32>,
    f: Scalar<i64>,
    g: Scalar<f64>,
) {
    for (at, value) in (0..).zip([a.cast(), b.cast(), c.cast(), d.cast(), e.cast(), f.cast(), g]) {
        out.as_ptr().write(at, value);
    }
}

fn every_scalar_parameter(route: &Route) -> Result<()> {
    let (mut out, narrow) = (route.rig.device.zeros([7])?, (true, -3, 65_000, bf16::from_f32(1.5)));
    // SAFETY: `out` has 7 elements.
    route.run(&mut || unsafe { receive(&mut out, narrow, 0.25, -1 << 40, 0.1) }.grid([1; 3]))?;
    assert_eq!(out.to_vec()?, [1.0, -3.0, 65_000.0, 1.5, 0.25, -(2f64.powi(40)), 0.1]);
    Ok(())
}

/// Adds the block's rank plus 1 to the box of `x` at `[0, 2, 24]`, and stores it in the plane of
/// `y` that has the block's number. The first block of a cluster loads for all.
///
/// # Safety
/// Both maps have boxes of `[1, 8, 16]`, with one swizzle, and `y` has a plane for each block.
#[kernel(threads = 128)]
unsafe fn copy_box(y: &TensorMap<i32>, x: &TensorMap<i32>) {
    let (buffer, barrier, blocks) =
        (shared::<i32>(x.elements(), 1024), Mbarrier::array(1), cluster_shape()[0]);
    if thread_id() == 0 {
        x.prefetch();
        barrier.init(1);
        Mbarrier::fence_init();
        barrier.arrive_expecting(x.bytes());
    }
    sync_cluster();
    if (thread_id() == 0) & (cluster_rank() == 0) {
        match blocks {
            1 => x.load(buffer, [0, 2, 24], barrier),
            _ => x.load_multicast(buffer, [0, 2, 24], barrier, (1 << blocks) - 1),
        }
    }
    barrier.wait(0);
    let own = buffer.cast::<u8>().offset(x.swizzle().apply(thread_id_u32() * 4)).cast::<i32>();
    own.store(own.load() * 1000 + thread_id() + cluster_rank());
    tma::fence_shared();
    sync_cluster();
    if thread_id() == 0 {
        y.store(buffer, (block_id()[0], 0, 0));
        tma::commit();
        tma::wait(0);
    }
}

fn copy_boxes(route: &Route, blocks: usize, swizzle: Swizzle) -> Result<()> {
    let (x, mut y) =
        (route.rig.tensor(&[1, 7, 32], |at| at as i32)?, route.rig.device.zeros([blocks, 8, 12])?);
    route.run(&mut || {
        let [y, x] =
            [y.boxes_mut([1, 8, 16]), x.boxes([1, 8, 16])].map(|boxes| boxes.swizzle(swizzle));
        // SAFETY: The boxes are as it asks, and `y` has a plane for each block.
        unsafe { copy_box(y, x) }.cluster(blocks as u32).grid([blocks as u32, 1, 1])
    })?;
    for (at, found) in (0..).zip(y.to_vec()?) {
        let (plane, row, column) = (at / 96, at / 12 % 8, at % 12);
        let loaded = if row < 5 && column < 8 { (row + 2) * 32 + column + 24 } else { 0 };
        assert_eq!(found, loaded * 1000 + row * 16 + column + plane, "at {at}");
    }
    Ok(())
}

fn boxes_past_the_edge(route: &Route) -> Result<()> {
    copy_boxes(route, 1, Swizzle::Bytes64)
}

fn multicast(route: &Route) -> Result<()> {
    copy_boxes(route, 4, Swizzle::None)
}

fn printing(route: &Route) -> Result<()> {
    #[device]
    fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        if thread == 5 {
            print(
                "100%d \"café\" ??/ \\ {} {} {} {}\n",
                &[&thread, &-(thread as i8), &(thread as f32 / 4.0), &(thread > 1)],
            );
        }
        vec![thread]
    }
    route.each_thread(32, staged, |thread| vec![thread])?;
    println!("{EXPECTED_OUTPUT}100%d \"café\" ??/ \\ 5 -5 1.25 1");
    Ok(())
}
