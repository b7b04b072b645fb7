//! Sorting, moving elements, random numbers and the functions that are built from others.

use warptile::prelude::*;
use warptile::{Result, f8e4m3fn, tf32};

use crate::tiles::apply;
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(sorting_is_stable::<i8>),
        case!(sorting_is_stable::<u32>),
        case!(sorting_is_stable::<i64>),
        case!(sorting_is_stable::<bf16>),
        case!(sorting_is_stable::<f32>),
        case!(sorting_is_stable::<f64>),
        case!(elements_move_along_an_axis::<bool>),
        case!(elements_move_along_an_axis::<f8e4m3fn>),
        case!(elements_move_along_an_axis::<f16>),
        case!(elements_move_along_an_axis::<tf32>),
        case!(elements_move_along_an_axis::<i64>),
        case!(two_tiles_scan_backward),
        case!(a_ragged_argmax_stays_inside),
        case!(philox_gives_its_known_answers),
        case!(random_tensors_are_the_same_everywhere),
        case!(rounding_is_exact::<f16>),
        case!(rounding_is_exact::<f32>),
        case!(rounding_is_exact::<f64>),
        case!(special_functions_are_accurate::<bf16>),
        case!(special_functions_are_accurate::<f32>),
        case!(special_functions_are_accurate::<f64>),
        case!(bits_are_counted::<i8>),
        case!(bits_are_counted::<u32>),
        case!(bits_are_counted::<i64>),
    ]
}

fn sorting_is_stable<T: Number>(rig: &Rig) -> Result<()> {
    #[kernel]
    fn orders<T: Number>(
        values: [OutTile<T>; 2],
        places: [OutTile<i32>; 2],
        x: &View<T>,
        axis: usize,
    ) {
        let ([mut sorted, mut best], [mut order, mut ranked]) = (values, places);
        let x = x.load_like(&sorted);
        sorted.store(x.sort(axis));
        order.store(x.argsort(axis));
        let top = x.top_k(axis, best.dims()[axis]);
        best.store(top.0);
        ranked.store(top.1);
    }
    let specials = [f64::NAN, f64::INFINITY, -0.0, 0.0, f64::NEG_INFINITY, -f64::NAN];
    let number =
        |at: usize| ((at * at % 13) as f64 - 5.0).powi(if at.is_multiple_of(3) { 13 } else { 1 });
    let drawn = rig.tensor(&[2, 32], |at| specials.get(at % 16).copied().unwrap_or(number(at)))?;
    let exact = |it: &Tensor<T>| it.cast::<f64>()?.to_vec();
    let key = |it: f64| if it.is_nan() { f64::NAN } else { it };
    for (axis, k) in [(1, 4), (1, 16), (0, 32)] {
        let along = |it: &Tensor<T>| if axis == 0 { it.transpose() } else { Ok(it.clone()) };
        let (x, shape) =
            (along(&drawn.cast()?)?, |size| if axis == 0 { [size, 2] } else { [2, size] });
        let mut values = [rig.device.empty(shape(32))?, rig.device.empty(shape(k))?];
        let mut places = [rig.device.empty(shape(32))?, rig.device.empty(shape(k))?];
        let tiles = [shape(32), shape(k)];
        rig.run(|| {
            let values = [0, 1].map(|at| values[at].partition(tiles[at]));
            orders(values, [0, 1].map(|at| places[at].partition(tiles[at])), &x, axis)
        })?;
        for (output, count) in [(0, 32), (1, k)] {
            let places =
                if axis == 0 { places[output].transpose()? } else { places[output].clone() };
            let found =
                Vec::from_iter(places.to_vec()?.into_iter().zip(exact(&along(&values[output])?)?));
            for (row, found) in exact(&along(&x)?)?.chunks(32).zip(found.chunks(count)) {
                let mut expected = Vec::from_iter((0..).zip(row.iter().copied().map(key)));
                expected.sort_by(|a, b| {
                    if output == 0 { a.1.total_cmp(&b.1) } else { b.1.total_cmp(&a.1) }
                });
                assert_eq!(format!("{found:?}"), format!("{:?}", &expected[..count]));
            }
        }
    }
    Ok(())
}

fn elements_move_along_an_axis<T: Element>(rig: &Rig) -> Result<()> {
    #[kernel]
    fn moves<T: Element>(y: [OutTile<T>; 3], x: &View<T>, axis: usize, by: Scalar<i32>) {
        let [mut flipped, mut rolled, mut shifted] = y;
        let x = x.load_like(&flipped);
        flipped.store(x.flip(axis));
        rolled.store(x.roll(axis, by));
        shifted.store(x.shift(axis, by, T::default()));
    }
    let (shape, strides) = ([4, 16], [16, 1]);
    let x = rig.tensor(&shape, |at| (at * at % 11) as f32)?.cast::<T>()?;
    let host = Vec::from_iter(x.to_vec()?.into_iter().map(T::to_raw));
    for (axis, by) in [(1, 1), (1, -5), (1, 19), (1, i32::MIN), (0, 0), (0, 3)] {
        let y = rig.device.empty([3, 4, 16])?;
        let mut outputs = [y.select(0, 0)?, y.select(0, 1)?, y.select(0, 2)?];
        rig.run(|| moves(outputs.each_mut().map(|it| it.partition(shape)), &x, axis, by))?;
        for (at, found) in y.to_vec()?.into_iter().enumerate() {
            let (size, stride) = (shape[axis] as i64, strides[axis]);
            let place = at as i64 / stride % size;
            let from = place - i64::from(by);
            let from = [size - 1 - place, from.rem_euclid(size), from][at / 64];
            let source =
                (0..size).contains(&from).then(|| at as i64 % 64 + (from - place) * stride);
            assert_eq!(found.to_raw(), source.map_or(0, |it| host[it as usize]), "{at}, by {by}");
        }
    }
    Ok(())
}

