//! Operations on whole tiles, against references on the host.

use warptile::prelude::*;
use warptile::target::Feature;
use warptile::{Result, f8e4m3fn, f8e5m2, reduce};

use crate::differential::same;
use crate::kernels::gemm::gemm;
use crate::random::normal;
use crate::{Case, Need, Rig, case};

pub fn cases() -> Vec<Case> {
    let fp8 = Need::Feature(Feature::Fp8);
    vec![
        case!(operands_broadcast),
        case!(a_divided_index_is_still_kept_in_range),
        case!(a_short_unsigned_loop_stops_at_its_end),
        case!(elements_move_as_asked),
        case!(reductions_keep_their_axis),
        case!(a_reduction_can_branch_and_carry_two_tiles),
        case!(scans_combine_in_order),
        case!(functions_are_close_to_f64),
        case!(clamp_keeps_a_nan),
        case!(a_branch_can_mix_tiles_and_scalars),
        case!(integer_and_batched_products_are_exact),
        case!(conversions_round_once::<f16>),
        case!(conversions_round_once::<bf16>),
        case!(conversions_round_once::<f8e4m3fn>).needs(fp8),
        case!(conversions_round_once::<f8e5m2>).needs(fp8),
        case!(fp8_products_are_exact).needs(fp8),
    ]
}

/// Runs `function` on the whole of `x` as one tile, and gives all of a result of `shape`.
pub(crate) fn apply<T: Element, R: Element>(
    rig: &Rig,
    x: &Tensor<T>,
    shape: &[usize],
    function: impl Fn(Tile<T>) -> Tile<R> + Copy + 'static,
) -> Result<Vec<R>> {
    #[kernel]
    fn whole<T: Element, R: Element>(
        out: &mut OutTile<R>,
        x: &View<T>,
        shape: Vec<usize>,
        function: impl Fn(Tile<T>) -> Tile<R>,
    ) {
        let result = function(x.tiles(&shape).load(&vec![0; shape.len()][..]));
        assert_eq!(result.dims(), out.dims());
        out.store(result);
    }
    let mut out = rig.device.zeros(shape)?;
    rig.run(|| whole(out.partition(shape), x, x.shape().to_vec(), function))?;
    out.to_vec()
}

fn two_by_four(rig: &Rig) -> Result<Tensor<i32>> {
    rig.device.tensor([2, 4], &[3, -1, 4, 1, -5, 9, 2, 6])
}

fn operands_broadcast(rig: &Rig) -> Result<()> {
    let found = apply(rig, &two_by_four(rig)?, &[2, 2, 4], |x| {
        let planes = Tile::from_slice(&[100, 200]).reshape([2, 1, 1]);
        let keep = Tile::from_slice(&[true, true, false, true]);
        keep.select(x * Tile::iota(4) + planes, Tile::<i32>::iota(2).reshape([2, 1]))
    })?;
    assert_eq!(found, [100, 99, 0, 103, 100, 109, 1, 118, 200, 199, 0, 203, 200, 209, 1, 218]);
    Ok(())
}

fn a_short_unsigned_loop_stops_at_its_end(rig: &Rig) -> Result<()> {
    #[kernel]
    fn total(out: &mut OutTile<i32>, x: &View<i32>, end: Scalar<u32>) {
        let mut sums = Tile::zeros([4]);
        for at in 0..end {
            sums += x.tiles([4]).load([at]);
        }
        for at in 0..end.min(x.tiles([4]).count(0) as u32) {
            sums += x.tiles([4]).load([at]) * 100;
        }
        out.store(sums);
    }
    let (x, mut out) = (rig.tensor(&[64], |_| 1)?, rig.device.zeros([4])?);
    for end in 0..4 {
        rig.run(|| total(out.partition([4]), &x, end))?;
        assert_eq!(out.to_vec()?, [101 * end as i32; 4]);
    }
    Ok(())
}

