//! Rounding, conversion, packing and matrix products.

use warptile::prelude::*;
use warptile::raw::{self, Mode, Rounding};
use warptile::target::Feature;
use warptile::{Result, f4e2m1fn, f8e4m3fn, f8e5m3fnu, f8e8m0fnu, i4, tf32};

use crate::random::normal;
use crate::tiles::apply;
use crate::{Case, Need, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(directed_rounding_brackets_the_exact_result),
        case!(subnormals_flush_and_nans_propagate_on_request),
        case!(approximations_are_close),
        case!(powers_match_f64),
        case!(ties_round_away_on_request),
        case!(saturating_conversion_is_rusts),
        case!(high_products_match),
        case!(insert_replaces_one_part),
        case!(nibbles_pack_low_half_first),
        case!(fast_accumulation_is_close).needs(Need::Feature(Feature::Fp8)),
        case!(tf32_products_are_close),
        case!(scaled_fp4_products_are_exact::<f8e8m0fnu>).needs(Need::Feature(Feature::Fp4)),
        case!(scaled_fp4_products_are_exact::<f8e5m3fnu>).needs(Need::Feature(Feature::E5M3)),
    ]
}

/// Tiles of one axis, one after another. Their number is a power of two.
fn joined<T: Element>(tiles: &[Tile<T>]) -> Tile<T> {
    match tiles.split_at(tiles.len() / 2) {
        ([], [only]) => *only,
        (first, second) => joined(first).cat(joined(second), 0),
    }
}

fn positive(seed: u64) -> Vec<f32> {
    normal::<f32>(seed, 64).into_iter().map(|x| x.abs() + 0.25).collect()
}

fn directed_rounding_brackets_the_exact_result(rig: &Rig) -> Result<()> {
    const K: f32 = 0.3;
    let values = positive(1);
    let found = apply(rig, &rig.device.tensor([64], &values)?, &[2048], |x| {
        let under = |rounding| {
            let (sum, difference) = (raw::addf(x, K, rounding), raw::subf(-x, K, rounding));
            let (product, quotient) = (raw::mulf(x, K, rounding), raw::divf(x, K, rounding));
            let narrowed = raw::ftof(x.cast::<f64>() / 3.0, rounding);
            joined(&[
                sum,
                difference,
                product,
                quotient,
                raw::fma(x, K, x, rounding),
                raw::sqrt(x, rounding),
                narrowed,
                x,
            ])
        };
        joined(
            &[Rounding::NearestEven, Rounding::Zero, Rounding::NegativeInf, Rounding::PositiveInf]
                .map(under),
        )
    })?;
    for (at, x) in values.iter().enumerate() {
        let (x, k) = (f64::from(*x), f64::from(K));
        for (op, exact) in
            [x + k, -x - k, x * k, x / k, x * k + x, x.sqrt(), x / 3.0].into_iter().enumerate()
        {
            let nearest = exact as f32;
            let down = if f64::from(nearest) > exact { nearest.next_down() } else { nearest };
            let up = if f64::from(nearest) < exact { nearest.next_up() } else { nearest };
            let expected = [nearest, if exact < 0.0 { up } else { down }, down, up];
            assert_eq!(
                [0, 1, 2, 3].map(|mode| found[mode * 512 + op * 64 + at]),
                expected,
                "operation {op} on {x}"
            );
        }
    }
    Ok(())
}

fn subnormals_flush_and_nans_propagate_on_request(rig: &Rig) -> Result<()> {
    let found = apply(rig, &rig.device.tensor([2], &[1e-40f32, f32::NAN])?, &[8], |x| {
        let flushed = raw::mulf(x, 2.0, Mode::flushing(Rounding::NearestEven));
        joined(&[
            flushed,
            raw::mulf(x, 2.0, Rounding::NearestEven),
            raw::maxf(x, 1.0, true, false),
            raw::minf(x, 1.0, false, false),
        ])
    })?;
    assert_eq!(
        format!("{found:?}"),
        format!("{:?}", [0.0, f32::NAN, 1e-40 * 2.0, f32::NAN, 1.0, f32::NAN, 1e-40, 1.0])
    );
    Ok(())
}

/// Each run of 64 in `found` is within `bound` of that function of `values`, relatively.
fn assert_close(values: &[f32], found: &[f32], bound: f64, functions: &[fn(f64) -> f64]) {
    for (number, (function, found)) in functions.iter().zip(found.chunks(64)).enumerate() {
        for (x, found) in values.iter().zip(found) {
            let error = (f64::from(*found) / function(f64::from(*x)) - 1.0).abs();
            assert!(error < bound, "function {number} of {x} is {found}, off by {error}");
        }
    }
}

