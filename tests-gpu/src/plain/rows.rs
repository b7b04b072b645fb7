//! Kernels that work along rows. A tiling is the rows and, where it is free, the columns.

use warptile::Result;
use warptile::prelude::*;

use super::problem::{HALF, Output, SINGLE, dot, indices, input};
use super::{Plain, Problem, Size};
use crate::kernels::layer_norm::layer_norm_backward;

pub const KERNELS: &[Plain] = &[
    Plain {
        name: "cross-entropy",
        tilings: &[[1, 2048, 1], [1, 4096, 1], [1, 8192, 1]],
        problem: cross_entropy_problem,
    },
    Plain { name: "layer-norm", tilings: &[[1, 1, 1], [2, 1, 1]], problem: layer_norm_problem },
    Plain {
        name: "layer-norm-backward",
        tilings: &[[4, 1, 1], [8, 1, 1], [16, 1, 1]],
        problem: layer_norm_backward_problem,
    },
    Plain {
        name: "dropout",
        tilings: &[[1, 1024, 1], [1, 2048, 1], [1, 4096, 1]],
        problem: dropout_problem,
    },
    Plain { name: "sort", tilings: &[[1, 1, 1]], problem: sort_problem },
    Plain { name: "cumsum", tilings: &[[1, 1, 1], [2, 1, 1]], problem: cumsum_problem },
];

const EPSILON: f32 = 1e-5;

/// Each row's loss, in one pass over its logits.
#[kernel]
fn cross_entropy(loss: &mut OutTile<f32>, logits: &View<bf16>, labels: &View<i32>, width: usize) {
    let [row] = loss.index();
    let tiles = logits.tiles([1, width]).padding(Padding::NegInf);
    let (mut top, mut total) = (Tile::full([1, 1], f32::NEG_INFINITY), Tile::zeros([1, 1]));
    for column in 0..tiles.count(1) {
        let x = tiles.load([row, column]) as f32;
        let greatest = top.max(x.reduce_max(1));
        total = total * (top - greatest).exp() + (x - greatest).exp().sum(1);
        top = greatest;
    }
    let chosen = logits.gather([row, labels.gather([row])]) as f32;
    loss.store((top + total.ln() - chosen).reshape([1]));
}

fn cross_entropy_problem(device: &Device, size: Size) -> Result<Problem> {
    let [rows, classes] = size.pick([[3, 5003], [3, 9008], [1024, 128_256]]);
    let (logits, host) = input(device, 1, [rows, classes])?;
    let chosen: Vec<usize> = (0..rows).map(|row| row * 7919 % classes).collect();
    let (labels, loss) = (indices(device, &[rows], &chosen)?, device.zeros([rows])?);
    let exact = move |row| {
        let total: f64 = host.row([row, 0]).into_iter().map(|x| f64::from(x.exp())).sum();
        total.ln() as f32 - host.at([row, chosen[row]])
    };
    let outputs = [Output::elements(&loss, SINGLE, exact) as _];
    Problem::new(outputs, move |[_, width, _]| {
        cross_entropy(loss.clone().partition([1]), &logits, &labels, width)
    })
}

/// A tile must be at least as wide as a row.
#[kernel]
fn layer_norm(y: &mut OutTile<bf16>, x: &View<bf16>, gamma: &View<bf16>, beta: &View<bf16>) {
    let (x, length) = (x.load_like(y) as f32, y.size(1) as f32);
    let centred = y.is_inside().select(x - x.sum(1) / length, 0.0);
    let scale = ((centred * centred).sum(1) / length + EPSILON).rsqrt();
    y.store((centred * scale * gamma.load_like(y) as f32 + beta.load_like(y) as f32).cast());
}

fn mean(row: &[f32]) -> f32 {
    row.iter().sum::<f32>() / row.len() as f32
}

/// A row with a mean of 0 and a variance of 1, and the factor that gave it that variance.
fn normalised(row: Vec<f32>) -> (Vec<f32>, f32) {
    let centre = mean(&row);
    let centred: Vec<f32> = row.iter().map(|x| x - centre).collect();
    let scale = (dot(&centred, &centred) / row.len() as f32 + EPSILON).sqrt().recip();
    (centred.iter().map(|x| x * scale).collect(), scale)
}