fn a_divided_index_is_still_kept_in_range(rig: &Rig) -> Result<()> {
    #[kernel]
    fn repeat(out: &mut OutTile<i32>, x: &View<i32>, times: i32) {
        let [at] = out.index();
        out.store(x.tiles([1]).load([at / times]));
    }
    let x = rig.device.tensor([2], &[1, 2])?;
    for (times, length) in [(3, 6), (3, 7), (2, 4), (2, 5), (6, 13)] {
        let mut out = rig.device.zeros([length])?;
        rig.run(|| repeat(out.partition([1]), &x, times))?;
        let expected = (0..length as i32).map(|at| if at / times < 2 { at / times + 1 } else { 0 });
        assert_eq!(out.to_vec()?, expected.collect::<Vec<_>>());
    }
    Ok(())
}

fn elements_move_as_asked(rig: &Rig) -> Result<()> {
    let x = two_by_four(rig)?;
    assert_eq!(apply(rig, &x, &[4, 2], Tile::transpose)?, [3, -5, -1, 9, 4, 2, 1, 6]);
    assert_eq!(
        apply(rig, &x, &[2, 2, 2], |x| x.reshape([2, 2, 2]).permute([2, 0, 1]))?,
        [3, 4, -5, 2, -1, 1, 9, 6]
    );
    assert_eq!(
        apply(rig, &x, &[2, 4], |x| x.extract([2, 2], [0, 1]).cat(x.extract([2, 2], [0, 0]), 1))?,
        [4, 1, 3, -1, 2, 6, -5, 9]
    );
    assert_eq!(
        apply(rig, &x, &[1, 4], |x| x.extract([1, 4], (x.extract([1, 1], [0, 3]), 0)))?,
        [-5, 9, 2, 6]
    );
    assert_eq!(
        apply(rig, &x, &[2, 4], |x| x.cast::<f32>().bitcast::<u32>() >> 31)?,
        [0, 1, 0, 0, 1, 0, 0, 0]
    );
    Ok(())
}

fn reductions_keep_their_axis(rig: &Rig) -> Result<()> {
    let x = two_by_four(rig)?;
    assert_eq!(apply(rig, &x, &[2, 1], |x| x.sum(1))?, [7, 12]);
    assert_eq!(apply(rig, &x, &[1, 4], |x| x.product(0))?, [-15, -9, 8, 6]);
    assert_eq!(
        apply(rig, &x, &[2, 2], |x| (x - 20).reduce_max(1).cat((x + 20).reduce_min(1), 1))?,
        [-16, 19, -11, 15]
    );
    assert_eq!(apply(rig, &x, &[2, 1], |x| x.cast::<u8>().reduce_max(1))?, [255, 251]);
    assert_eq!(
        apply(rig, &x, &[2, 4], |x| x.gt(3).any(0).cat(x.gt(0).all(0), 0))?,
        [false, true, true, true, false, false, true, true]
    );
    assert_eq!(
        apply(rig, &x, &[2, 1], |x| x.reduce(1, 0, |a, b| a ^ b))?,
        [3 ^ -1 ^ 4 ^ 1, -5 ^ 9 ^ 2 ^ 6]
    );
    let x = rig.device.tensor([4], &[-2.0, f32::NAN, -1.0, -3.0])?;
    assert_eq!(apply(rig, &x, &[2], |x| x.reduce_max(0).cat(x.reduce_min(0), 0))?, [-1.0, -3.0]);
    Ok(())
}

fn a_reduction_can_branch_and_carry_two_tiles(rig: &Rig) -> Result<()> {
    #[device]
    fn argmax(x: Tile<f32>) -> Tile<i32> {
        let places = Tile::iota(x.shape::<2>()[1]).broadcast(x.dims());
        let nothing = (scalar(f32::NEG_INFINITY), scalar(i32::MAX));
        reduce(
            (x, places),
            1,
            nothing,
            |a, b| if a.0 > b.0 || a.0 == b.0 && a.1 < b.1 { a } else { b },
        )
        .1
    }
    let values: Vec<f32> = normal::<f32>(1, 4 * 512).into_iter().map(f32::round).collect();
    let first_greatest =
        |row: &[f32]| row.iter().position(|x| row.iter().all(|other| other <= x)).unwrap() as i32;
    let found = apply(rig, &rig.device.tensor([4, 512], &values)?, &[4, 1], argmax)?;
    assert_eq!(found, values.chunks(512).map(first_greatest).collect::<Vec<_>>());
    Ok(())
}

