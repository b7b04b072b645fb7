//! Pointers, views, atomics, allocation, globals and tokens.

use warptile::prelude::*;
use warptile::raw::{
    self, Access, AtomicMode, Global, Memory, MemoryOrder, MemoryScope, PointerClass, Predicate,
    Ptr, TensorView, Token,
};
use warptile::{Backend, Result, f4e2m1fn};

use crate::{Case, EXPECTED_OUTPUT, Isolation, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(masked_pointers_gather_and_scatter),
        case!(classified_pointers_and_promises_keep_their_meaning),
        case!(atomics_count_every_block),
        case!(allocations_hold_what_is_stored),
        case!(globals_start_as_declared),
        case!(rows_are_gathered_and_scattered),
        case!(strided_tiles_overlap_and_reduce),
        case!(tiles_of_four_bit_elements_may_split_bytes),
        case!(a_view_of_rank_four_can_be_transposed_and_ordered),
        case!(tokens_order_safe_and_raw_accesses),
        case!(a_kernel_returns_from_inside_loops),
        case!(printing_keeps_text_and_values).isolated(Isolation::Process),
    ]
}

fn counting(rig: &Rig, shape: &[usize]) -> Result<Tensor<i32>> {
    rig.tensor(shape, |at| at as i32)
}

fn masked_pointers_gather_and_scatter(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn reverse(to: &Memory<i32>, from: &View<i32>) {
        let lanes = Tile::<u8>::iota(8);
        let inside = Access::unordered().mask((lanes as i32) < from.size(0)).latency(2);
        let (x, _) = unsafe {
            Ptr::<i32>::from_addr(from.raw().ptr().addr()).offset(lanes).load(-1, inside)
        };
        unsafe {
            to.ptr()
                .offset(7)
                .offset(-(lanes as i64))
                .store(x, Access::unordered().mask(lanes != 2))
        };
    }
    let (from, mut to) = (counting(rig, &[5])?, rig.tensor(&[8], |_| 99)?);
    rig.run(|| unsafe { reverse(&mut to, &from) }.grid([1, 1, 1]))?;
    assert_eq!(to.to_vec()?, [-1, -1, -1, 4, 3, 99, 1, 0]);
    Ok(())
}

fn classified_pointers_and_promises_keep_their_meaning(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn copy(out: &mut OutTile<u32>, x: &View<i32>) {
        let base =
            unsafe { x.raw().ptr().classified(PointerClass::Default).assume(Predicate::DivBy(16)) }
                .cast::<u32>();
        let mut offsets = Tile::<i64>::iota(4) + Tile::<i64>::iota(2).reshape([2, 1]) * 8;
        let promises = [
            Predicate::DivByEvery { divisor: 4, every: 4, along: 1 },
            Predicate::Bounded { lower: Some(-1 << 40), upper: Some(i64::MAX) },
        ];
        for promise in promises {
            offsets = unsafe { raw::assume(offsets, promise) };
        }
        let rows = Tile::<u32>::iota(2).reshape([2, 1]).broadcast([2, 4]);
        let rows = unsafe { raw::assume(rows, Predicate::SameElements([1, 4].into())) };
        let view = unsafe {
            TensorView::new(base, &[2.into(), (x.size(0) / 2).into()], &[8.into(), 1.into()])
        };
        let (through_view, _) = unsafe {
            view.partition([2, 4]).load([0, 1], Access::unordered().in_bounds([true, true]))
        };
        out.store(
            unsafe { base.offset(offsets).load(0, Access::unordered()) }.0
                + through_view * 100
                + rows * 10_000,
        );
    }
    let (x, mut out) = (counting(rig, &[16])?, rig.device.zeros([2, 4])?);
    rig.run(|| unsafe { copy(out.partition([2, 4]), &x) })?;
    assert_eq!(out.to_vec()?, [400, 501, 602, 703, 11_208, 11_309, 11_410, 11_511]);
    Ok(())
}

