//! Ids, and each kind of loop.

#![allow(unsafe_op_in_unsafe_fn, reason = "each kernel's contract is that its whole block runs it")]

use warptile::Result;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use super::{Route, on};
use crate::Case;

pub fn cases() -> Vec<Case> {
    on! {
        ANY: unroll_counts, unrolling_with_jumps, extreme_bounds, grids, register_arrays, vectors::<u8>,
            vectors::<bf16>, vectors::<f32>, vectors::<f64>, ids, teams;
        CLUSTERS: clusters;
    }
}

/// A hash that shows the order of `items`.
fn hash(items: impl IntoIterator<Item = u32>) -> u32 {
    items.into_iter().fold(1, |hash, item| hash.wrapping_mul(31).wrapping_add(item))
}

fn unroll_counts(route: &Route) -> Result<()> {
    #[device]
    fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let mut hashes = [scalar(1u32); 6];
        for i in (3..thread).unroll_by(4) {
            hashes[0] = hashes[0] * 31 + i;
        }
        for i in (-7..thread as i32 - 10).unroll_by(3) {
            hashes[1] = hashes[1] * 31 + i as u32;
        }
        for i in (0..thread).no_unroll() {
            hashes[2] = hashes[2] * 31 + i;
        }
        for i in (2..7usize).in_u32().unrolled() {
            hashes[3] = hashes[3] * 31 + i + thread;
        }
        for i in (0..10).unroll_by(4) {
            hashes[4] = hashes[4] * 31 + i + thread;
        }
        for i in (0..=20).rev().step_by(7).unrolled() {
            hashes[5] = hashes[5] * 31 + i;
        }
        hashes.into()
    }
    route.each_thread(32, staged, |thread| {
        let (signed, moved) = ((-7..thread as i32 - 10).map(|i| i as u32), |i| i + thread);
        vec![
            hash(3..thread),
            hash(signed),
            hash(0..thread),
            hash((2..7).map(moved)),
            hash((0..10).map(moved)),
            hash([20, 13, 6]),
        ]
    })
}

fn unrolling_with_jumps(route: &Route) -> Result<()> {
    #[device]
    fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let mut hashes = [scalar(1u32); 3];
        for i in (0..thread).unroll_by(4) {
            if i % 3 == 0 {
                continue;
            }
            hashes[0] = hashes[0] * 31 + i;
        }
        for i in (0..25).unroll_by(4) {
            if i == thread {
                break;
            }
            hashes[1] = hashes[1] * 31 + i;
        }
        for i in (0..6).unrolled() {
            if i == thread {
                break;
            }
            hashes[2] = hashes[2] * 31 + i;
        }
        hashes.into()
    }
    route.each_thread(32, staged, |thread| {
        vec![
            hash((0..thread).filter(|i| i % 3 != 0)),
            hash(0..thread.min(25)),
            hash(0..thread.min(6)),
        ]
    })
}

fn extreme_bounds(route: &Route) -> Result<()> {
    #[device]
    fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let mut hashes = [scalar(1u32); 3];
        for i in (u32::MAX - thread..u32::MAX).unroll_by(4) {
            hashes[0] = hashes[0] * 31 + i;
        }
        for i in (i32::MAX - 40..i32::MAX).parallel(Team::Warp) {
            hashes[1] = hashes[1] * 31 + i as u32;
        }
        for i in (i32::MIN + 5..i32::MIN + thread as i32).unroll_by(2) {
            hashes[2] = hashes[2] * 31 + i as u32;
        }
        hashes.into()
    }
    route.each_thread(32, staged, |thread| {
        let (top, bottom) = (i32::MAX as u32, i32::MIN as u32);
        vec![
            hash(u32::MAX - thread..u32::MAX),
            hash((top - 40 + thread..top).step_by(32)),
            hash(bottom + 5..bottom + thread),
        ]
    })
}