fn scans_combine_in_order(rig: &Rig) -> Result<()> {
    let x = two_by_four(rig)?;
    assert_eq!(apply(rig, &x, &[2, 4], |x| x.cumsum(1))?, [3, 2, 6, 7, -5, 4, 6, 12]);
    assert_eq!(apply(rig, &x, &[2, 4], |x| x.cumprod(0))?, [3, -1, 4, 1, -15, -9, 8, 6]);

    // Carrying the last value that is not zero forward is associative, but not commutative.
    let mut values: Vec<i32> =
        (0..1024).map(|at| if at % 37 == 5 || at % 5 == 3 && at < 99 { at } else { 0 }).collect();
    let x = rig.device.tensor([1024], &values)?;
    let fill = |values: &[i32]| -> Vec<i32> {
        let carried = values.iter().scan(0, |last, value| {
            Some(*{
                *last = if *value == 0 { *last } else { *value };
                last
            })
        });
        carried.collect()
    };
    let forward =
        apply(rig, &x, &[1024], |x| x.scan(0, 0, |before, next| next.eq(0).select(before, next)))?;
    assert!(forward == fill(&values));
    let mut backward = apply(rig, &x, &[1024], |x| {
        x.scan_rev(0, 0, |before, next| next.eq(0).select(before, next))
    })?;
    backward.reverse();
    values.reverse();
    assert!(backward == fill(&values));
    Ok(())
}

fn functions_are_close_to_f64(rig: &Rig) -> Result<()> {
    let values: Vec<f32> = normal::<f32>(2, 256).into_iter().map(|x| x.abs() + 0.01).collect();
    let x = rig.device.tensor([256], &values)?;
    macro_rules! check {
        ($($method:ident($($arg:literal)?))*) => {$(
            for (x, found) in values.iter().zip(apply(rig, &x, &[256], |x| x.$method($($arg)?))?) {
                let expected = f64::from(*x).$method($($arg)?);
                let error = (f64::from(found) / expected - 1.0).abs();
                assert!(error < 1e-6, "{}({x}) is {found}, not {expected}", stringify!($method));
            }
        )*};
    }
    check!(exp() exp2() ln() log2() sin() cos() tan() sinh() cosh() tanh() recip() powf(1.5) atan2(-0.5));
    for (x, found) in values.iter().zip(apply(rig, &x, &[256], Tile::rsqrt)?) {
        assert!((found * x.sqrt() - 1.0).abs() < 1e-6, "rsqrt({x}) is {found}");
    }
    Ok(())
}

fn a_branch_can_mix_tiles_and_scalars(rig: &Rig) -> Result<()> {
    #[device]
    fn keep_if_sum_is_19(x: Tile<i32>) -> Tile<i32> {
        if x.sum(0).sum(1) == 19 { x } else { 7 }
    }
    let x = two_by_four(rig)?;
    assert_eq!(apply(rig, &x, &[2, 4], keep_if_sum_is_19)?, x.to_vec()?);
    assert_eq!(apply(rig, &x, &[2, 4], |x| keep_if_sum_is_19(-x))?, [7; 8]);
    Ok(())
}

fn integer_and_batched_products_are_exact(rig: &Rig) -> Result<()> {
    let byte = |at: usize| (at * 37 % 256) as u8;
    let x = rig.tensor(&[2, 32, 32], byte)?;
    let squares = |read: fn(u8) -> i32| -> Vec<i32> {
        let entry = |at: usize| {
            (0..32)
                .map(|k| {
                    read(byte(at / 32 * 32 + k)) * read(byte(at / 1024 * 1024 + k * 32 + at % 32))
                })
                .sum()
        };
        (0..2048).map(entry).collect()
    };
    assert_eq!(
        apply(rig, &x, x.shape(), |x| mma(x, x, Tile::zeros(x.dims())))?,
        squares(i32::from)
    );
    let signed =
        apply(rig, &x, x.shape(), |x| mma(x.cast::<i8>(), x.cast(), Tile::zeros(x.dims())))?;
    assert_eq!(signed, squares(|byte| (byte as i8).into()));
    let doubles = apply(rig, &x, x.shape(), |x| {
        mma(x.cast::<f64>(), x.cast(), Tile::zeros(x.dims())).cast::<i32>()
    })?;
    assert_eq!(doubles, squares(i32::from));
    Ok(())
}