fn two_tiles_scan_backward(rig: &Rig) -> Result<()> {
    let x = rig.tensor(&[2, 64], |at| (at * at % 7) as i32 - 3)?;
    let found = apply(rig, &x, &[2, 64], |x| {
        let compose =
            |l: (Tile<i32>, Tile<i32>), r: (Tile<i32>, Tile<i32>)| (l.0 * r.0, r.0 * l.1 + r.1);
        warptile::scan_rev((x * 2 + 1, x), 1, (scalar(1), scalar(0)), compose).1
    })?;
    for (row, found) in x.to_vec()?.chunks(64).zip(found.chunks(64)) {
        let mut state = 0i32;
        for (x, found) in row.iter().zip(found).rev() {
            state = state.wrapping_mul(x * 2 + 1).wrapping_add(*x);
            assert_eq!(*found, state);
        }
    }
    Ok(())
}

fn a_ragged_argmax_stays_inside(rig: &Rig) -> Result<()> {
    #[kernel]
    fn best(y: &mut OutTile<i32>, x: &View<f32>) {
        let load = |padding| x.tiles([2, 8]).padding(padding).load([0, 0]);
        y.store(load(Padding::NegInf).argmax(1).cat(load(Padding::PosInf).argmin(1), 1));
    }
    let nan = f32::NAN;
    let (x, mut y) =
        (rig.device.tensor([2, 3], &[nan, nan, nan, nan, 2.0, 1.0])?, rig.device.empty([2, 2])?);
    rig.run(|| best(y.partition([2, 2]), &x))?;
    assert_eq!(y.to_vec()?, [0, 0, 1, 2]);
    Ok(())
}

