//! The library on shapes that a seed draws from wide ranges, odd sizes included.
//!
//! A work's name holds its shape, from which the peers make the same problem.

use fastrand::Rng;
use miette::{Result, ensure};
use warptile::prelude::*;
use warptile_kernels::{self as kernels, Attention, DecodeAttention, Order, QuantisedWeights};
use warptile_tests_gpu::random::normal_bulk;
use warptile_tests_gpu::tuned::attention::reference_row;
use warptile_tests_gpu::tuned::rows::{EPSILON, rms_norm, softmax};
use warptile_tests_gpu::tuned::{is_near, widened};

use super::{Contender, Work, bytes, flops};
use crate::timing::Pace;

const SHAPES: usize = 20;
/// How many rows of each result are compared with a plain loop.
const PROBES: usize = 3;

/// A size whose logarithm is uniform. One in four is any number, and the rest are multiples of `step`.
fn size(rng: &mut Rng, [low, high]: [usize; 2], step: usize) -> usize {
    let size = (low as f64 * (high as f64 / low as f64).powf(rng.f64())).round() as usize;
    if rng.u8(..4) == 0 { size } else { size.next_multiple_of(step) }
}

/// The heads of queries, those of keys, and the head size.
fn heads(rng: &mut Rng) -> [usize; 3] {
    let heads = 8 << rng.usize(..3);
    [heads, heads / [1, 4, 8][rng.usize(..3)], [64, 64, 80, 96, 128, 128, 128, 256][rng.usize(..8)]]
}