fn grids(route: &Route) -> Result<()> {
    #[device]
    fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let mut hashes = [scalar(1u32); 2];
        for [i, j, k] in loop_grid([2, thread as i32 % 5 - 1, 3]) {
            hashes[0] = hashes[0] * 31 + (i * 100 + j * 10 + k) as u32;
        }
        for [i, j] in loop_grid([7u32, 9]).parallel(Team::Block) {
            hashes[1] = hashes[1] * 31 + i * 10 + j;
        }
        hashes.into()
    }
    route.each_thread(32, staged, |thread| {
        let rows =
            (0..2).flat_map(|i| (0..(thread % 5).saturating_sub(1)).map(move |j| i * 100 + j * 10));
        vec![
            hash(rows.flat_map(|row| row..row + 3)),
            hash((thread..63).step_by(32).map(|at| at / 9 * 10 + at % 9)),
        ]
    })
}

fn register_arrays(route: &Route) -> Result<()> {
    #[device]
    unsafe fn staged(thread: Scalar<u32>) -> Vec<Scalar<u32>> {
        let (held, spilt) = (registers::<u32>(8), registers::<u16>(8));
        for i in (0..8u32).unrolled() {
            held.write(7 - i, thread + i);
            spilt.write(i, (thread * i) as u16);
        }
        for _ in 0..thread {
            for i in (1..8).unrolled() {
                held.write(i, held.read(i) + held.read(i - 1));
            }
        }
        vec![held.read(7), spilt.read(thread % 8) as u32]
    }
    route.each_thread(32, staged, |thread| {
        let mut held: Vec<u32> = (0..8).rev().map(|i| thread + i).collect();
        (0..thread).for_each(|_| (1..8).for_each(|i| held[i] = held[i].wrapping_add(held[i - 1])));
        vec![held[7], thread * (thread % 8)]
    })
}

/// # Safety
/// Both tensors are new, with 16 elements for each thread.
#[kernel(threads = 32)]
unsafe fn running_sums<T: Number>(y: &Memory<T>, x: &View<T>) {
    let mut sum = scalar(T::default());
    for i in (0..16).vectorized() {
        let at = thread_id() * 16 + i;
        sum += x.as_ptr().read(at);
        y.as_ptr().write(at, sum);
    }
}

fn vectors<T: Number>(route: &Route) -> Result<()> {
    let whole = |value: usize| {
        T::from_raw(
            T::TYPE.float_format().map_or(value as u64, |format| format.encode(value as f64)),
        )
    };
    let (x, mut y) =
        (route.rig.tensor(&[512], |at| whole(at % 7))?, route.rig.device.zeros([512])?);
    // SAFETY: Both tensors are new, and of the length that it asks.
    route.run(&mut || unsafe { running_sums::<T>(&mut y, &x) }.grid([1; 3]))?;
    assert!(
        y.to_vec()?
            .into_iter()
            .eq((0..512).map(|at| whole((at & !15..=at).map(|at| at % 7).sum())))
    );
    Ok(())
}

const BLOCK: [u32; 3] = [10, 5, 3];
const GRID: [u32; 3] = [4, 3, 2];
const THREADS: u32 = BLOCK[0] * BLOCK[1] * BLOCK[2];

fn unflatten(number: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [number % x, number / x % y, number / x / y]
}

/// # Safety
/// `out` has a row for each thread of the grid, as long as what `function` gives.
#[kernel(threads = BLOCK)]
unsafe fn in_grid(out: &Memory<u32>, function: impl Fn() -> Vec<Scalar<u32>>) {
    let [x, y, z] = block_id_u32();
    let row = ((z * GRID[1] + y) * GRID[0] + x) * THREADS + thread_id_u32();
    for (column, value) in (0..).zip(function()) {
        out.as_ptr().write(row as i64 * out.stride(0) + column, value);
    }
}