/// Every value of a small float widens exactly, and values around every midpoint narrow correctly.
fn conversions_round_once<T: Element>(rig: &Rig) -> Result<()> {
    #[kernel]
    fn convert<T: Element, U: Element>(to: &mut OutTile<U>, from: &View<T>) {
        to.store(from.load_like(to).cast::<U>());
    }
    fn check<T: Element, U: Element>(
        rig: &Rig,
        values: &[T],
        expected: impl Fn(T) -> U,
    ) -> Result<()> {
        let (from, mut to) =
            (rig.device.tensor([values.len()], values)?, rig.device.zeros([values.len()])?);
        rig.run(|| convert(to.partition([256]), &from))?;
        for (value, found) in values.iter().zip(to.to_vec()?) {
            let names = (std::any::type_name::<T>(), std::any::type_name::<U>());
            assert!(
                same(found, expected(*value)),
                "{names:?}: {value:?} gives {found:?}, not {:?}",
                expected(*value)
            );
        }
        Ok(())
    }
    let format = T::TYPE.float_format().expect("a float");
    let (exact, nearest) =
        (|value: T| format.decode(value.to_raw()), |value: f64| T::from_raw(format.encode(value)));
    let all: Vec<T> = (0..=T::TYPE.mask()).map(T::from_raw).collect();
    check(rig, &all, |value| exact(value) as f32)?;
    check(rig, &all, |value| exact(value) as i32)?;
    check(rig, &all, |value| exact(value) != 0.0)?;
    check(rig, &all, |value| <bf16 as Float>::from_f64(exact(value)))?;
    let mut middles: Vec<f64> =
        all.windows(2).map(|pair| exact(pair[0]).midpoint(exact(pair[1]))).collect();
    middles.extend([1e38, -1e38, 1e300]);
    let singles: Vec<f32> =
        middles.iter().map(|x| *x as f32).flat_map(|x| [x.next_down(), x, x.next_up()]).collect();
    check(rig, &singles, |value| nearest(value.into()))?;
    let doubles: Vec<f64> = middles.iter().flat_map(|x| [x.next_down(), *x, x.next_up()]).collect();
    check(rig, &doubles, |value| {
        nearest(if T::TYPE.bits() < 16 { (value as f32).into() } else { value })
    })?;
    let integers: Vec<i32> = middles
        .iter()
        .flat_map(|x| [-1, 0, 1].map(|step| (*x as i32).saturating_add(step)))
        .collect();
    check(rig, &integers, |value| nearest(value.into()))?;
    let longs = middles
        .iter()
        .filter(|x| x.abs() < 9e15)
        .flat_map(|x| [-1, 0, 1].map(|step| *x as i64 + step));
    check(rig, &longs.collect::<Vec<_>>(), |value| nearest(value as f64))
}

fn fp8_products_are_exact(rig: &Rig) -> Result<()> {
    let value = |at: usize| (at * 7 % 9) as f32 - 4.0;
    let a = rig.tensor(&[64, 64], |at| f8e4m3fn::from_f32(value(at)))?;
    let mut c = rig.device.zeros::<f32>([64, 64])?;
    rig.run(|| gemm(c.partition([64, 64]), &a, &a, 32, |acc| acc + 0.5))?;
    let entry = |at: usize| {
        (0..64).map(|k| value(at / 64 * 64 + k) * value(k * 64 + at % 64)).sum::<f32>() + 0.5
    };
    assert_eq!(c.to_vec()?, (0..4096).map(entry).collect::<Vec<_>>());
    Ok(())
}

fn clamp_keeps_a_nan(rig: &Rig) -> Result<()> {
    let x = rig.device.tensor([4], &[-3.0f32, 0.5, 7.0, f32::NAN])?;
    let found = apply(rig, &x, &[4], |x| x.clamp(0.0, 1.0))?;
    assert!(found[..3] == [0.0, 0.5, 1.0] && found[3].is_nan(), "{found:?}");
    Ok(())
}