fn atomics_count_every_block(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn tally(ints: &Memory<i32>, total: &Memory<f32>) {
        let ([x, y, z], [width, height, _]) = (raw::block_id(), raw::grid_size());
        let number = (z * height + y) * width + x;
        let modes =
            [AtomicMode::Add, AtomicMode::Max, AtomicMode::Min, AtomicMode::UMax, AtomicMode::Xor];
        for (slot, mode) in modes.into_iter().enumerate() {
            _ = unsafe {
                ints.ptr().offset(slot).atomic_rmw(mode, number - 5, Access::unordered())
            };
        }
        _ = unsafe { total.ptr().atomic_rmw(AtomicMode::AddF, 0.5, Access::unordered()) };
        // Exactly one block wins the exchange.
        let claim = Access::unordered().ordered(MemoryOrder::AcqRel, MemoryScope::System);
        let (old, token) = unsafe { ints.ptr().offset(5).atomic_cas(0, 7, claim) };
        _ = unsafe {
            ints.ptr().offset(6).atomic_rmw(AtomicMode::Add, 1, Access::after(token).mask(old == 0))
        };
    }
    let (mut ints, mut total) = (rig.device.zeros([7])?, rig.device.zeros([1])?);
    rig.run(|| unsafe { tally(&mut ints, &mut total) }.grid([5, 4, 3]))?;
    let values = -5..55;
    assert_eq!(
        ints.to_vec()?,
        [values.clone().sum(), 54, -5, -1, values.fold(0, |a, b| a ^ b), 7, 1]
    );
    assert_eq!(total.to_vec()?, [30.0]);
    Ok(())
}

fn allocations_hold_what_is_stored(rig: &Rig) -> Result<()> {
    #[kernel]
    fn reverse_twice(out: &mut OutTile<i32>) {
        let (lanes, mut x) = (Tile::<i32>::iota(64), out.load());
        for room in [raw::alloca::<i32>(64, 64), raw::alloca_global(64, 16)] {
            assert!(room.addr() % 16 == 0);
            let stored = unsafe { room.offset(lanes).store(x, Access::unordered()) };
            x = unsafe { room.offset(63 - lanes).load(0, Access::after(stored)) }.0 * 2 + lanes;
        }
        out.store(x);
    }
    let mut out = counting(rig, &[256])?;
    rig.run(|| reverse_twice(out.partition([64])))?;
    assert!(out.to_vec()?.into_iter().eq((0..256).map(|at| (at * 2 + 63 - at % 64) * 2 + at % 64)));
    Ok(())
}

fn globals_start_as_declared(rig: &Rig) -> Result<()> {
    static TAPS: Global<f32> =
        Global::new("taps", &[0.5, -1.0, 2.0, 8.0]).constant().private().aligned(64);
    static TICKETS: Global<i32> = Global::new("tickets", &[100]);

    #[kernel]
    fn draw(out: &mut OutTile<f32>) {
        raw::producer("a test");
        assert!(TAPS.ptr().addr() % 64 == 0);
        let (taps, _) =
            unsafe { TAPS.ptr().offset(Tile::<i32>::iota(4)).load(0.0, Access::unordered()) };
        let (ticket, _) =
            unsafe { TICKETS.ptr().atomic_rmw(AtomicMode::Add, 1, Access::unordered()) };
        out.store(taps + ticket as f32);
    }
    let mut out = rig.device.zeros([8])?;
    rig.run(|| draw(out.partition([4])))?;
    let mut found = out.to_vec()?;
    found.sort_by(f32::total_cmp);
    assert_eq!(found, [99.0, 100.0, 100.5, 101.5, 102.0, 103.0, 108.0, 109.0]);
    Ok(())
}

