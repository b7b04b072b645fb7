//! What the language steps around in `assembler-faults`, written as a safe kernel would reach it.

use warptile::prelude::*;
use warptile::{Result, tf32};

use crate::differential::same;
use crate::tensors::PADDINGS;
use crate::tiles::apply;
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_least_integer_has_a_positive_size),
        case!(tf32_is_padded_like_any_float),
        case!(a_thin_product_of_tf32_is_exact),
        case!(loops_near_the_ends_of_i32_make_their_own_passes),
    ]
}

fn the_least_integer_has_a_positive_size(rig: &Rig) -> Result<()> {
    macro_rules! check {
        ($signed:ty as $($by_way_of:ty),*) => {
            let values = [<$signed>::MIN, <$signed>::MIN + 1, -7, -1, 0, 1, 8, <$signed>::MAX];
            let x = rig.device.tensor([8], &values)?;
            let found = apply(rig, &x, &[8], |x| x.abs()$(.cast::<$by_way_of>())*.cast::<f32>())?;
            assert_eq!(found, values.map(|value| value.unsigned_abs() as f32));
        };
    }
    check!(i8 as u8);
    check!(i16 as u16);
    check!(i16 as u16, i32);
    check!(i32 as u32);
    check!(i32 as u32, i64);
    check!(i64 as u64);
    Ok(())
}

fn tf32_is_padded_like_any_float(rig: &Rig) -> Result<()> {
    /// The last tile of `x` is wholly outside it.
    #[kernel]
    fn padded(y: &mut OutTile<tf32>, x: &View<tf32>, padding: Padding) {
        y.store(x.tiles(y.dims()).padding(padding).load(y.index::<2>()));
    }

    let value = |at: usize| {
        [-0.0, f32::INFINITY, -1025.0, 0.5f32.powi(126)][at % 4] * (1 + at / 4 % 2) as f32
    };
    for ([rows, columns], tile) in [([1, 1], [1, 2]), ([20, 12], [32, 16])] {
        let x = rig.tensor(&[rows, columns], |at| tf32::from_f32(value(at)))?;
        let mut y = rig.device.zeros([tile[0] * 2, tile[1]])?;
        for (padding, fill) in PADDINGS {
            rig.run(|| padded(y.partition(tile), &x, padding))?;
            for (at, found) in y.to_vec()?.into_iter().enumerate() {
                let (i, j) = (at / tile[1], at % tile[1]);
                let expected = if i < rows && j < columns { value(i * columns + j) } else { fill };
                assert!(same(found.to_f32(), expected), "{padding} at {at} is {found:?}");
            }
        }
    }
    Ok(())
}

fn a_thin_product_of_tf32_is_exact(rig: &Rig) -> Result<()> {
    for depth in [1, 4, 8] {
        let (left, right) = (|at: usize| (at % 13) as f32, |at: usize| (at % 7) as f32 - 3.0);
        let a = rig.tensor(&[16, 11], |at| tf32::from_f32(left(at)))?;
        let b = rig.tensor(&[11, 32], |at| tf32::from_f32(right(at)))?;
        let mut c = rig.device.zeros::<f32>([16, 32])?;
        rig.run(|| crate::kernels::gemm::gemm(c.partition([16, 32]), &a, &b, depth, |sums| sums))?;
        let exact =
            |at: usize| (0..11).map(|k| left(at / 32 * 11 + k) * right(k * 32 + at % 32)).sum();
        assert_eq!(c.to_vec()?, Vec::<f32>::from_iter((0..16 * 32).map(exact)), "depth {depth}");
    }
    Ok(())
}

fn loops_near_the_ends_of_i32_make_their_own_passes(rig: &Rig) -> Result<()> {
    #[kernel]
    fn passes(out: &mut OutTile<i32>, x: &View<i32>, start: Scalar<i32>, end: Scalar<i32>) {
        let mut sums = Tile::zeros([4]);
        for at in start..end {
            sums += x.tiles([4]).load([at & 7]);
        }
        for at in 0..end.min(3) {
            sums += x.tiles([4]).load([at]) * 100;
        }
        out.store(sums);
    }
    let (x, mut out) = (rig.tensor(&[32], |_| 1)?, rig.device.zeros([4])?);
    let (least, greatest) = (i32::MIN, i32::MAX);
    for (start, end, expected) in [
        (0, least, 0),
        (least, least + 2, 2),
        (greatest - 2, greatest, 302),
        (greatest, 1, 100),
        (-3, 2, 205),
    ] {
        rig.run(|| passes(out.partition([4]), &x, start, end))?;
        assert_eq!(out.to_vec()?, [expected; 4], "{start}..{end}");
    }
    Ok(())
}
