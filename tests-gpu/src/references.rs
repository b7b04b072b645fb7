//! The example kernels against `f64`, on random and ragged inputs.

use warptile::prelude::*;
use warptile::{Launch, Result};

use crate::kernels::layer_norm::layer_norm_backward;
use crate::kernels::{add::add, experts::expert_gemm, gemm::gemm, softmax::softmax, top_k::top_k};
use crate::random::normal;
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(add_matches::<f32>),
        case!(add_matches::<f16>),
        case!(add_matches::<bf16>),
        case!(add_matches::<f64>),
        case!(softmax_matches::<f32>),
        case!(softmax_matches::<bf16>),
        case!(gemm_matches::<bf16>),
        case!(gemm_matches::<f16>),
        case!(gemm_matches::<f32>),
        case!(gemm_takes_transposed_and_unaligned_operands),
        case!(gemm_with_unequal_inner_sizes_reads_nothing_outside),
        case!(gemm_with_operands_smaller_than_the_output_pads),
        case!(gemm_is_right_under_every_hint),
        case!(layer_norm_backward_matches::<f32>),
        case!(layer_norm_backward_matches::<bf16>),
        case!(expert_gemm_matches::<bf16>),
        case!(expert_gemm_matches::<f32>),
        case!(top_k_matches::<f32>),
        case!(top_k_matches::<bf16>),
    ]
}

fn random<T: Float>(rig: &Rig, seed: u64, shape: &[usize]) -> Result<Tensor<T>> {
    rig.device.tensor(shape, &normal(seed, shape.iter().product()))
}

/// NaN everywhere, so that an element that is never written, or should never be read, shows.
fn poisoned<T: Float>(rig: &Rig, shape: &[usize]) -> Result<Tensor<T>> {
    rig.tensor(shape, |_| T::from_f64(f64::NAN))
}

fn exact<T: Float>(tensor: &Tensor<T>) -> Result<Vec<f64>> {
    Ok(tensor.to_vec()?.into_iter().map(T::to_f64).collect())
}

/// The gap between 1 and the next value.
fn epsilon<T: Float>() -> f64 {
    T::from_raw(T::from_f64(1.0).to_raw() + 1).to_f64() - 1.0
}

fn add_matches<T: Float>(rig: &Rig) -> Result<()> {
    for (shape, tile) in
        [(&[4096][..], &[1024][..]), (&[3001], &[1024]), (&[1], &[64]), (&[37, 53], &[16, 32])]
    {
        let (x, y) = (random::<T>(rig, 1, shape)?, random::<T>(rig, 2, shape)?);
        let mut z = poisoned::<T>(rig, shape)?;
        rig.run(|| add(z.partition(tile), &x, &y))?;
        let sums = exact(&x)?.into_iter().zip(exact(&y)?).map(|(x, y)| T::from_f64(x + y));
        assert_eq!(z.to_vec()?, sums.collect::<Vec<_>>(), "{shape:?}");
    }
    Ok(())
}

fn softmax_matches<T: Float>(rig: &Rig) -> Result<()> {
    for (rows, columns, tile) in
        [(8, 256, [1, 256]), (13, 200, [4, 256]), (5, 3, [2, 64]), (1, 1, [1, 32])]
    {
        // All far below zero, so that padding with zero would swamp them.
        let values = normal::<f64>(3, rows * columns);
        let x = rig.tensor(&[rows, columns], |at| T::from_f64(values[at] * 3.0 - 40.0))?;
        let mut y = poisoned::<T>(rig, x.shape())?;
        rig.run(|| softmax(y.partition(tile), &x))?;
        for (row, found) in exact(&x)?.chunks(columns).zip(exact(&y)?.chunks(columns)) {
            let total: f64 = row.iter().map(|x| x.exp()).sum();
            for (x, found) in row.iter().zip(found) {
                let expected = x.exp() / total;
                assert!(
                    (found / expected - 1.0).abs() < epsilon::<T>() + 4e-6,
                    "{found}, not {expected}"
                );
            }
        }
    }
    Ok(())
}

/// Runs `launch` on a poisoned `[m, n]` output, and compares it with `a * b`, where whatever lies
/// outside an operand counts as zero.
fn check_product<T: Float>(
    rig: &Rig,
    [m, n]: [usize; 2],
    a: &Tensor<T>,
    b: &Tensor<T>,
    launch: impl Fn(&mut Tensor<f32>) -> Launch,
) -> Result<()> {
    let mut c = poisoned::<f32>(rig, &[m, n])?;
    rig.run(|| launch(&mut c))?;
    let (left, right, [a_rows, a_columns], [b_rows, b_columns]) =
        (exact(a)?, exact(b)?, sizes(a), sizes(b));
    for (at, found) in exact(&c)?.into_iter().enumerate() {
        let (i, j) = (at / n, at % n);
        let inner = if i < a_rows && j < b_columns { a_columns.min(b_rows) } else { 0 };
        let terms = (0..inner).map(|k| left[i * a_columns + k] * right[k * b_columns + j]);
        let (sum, magnitude) =
            terms.fold((0.0, 0.0), |(sum, magnitude), term| (sum + term, magnitude + term.abs()));
        assert!(
            (found - sum).abs() <= 2e-6 * magnitude,
            "[{i}, {j}] of {a:?} * {b:?} is {found}, not {sum}"
        );
    }
    Ok(())
}

