//! Tiles that are too large for registers, which the native back end takes a strip at a time,
//! and tiles that only just fit, which it must leave whole.

use warptile::codegen::Choice;
use warptile::prelude::*;
use warptile::target::Arch;
use warptile::{Backend, Launch, Result};

use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_long_row_is_normalised_in_place),
        case!(many_rows_are_scanned_in_one_tile),
        case!(folds_along_either_axis_keep_their_order),
        case!(a_tile_that_is_turned_in_place_is_read_first),
        case!(the_largest_tile_compiles),
        case!(a_scan_runs_on_from_strip_to_strip),
        case!(a_large_accumulator_takes_a_loop_for_each_strip),
        case!(deep_factors_are_multiplied_in_parts),
        case!(a_loop_carries_strips_of_its_rows_and_their_maxima),
        case!(an_accumulator_that_two_loops_carry_is_counted_once),
        case!(an_epilogue_may_fill_the_registers),
        case!(loads_keep_their_buffers_before_stores_do),
    ]
}

/// Runs the launch on the native back end, and gives the strips of each of its loops.
fn strips(rig: &Rig, mut make: impl FnMut() -> Launch) -> Result<Vec<u32>> {
    make().backend(Backend::Native).launch(&rig.device)?;
    loops(make())
}

fn loops(launch: Launch) -> Result<Vec<u32>> {
    let remarks = warptile::explain(launch, Arch::SM_90)?.expect("it has tiles").kernel.remarks;
    let count = |choice| if let Choice::Strips { count } = choice { Some(count) } else { None };
    Ok(remarks.into_iter().filter_map(|remark| count(remark.choice)).collect())
}

fn a_long_row_is_normalised_in_place(rig: &Rig) -> Result<()> {
    #[kernel]
    fn centre(y: &mut OutTile<i32>, gains: &View<i32>) {
        let x = y.load();
        let below = x - x.reduce_max(1);
        y.store(below * gains.load_like(y) + (x & 1).sum(1));
    }

    let (columns, value) = (100_003, |at: usize| (at * 7919 % 65_521) as i32);
    let (mut y, gains) =
        (rig.tensor(&[2, columns], value)?, rig.tensor(&[columns], |at| at as i32 % 3)?);
    assert_eq!(strips(rig, || centre(y.partition([1, 1 << 17]), &gains))?, [8; 3]);
    for (row, found) in y.to_vec()?.chunks(columns).enumerate() {
        let x = Vec::from_iter((0..columns).map(|at| value(row * columns + at)));
        let (greatest, odd) = (x.iter().max().unwrap(), x.iter().map(|it| it & 1).sum::<i32>());
        let expected = (0..).zip(&x).map(|(at, x)| (x - greatest) * (at % 3) + odd);
        assert!(found.iter().copied().eq(expected), "in row {row}");
    }
    Ok(())
}

fn many_rows_are_scanned_in_one_tile(rig: &Rig) -> Result<()> {
    #[kernel]
    fn running_sums(y: &mut OutTile<i32>, x: &View<i32>) {
        let x = x.load_like(y);
        y.store(x.scan(1, 0, |a, b| a + b) - x.sum(1));
    }

    let (x, mut y) =
        (rig.tensor(&[200, 500], |at| (at / 500) as i32)?, rig.device.zeros([200, 500])?);
    assert_eq!(strips(rig, || running_sums(y.partition([256, 512]), &x))?, [8]);
    let expected = (0..200 * 500).map(|at| at / 500 * (at % 500 + 1 - 500));
    assert!(y.to_vec()?.into_iter().eq(expected));
    Ok(())
}

fn folds_along_either_axis_keep_their_order(rig: &Rig) -> Result<()> {
    #[kernel]
    fn last_set(y: &mut OutTile<i32>, x: &View<i32>, shape: [usize; 2], axis: usize) {
        let later = |a: Tile<i32>, b: Tile<i32>| b.eq(0).select(a, b);
        y.store(x.tiles(shape).load([0, 0]).reduce(axis, 0, later).reshape([shape[1 - axis]]));
    }

    let value = |at: usize| if at % 997 < 3 { at as i32 } else { 0 };
    for (shape @ [rows, columns], axis) in [([2, 1 << 16], 1), ([512, 256], 0), ([4, 1 << 15], 1)] {
        let (x, mut y) = (rig.tensor(&shape, value)?, rig.device.zeros([shape[1 - axis]])?);
        let make = || last_set(y.partition([shape[1 - axis]]), &x, shape, axis);
        assert_eq!(strips(rig, make)?, [8]);
        let mut expected = vec![0; shape[1 - axis]];
        for at in (0..rows * columns).filter(|at| value(*at) != 0) {
            expected[[at % columns, at / columns][axis]] = value(at);
        }
        assert_eq!(y.to_vec()?, expected);
    }
    Ok(())
}

