//! The math functions, and the small floats, against the host's.

use warptile::prelude::*;
use warptile::simt::Op;
use warptile::{Result, f8e4m3fn, f8e5m2, tf32};

use super::{ANY, CLUSTERS, Route, both_ways};
use crate::Case;
use crate::differential::{run_in_threads, same};

/// Zeros, infinities and the like, and then numbers of every size.
fn samples() -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(7);
    let edges = [
        0.0,
        5e-324,
        1e-310,
        1e-42,
        0.5,
        1.0,
        2.0,
        3.0,
        88.7,
        103.0,
        709.7,
        710.4,
        745.0,
        1023.9,
        1074.0,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut all = edges.to_vec();
    all.extend([std::f64::consts::PI, 1f64.next_up(), 1f64.next_down()]);
    for reach in [2.0, 10.0, 60.0, 1000.0] {
        all.extend((0..30).map(|_| (reach * (2.0 * rng.f64() - 1.0)).exp2()));
    }
    all.into_iter().flat_map(|value| [value, -value]).collect()
}

/// How many values of the type lie between the two.
fn distance<T: Float>(a: T, b: T) -> u64 {
    if same(a, b) { 0 } else { a.to_raw().abs_diff(b.to_raw()) }
}

fn close<T: Float>(
    name: &str,
    ulps: u64,
    plain: fn(f64, f64) -> f64,
    staged: fn(Scalar<T>, Scalar<T>) -> Scalar<T>,
) -> [Case; 2] {
    both_ways(&format!("threads::math::{}::{name}", T::TYPE), ANY, move |route| {
        let values: Vec<T> = samples().into_iter().map(T::from_f64).collect();
        let pairs: Vec<(T, T)> =
            values.iter().flat_map(|a| values.iter().map(|b| (*a, *b))).collect();
        for ((a, b), found) in pairs.iter().zip(run_in_threads(route, &pairs, staged)?) {
            let expected = T::from_f64(plain(a.to_f64(), b.to_f64()));
            assert!(
                distance(expected, found) <= ulps,
                "for {a:?} and {b:?}, Rust gives {expected:?} and the kernel {found:?}"
            );
        }
        Ok(())
    })
}

fn functions<T: Float>() -> Vec<[Case; 2]> {
    let ulps = |op: Op| u64::from(op.max_ulps().unwrap());
    macro_rules! unary {
        ($($name:ident $op:ident),*) => {
            vec![$(close::<T>(stringify!($name), ulps(Op::$op), |a, _| a.$name(), |a, _| a.$name())),*]
        };
    }
    let mut cases = unary!(
        exp Exp, exp2 Exp2, ln Ln, log2 Log2, sin Sin, cos Cos, tan Tan, sinh Sinh, cosh Cosh, tanh Tanh
    );
    cases.push(close::<T>("rsqrt", ulps(Op::Rsqrt), |a, _| a.sqrt().recip(), |a, _| a.rsqrt()));
    cases.push(close::<T>("powf", ulps(Op::Pow), f64::powf, Scalar::powf));
    cases.push(close::<T>("atan2", ulps(Op::Atan2), f64::atan2, Scalar::atan2));
    cases.push(close::<T>("remainder", 0, |a, b| a % b, |a, b| a % b));
    cases.push(close::<T>("round", 0, |a, _| a.round(), |a, _| a.round()));
    cases.push(close::<T>("ln_1p", 4, |a, _| a.ln_1p(), |a, _| a.ln_1p()));
    cases.push(close::<T>("exp_m1", 8, |a, _| a.exp_m1(), |a, _| a.exp_m1()));
    cases
}

fn halves<T: Float>() -> Vec<[Case; 2]> {
    vec![
        close::<T>("add", 0, |a, b| a + b, |a, b| a + b),
        close::<T>("divide", 0, |a, b| a / b, |a, b| a / b),
        close::<T>("remainder", 0, |a, b| a % b, |a, b| a % b),
        close::<T>("fused", 0, |a, b| a.mul_add(b, 0.0), |a, b| a.mul_add(b, T::default())),
        close::<T>(
            "choose",
            0,
            |a, b| if a < b { a.floor() } else { -b },
            |a, b| a.lt(b).select(a.floor(), -b),
        ),
        close::<T>("exp", 1, |a, _| a.exp(), |a, _| a.exp()),
    ]
}