/// The answers are those that the generator's authors publish.
fn philox_gives_its_known_answers(rig: &Rig) -> Result<()> {
    #[kernel]
    fn words(y: &mut OutTile<u32>, [seed, stream, index]: [Scalar<u64>; 3]) {
        let [a, b, c, d] = Philox::new(seed).stream(stream).bits(index).map(|it| it.reshape([1]));
        y.store(a.cat(b, 0).cat(c.cat(d, 0), 0));
    }
    let digits_of_pi = [0x299f31d0_a4093822, 0x03707344_13198a2e, 0x85a308d3_243f6a88];
    for (inputs, expected) in [
        ([0; 3], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        ([u64::MAX; 3], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
        (digits_of_pi, [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]),
    ] {
        let mut y = rig.device.empty([4])?;
        rig.run(|| words(y.partition([4]), inputs))?;
        assert_eq!(y.to_vec()?, expected);
    }
    Ok(())
}

fn random_tensors_are_the_same_everywhere(rig: &Rig) -> Result<()> {
    let draw = |device: &Device| -> Result<[Vec<f32>; 3]> {
        let narrow = device.uniform::<bf16>([100, 201], 5)?.cast()?.to_vec()?;
        Ok([
            device.normal([100, 201], 5)?.to_vec()?,
            device.uniform([20_100], 5)?.to_vec()?,
            narrow,
        ])
    };
    let drawn = draw(&rig.device)?;
    assert!(drawn == draw(&Device::interpreter())?);
    let [normal, uniform, narrow] = drawn;
    let moment = |all: &[f32], power| {
        all.iter().map(|it| f64::from(*it).powi(power)).sum::<f64>() / 20_100.0
    };
    for (found, expected, slack) in [
        (moment(&normal, 1), 0.0, 0.02),
        (moment(&normal, 2), 1.0, 0.03),
        (moment(&normal, 4), 3.0, 0.2),
        (moment(&uniform, 1), 0.5, 0.01),
        (moment(&uniform, 2), 1.0 / 3.0, 0.01),
    ] {
        assert!((found - expected).abs() < slack, "{found}, not {expected}");
    }
    assert!(narrow.iter().zip(&uniform).all(|(it, fine)| *it == (fine * 256.0).floor() / 256.0));

    // The same transform, with the devices' own functions.
    let index = rig.tensor(&[1024], |at| at as u32)?;
    let expected = apply(rig, &index, &[1024], |index| {
        let [radial, angular, ..] = Philox::new(5).bits(index);
        let radius = (((radial.cast::<f64>() + 0.5) / 2f64.powi(32)).ln() * -2.0).sqrt();
        radius
            * (angular.cast::<i32>().cast::<f64>() * (std::f64::consts::PI / 2f64.powi(32))).sin()
    })?;
    assert!(normal.iter().zip(expected).all(|(found, it)| (f64::from(*found) - it).abs() < 3e-6));
    Ok(())
}

/// `function` of each of `values`, beside `exact` of it. Both are rounded to `T`.
fn beside<T: Float>(
    rig: &Rig,
    values: &[f64],
    function: impl Fn(Tile<T>) -> Tile<T> + Copy + 'static,
    exact: fn(f64) -> f64,
) -> Result<Vec<(f64, T, T)>> {
    let size = (2 * values.len()).next_power_of_two();
    let signed = |at: usize| values[at / 2 % values.len()] * [1.0, -1.0][at % 2];
    let x = rig.tensor(&[size], |at| T::from_f64(signed(at)))?;
    let pairs = x.to_vec()?.into_iter().map(T::to_f64).zip(apply(rig, &x, &[size], function)?);
    Ok(pairs.map(|(x, found)| (x, found, T::from_f64(exact(x)))).collect())
}

#[track_caller]
fn assert_within<T: Float>(ulps: u64, results: Vec<(f64, T, T)>) {
    for (x, found, expected) in results {
        let [found_value, value] = [found, expected].map(T::to_f64);
        let is_near = found.to_raw().abs_diff(expected.to_raw()) <= ulps;
        assert!(
            is_near || found_value.is_nan() && value.is_nan(),
            "{found_value:e} at {x:e}, not {value:e}"
        );
    }
}

fn rounding_is_exact<T: Float>(rig: &Rig) -> Result<()> {
    let halves = [0.5, 1.5, 2.5, 1023.5, 8388607.5, 4503599627370495.5];
    let others = [
        0.0,
        0.49999997,
        0.49999999999999994,
        0.7,
        3.0,
        1025.0,
        8388609.0,
        f64::INFINITY,
        f64::NAN,
    ];
    let values = [&halves[..], &others].concat();
    assert_within(0, beside::<T>(rig, &values, |x| x.trunc(), f64::trunc)?);
    assert_within(0, beside::<T>(rig, &values, |x| x.round(), f64::round)?);
    assert_within(0, beside::<T>(rig, &values, |x| x.round_ties_even(), f64::round_ties_even)?);
    let signed = |x| scalar(T::from_f64(-2.0)).copysign(x);
    assert_within(0, beside::<T>(rig, &others[..8], signed, |x| 2f64.copysign(x))?);
    Ok(())
}

/// A series of positive terms, so nothing cancels. It is within a few ulps.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms = (1..200)
        .rev()
        .fold(1.0, |sum: f64, n| sum.mul_add(2.0 * x * x / f64::from(2 * n + 1), 1.0));
    std::f64::consts::FRAC_2_SQRT_PI * x * (-x * x).exp() * terms
}

fn special_functions_are_accurate<T: Float>(rig: &Rig) -> Result<()> {
    let sweep =
        (0..240).map(|at| f64::from(at) / 32.0).chain((1..12).map(|at| 0.3f64.powi(at * 2)));
    let values = Vec::from_iter(sweep.chain([20.0, 80.0, f64::INFINITY, f64::NAN]));
    let ulps = if T::TYPE.bits() == 16 { 1 } else { 4 };
    assert_within(
        if T::TYPE.bits() == 64 { 12 } else { 2 },
        beside::<T>(rig, &values, |x| x.erf(), erf)?,
    );
    assert_within(ulps, beside::<T>(rig, &values, |x| x.sigmoid(), |x| 1.0 / (1.0 + (-x).exp()))?);
    assert_within(ulps, beside::<T>(rig, &values, |x| x.ln_1p(), f64::ln_1p)?);
    assert_within(ulps, beside::<T>(rig, &values, |x| x.exp_m1(), f64::exp_m1)?);
    Ok(())
}

fn bits_are_counted<T: Int>(rig: &Rig) -> Result<()> {
    let (bits, mask) = (T::TYPE.bits(), T::TYPE.mask());
    let word =
        |at: usize| [0, u64::MAX, 1, 0x9e37_79b9_7f4a_7c15][at % 4] << (at / 4) >> (at % 3 * 7);
    let x = rig.tensor(&[1, 256], |at| T::from_raw(word(at) & mask))?;
    let found = apply(rig, &x, &[4, 256], |x| {
        x.count_ones().cat(x.count_zeros(), 0).cat(x.leading_zeros().cat(x.trailing_zeros(), 0), 0)
    })?;
    for (at, found) in found.into_iter().enumerate() {
        let x = word(at % 256) & mask;
        let counts = [
            x.count_ones(),
            bits - x.count_ones(),
            x.leading_zeros() + bits - 64,
            x.trailing_zeros().min(bits),
        ];
        assert_eq!(found, counts[at / 256], "count {} of {x:#x}", at / 256);
    }
    Ok(())
}