fn sizes<T: Element>(matrix: &Tensor<T>) -> [usize; 2] {
    matrix.shape().try_into().expect("a matrix has two axes")
}

fn check_gemm<T: Float + MmaInto<f32>>(
    rig: &Rig,
    shape: [usize; 2],
    a: &Tensor<T>,
    b: &Tensor<T>,
) -> Result<()> {
    check_product(rig, shape, a, b, |c| gemm(c.partition([64, 64]).grouped(2), a, b, 32, |acc| acc))
}

fn gemm_matches<T: Float + MmaInto<f32>>(rig: &Rig) -> Result<()> {
    for [m, n, k] in [[128, 192, 256], [200, 136, 72], [131, 77, 45], [1, 1, 1], [70, 8, 0]] {
        check_gemm(rig, [m, n], &random::<T>(rig, 4, &[m, k])?, &random::<T>(rig, 5, &[k, n])?)?;
    }
    Ok(())
}

/// A random `[rows, columns]` view with NaN on every side of it.
fn fenced(
    rig: &Rig,
    seed: u64,
    [rows, columns]: [usize; 2],
    margin: usize,
) -> Result<Tensor<bf16>> {
    let (height, width) = (rows + 2 * margin, columns + 2 * margin);
    let (down, across, values) =
        (margin..margin + rows, margin..margin + columns, normal(seed, height * width));
    let inside = |at: usize| down.contains(&(at / width)) && across.contains(&(at % width));
    let whole =
        rig.tensor(&[height, width], |at| if inside(at) { values[at] } else { bf16::NAN })?;
    whole.slice(0, down)?.slice(1, across)
}

fn gemm_takes_transposed_and_unaligned_operands(rig: &Rig) -> Result<()> {
    let (a, b) =
        (fenced(rig, 6, [96, 80], 8)?.transpose()?, fenced(rig, 7, [72, 96], 8)?.transpose()?);
    check_gemm(rig, [80, 72], &a, &b)?;
    let (a, b) = (fenced(rig, 8, [70, 100], 3)?.step_by(1, 2)?, fenced(rig, 9, [50, 66], 1)?);
    check_gemm(rig, [70, 66], &a, &b)
}

fn gemm_with_unequal_inner_sizes_reads_nothing_outside(rig: &Rig) -> Result<()> {
    // The first pair caches a kernel with no guards, which the others must not be given.
    for (a_inner, b_inner) in [(128, 128), (256, 40), (40, 256), (128, 96)] {
        check_gemm(
            rig,
            [64, 64],
            &fenced(rig, 10, [64, a_inner], 256)?,
            &fenced(rig, 11, [b_inner, 64], 256)?,
        )?;
        // With no margin, the interpreter reports a read past the allocation.
        check_gemm(
            rig,
            [64, 64],
            &random::<bf16>(rig, 12, &[64, a_inner])?,
            &random(rig, 13, &[b_inner, 64])?,
        )?;
    }
    Ok(())
}

fn gemm_with_operands_smaller_than_the_output_pads(rig: &Rig) -> Result<()> {
    check_gemm(rig, [200, 200], &fenced(rig, 14, [40, 64], 200)?, &fenced(rig, 15, [64, 72], 200)?)
}

fn gemm_is_right_under_every_hint(rig: &Rig) -> Result<()> {
    let (a, b) = (random::<bf16>(rig, 16, &[392, 200])?, random::<bf16>(rig, 17, &[200, 264])?);
    type Hinting = fn(Launch) -> Launch;
    let hinted: [(_, Hinting); 3] = [
        ([128, 128], |launch| launch.occupancy(2)),
        ([128, 256], |launch| launch.occupancy(1).worker_warps(8)),
        ([256, 128], |launch| launch.cluster_size(2)),
    ];
    for (tile, hint) in hinted {
        check_product(rig, [392, 264], &a, &b, |c| {
            hint(gemm(c.partition(tile).grouped(8), &a, &b, 64, |acc| acc))
        })?;
    }
    Ok(())
}

