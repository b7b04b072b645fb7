//! Batched, fused, split, grouped and quantised products, of small whole numbers so that every sum is exact.

use warptile::prelude::*;
use warptile::target::Arch;
use warptile::{f8e4m3fn, tf32};
use warptile_kernels::{self as kernels, Gemm, GemmElement, Half, QuantisedWeights, Result};

use super::gemm::whole;
use super::{assert_only_the_view_was_written, case, case_for, padded, widened};
use crate::random::exactly;
use crate::{Case, Need, Rig};

/// Whole numbers from -3 to 3, on the device and on the host.
fn numbers<T: Element>(rig: &Rig, seed: u64, shape: &[usize]) -> Result<(Tensor<T>, Vec<f32>)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let host =
        Vec::from_iter((0..shape.iter().product()).map(|_: usize| f32::from(rng.i8(-3..=3))));
    let levels = [-3, -2, -1, 0, 1, 2, 3].map(|level| whole::<T>(level.into()));
    Ok((rig.tensor(shape, |at| levels[(host[at] + 3.0) as usize])?, host))
}

fn assert_exact<U: Element>(c: &Tensor<U>, exact: impl Fn(usize) -> f32) -> Result<()> {
    for (at, found) in c.to_vec()?.into_iter().enumerate() {
        assert_eq!(exactly(found), exactly(whole::<U>(exact(at).into())), "at {at}");
    }
    Ok(())
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// Every part of the epilogue at once. `order` is the layout of `c`.
fn fused<T: GemmElement, U: Element>(
    rig: &Rig,
    [m, n, k]: [usize; 3],
    order: [usize; 2],
) -> Result<()> {
    let ((a, left), (b, right)) = (numbers::<T>(rig, 1, &[m, k])?, numbers::<T>(rig, 2, &[n, k])?);
    let ((rows, by_row), (one, by_tensor)) =
        (numbers::<f32>(rig, 3, &[m, 1])?, (rig.device.tensor([1], &[2f32])?, 2.0));
    let ((bias, shifts), (residual, rest)) =
        (numbers::<bf16>(rig, 4, &[n])?, numbers::<f16>(rig, 5, &[m, n])?);
    let (b, mut c) =
        (b.transpose()?, padded::<U>(rig, &[m, n], &order, 0, &vec![whole(77.0); m * n])?);
    let gemm =
        Gemm::new(&a, &b).scale(0.25).scales(&rows).scales(&one).bias(&bias).residual(&residual);
    rig.device
        .try_capture(|| gemm.epilogue(|acc| acc.max(-9.0)).run(&mut c[0]))?
        .launch(&rig.device)?;
    assert_exact(&c[0], |at| {
        let sum = dot(&left[at / n * k..][..k], &right[at % n * k..][..k]);
        (sum * 0.25 * by_row[at / n] * by_tensor + shifts[at % n]).max(-9.0) + rest[at]
    })?;
    Ok(assert_only_the_view_was_written(&c)?)
}

/// With `is_shared`, the whole batch has one right operand.
fn batched(rig: &Rig, [batch, m, n, k]: [usize; 4], is_shared: bool) -> Result<()> {
    let ((a, left), (b, right)) =
        (numbers::<bf16>(rig, 1, &[batch, m, k])?, numbers(rig, 2, &[batch, k, n])?);
    let ((bias, shifts), mut c) =
        (numbers::<f32>(rig, 3, &[batch, 1, n])?, rig.device.zeros::<f32>([batch, m, n])?);
    Gemm::new(&a, &if is_shared { b.select(0, 0)? } else { b }).bias(&bias).run(&mut c)?;
    assert_exact(&c, |at| {
        let first = if is_shared { 0 } else { at / n / m * k * n } + at % n;
        (0..k).map(|p| left[at / n * k + p] * right[first + p * n]).sum::<f32>()
            + shifts[at / n / m * n + at % n]
    })
}

/// Each product's left operand is the last one's output, and `layout` is that of those.
fn overlapped(rig: &Rig, layout: [usize; 2]) -> Result<()> {
    let ((m, side), zeros) = ((8, 1280), vec![bf16::ZERO; 8 * 1280]);
    let shift =
        rig.tensor(&[side, side], |at| whole(f64::from((at / side + 1) % side == at % side)))?;
    let (mut x, values) = numbers::<bf16>(rig, 1, &[m, side])?;
    let outputs = [(); 3].map(|()| padded(rig, &[m, side], &layout, 0, &zeros));
    // SAFETY: Nothing writes the weights.
    let order = unsafe { kernels::Order::overlapped() };
    for output in outputs {
        let [mut y, _] = output?;
        Gemm::new(&x, &shift).order(order).run(&mut y)?;
        x = y;
    }
    assert_exact(&x, |at| values[at / side * side + (at + side - 3) % side])
}

fn f32_keeps_its_bits_unless_asked(rig: &Rig) -> Result<()> {
    let (a, b) =
        (rig.tensor(&[40, 64], |_| 1.0 + 2f32.powi(-14))?, rig.tensor(&[64, 40], |_| 1.0)?);
    let mut c = rig.device.zeros::<f32>([40, 40])?;
    kernels::gemm(&mut c, &a, &b)?;
    assert_exact(&c, |_| 64.0 + 2f32.powi(-8))?;
    Gemm::new(&a, &b).tf32().run(&mut c)?;
    assert_exact(&c, |_| 64.0)
}

fn a_split_is_reproducible(rig: &Rig) -> Result<()> {
    let a = rig.device.tensor([8, 8192], &crate::random::normal::<bf16>(1, 8 * 8192))?;
    let run = || {
        let mut c = rig.device.zeros::<f32>([8, 8])?;
        kernels::gemm(&mut c, &a, &a.transpose()?)?;
        Result::<_>::Ok(c.to_vec()?)
    };
    assert_eq!(run()?, run()?);
    Ok(())
}

fn grouped(rig: &Rig, offsets: &[i32], [m, n, k]: [usize; 3]) -> Result<()> {
    let groups = offsets.len() - 1;
    let ((a, left), (b, right)) =
        (numbers::<bf16>(rig, 1, &[m, k])?, numbers(rig, 2, &[groups, n, k])?);
    let mut c = rig.tensor(&[m, n], |_| f32::NAN)?;
    kernels::grouped_gemm(&mut c, &a, &b.transpose()?, &rig.device.tensor([groups + 1], offsets)?)?;
    assert_exact(&c, |at| {
        let group =
            offsets.windows(2).position(|ends| (ends[0]..ends[1]).contains(&((at / n) as i32)));
        group.map_or(0.0, |group| {
            dot(&left[at / n * k..][..k], &right[(group * n + at % n) * k..][..k])
        })
    })
}

fn block_scaled(rig: &Rig) -> Result<()> {
    let (m, n, k) = (70, 200, 272);
    let ((a, left), (b, right)) =
        (numbers::<f8e4m3fn>(rig, 1, &[m, k])?, numbers(rig, 2, &[n, k])?);
    let ((a_scales, by_row), (b_scales, by_block)) =
        (numbers(rig, 3, &[m, 3])?, numbers(rig, 4, &[3, 2])?);
    let mut c = rig.device.zeros::<f32>([m, n])?;
    kernels::block_scaled_gemm(&mut c, (&a, &a_scales), (&b.transpose()?, &b_scales))?;
    assert_exact(&c, |at| {
        let (i, j) = (at / n, at % n);
        (0..k)
            .map(|p| {
                left[i * k + p]
                    * by_row[i * 3 + p / 128]
                    * right[j * k + p]
                    * by_block[p / 128 * 2 + j / 128]
            })
            .sum()
    })
}

fn quantised<T: Half>(rig: &Rig, bits: u32, [m, n, k, group]: [usize; 4]) -> Result<()> {
    let (groups, mut rng) = (k.div_ceil(group), fastrand::Rng::with_seed(2));
    let levels = Vec::from_iter((0..n * k).map(|_| rng.i8(..) >> (8 - bits)));
    let (x, inputs) = numbers::<T>(rig, 1, &[m, k])?;
    let scales = rig.tensor(&[n, groups], |at| T::from_f64([0.5, 1.0, -2.0][at % 7 % 3]))?;
    let pack = |pair: &[i8]| pair.iter().rev().fold(0, |byte, level| byte << 4 | (level + 8) as u8);
    let weights = if bits == 4 {
        let packed = Vec::from_iter(levels.chunks(k).flat_map(|row| row.chunks(2).map(pack)));
        QuantisedWeights::int4(&rig.device.tensor([n, k.div_ceil(2)], &packed)?, &scales, group)
    } else {
        QuantisedWeights::int8(&rig.device.tensor([n, k], &levels)?, &scales, group)
    };
    let (mut y, factors) =
        (padded::<f32>(rig, &[m, n], &[0, 1], 1, &vec![77.0; m * n])?, widened(&scales.to_vec()?));
    kernels::quantised_gemm(&mut y[0], &x, &weights)?;
    assert_exact(&y[0], |at| {
        let (i, j) = (at / n, at % n);
        (0..k)
            .map(|p| {
                inputs[i * k + p] * f32::from(levels[j * k + p]) * factors[j * groups + p / group]
            })
            .sum()
    })?;
    Ok(assert_only_the_view_was_written(&y)?)
}

pub(super) fn cases() -> Vec<Case> {
    vec![
        case("products::fused::aligned", |rig| fused::<bf16, bf16>(rig, [150, 200, 72], [0, 1])),
        case("products::fused::by_columns", |rig| fused::<f16, f32>(rig, [72, 90, 40], [1, 0])),
        case("products::fused::fp8", |rig| fused::<f8e4m3fn, bf16>(rig, [70, 136, 144], [0, 1])),
        case("products::fused::tf32", |rig| fused::<tf32, f32>(rig, [70, 68, 100], [0, 1])),
        case("products::fused::f32", |rig| fused::<f32, f32>(rig, [33, 19, 45], [0, 1])),
        case("products::fused::no_k", |rig| fused::<bf16, f32>(rig, [5, 8, 0], [0, 1])),
        case("products::fused::split", |rig| fused::<bf16, f32>(rig, [3, 61, 9000], [0, 1])),
        case_for("products::fused::in_a_cluster", 132, |rig| {
            fused::<bf16, bf16>(rig, [9, 140, 1800], [0, 1])
        }),
        case_for("products::fused::in_many_clusters", 132, |rig| {
            fused::<f16, f32>(rig, [2, 7, 30_000], [1, 0])
        }),
        case_for("products::fused::in_pairs", 8, |rig| {
            fused::<bf16, bf16>(rig, [250, 250, 2100], [0, 1])
        }),
        case_for("products::batched::in_clusters", 132, |rig| {
            batched(rig, [2, 5, 72, 1300], false)
        }),
        case("products::fused::split_odd", |rig| fused::<bf16, f32>(rig, [1, 21, 5001], [1, 0])),
        case("products::fused::thin", |rig| fused::<f32, bf16>(rig, [3, 45, 3001], [0, 1])),
        case("products::fused::thin_and_long", |rig| {
            fused::<f32, f32>(rig, [2, 1, 16_391], [0, 1])
        }),
        case("products::fused::thin_and_tall", |rig| {
            fused::<f8e4m3fn, f32>(rig, [70, 2, 333], [0, 1])
        }),
        case("products::fused::split_wider", |rig| fused::<bf16, f32>(rig, [6, 21, 1001], [0, 1])),
        case("products::fused::realigned", |rig| fused::<bf16, bf16>(rig, [471, 363, 101], [0, 1])),
        case("products::fused::unaligned", |rig| fused::<bf16, bf16>(rig, [771, 43, 258], [0, 1])),
        case("products::fused::unaligned_and_wide", |rig| {
            fused::<bf16, f32>(rig, [70, 1030, 8195], [0, 1])
        })
        .needs(Need::Gpu(Arch::SM_90)),
        case("products::fused::unaligned_by_four", |rig| {
            fused::<f16, f32>(rig, [40, 300, 900], [0, 1])
        }),
        case_for("products::fused::unaligned_in_parts", 132, |rig| {
            fused::<f16, f32>(rig, [13, 66, 9003], [0, 1])
        }),
        case("products::fused::in_tall_tiles", |rig| {
            fused::<bf16, bf16>(rig, [300, 232, 264], [0, 1])
        }),
        case("products::fused::in_pairs_of_tall_tiles", |rig| {
            fused::<bf16, bf16>(rig, [2450, 2433, 520], [0, 1])
        })
        .needs(Need::Gpu(Arch::SM_90)),
        case_for("products::fused::realigned_in_parts", 132, |rig| {
            fused::<tf32, f32>(rig, [65, 66, 4001], [0, 1])
        }),
        case_for("products::fused::realigned_persistent", 2, |rig| {
            fused::<f8e4m3fn, bf16>(rig, [520, 512, 67], [0, 1])
        }),
        case("products::batched::realigned", |rig| batched(rig, [3, 200, 201, 141], true)),
        case_for("products::overlapped", 32, |rig| overlapped(rig, [0, 1])),
        case_for("products::overlapped::by_columns", 32, |rig| overlapped(rig, [1, 0])),
        case("products::batched", |rig| batched(rig, [3, 136, 72, 80], false)),
        case("products::batched::shared", |rig| batched(rig, [5, 20, 136, 72], true)),
        case("products::batched::odd", |rig| batched(rig, [2, 17, 9, 33], false)),
        case("products::f32_keeps_its_bits_unless_asked", f32_keeps_its_bits_unless_asked),
        case("products::a_split_is_reproducible", a_split_is_reproducible),
        case("products::grouped", |rig| grouped(rig, &[3, 3, 10, 10, 11, 150, 190], [200, 40, 72])),
        case("products::grouped::none", |rig| grouped(rig, &[0], [5, 8, 8])),
        case("products::block_scaled", block_scaled),
        case("products::int4::one_token", |rig| quantised::<bf16>(rig, 4, [1, 40, 128, 128])),
        case("products::int4::a_few_tokens", |rig| quantised::<bf16>(rig, 4, [13, 35, 3456, 256])),
        case_for("products::int4::in_clusters", 132, |rig| {
            quantised::<bf16>(rig, 4, [16, 132, 2336, 128])
        }),
        case("products::int4::f16", |rig| quantised::<f16>(rig, 4, [8, 32, 1280, 4096])),
        case("products::int4::ragged", |rig| quantised::<bf16>(rig, 4, [21, 70, 203, 96])),
        case("products::int8", |rig| quantised::<f16>(rig, 8, [5, 70, 200, 64])),
    ]
}