fn rows_are_gathered_and_scattered(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn shuffle(to: &Memory<i32>, from: &View<i32>) {
        let rows = from.raw().view().gather_scatter([4, 8], 0).padding(Padding::Zero);
        let (x, _) =
            unsafe { rows.load((Tile::from_slice(&[5, 0, 5, 2]), 4), Access::unordered()) };
        unsafe {
            to.view().gather_scatter([4, 8], 0).store(
                (Tile::from_slice(&[1, 4, 0, 3]), 0),
                x,
                Access::unordered(),
            )
        };
    }
    let (from, mut to) = (counting(rig, &[6, 10])?, rig.tensor(&[5, 8], |_| -1)?);
    rig.run(|| unsafe { shuffle(&mut to, &from) }.grid([1, 1, 1]))?;
    let row = |source: i32| {
        [4, 5, 6, 7, 8, 9].map(|column| source * 10 + column).into_iter().chain([0, 0]).collect()
    };
    assert_eq!(to.to_vec()?, [row(5), row(5), vec![-1; 8], row(2), row(0)].concat());
    Ok(())
}

fn strided_tiles_overlap_and_reduce(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn overlap_add(sums: &Memory<f32>, x: &View<f32>) {
        let ([window, _, _], windows) =
            (raw::block_id(), x.raw().view().strided([8], [3]).padding(Padding::Zero));
        assert!(windows.count(0) == 7 && x.raw().view().size(0) == 20);
        let (tile, loaded) = unsafe { windows.load([window], Access::unordered()) };
        unsafe {
            sums.view().strided([8], [4]).atomic_reduce(
                AtomicMode::AddF,
                [window],
                tile,
                Access::after(loaded),
            )
        };
    }
    let (x, mut sums) = (rig.tensor(&[20], |at| at as f32)?, rig.device.zeros([32])?);
    rig.run(|| unsafe { overlap_add(&mut sums, &x) }.grid([7, 1, 1]))?;
    let mut expected = [0.0; 32];
    for (window, lane) in (0..7).flat_map(|window| (0..8).map(move |lane| (window, lane))) {
        expected[window * 4 + lane] +=
            if window * 3 + lane < 20 { (window * 3 + lane) as f32 } else { 0.0 };
    }
    assert_eq!(sums.to_vec()?, expected);
    Ok(())
}

fn tiles_of_four_bit_elements_may_split_bytes(rig: &Rig) -> Result<()> {
    /// Each block moves one column of an 8 x 8 matrix to the left, and the last is padding.
    #[kernel]
    unsafe fn shift(to: &Memory<u8>, from: &View<u8>) {
        let ([column, _, _], sizes) = (raw::block_id(), [8.into(); 2]);
        let [to, from] = [to.ptr(), from.raw().ptr()].map(|bytes| unsafe {
            TensorView::new(bytes.cast::<f4e2m1fn>(), &sizes, &[8.into(), 1.into()])
        });
        let pairs = from.strided([8, 2], [8, 1]).padding(Padding::Zero);
        let (pair, _) = unsafe { pairs.load([scalar(0), column], Access::unordered()) };
        let right = pair.cast::<f32>().extract([8, 1], [0, 1]).cast();
        unsafe { to.partition([8, 1]).store([scalar(0), column], right, Access::unordered()) };
    }
    let row = |at: usize| (at as u32 + 1).wrapping_mul(0x9e37_79b9);
    let from = rig.tensor(&[32], |at| row(at / 4).to_le_bytes()[at % 4])?;
    let mut to = rig.tensor(&[32], |_| 0x5a)?;
    // tileiras refuses such tiles.
    let native = rig.device.arch().map(|_| rig.device.with_backend(Backend::Native));
    unsafe { shift(&mut to, &from) }
        .grid([8, 1, 1])
        .launch(native.as_ref().unwrap_or(&rig.device))?;
    assert!(to.to_vec()?.into_iter().eq((0..8).flat_map(|at| (row(at) >> 4).to_le_bytes())));
    Ok(())
}

