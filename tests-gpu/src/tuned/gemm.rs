//! Matrix products, of small whole numbers so that every sum is exact.

use warptile::prelude::*;
use warptile::{Result, f8e4m3fn, f8e5m2};
use warptile_kernels::{Gemm, GemmElement, gemm};

use super::{assert_only_the_view_was_written, padded, versions, versions_for};
use crate::random::exactly;
use crate::{Case, Rig, case};

pub(super) fn whole<T: Element>(value: f64) -> T {
    T::from_raw(T::TYPE.float_format().unwrap().encode(value))
}

/// `layout` has a letter for each of `c`, `a` and `b`: `r` for row-major, or `c`.
fn product<T: GemmElement, U: Element>(
    size: [usize; 3],
    layout: &'static str,
    misfit: usize,
) -> Vec<Case> {
    product_for::<T, U>(size, layout, misfit, 4)
}

/// With the multiprocessors of a whole GPU, a small product is split along K.
fn split<T: GemmElement, U: Element>(size: [usize; 3], layout: &'static str) -> Vec<Case> {
    product_for::<T, U>(size, layout, 0, 132).split_off(1)
}

fn product_for<T: GemmElement, U: Element>(
    [m, n, k]: [usize; 3],
    layout: &'static str,
    misfit: usize,
    multiprocessors: usize,
) -> Vec<Case> {
    let name = format!("gemm::{}_to_{}::{m}x{n}x{k}_{layout}_{misfit}", T::TYPE, U::TYPE);
    let row = U::TYPE.bytes() * if layout.starts_with('r') { n } else { m };
    let has_threads = misfit == 0
        && k > 0
        && (row.is_multiple_of(16) || multiprocessors > 4)
        && (T::TYPE.bits() == 16 || layout.ends_with("rc"));
    versions_for(&name, has_threads, multiprocessors, move |rig, run| {
        let mut rng = fastrand::Rng::with_seed(1);
        let [left, right] = [m * k, k * n]
            .map(|count| (0..count).map(|_| f64::from(rng.i8(-3..=3))).collect::<Vec<_>>());
        let order = |which: usize| if layout.as_bytes()[which] == b'r' { [0, 1] } else { [1, 0] };
        let operand = |values: &[f64], shape: [usize; 2], which| {
            padded::<T>(
                rig,
                &shape,
                &order(which),
                misfit,
                &values.iter().map(|value| whole(*value)).collect::<Vec<_>>(),
            )
        };
        let ([a, _], [b, _]) = (operand(&left, [m, k], 1)?, operand(&right, [k, n], 2)?);
        let mut c = padded::<U>(rig, &[m, n], &order(0), misfit, &vec![whole(7777.0); m * n])?;
        run(&mut |gpu| {
            // SAFETY: It is launched as it is.
            unsafe {
                Gemm::new(&a, &b).epilogue(|acc| acc.max(-20.0) + 1.0).into_launch(gpu, &mut c[0])
            }
            .unwrap()
        })?;
        for (at, found) in c[0].to_vec()?.into_iter().enumerate() {
            let sum: f64 = (0..k).map(|p| left[at / n * k + p] * right[p * n + at % n]).sum();
            assert_eq!(exactly(found), exactly(whole::<U>(sum.max(-20.0) + 1.0)), "at {at}");
        }
        assert_only_the_view_was_written(&c)
    })
}

/// Hopper's tensor cores keep 14 bits of a sum of FP8, so on their own they would stop at 16,384.
fn long_sums_of_fp8(columns: usize) -> Vec<Case> {
    versions(&format!("gemm::long_sums_of_fp8::{columns}"), true, move |rig, run| {
        let ones = |rows| rig.tensor(&[rows, 20_000], |_| whole::<f8e4m3fn>(1.0));
        let (a, b, mut c) =
            (ones(3)?, ones(columns)?.transpose()?, rig.device.zeros::<f32>([3, columns])?);
        // SAFETY: It is launched as it is.
        run(&mut |gpu| unsafe { Gemm::new(&a, &b).into_launch(gpu, &mut c) }.unwrap())?;
        assert_eq!(c.to_vec()?, vec![20_000f32; 3 * columns]);
        Ok(())
    })
}

fn fast_accumulation() -> Vec<Case> {
    versions("gemm::fast_accumulation", true, |rig, run| {
        let a = rig.tensor(&[72, 400], |at| whole::<f8e4m3fn>((at / 400 % 3) as f64))?;
        let (b, mut c) = (a.transpose()?, rig.device.zeros::<f32>([72, 72])?);
        let gemm = || Gemm::new(&a, &b).fast_accumulation();
        // SAFETY: It is launched as it is.
        run(&mut |gpu| unsafe { gemm().into_launch(gpu, &mut c) }.unwrap())?;
        let exact = (0..72 * 72).map(|at| (400 * (at / 72 % 3) * (at % 3)) as f32);
        assert_eq!(c.to_vec()?, Vec::from_iter(exact));
        Ok(())
    })
}

fn refusals(rig: &Rig) -> Result<()> {
    let (square, wide) =
        (rig.device.zeros::<bf16>([64, 64])?, rig.device.zeros::<bf16>([64, 128])?);
    let message = |mut c: Tensor<bf16>| gemm(&mut c, &square, &wide).unwrap_err().to_string();
    assert_eq!(message(wide.clone()), "the output `c` shares memory with `b`");
    let column_major = wide.reshape([128, 64])?.transpose()?;
    assert_eq!(message(column_major), "the output `c` shares memory with `b`");
    assert_eq!(
        message(wide.transpose()?),
        "`gemm` needs `c` to have shape [64, 128], not [128, 64]"
    );
    Ok(())
}

pub fn cases() -> Vec<Case> {
    let mut cases = vec![case!(refusals)];
    for layout in ["rrr", "rrc", "rcr", "ccc"] {
        cases.extend(product::<bf16, bf16>([248, 600, 135], layout, 0));
    }
    cases.extend(
        [
            product::<bf16, bf16>([1, 1, 1], "rrr", 0),
            product::<bf16, bf16>([1, 8, 1], "rrr", 0),
            product::<bf16, bf16>([130, 131, 70], "rrr", 0),
            product::<bf16, bf16>([5, 7, 0], "rrr", 0),
            product::<bf16, bf16>([33, 904, 70], "rrr", 0),
            product::<bf16, bf16>([300, 440, 64], "rrc", 0),
            product::<bf16, bf16>([2400, 136, 20], "rrc", 0),
            product::<bf16, bf16>([70, 90, 50], "rrr", 1),
            product::<f16, f32>([256, 188, 400], "rrc", 0),
            product::<f16, f16>([130, 64, 400], "rcc", 0),
            product::<f8e4m3fn, bf16>([250, 296, 270], "rrc", 0),
            product::<f8e4m3fn, f32>([128, 2048, 300], "rrc", 0),
            product::<f8e4m3fn, bf16>([100, 1792, 140], "rrc", 0),
            split::<bf16, bf16>([3, 203, 2000], "rrc"),
            split::<bf16, f32>([150, 21, 1500], "rrr"),
            split::<f16, f16>([37, 72, 1100], "ccr"),
            split::<f8e4m3fn, bf16>([20, 130, 2200], "rrc"),
            long_sums_of_fp8(16),
            long_sums_of_fp8(512),
            fast_accumulation(),
            product::<f8e5m2, f32>([64, 100, 130], "crc", 0),
            product::<f8e4m3fn, f16>([40, 50, 60], "rcr", 0),
        ]
        .into_iter()
        .flatten(),
    );
    cases
}