/// `expected` takes a block's number and a thread's.
fn each_in_grid(
    route: &Route,
    cluster: Option<[u32; 3]>,
    function: impl Fn() -> Vec<Scalar<u32>> + Copy + 'static,
    expected: impl Fn(u32, u32) -> Vec<u32>,
) -> Result<()> {
    let width = expected(0, 0).len();
    let mut out = route
        .rig
        .tensor(&[(GRID.iter().product::<u32>() * THREADS) as usize, width], |_| u32::MAX)?;
    route.run(&mut || {
        // SAFETY: `out` has a row for each thread.
        let launch = unsafe { in_grid(&mut out, function) }.grid(GRID);
        cluster.into_iter().fold(launch, |launch, shape| launch.cluster(shape))
    })?;
    for (row, found) in (0..).zip(out.to_vec()?.chunks(width)) {
        assert_eq!(found, expected(row / THREADS, row % THREADS), "in row {row}");
    }
    Ok(())
}

fn ids(route: &Route) -> Result<()> {
    let staged = || {
        let signed =
            [thread_xyz(), block_id(), grid_size(), [lane_id(), warp_id(), warpgroup_id()]];
        signed.concat().into_iter().map(Scalar::cast).chain(thread_xyz_u32()).collect()
    };
    each_in_grid(route, None, staged, |block, thread| {
        let place = unflatten(thread, BLOCK);
        [place, unflatten(block, GRID), GRID, [thread % 32, thread / 32, thread / 128], place]
            .concat()
    })
}

/// The passes from 5 to below `end` that this thread runs.
#[device]
fn share(team: Team, end: Scalar<i32>) -> Scalar<u32> {
    let mut hash = scalar(1u32);
    for i in (5..end).parallel(team) {
        hash = hash * 31 + i as u32;
    }
    hash
}

fn expected_share([number, members]: [u32; 2], end: u32) -> u32 {
    hash((5 + number..end).step_by(members as usize))
}

fn teams(route: &Route) -> Result<()> {
    use Team::*;
    let staged = || {
        let teams =
            [Warp, Warpgroup, Block, Grid, ThreadX, ThreadY, ThreadZ, BlockX, BlockY, BlockZ];
        teams
            .into_iter()
            .flat_map(|team| [share(team, grid_size()[0] * 1000), share(team, scalar(7))])
            .collect()
    };
    each_in_grid(route, None, staged, |block, thread| {
        let run = |size: u32| [thread % size, size.min(THREADS - thread / size * size)];
        let whole =
            [run(32), run(128), [thread, THREADS], [block * THREADS + thread, 24 * THREADS]];
        let axes = [(thread, BLOCK), (block, GRID)].into_iter().flat_map(|(number, shape)| {
            (0..3).map(move |axis| [unflatten(number, shape)[axis], shape[axis]])
        });
        whole
            .into_iter()
            .chain(axes)
            .flat_map(|place| [4000, 7].map(|end| expected_share(place, end)))
            .collect()
    })
}

fn clusters(route: &Route) -> Result<()> {
    let staged = || {
        let (slots, rank) = (shared::<u32>(THREADS as usize, 4), cluster_rank_u32());
        // SAFETY: Each thread writes its own slot of the next block, between barriers of the cluster.
        let received = unsafe {
            sync_cluster();
            slots.offset(thread_id()).in_block((rank + 1) % 6).store(rank * 1000 + thread_id_u32());
            sync_cluster();
            slots.read(thread_id())
        };
        let own = [rank, received, share(Team::Cluster, scalar(2000))];
        [cluster_id_u32(), cluster_count().map(Scalar::cast), own].concat()
    };
    each_in_grid(route, Some([2, 3, 1]), staged, |block, thread| {
        let [x, y, z] = unflatten(block, GRID);
        let rank = x % 2 + y * 2;
        let own = [
            rank,
            (rank + 5) % 6 * 1000 + thread,
            expected_share([rank * THREADS + thread, 6 * THREADS], 2000),
        ];
        [[x / 2, 0, z], [2, 1, 2], own].concat()
    })
}