fn approximations_are_close(rig: &Rig) -> Result<()> {
    let values = positive(2);
    let found = apply(rig, &rig.device.tensor([64], &values)?, &[512], |x| {
        let (approx, full) = (Rounding::Approx, Rounding::Full);
        let fast = [
            raw::exp(x, approx),
            raw::sqrt(x, approx),
            raw::divf(x, 3.0, approx),
            raw::exp2(x, true),
        ];
        joined(&[
            joined(&fast),
            joined(&[
                raw::rsqrt(x, true),
                raw::exp(x, full),
                raw::tanh(x, full),
                raw::tanh(x, approx),
            ]),
        ])
    })?;
    assert_close(
        &values,
        &found,
        2e-6,
        &[f64::exp, f64::sqrt, |x| x / 3.0, f64::exp2, |x| x.sqrt().recip(), f64::exp, f64::tanh],
    );
    assert_close(&values, &found[448..], 1e-3, &[f64::tanh]);
    // The interpreter gives the full result for every approximation.
    let is_approximate = found[384..448] != found[448..];
    assert_eq!(is_approximate, rig.device.backend()?.is_some());
    Ok(())
}

fn powers_match_f64(rig: &Rig) -> Result<()> {
    let values = positive(3);
    let found = apply(rig, &rig.device.tensor([64], &values)?, &[256], |x| {
        joined(&[raw::fpowi(-x, 3), raw::fpowi(x, -2), raw::fpowf(x, 1.5), raw::pow(x, x)])
    })?;
    assert_close(
        &values,
        &found,
        1e-6,
        &[|x| -x.powi(3), |x| x.powi(-2), |x| x.powf(1.5), |x| x.powf(x)],
    );
    Ok(())
}

fn ties_round_away_on_request(rig: &Rig) -> Result<()> {
    let step = 2f32.powi(-10);
    let x = rig.device.tensor([2], &[1.0 + step / 2.0, -1.0 - 1.5 * step])?;
    let found = apply(rig, &x, &[8], |x| {
        let through = |rounding| raw::ftof::<tf32>(x, rounding).cast::<f32>();
        joined(
            &[Rounding::NearestAway, Rounding::NearestEven, Rounding::Zero, Rounding::NearestAway]
                .map(through),
        )
    })?;
    assert_eq!(
        found[..6],
        [1.0 + step, -1.0 - 2.0 * step, 1.0, -1.0 - 2.0 * step, 1.0, -1.0 - step]
    );
    Ok(())
}

fn saturating_conversion_is_rusts(rig: &Rig) -> Result<()> {
    let values = [f32::NAN, f32::INFINITY, -1e20, 3e9, -2.7, 2.7, 300.0, -0.5];
    let found = apply(rig, &rig.device.tensor([8], &values)?, &[32], |x| {
        let rounding = Rounding::NearestIntToZero;
        let in_range = unsafe { raw::ftoi::<i32>(x.max(-100.0).min(100.0), rounding) };
        let (wide, unsigned) =
            (raw::ftoi_saturating::<i32>(x, rounding), raw::ftoi_saturating::<u32>(x, rounding));
        joined(&[
            wide.cast::<i64>(),
            unsigned.cast(),
            raw::ftoi_saturating::<i8>(x, rounding).cast(),
            in_range.cast(),
        ])
    })?;
    let conversions: [fn(f32) -> i64; 4] = [
        |x| (x as i32).into(),
        |x| (x as u32).into(),
        |x| (x as i8).into(),
        |x| if x.is_nan() { -100 } else { x.clamp(-100.0, 100.0) as i64 },
    ];
    assert_eq!(found, conversions.map(|convert| values.map(convert)).as_flattened());
    Ok(())
}

fn high_products_match(rig: &Rig) -> Result<()> {
    let values = [0, 7, 1 << 31, u32::MAX];
    let found =
        apply(rig, &rig.device.tensor([4], &values)?, &[4], |x| raw::mulhii(x, 0x9e37_79b9))?;
    assert_eq!(found, values.map(|x| ((u64::from(x) * 0x9e37_79b9) >> 32) as u32));
    Ok(())
}