fn family<const N: usize>(
    family: &'static str,
    shapes: impl Iterator<Item = [usize; N]>,
    amount: fn([usize; N]) -> (f64, &'static str),
    prepare: fn(&Device, [usize; N]) -> Result<Contender>,
) -> Vec<Work> {
    let work = |shape: [usize; N]| {
        let name = format!("{family}-{}", shape.map(|size| size.to_string()).join("x"));
        let work = Work::new(name, amount(shape), move |device| Ok(vec![prepare(device, shape)?]));
        Work { family: Some(family), pace: Pace::BRISK, ..work }
    };
    shapes.take(SHAPES).map(work).collect()
}

pub fn works(seed: u64) -> Vec<Work> {
    fn draws<S>(seed: u64, draw: fn(&mut Rng) -> S) -> impl Iterator<Item = S> {
        let mut rng = Rng::with_seed(seed);
        std::iter::repeat_with(move || draw(&mut rng))
    }
    // The filters keep each problem from 10 microseconds to a few milliseconds.
    let products = draws(seed, |rng| {
        [size(rng, [1, 8192], 1), size(rng, [64, 16_384], 8), size(rng, [64, 65_536], 8)]
    });
    let products = products.filter(|[m, n, k]| {
        (1 << 21..1 << 27).contains(&(m * n + (m + n) * k)) && m * n * k < 1 << 38
    });
    let prompts = draws(seed, |rng| {
        let [heads, shared, head] = heads(rng);
        [size(rng, [1, 16], 1), heads, shared, size(rng, [128, 8192], 64), head, rng.usize(..2)]
    });
    let prompts =
        prompts.filter(|[b, h, _, s, d, _]| b * h * s * s * d < 1 << 37 && b * h * s * d < 1 << 26);
    let steps = draws(seed, |rng| {
        let [heads, shared, head] = heads(rng);
        [size(rng, [1, 64], 1), heads, shared, size(rng, [256, 65_536], 64), head]
    });
    let steps = steps.filter(|[b, _, g, s, d]| (1 << 20..1 << 27).contains(&(b * g * s * d)));
    let matrices = draws(seed, |rng| {
        [size(rng, [1, 1 << 18], 1), size(rng, [32, 1 << 21], 8), rng.usize(..2)]
    });
    let matrices =
        matrices.filter(|[rows, columns, _]| (1 << 20..1 << 26).contains(&(rows * columns)));
    let quantised = [1, 4, 16].into_iter().flat_map(|m| [[m, 28_672, 4096], [m, 4096, 14_336]]);
    let trained = [[2, 16, 16, 4096, 128, 1], [8, 32, 8, 1024, 64, 1]].into_iter();
    let families = [
        family("sweep-gemm", products, |[m, n, k]| flops(2 * m * n * k), gemm),
        family(
            "sweep-attention",
            prompts,
            |[b, h, _, s, d, causal]| flops((4 * b * h * s * s * d) >> causal),
            attention,
        ),
        family("sweep-decode", steps, |[b, _, g, s, d]| bytes(4 * b * g * s * d), decode),
        family("sweep-rows", matrices, |[rows, columns, _]| bytes(4 * rows * columns), rows),
        family("gemm-int4", quantised, |[m, n, k]| flops(2 * m * n * k), int4),
        family(
            "attention-backward",
            trained,
            |[b, h, _, s, d, _]| flops(5 * b * h * s * s * d),
            backward,
        ),
    ];
    families.into_iter().flatten().collect()
}

fn input(device: &Device, seed: u64, shape: &[usize]) -> Result<(Tensor<bf16>, Vec<bf16>)> {
    let values = normal_bulk(seed, shape.iter().product());
    Ok((device.tensor(shape, &values)?, values))
}

/// Runs `run` on an output of NaN, and compares some of its rows with `exact`.
fn checked(
    device: &Device,
    shape: &[usize],
    mut run: impl FnMut(&mut Tensor<bf16>) -> kernels::Result<()> + 'static,
    exact: impl Fn(usize) -> Vec<f32>,
) -> Result<Contender> {
    let mut output = device.zeros(shape)?;
    output.buffer().expect("it is on a GPU").0.fill(0xff)?;
    run(&mut output)?;
    let (found, width) = (output.to_vec()?, shape[shape.len() - 1]);
    let rows = (0..PROBES).map(|probe| (probe + 1) * (found.len() / width - 1) / PROBES);
    let is_right = rows
        .into_iter()
        .all(|row| is_near(&widened(&found[row * width..][..width]), &exact(row), 0.02));
    ensure!(
        is_right && found.iter().all(|value| value.is_finite()),
        "the result of shape {shape:?} is wrong"
    );
    Ok(Contender::new("warptile", "", move || run(&mut output)))
}

fn floats(values: &[bf16]) -> impl Iterator<Item = f32> {
    values.iter().map(|value| f32::from_bits(u32::from(value.to_bits()) << 16))
}

fn dot(left: &[bf16], right: impl Iterator<Item = f32>) -> f32 {
    floats(left).zip(right).map(|(left, right)| left * right).sum()
}

/// The right matrix is stored as N x K, as weights are.
fn gemm(device: &Device, [m, n, k]: [usize; 3]) -> Result<Contender> {
    let ((a, left), (b, right)) = (input(device, 1, &[m, k])?, input(device, 2, &[n, k])?);
    let (b, exact) = (b.transpose()?, |i: usize| {
        right.chunks(k).map(|row| dot(row, floats(&left[i * k..]))).collect()
    });
    checked(device, &[m, n], move |c| kernels::gemm(c, &a, &b), exact)
}

fn int4(device: &Device, [m, n, k]: [usize; 3]) -> Result<Contender> {
    let ((x, left), (scales, factors)) =
        (input(device, 1, &[m, k])?, input(device, 2, &[n, k / 128])?);
    let mut packed = vec![0; n * k / 2];
    Rng::with_seed(3).fill(&mut packed);
    let weights = QuantisedWeights::int4(&device.tensor([n, k / 2], &packed)?, &scales, 128);
    let exact = |i: usize| {
        let element = |(row, factors): (&[u8], &[bf16])| {
            let groups = row.chunks(64).zip(left[i * k..].chunks(128));
            dot(
                factors,
                groups.map(|(pairs, x)| {
                    dot(
                        x,
                        pairs
                            .iter()
                            .flat_map(|it| [it & 15, it >> 4])
                            .map(|it| f32::from(it) - 8.0),
                    )
                }),
            )
        };
        packed.chunks(k / 2).zip(factors.chunks(k / 128)).map(element).collect()
    };
    checked(device, &[m, n], move |y| kernels::quantised_gemm(y, &x, &weights), exact)
}

/// Queries, keys and values, and the result for each query.
struct Heads {
    tensors: [Tensor<bf16>; 3],
    exact: Box<dyn Fn(usize) -> Vec<f32>>,
}

fn make_heads(
    device: &Device,
    [batch, heads, shared, keys, size]: [usize; 5],
    queries: usize,
    is_causal: bool,
) -> Result<Heads> {
    let (q, rows) = input(device, 1, &[batch, heads, queries, size])?;
    let [(k, all_keys), (v, values)] = [
        input(device, 2, &[batch, shared, keys, size])?,
        input(device, 3, &[batch, shared, keys, size])?,
    ];
    let exact = move |row: usize| {
        let first = row / queries / (heads / shared) * keys * size;
        let seen = first..first + size * if is_causal { row % queries + 1 } else { keys };
        reference_row(&rows[row * size..][..size], &all_keys[seen.clone()], &values[seen])
    };
    Ok(Heads { tensors: [q, k, v], exact: Box::new(exact) })
}

fn attention(
    device: &Device,
    [batch, heads, shared, length, size, causal]: [usize; 6],
) -> Result<Contender> {
    let Heads { tensors: [q, k, v], exact } =
        make_heads(device, [batch, heads, shared, length, size], length, causal == 1)?;
    checked(
        device,
        &[batch, heads, length, size],
        move |out| Attention::new(&q, &k, &v).causal(causal == 1).run(out),
        exact,
    )
}

fn decode(device: &Device, sizes @ [batch, heads, _, keys, size]: [usize; 5]) -> Result<Contender> {
    let Heads { tensors: [q, k, v], exact } = make_heads(device, sizes, 1, false)?;
    let (q, mut decoder) =
        (q.select(2, 0)?, DecodeAttention::new(device, [batch, heads, size], keys)?);
    checked(
        device,
        &[batch, heads, size],
        move |out| decoder.run(out, [&q, &k, &v], Order::SERIAL),
        exact,
    )
}

/// The queries' gradient is compared with a plain loop. The tests compare the other two.
fn backward(
    device: &Device,
    [batch, heads, shared, length, size, _]: [usize; 6],
) -> Result<Contender> {
    let Heads { tensors: [q, k, v], exact } =
        make_heads(device, [batch, heads, shared, length, size], length, true)?;
    let (shape, (d_out, slopes)) = ([batch, heads, length, size], input(device, 4, q.shape())?);
    let (mut out, mut lse) = (device.zeros(shape)?, device.zeros(&shape[..3])?);
    Attention::new(&q, &k, &v).causal(true).run_with_lse(&mut out, &mut lse)?;
    let ([queries, keys, values], scale) =
        ([q.to_vec()?, k.to_vec()?, v.to_vec()?], (size as f32).sqrt().recip());
    let gradient = |row: usize| {
        let [query, slope] = [&queries, &slopes].map(|all| &all[row * size..][..size]);
        let first = row / length / (heads / shared) * length;
        let seen = || (first..=first + row % length).map(|j| j * size);
        let weights =
            softmax(&Vec::from_iter(seen().map(|j| dot(query, floats(&keys[j..])) * scale)));
        let (delta, mut sums) = (dot(slope, exact(row).into_iter()), vec![0.0; size]);
        for (j, weight) in seen().zip(weights) {
            let d_score = weight * (dot(slope, floats(&values[j..])) - delta) * scale;
            sums.iter_mut().zip(floats(&keys[j..])).for_each(|(sum, key)| *sum += d_score * key);
        }
        sums
    };
    let [mut d_k, mut d_v] = [device.zeros(k.shape())?, device.zeros(k.shape())?];
    let run = move |d_q: &mut _| {
        Attention::new(&q, &k, &v).causal(true).backward(
            [d_q, &mut d_k, &mut d_v],
            (&out, &lse),
            &d_out,
        )
    };
    checked(device, &shape, run, gradient)
}

fn rows(device: &Device, [rows, columns, is_norm]: [usize; 3]) -> Result<Contender> {
    let ((x, values), (weights, gains)) =
        (input(device, 1, &[rows, columns])?, input(device, 2, &[columns])?);
    let row = |row: usize| Vec::from_iter(floats(&values[row * columns..][..columns]));
    if is_norm == 0 {
        return checked(
            device,
            &[rows, columns],
            move |y| kernels::softmax(y, &x, Order::SERIAL),
            |i| softmax(&row(i)),
        );
    }
    let run = move |y: &mut _| kernels::rms_norm(y, &x, &weights, EPSILON, Order::SERIAL);
    checked(device, &[rows, columns], run, |i| rms_norm(&row(i), &Vec::from_iter(floats(&gains))))
}
