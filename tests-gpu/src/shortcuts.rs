//! Kernels that reach the native back end's shorter ways, with the operands at those ways' limits.

use warptile::Result;
use warptile::prelude::*;

use crate::tiles::apply;
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(quotients_are_the_nearest),
        case!(small_integers_become_halves_exactly),
        case!(a_scaled_score_less_the_greatest_is_zero),
        case!(an_instruction_applies_to_each_element),
        case!(every_tile_of_a_triangle_runs_once),
        case!(an_assertion_on_a_tile_lets_a_product_run),
    ]
}

fn quotients_are_the_nearest(rig: &Rig) -> Result<()> {
    #[kernel]
    fn divide(y: &mut OutTile<f32>, a: &View<f32>, b: &View<f32>) {
        y.store(a.load_like(y) / b.load_like(y));
    }

    let mut rng = fastrand::Rng::with_seed(3);
    let edges = [
        0.0,
        1e-45,
        1e-39,
        f32::MIN_POSITIVE,
        1e-31,
        1.0,
        3.0,
        1e31,
        1e38,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ];
    let (rows, columns) = (96, 1024);
    // The early rows are of one kind each, so that whole threads take the short way.
    let mut number = |row: usize| match row {
        ..24 => edges[row % 12] * [1.0, -1.0][rng.usize(..2)],
        24..48 => rng.f32() - 0.5,
        _ => f32::from_bits(rng.u32(..)),
    };
    let a = Vec::from_iter(
        (0..rows * columns).map(|at| number((at / columns + at % columns / 512 * 7) % rows)),
    );
    for width in [1, columns] {
        let b = Vec::from_iter((0..rows * width).map(|at| number(at / width * 5 % rows)));
        let (left, right) =
            (rig.device.tensor([rows, columns], &a)?, rig.device.tensor([rows, width], &b)?);
        let mut y = rig.device.zeros([rows, columns])?;
        rig.run(|| divide(y.partition([1, columns]), &left, &right))?;
        for (at, found) in y.to_vec()?.into_iter().enumerate() {
            let (a, b) = (a[at], b[at / columns * width + at % width]);
            let is_right =
                found.to_bits() == (a / b).to_bits() || found.is_nan() && (a / b).is_nan();
            assert!(is_right, "{a:e} / {b:e} gives {found:e}");
        }
    }
    Ok(())
}

fn small_integers_become_halves_exactly(rig: &Rig) -> Result<()> {
    fn check<T: Float>(rig: &Rig) -> Result<()> {
        let x = rig.tensor(&[2048], |at| (at as i32 - 1024) * 0x0001_0001)?;
        macro_rules! each {
            ($($x:ident => $level:expr),*) => {$(
                let found = apply(rig, &x, &[2048], |$x| $level.cast::<T>().cast::<f32>())?;
                assert_eq!(found, Vec::from_iter(x.to_vec()?.into_iter().map(|$x| $level as f32)));
            )*};
        }
        each!(x => x & 15, x => (x & 15) - 8, x => (x & 127) - 128, x => (x & 7) + 3, x => (x & 63) - 5, x => x << 28 >> 28, x => (x & 255) - 128);
        let bytes = rig.tensor(&[1024], |at| at as i8)?;
        let found = apply(rig, &bytes, &[1024], |x| (x >> 1).cast::<T>().cast::<f32>())?;
        assert_eq!(found, Vec::from_iter((0..1024).map(|at| f32::from(at as i8 >> 1))));
        Ok(())
    }
    check::<f16>(rig)?;
    check::<bf16>(rig)
}

fn a_scaled_score_less_the_greatest_is_zero(rig: &Rig) -> Result<()> {
    let x = rig.tensor(&[1024], |_| 1.234_567e30f32)?;
    let found = apply(rig, &x, &[1024], |x| {
        let scores = x * 0.123_456_7;
        (scores - scores.reduce_max(0)).exp2()
    })?;
    assert_eq!(found, [1.0; 1024]);
    Ok(())
}

fn an_instruction_applies_to_each_element(rig: &Rig) -> Result<()> {
    #[kernel]
    fn mix(y: &mut OutTile<u32>, x: &View<u32>, mask: Scalar<u32>) {
        let x = x.load_like(y);
        // SAFETY: These instructions are defined for all operands.
        let (blend, [low, high]): (Tile<u32>, [Tile<u16>; 2]) =
            unsafe { (ptx!("lop3.b32", mask, x, !x, 0xca), ptx!("mov.b32", x => [Tile<u16>; 2])) };
        // SAFETY: So is this one.
        let least: Tile<u16> = unsafe { ptx!("min.u16", low, high) };
        y.store(blend ^ least as u32);
    }

    let (x, mask) = (rig.tensor(&[1000], |at| (at as u32).wrapping_mul(0x9e37_79b9))?, 0xff00_f0f0);
    let mut y = rig.device.zeros([1000])?;
    mix(y.partition([512]), &x, mask).backend(warptile::Backend::Native).launch(&rig.device)?;
    let expected =
        x.to_vec()?.into_iter().map(|x| (mask & x | !mask & !x) ^ (x & 0xffff).min(x >> 16));
    assert_eq!(y.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

/// Row `i` of tiles sums `i + 1` products.
#[kernel]
fn triangle(c: &mut OutTile<f32>, a: &View<f16>, divisor: Scalar<i32>) {
    let ([_, rows, columns], [_, i, _]) = (c.shape(), c.index());
    let mut acc = Tile::<f32>::zeros([rows, columns]);
    for k in 0..i + 1 {
        acc =
            mma(a.tiles([rows, 16]).load([scalar(0), k]), a.tiles([16, columns]).load([0, 0]), acc);
    }
    c.store((acc.cast::<i32>() / divisor).cast::<f32>().reshape([1, rows, columns]));
}

fn sums_a_triangle(rig: &Rig, [planes, tiles, side]: [usize; 3], divisor: i32) -> Result<()> {
    let a = rig.tensor(&[side, 16 * tiles.max(8)], |_| f16::ONE)?;
    let mut c = rig.device.zeros([planes, tiles * side, side])?;
    rig.run(|| triangle(c.partition([1, side, side]), &a, divisor))?;
    let expected = |at: usize| (16 * (at / side / side % tiles + 1) / divisor as usize) as f32;
    assert!(c.to_vec()?.into_iter().enumerate().all(|(at, found)| found == expected(at)));
    Ok(())
}

/// There are enough tiles for three bands, of which the last is short.
fn every_tile_of_a_triangle_runs_once(rig: &Rig) -> Result<()> {
    sums_a_triangle(rig, [350, 3, 16], 1)
}

fn an_assertion_on_a_tile_lets_a_product_run(rig: &Rig) -> Result<()> {
    sums_a_triangle(rig, [2, 3, 128], 4)
}