fn insert_replaces_one_part(rig: &Rig) -> Result<()> {
    let found = apply(rig, &rig.tensor(&[4, 4], |at| at as i32)?, &[4, 4], |x| {
        let row = x.extract([1, 1], [0, 1]);
        raw::insert(-x.extract([2, 2], [0, 1]), x, (row, 0))
    })?;
    assert_eq!(found, [0, 1, 2, 3, 4, 5, 6, 7, -2, -3, 10, 11, -6, -7, 14, 15]);
    Ok(())
}

fn nibbles_pack_low_half_first(rig: &Rig) -> Result<()> {
    let found = apply(rig, &rig.device.tensor([2], &[0xF1u8, 0x87])?, &[8], |bytes| {
        let nibbles = raw::unpack::<i4>(bytes).cast::<i32>();
        let again = raw::pack((nibbles + 1).cast::<i4>()).cast::<i32>();
        joined(&[nibbles, again.cat(raw::unpack::<u16>(bytes).cast::<i32>().broadcast([2]), 0)])
    })?;
    assert_eq!(found, [1, -1, 7, -8, 0x02, 0x98, 0x87F1, 0x87F1]);
    Ok(())
}

/// `found` is the square of the 128 x 128 matrix `values`, to within `bound` of its terms' sizes.
fn assert_square(values: &[f32], found: &[f32], bound: f64) {
    for (at, found) in found.iter().enumerate() {
        let terms = (0..128)
            .map(|k| f64::from(values[at / 128 * 128 + k]) * f64::from(values[k * 128 + at % 128]));
        let (sum, size) = (terms.clone().sum::<f64>(), terms.map(f64::abs).sum::<f64>());
        assert!(
            (f64::from(*found) - sum).abs() <= bound * size,
            "element {at} is {found}, not {sum}"
        );
    }
}

fn fast_accumulation_is_close(rig: &Rig) -> Result<()> {
    let values: Vec<f32> =
        normal(4, 128 * 128).into_iter().map(|x| f8e4m3fn::from_f32(x).to_f32()).collect();
    let x = rig.tensor(&[128, 128], |at| f8e4m3fn::from_f32(values[at]))?;
    assert_square(
        &values,
        &apply(rig, &x, x.shape(), |x| raw::mmaf(x, x, Tile::zeros([128, 128]), true))?,
        1e-3,
    );
    Ok(())
}

fn tf32_products_are_close(rig: &Rig) -> Result<()> {
    let values: Vec<f32> =
        normal(5, 128 * 128).into_iter().map(|x| tf32::from_f32(x).to_f32()).collect();
    let x = rig.tensor(&[128, 128], |at| tf32::from_f32(values[at]))?;
    assert_square(
        &values,
        &apply(rig, &x, x.shape(), |x| mma(x, x, Tile::zeros([128, 128])))?,
        2e-6,
    );
    Ok(())
}

fn scaled_fp4_products_are_exact<S: Element>(rig: &Rig) -> Result<()> {
    #[kernel]
    fn product<S: Element>(
        out: &mut OutTile<f32>,
        bytes: &View<u8>,
        lhs_scale: &View<S>,
        rhs_scale: &View<S>,
    ) {
        let x = raw::unpack::<f4e2m1fn>(bytes.tiles([2048]).load([0])).reshape([64, 64]);
        let scales = (lhs_scale.tiles([64, 2]).load([0, 0]), rhs_scale.tiles([2, 64]).load([0, 0]));
        out.store(raw::mmaf_scaled(x, x, Tile::zeros([64, 64]), scales.0, scales.1));
    }
    let (byte, scale) =
        (|at: usize| (at * 37 % 251) as u8, |at: usize| f64::from(1 << (at % 3)) / 2.0);
    let encode = |at| S::from_raw(S::TYPE.float_format().expect("a float").encode(scale(at)));
    let (bytes, lhs, rhs) =
        (rig.tensor(&[2048], byte)?, rig.tensor(&[64, 2], encode)?, rig.tensor(&[2, 64], encode)?);
    let mut out = rig.device.zeros([64, 64])?;
    rig.run(|| product(out.partition([64, 64]), &bytes, &lhs, &rhs))?;
    let value = |at: usize| f64::from(f4e2m1fn::from_bits(byte(at / 2) >> (at % 2 * 4)).to_f32());
    for (at, found) in out.to_vec()?.into_iter().enumerate() {
        let (i, j) = (at / 64, at % 64);
        let term = |k: usize| {
            value(i * 64 + k) * scale(i * 2 + k / 32) * value(k * 64 + j) * scale(k / 32 * 64 + j)
        };
        assert_eq!(f64::from(found), (0..64).map(term).sum::<f64>(), "[{i}, {j}]");
    }
    Ok(())
}