fn layer_norm_problem(device: &Device, size: Size) -> Result<Problem> {
    let shape @ [_, width] = size.pick([[5, 301], [5, 4000], [16_384, 4096]]);
    let ((x, host), y) = (input(device, 1, shape)?, device.zeros(shape)?);
    let [(gamma, gains), (beta, shifts)] = [input(device, 2, [width])?, input(device, 3, [width])?];
    let exact = move |row| {
        let (normal, _) = normalised(host.row([row, 0]));
        (0..width).map(|at| normal[at] * gains.at([at]) + shifts.at([at])).collect()
    };
    let outputs = [Output::rows(&y, HALF, exact) as _];
    Problem::new(outputs, move |[rows, _, _]| {
        layer_norm(y.clone().partition([rows, width.next_power_of_two()]), &x, &gamma, &beta)
    })
}

fn layer_norm_backward_problem(device: &Device, size: Size) -> Result<Problem> {
    let shape @ [rows, width] = size.pick([[19, 101], [19, 1008], [32_768, 1024]]);
    let [(x, host), (dy, slopes)] = [input::<bf16, 2>(device, 1, shape)?, input(device, 2, shape)?];
    let ((gamma, gains), dx) = (input(device, 3, [width])?, device.zeros(shape)?);
    let (dgamma, dbeta) = (device.zeros([width])?, device.zeros([width])?);
    let column_sums = |tensor, is_weighted: bool| {
        let (host, slopes) = (host.clone(), slopes.clone());
        let sums = move |_| {
            (0..rows).fold(vec![0.0; width], |sums, row| {
                let normal = is_weighted.then(|| normalised(host.row([row, 0])).0);
                let weight = |at: usize| normal.as_ref().map_or(1.0, |normal| normal[at]);
                (0..width).map(|at| sums[at] + slopes.at([row, at]) * weight(at)).collect()
            })
        };
        Output::rows(tensor, 5.0 * SINGLE, sums).accumulated()
    };
    let sums = (column_sums(&dgamma, true), column_sums(&dbeta, false));
    let exact = move |row| {
        let (normal, scale) = normalised(host.row([row, 0]));
        let weighted: Vec<f32> =
            (0..width).map(|at| slopes.at([row, at]) * gains.at([at])).collect();
        let (shift, slope) = (mean(&weighted), dot(&normal, &weighted) / width as f32);
        (0..width).map(|at| (weighted[at] - shift - normal[at] * slope) * scale).collect()
    };
    let outputs = [Output::rows(&dx, HALF, exact) as _, sums.0 as _, sums.1 as _];
    Problem::new(outputs, move |[rows, _, _]| {
        let tiles = dx.clone().partition([rows, width.next_power_of_two()]);
        let (mut dgamma, mut dbeta) = (dgamma.clone(), dbeta.clone());
        layer_norm_backward(tiles, &mut dgamma, &mut dbeta, &dy, &x, &gamma, EPSILON)
    })
}

/// The multipliers of Philox 4x32, and the steps of its two keys.
const PHILOX: [u32; 4] = [0xd251_1f53, 0xcd9e_8d57, 0x9e37_79b9, 0xbb67_ae85];