/// Numbers just either side of where `T` rounds the other way, as an `S`, go to `T` and on to `f32`.
fn conversion<S: Element, T: Element>(
    source: fn(f64) -> (S, f64),
) -> impl Fn(&Route) -> Result<()> + Clone {
    move |route| {
        let format = T::TYPE.float_format().unwrap();
        let step = 1 << T::TYPE.spare_bits();
        let ties = (0..format.sign_bit() - step)
            .step_by(step as usize)
            .map(|bits| format.decode(bits).midpoint(format.decode(bits + step)));
        let values = ties
            .filter(|tie| tie.is_finite())
            .flat_map(|tie| [tie, -tie * (1.0 + 1e-9), tie * (1.0 - 1e-9), tie * 1.001]);
        let (pairs, exact): (Vec<_>, Vec<_>) =
            values.map(source).map(|(value, exact)| ((value, false), exact)).unzip();
        for (exact, found) in exact
            .into_iter()
            .zip(run_in_threads(route, &pairs, |a, _| a.cast::<T>().cast::<f32>())?)
        {
            let expected = format.decode(format.encode(exact)) as f32;
            assert!(same(expected, found), "{exact:e} rounds to {expected:e}, not {found:e}");
        }
        Ok(())
    }
}

fn random_numbers_match_a_tile_kernels(route: &Route) -> Result<()> {
    let pairs = Vec::from_iter((0..500u32).map(|index| (9u64, index)));
    let found = run_in_threads(route, &pairs, |seed, index| Philox::new(seed).normal(index))?;
    assert_eq!(found, Device::interpreter().normal::<f32>([500], 9)?.to_vec()?);
    Ok(())
}

fn a_range_sums_counts_of_bits(route: &Route) -> Result<()> {
    #[device]
    fn total(start: Scalar<u32>, end: Scalar<u32>) -> Scalar<u32> {
        (start..end).map(|word| word.count_ones() + word.leading_zeros()).sum()
    }
    let pairs = [(0, 0), (0, 9), (250, 260), (u32::MAX - 3, u32::MAX)];
    let plain = |(start, end): (u32, u32)| {
        (start..end).map(|it| it.count_ones() + it.leading_zeros()).sum::<u32>()
    };
    assert_eq!(run_in_threads(route, &pairs, total)?, pairs.map(plain));
    Ok(())
}

/// No `f64` lies nearer to a multiple of pi / 2, and the host's cosine of it may be 8 ulps out.
fn hardest_cosine(route: &Route) -> Result<()> {
    let angle = 6_381_956_970_095_103.0 * 2f64.powi(797);
    let found = run_in_threads(route, &[(angle, false)], |angle, _| angle.cos())?[0];
    assert!(distance(found, -4.687_165_924_254_628e-19) <= 1, "{found}");
    Ok(())
}

pub fn cases() -> Vec<Case> {
    let single = |value: f64| (value as f32, f64::from(value as f32));
    let (double, whole) =
        (|value| (value, value), |value: f64| (value as i32, f64::from(value as i32)));
    let name = |name| format!("threads::math::convert::{name}");
    let conversions = vec![
        both_ways("threads::math::hardest_cosine", ANY, hardest_cosine),
        both_ways("threads::math::random_numbers", ANY, random_numbers_match_a_tile_kernels),
        both_ways("threads::math::counts_of_bits", ANY, a_range_sums_counts_of_bits),
        both_ways(&name("f64_to_f16"), ANY, conversion::<_, f16>(double)),
        both_ways(&name("f64_to_bf16"), ANY, conversion::<_, bf16>(double)),
        both_ways(&name("i32_to_bf16"), ANY, conversion::<_, bf16>(whole)),
        both_ways(&name("f32_to_tf32"), CLUSTERS, conversion::<_, tf32>(single)),
        both_ways(&name("f32_to_e4m3"), CLUSTERS, conversion::<_, f8e4m3fn>(single)),
        both_ways(&name("f32_to_e5m2"), CLUSTERS, conversion::<_, f8e5m2>(single)),
    ];
    [functions::<f32>(), functions::<f64>(), halves::<f16>(), halves::<bf16>(), conversions]
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}