/// One strip's store would spoil the next one's load, so this is left whole.
fn a_tile_that_is_turned_in_place_is_read_first(rig: &Rig) -> Result<()> {
    #[kernel]
    fn turn(y: &mut OutTile<i32>) {
        y.store(y.load().transpose());
    }

    let mut y = rig.tensor(&[256, 256], |at| at as i32)?;
    assert_eq!(strips(rig, || turn(y.partition([256, 256])))?.len(), 0);
    assert!(y.to_vec()?.into_iter().eq((0..1 << 16).map(|at| at % 256 * 256 + at / 256)));
    Ok(())
}

fn the_largest_tile_compiles(rig: &Rig) -> Result<()> {
    #[kernel]
    fn double(y: &mut OutTile<f32>, x: &View<f32>) {
        y.store(x.load_like(y) * 2.0);
    }

    let (x, mut y) = (rig.device.zeros([5000, 5000])?, rig.device.zeros([5000, 5000])?);
    assert_eq!(loops(double(y.partition([4096, 4096]), &x))?, [1024]);
    Ok(())
}

fn a_scan_runs_on_from_strip_to_strip(rig: &Rig) -> Result<()> {
    #[kernel]
    fn fill(y: &mut OutTile<i32>, x: &View<i32>, axis: usize, goes_back: bool) {
        let (x, later) = (x.load_like(y), |a: Tile<i32>, b: Tile<i32>| b.eq(0).select(a, b));
        y.store(if goes_back { x.scan_rev(axis, 0, later) } else { x.scan(axis, 0, later) });
    }

    let value = |at: usize| if at % 9973 < 3 { at as i32 } else { 0 };
    for (shape, axis, goes_back) in
        [([2, 60_001], 1, false), ([2, 60_001], 1, true), ([500, 250], 0, true)]
    {
        let (x, mut y) = (rig.tensor(&shape, value)?, rig.device.zeros(shape)?);
        let tile = shape.map(usize::next_power_of_two);
        assert_eq!(strips(rig, || fill(y.partition(tile), &x, axis, goes_back))?, [8]);
        let (mut expected, mut met) = (x.to_vec()?, vec![0; shape[1 - axis]]);
        for nth in 0..expected.len() {
            let at = if goes_back { expected.len() - 1 - nth } else { nth };
            let met = &mut met[[at % shape[1], at / shape[1]][axis]];
            *met = if value(at) == 0 { *met } else { value(at) };
            expected[at] = *met;
        }
        assert_eq!(y.to_vec()?, expected);
    }
    Ok(())
}

/// Adds a product to `c`, and gives the strips of each loop.
fn multiply<T: MmaInto<f32>>(rig: &Rig, [bm, bn, bk]: [usize; 3]) -> Result<Vec<u32>> {
    #[kernel]
    fn gemm<T: MmaInto<f32>>(c: &mut OutTile<f32>, a: &View<T>, b: &View<T>, depth: usize) {
        let ([rows, columns], [i, j]) = (c.shape(), c.index());
        let (a, b, mut acc) = (a.tiles([rows, depth]), b.tiles([depth, columns]), c.load());
        for k in 0..a.count(1) {
            acc = mma(a.load([i, k]), b.load([k, j]), acc);
        }
        c.store(acc);
    }

    let ([m, n, k], value) = ([bm + 8, bn - 24, bk + 16], |at: usize| (at * 7 % 5) as f32 - 2.0);
    let format = T::TYPE.float_format().expect("it is a float");
    let [a, b] = [[m, k], [k, n]]
        .map(|shape| rig.tensor(&shape, |at| T::from_raw(format.encode(value(at / 3).into()))));
    let (a, b, mut c) = (a?, b?, rig.tensor(&[m, n], value)?);
    let counts = strips(rig, || gemm(c.partition([bm, bn]), &a, &b, bk))?;
    let expected = (0..m * n).map(|at| {
        let terms = (0..k).map(|p| value((at / n * k + p) / 3) * value((p * n + at % n) / 3));
        value(at) + terms.sum::<f32>()
    });
    assert!(c.to_vec()?.into_iter().eq(expected));
    Ok(counts)
}

fn a_large_accumulator_takes_a_loop_for_each_strip(rig: &Rig) -> Result<()> {
    assert_eq!(multiply::<f16>(rig, [256, 256, 32])?, [4]);
    Ok(())
}

fn deep_factors_are_multiplied_in_parts(rig: &Rig) -> Result<()> {
    assert_eq!(multiply::<f16>(rig, [64, 64, 1024])?, [8]);
    assert_eq!(multiply::<f32>(rig, [32, 32, 1024])?, [8]);
    Ok(())
}