fn a_view_of_rank_four_can_be_transposed_and_ordered(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn swap_axes(to: &Memory<i32>, from: &View<i32>) {
        let acquire =
            Access::unordered().ordered(MemoryOrder::Acquire, MemoryScope::Device).tma(false);
        let (x, loaded) = unsafe {
            from.raw().view().partition([2, 2, 4, 2]).dim_map([0, 1, 3, 2]).load([0i64; 4], acquire)
        };
        let release =
            Access::after(loaded).ordered(MemoryOrder::Release, MemoryScope::TileBlock).latency(5);
        unsafe { to.view().partition([2, 2, 4, 2]).store([0; 4], x, release) };
    }
    let (from, mut to) = (counting(rig, &[2, 2, 2, 4])?, rig.device.zeros([2, 2, 4, 2])?);
    rig.run(|| unsafe { swap_axes(&mut to, &from) }.grid([1, 1, 1]))?;
    assert_eq!(to.to_vec()?, from.transpose()?.to_vec()?);
    Ok(())
}

fn tokens_order_safe_and_raw_accesses(rig: &Rig) -> Result<()> {
    #[kernel]
    fn mixed(out: &mut OutTile<i32>, passes: Scalar<i32>) {
        let (memory, lanes) = (out.raw(), Tile::<i32>::iota(256));
        memory.follow(raw::gdc_wait_tko(None));
        out.store(out.load() + 1);
        let (mut token, mut last) = (raw::memory_fence_alias_tko(memory.token()), memory.ptr());
        for _ in 0..passes {
            let (x, loaded) =
                unsafe { memory.ptr().offset(255 - lanes).load(0, Access::after(token)) };
            token = unsafe {
                memory
                    .ptr()
                    .offset(lanes)
                    .store(x * 2, Access::after(Token::join(&[loaded, token])))
            };
            last = last.offset(1);
        }
        memory.follow(token);
        out.store(out.load() + (last.addr() - memory.ptr().addr()) as i32);
        raw::gdc_launch_dependents_tko(memory.token());
    }
    let mut out = counting(rig, &[256])?;
    rig.run(|| mixed(out.partition([256]), 3))?;
    assert!(out.to_vec()?.into_iter().eq((0..256).map(|at| (256 - at) * 8 + 12)));
    Ok(())
}

fn a_kernel_returns_from_inside_loops(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn search(found: &Memory<i32>, x: &View<i32>) {
        let [target, _, _] = raw::block_id();
        let (mut place, mut next) = (scalar(0), x.raw().ptr());
        while place < x.size(0) {
            loop {
                if unsafe { next.load(0, Access::unordered()) }.0 == target {
                    unsafe { found.ptr().offset(target).store(place, Access::unordered()) };
                    return;
                }
                (place, next) = (place + 1, next.offset(1));
                if place % 2 == 0 {
                    break;
                }
            }
        }
        unsafe { found.ptr().offset(target).store(-1, Access::unordered()) };
    }
    let (x, mut found) = (rig.device.tensor([6], &[2, 0, 0, 9, 3, 2])?, rig.device.zeros([4])?);
    rig.run(|| unsafe { search(&mut found, &x) }.grid([4, 1, 1]))?;
    assert_eq!(found.to_vec()?, [1, -1, 0, 4]);
    Ok(())
}

fn printing_keeps_text_and_values(rig: &Rig) -> Result<()> {
    #[kernel]
    fn report(out: &mut OutTile<i32>) {
        let x = out.load();
        raw::assert(x >= 0, "never");
        let first = raw::print(
            "100%s of {} and {}",
            &[&(x.sum(0).reshape([]) as i8 - 9), &scalar(u64::MAX)],
            None,
        );
        raw::print(", {} é {}\n", &[&scalar(bf16::from_f32(0.5)), &x], first);
    }
    let mut out = counting(rig, &[4])?;
    rig.run(|| report(out.partition([4])))?;
    println!("{EXPECTED_OUTPUT}100%s of -3 and 18446744073709551615, 0.5 é [0, 1, 2, 3]");
    Ok(())
}