fn layer_norm_backward_matches<T: Float>(rig: &Rig) -> Result<()> {
    // With no epsilon, a row of padding has an infinite scale, which must reach no sum.
    for (rows, n, tile, eps) in [(64, 256, [4, 256], 1e-5), (13, 101, [4, 128], 0.0)] {
        let [x, dy] = [4, 5].map(|seed| random::<T>(rig, seed, &[rows, n]));
        let (x, dy, gamma) = (x?, dy?, random::<T>(rig, 6, &[n])?);
        let mut dx = poisoned::<T>(rig, x.shape())?;
        let (mut dgamma, mut dbeta) = (rig.device.zeros([n])?, rig.device.zeros([n])?);
        rig.run(|| {
            layer_norm_backward(dx.partition(tile), &mut dgamma, &mut dbeta, &dy, &x, &gamma, eps)
        })?;

        let (gamma, mut expected) = (exact(&gamma)?, [Vec::new(), vec![0.0; n], vec![0.0; n]]);
        let mean = |term: &dyn Fn(usize) -> f64| (0..n).map(term).sum::<f64>() / n as f64;
        for (x, dy) in exact(&x)?.chunks(n).zip(exact(&dy)?.chunks(n)) {
            let centre = mean(&|j| x[j]);
            let deviation = (mean(&|j| (x[j] - centre).powi(2)) + f64::from(eps)).sqrt();
            let (normal, weighted) =
                (|j: usize| (x[j] - centre) / deviation, |j: usize| dy[j] * gamma[j]);
            let (shift, tilt) = (mean(&weighted), mean(&|j| normal(j) * weighted(j)));
            for j in 0..n {
                expected[0].push((weighted(j) - shift - normal(j) * tilt) / deviation);
                expected[1][j] += dy[j] * normal(j);
                expected[2][j] += dy[j];
            }
        }
        let found = [exact(&dx)?, exact(&dgamma)?, exact(&dbeta)?];
        for (found, expected) in found.concat().into_iter().zip(expected.concat()) {
            let bound = epsilon::<T>() * expected.abs() + 1e-4;
            assert!((found - expected).abs() < bound, "{found}, not {expected}");
        }
    }
    Ok(())
}

fn expert_gemm_matches<T: Float + MmaInto<f32>>(rig: &Rig) -> Result<()> {
    for (count, k, n, [bm, bn, bk]) in [(96, 128, 128, [64, 64, 32]), (37, 45, 51, [16, 32, 16])] {
        let (x, weights) = (random::<T>(rig, 7, &[count, k])?, random::<T>(rig, 8, &[3, k, n])?);
        // Some tokens, and two experts, do not exist. The last tile of rows is short.
        let (experts, m) = ([2, 0, -1, 3, 1], 5 * bm - 3);
        let tokens: Vec<i32> = (0..m).map(|row| (row * 29 % (count + 4)) as i32 - 2).collect();
        let (rows, tiles) = (rig.device.tensor([m], &tokens)?, rig.device.tensor([5], &experts)?);
        let mut y = poisoned::<f32>(rig, &[m, n])?;
        rig.run(|| expert_gemm(y.partition([bm, bn]), &x, &weights, &rows, &tiles, bk))?;

        let (x, weights) = (exact(&x)?, exact(&weights)?);
        for (at, found) in exact(&y)?.into_iter().enumerate() {
            let (token, expert) = (tokens[at / n] as usize, experts[at / n / bm] as usize);
            let inner = if token < count && expert < 3 { k } else { 0 };
            let terms =
                (0..inner).map(|p| x[token * k + p] * weights[(expert * k + p) * n + at % n]);
            let (sum, magnitude): (f64, f64) = (terms.clone().sum(), terms.map(f64::abs).sum());
            assert!((found - sum).abs() <= 2e-6 * magnitude, "{at} is {found}, not {sum}");
        }
    }
    Ok(())
}

fn top_k_matches<T: Float>(rig: &Rig) -> Result<()> {
    for (rows, n, k, tile, width) in [(8, 256, 8, [2, 8], 256), (13, 7, 5, [4, 8], 8)] {
        // All below zero, with ties, negative infinities and NaNs.
        let drawn = normal::<f64>(9, rows * n);
        let x = rig.tensor(&[rows, n], |at| match at % 7 {
            0 => T::from_f64(f64::NAN),
            2 | 5 => T::from_f64(f64::NEG_INFINITY),
            _ => T::from_f64((drawn[at] * 4.0).round() - 40.0),
        })?;
        let mut values = poisoned::<T>(rig, &[rows, k])?;
        let mut places = rig.tensor(&[rows, k], |_| -1)?;
        rig.run(|| top_k(values.partition(tile), places.partition(tile), &x, width))?;

        let found: Vec<_> = places.to_vec()?.into_iter().zip(exact(&values)?).collect();
        for (row, found) in exact(&x)?.chunks(n).zip(found.chunks(k)) {
            let mut sorted: Vec<_> = (0..).zip(row.to_vec()).filter(|(_, x)| !x.is_nan()).collect();
            sorted.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            assert_eq!(found, &sorted[..k]);
        }
    }
    Ok(())
}