/// The first word of ten rounds of Philox 4x32.
#[device]
fn philox(counter: Tile<u32>, seed: Scalar<u32>) -> Tile<u32> {
    let zeros = Tile::<u32>::zeros(counter.dims());
    let (mut words, mut keys) = ([counter, zeros, zeros, zeros], [seed, scalar(0)]);
    for _ in unroll(0..10) {
        let first = words[0] as u64 * u64::from(PHILOX[0]);
        let second = words[2] as u64 * u64::from(PHILOX[1]);
        words = [
            (second >> 32) as u32 ^ words[1] ^ keys[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ keys[1],
            first as u32,
        ];
        keys = [keys[0] + PHILOX[2], keys[1] + PHILOX[3]];
    }
    words[0]
}

/// Zeroes each element with probability `p`, and scales the others to keep the mean.
#[kernel]
fn dropout(y: &mut OutTile<bf16>, x: &View<bf16>, p: Scalar<f32>, seed: Scalar<u32>) {
    let ([width], [block]) = (y.shape(), y.index());
    let random = philox(block as u32 * width as u32 + Tile::iota(width), seed);
    let is_kept = (random >> 8) as f32 >= p * 16_777_216.0;
    y.store(is_kept.select(x.load_like(y) as f32 * (1.0 - p).recip(), 0.0).cast());
}

fn dropout_problem(device: &Device, size: Size) -> Result<Problem> {
    let (length, p, seed) = (size.pick([2501, 5008, 1 << 26]), 0.25, 1234u32);
    let ((x, host), y) = (input(device, 1, [length])?, device.zeros([length])?);
    let exact = move |at: usize| {
        let round = |[a, b, c, d]: [u32; 4], number: u32| {
            let ((b_next, high), (d_next, other)) =
                (c.carrying_mul(PHILOX[1], 0), a.carrying_mul(PHILOX[0], 0));
            let keys =
                [seed.wrapping_add(number.wrapping_mul(PHILOX[2])), number.wrapping_mul(PHILOX[3])];
            [high ^ b ^ keys[0], b_next, other ^ d ^ keys[1], d_next]
        };
        let [random, ..] = (0..10).fold([at as u32, 0, 0, 0], round);
        if random >= 1 << 30 { host.at([at]) / (1.0 - p) } else { 0.0 }
    };
    let outputs = [Output::elements(&y, HALF, exact) as _];
    Problem::new(outputs, move |[_, width, _]| dropout(y.clone().partition([width]), &x, p, seed))
}

/// A bitonic sort of each row, which a tile must span.
#[kernel]
fn sort(y: &mut OutTile<f32>, x: &View<f32>) {
    let [_, width] = y.shape();
    let mut row = x.tiles([1, width]).padding(Padding::PosInf).load(y.index::<2>());
    for stage in unroll(1..=width.ilog2()) {
        for step in unroll((0..stage).rev()) {
            let (stride, runs) = (1usize << step, width >> (step + 1));
            let pairs = row.reshape([runs, 2, stride]);
            let left = pairs.extract([runs, 1, stride], [0, 0, 0]);
            let right = pairs.extract([runs, 1, stride], [0, 1, 0]);
            let run = Tile::<i32>::iota(runs).reshape([runs, 1, 1]);
            let rises = run & (1i32 << (stage - step - 1)) == 0;
            let (low, high) = (left.min(right), left.max(right));
            row = rises.select(low, high).cat(rises.select(high, low), 1).reshape([1, width]);
        }
    }
    y.store(row);
}

fn sort_problem(device: &Device, size: Size) -> Result<Problem> {
    let shape @ [_, width] = size.pick([[3, 27], [3, 496], [2048, 4096]]);
    let ((x, host), y) = (input(device, 1, shape)?, device.zeros(shape)?);
    let exact = move |row| {
        let mut row = host.row([row, 0]);
        row.sort_by(f32::total_cmp);
        row
    };
    Problem::new([Output::rows(&y, 0.0, exact) as _], move |_| {
        sort(y.clone().partition([1, width.next_power_of_two()]), &x)
    })
}

/// The running sums along each row, which a tile must span.
#[kernel]
fn cumsum(y: &mut OutTile<f32>, x: &View<f32>) {
    y.store(x.load_like(y).cumsum(1));
}

fn cumsum_problem(device: &Device, size: Size) -> Result<Problem> {
    let shape @ [_, width] = size.pick([[5, 301], [5, 4000], [8192, 4096]]);
    let ((x, host), y) = (input(device, 1, shape)?, device.zeros(shape)?);
    let exact = move |row| {
        let mut sums = host.row([row, 0]);
        (1..width).for_each(|at| sums[at] += sums[at - 1]);
        sums
    };
    let outputs = [Output::rows(&y, SINGLE, exact) as _];
    Problem::new(outputs, move |[rows, _, _]| {
        cumsum(y.clone().partition([rows, width.next_power_of_two()]), &x)
    })
}