fn a_loop_carries_strips_of_its_rows_and_their_maxima(rig: &Rig) -> Result<()> {
    #[kernel]
    fn summarise(y: &mut OutTile<i32>, x: &View<i32>) {
        let (x, mut sums) = (x.tiles([256, 256]), Tile::<i32>::zeros([256, 256]));
        let mut greatest = Tile::<i32>::zeros([256, 1]);
        for j in 0..x.count(1) {
            let tile = x.load((0, j));
            greatest = greatest.max(tile.reduce_max(1));
            sums += tile - greatest;
        }
        y.store(sums * greatest);
    }

    let value = |at: usize| (at * 7919 % 1009 + at % 768 / 256 * 9) as i32;
    let (x, mut y) = (rig.tensor(&[250, 768], value)?, rig.device.zeros([250, 256])?);
    assert_eq!(strips(rig, || summarise(y.partition([256, 256]), &x))?, [4]);
    for (row, found) in y.to_vec()?.chunks(256).enumerate() {
        let maxima =
            [256, 512, 768].map(|end| (0..end).map(|at| value(row * 768 + at)).max().unwrap());
        let sum = |at| (0..3).map(|j| value(row * 768 + j * 256 + at) - maxima[j]).sum::<i32>();
        assert!(found.iter().copied().eq((0..256).map(|at| sum(at) * maxima[2])), "in row {row}");
    }
    Ok(())
}

/// What follows the loop of a GEMM whose accumulator takes half the registers.
#[derive(Clone, Copy, PartialEq, Staged)]
enum Sequel {
    SameLoop,
    Residual,
    /// One more product, of the first 16 along K.
    ShallowProduct,
}

/// Checks the result, and that the kernel is pipelined with no strips.
fn stays_whole(rig: &Rig, depth: usize, sequel: Sequel) -> Result<()> {
    #[kernel]
    fn gemm(c: &mut OutTile<f32>, [a, b]: [View<f16>; 2], r: &View<f32>, how: (usize, Sequel)) {
        let ([rows, columns], [i, j], (depth, sequel)) = (c.shape(), c.index(), how);
        let step = |depth: usize, k: Scalar<i32>, acc| {
            mma(a.tiles([rows, depth]).load([i, k]), b.tiles([depth, columns]).load([k, j]), acc)
        };
        let mut acc = Tile::<f32>::zeros([rows, columns]);
        for _ in unroll(0..1 + usize::from(sequel == Sequel::SameLoop)) {
            for k in 0..a.tiles([rows, depth]).count(1) {
                acc = step(depth, k, acc);
            }
        }
        c.store(match sequel {
            Sequel::SameLoop => acc,
            Sequel::Residual => acc + r.load_like(c),
            Sequel::ShallowProduct => step(16, scalar(0), acc),
        });
    }

    let ([m, n, k], value) =
        ([120, 232, 2 * depth + 16], |at: usize| (at / 3 * 7 % 5) as f32 - 2.0);
    let [a, b] = [[m, k], [k, n]].map(|shape| rig.tensor(&shape, |at| f16::from_f32(value(at))));
    let (a, b, r, mut c) = (a?, b?, rig.tensor(&[m, n], value)?, rig.device.zeros([m, n])?);
    let mut make = || gemm(c.partition([128, 256]), [&a, &b], &r, (depth, sequel));
    assert_eq!(strips(rig, &mut make)?.len(), 0);
    let kernel = warptile::explain(make(), Arch::SM_90)?.expect("it has tiles").kernel;
    assert!(kernel.remarks.iter().any(|it| matches!(it.choice, Choice::Ring { .. })), "{kernel}");
    let expected = (0..m * n).map(|at| {
        let sum =
            |end| (0..end).map(|p| value(at / n * k + p) * value(p * n + at % n)).sum::<f32>();
        sum(k)
            + match sequel {
                Sequel::SameLoop => sum(k),
                Sequel::Residual => value(at),
                Sequel::ShallowProduct => sum(16),
            }
    });
    assert!(c.to_vec()?.into_iter().eq(expected));
    Ok(())
}

fn an_accumulator_that_two_loops_carry_is_counted_once(rig: &Rig) -> Result<()> {
    stays_whole(rig, 64, Sequel::SameLoop)
}

fn an_epilogue_may_fill_the_registers(rig: &Rig) -> Result<()> {
    stays_whole(rig, 64, Sequel::Residual)
}

/// The buffers of these loads leave no room for those of a TMA store.
fn loads_keep_their_buffers_before_stores_do(rig: &Rig) -> Result<()> {
    stays_whole(rig, 128, Sequel::ShallowProduct)
}
