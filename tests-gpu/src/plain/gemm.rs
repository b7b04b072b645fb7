//! Matrix products. A tiling is the rows, the columns and the step along K.

use warptile::prelude::*;
use warptile::{Result, f8e4m3fn, raw, tf32};

use super::problem::{HALF, Host, Output, SINGLE, indices, input, shuffled};
use super::{Plain, Problem, Size, Tiling};

const TILES: &[Tiling] = &[[128, 128, 64], [128, 256, 64], [64, 128, 64]];
const BYTE_TILES: &[Tiling] = &[[128, 128, 128], [128, 256, 128], [64, 128, 128]];

pub const KERNELS: &[Plain] = &[
    Plain { name: "linear-silu", tilings: TILES, problem: linear_problem },
    Plain { name: "gemm-batched", tilings: TILES, problem: batched_problem },
    Plain { name: "gemm-split-k", tilings: TILES, problem: split_problem },
    Plain { name: "gemm-grouped", tilings: TILES, problem: grouped_problem },
    Plain { name: "gemm-gathered", tilings: TILES, problem: gathered_problem },
    Plain { name: "gemm-offset", tilings: TILES, problem: offset_problem },
    Plain { name: "gemm-odd", tilings: &[[128, 128, 32], [128, 128, 64]], problem: odd_problem },
    Plain { name: "gemm-int4", tilings: &[[128, 128, 64], [256, 128, 64]], problem: int4_problem },
    Plain {
        name: "gemm-int4-decode",
        tilings: &[[16, 64, 128], [16, 128, 128], [16, 128, 64]],
        problem: int4_decode_problem,
    },
    Plain {
        name: "gemm-tf32",
        tilings: &[[128, 128, 32], [128, 256, 32]],
        problem: typed_problem::<tf32, f32, f32>,
    },
    Plain { name: "gemm-fp8", tilings: BYTE_TILES, problem: typed_problem::<f8e4m3fn, f32, bf16> },
    Plain { name: "gemm-int8", tilings: BYTE_TILES, problem: typed_problem::<i8, i32, i32> },
];

/// M, N and K at each size, given the large one.
fn sizes(size: Size, large: [usize; 3]) -> [usize; 3] {
    size.pick([[133, 71, 139], [136, 80, 336], large])
}

/// One element of a product.
fn product(a: &Host<2>, row: usize, b: impl Fn(usize) -> f32) -> f32 {
    let terms = a.row([row, 0]).into_iter().enumerate().map(|(p, a)| f64::from(a * b(p)));
    terms.sum::<f64>() as f32
}

#[kernel]
fn gemm<T: MmaInto<A>, A: Number, U: Element>(
    c: &mut OutTile<U>,
    a: &View<T>,
    b: &View<T>,
    bk: usize,
) {
    let [bm, bn] = c.shape();
    let [i, j] = c.index();
    let (a, b) = (a.tiles([bm, bk]), b.tiles([bk, bn]));
    let mut acc = Tile::<A>::zeros([bm, bn]);
    for k in 0..a.count(1) {
        acc = mma(a.load([i, k]), b.load([k, j]), acc);
    }
    c.store(acc.cast());
}

/// The right matrix is stored as N x K, as weights are.
fn typed_problem<T: MmaInto<A>, A: Number, U: Element>(
    device: &Device,
    size: Size,
) -> Result<Problem> {
    let [m, n, k] = sizes(size, [4096; 3]);
    let ((a, left), (b, right)) = (input::<T, 2>(device, 1, [m, k])?, input(device, 2, [n, k])?);
    let (b, c) = (b.transpose()?, device.zeros::<U>([m, n])?);
    let tolerance = match (U::TYPE.is_float(), U::TYPE.bits()) {
        (false, _) => 0.0,
        (true, 16) => HALF,
        (true, _) => SINGLE,
    };
    let exact = move |at| product(&left, at / n, |p| right.at([at % n, p]));
    Problem::new([Output::elements(&c, tolerance, exact) as _], move |tiling| {
        let [bm, bn, bk] = tiling;
        gemm::<T, A, U>(c.clone().partition([bm, bn]).grouped(8), &a, &b, bk)
    })
}

fn odd_problem(device: &Device, size: Size) -> Result<Problem> {
    let [m, n, k] = size.pick([[133, 71, 139], [7, 131, 33], [3001, 3003, 2999]]);
    let ((a, left), (b, right)) = (input(device, 1, [m, k])?, input(device, 2, [k, n])?);
    let c = device.zeros([m, n])?;
    let exact = move |at| product(&left, at / n, |p| right.at([p, at % n]));
    Problem::new([Output::elements(&c, HALF, exact) as _], move |[bm, bn, bk]| {
        gemm::<bf16, f32, bf16>(c.clone().partition([bm, bn]).grouped(8), &a, &b, bk)
    })
}

/// `y = silu(x * weights^T + bias)`.
#[kernel]
fn linear_silu(
    y: &mut OutTile<bf16>,
    x: &View<bf16>,
    weights: &View<bf16>,
    bias: &View<f32>,
    bk: usize,
) {
    let [bm, bn] = y.shape();
    let [i, j] = y.index();
    let (x, weights) = (x.tiles([bm, bk]), weights.tiles([bn, bk]));
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..x.count(1) {
        acc = mma(x.load([i, k]), weights.load([j, k]).transpose(), acc);
    }
    let z = acc + bias.tiles([bn]).load([j]);
    y.store((z / (1.0 + (-z).exp())).cast());
}

fn linear_problem(device: &Device, size: Size) -> Result<Problem> {
    let [m, n, k] = sizes(size, [8192, 4096, 2048]);
    let ((x, left), (weights, right)) = (input(device, 1, [m, k])?, input(device, 2, [n, k])?);
    let ((bias, shifts), y) = (input(device, 3, [n])?, device.zeros([m, n])?);
    let exact = move |at| {
        let z = product(&left, at / n, |p| right.at([at % n, p])) + shifts.at([at % n]);
        z / (1.0 + (-z).exp())
    };
    Problem::new([Output::elements(&y, HALF, exact) as _], move |[bm, bn, bk]| {
        linear_silu(y.clone().partition([bm, bn]).grouped(8), &x, &weights, &bias, bk)
    })
}

#[kernel]
fn gemm_batched(c: &mut OutTile<bf16>, a: &View<bf16>, b: &View<bf16>, bk: usize) {
    let [_, bm, bn] = c.shape();
    let [batch, i, j] = c.index();
    let (a, b) = (a.tiles([1, bm, bk]), b.tiles([1, bk, bn]));
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..a.count(2) {
        let (left, right) = (a.load([batch, i, k]), b.load([batch, k, j]));
        acc = mma(left.reshape([bm, bk]), right.reshape([bk, bn]), acc);
    }
    c.store(acc.cast::<bf16>().reshape([1, bm, bn]));
}

fn batched_problem(device: &Device, size: Size) -> Result<Problem> {
    let (batch, [m, n, k]) = (size.pick([2, 2, 64]), sizes(size, [1024, 1024, 512]));
    let ((a, left), (b, right)) =
        (input(device, 1, [batch, m, k])?, input(device, 2, [batch, k, n])?);
    let c = device.zeros([batch, m, n])?;
    let exact = move |at| {
        let (batch, i, j) = (at / n / m, at / n % m, at % n);
        (0..k).map(|p| left.at([batch, i, p]) * right.at([batch, p, j])).sum()
    };
    let outputs = [Output::elements(&c, HALF, exact) as _];
    Problem::new(outputs, move |[bm, bn, bk]| {
        gemm_batched(c.clone().partition([1, bm, bn]), &a, &b, bk)
    })
}

/// Adds a block's tile, at `[i, j]` in tiles, to `c`.
#[device]
fn add_tile(c: &mut Accumulator<f32>, [i, j]: [Scalar<i32>; 2], tile: Tile<f32>) {
    let [bm, bn] = tile.shape();
    let rows = (i * bm as i32 + Tile::iota(bm)).reshape([bm, 1]);
    c.add([rows, j * bn as i32 + Tile::iota(bn)], tile);
}

/// Block `z` of the grid takes `steps` tiles of K.
#[kernel]
fn gemm_split_k(
    c: &mut Accumulator<f32>,
    a: &View<bf16>,
    b: &View<bf16>,
    steps: Scalar<i32>,
    [bm, bn, bk]: [usize; 3],
) {
    let [i, j, part] = raw::block_id();
    let (a, b) = (a.tiles([bm, bk]), b.tiles([bk, bn]));
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in part * steps..((part + 1) * steps).min(a.count(1)) {
        acc = mma(a.load([i, k]), b.load([k, j]), acc);
    }
    add_tile(c, [i, j], acc);
}

/// The grid, and each block's steps, for K split into `parts`.
fn split([m, n, k]: [usize; 3], [bm, bn, bk]: Tiling, parts: usize) -> ([u32; 3], i32) {
    let grid = [m.div_ceil(bm), n.div_ceil(bn), parts].map(|blocks| blocks as u32);
    (grid, k.div_ceil(bk).div_ceil(parts) as i32)
}

fn split_problem(device: &Device, size: Size) -> Result<Problem> {
    let ([m, n, k], parts) = (sizes(size, [512, 512, 65_536]), size.pick([4, 2, 16]));
    let ((a, left), (b, right)) = (input(device, 1, [m, k])?, input(device, 2, [k, n])?);
    let c = device.zeros([m, n])?;
    let exact = move |at| product(&left, at / n, |p| right.at([p, at % n]));
    let outputs = [Output::elements(&c, SINGLE, exact).accumulated() as _];
    Problem::new(outputs, move |tiling| {
        let (grid, steps) = split([m, n, k], tiling, parts);
        gemm_split_k(&mut c.clone(), &a, &b, steps, tiling).grid(grid)
    })
}

/// The rows that share an expert.
const GROUP_ROWS: usize = 128;

/// Multiplies each group of rows by the weights of the expert that `experts` names for it.
#[kernel]
fn gemm_grouped(
    y: &mut OutTile<bf16>,
    x: &View<bf16>,
    weights: &View<bf16>,
    experts: &View<i32>,
    bk: usize,
) {
    let [bm, bn] = y.shape();
    let [i, j] = y.index();
    let expert = experts.gather([i / (GROUP_ROWS / bm) as i32]);
    let (x, weights) = (x.tiles([bm, bk]), weights.tiles([1, bk, bn]));
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..x.count(1) {
        acc = mma(x.load([i, k]), weights.load([expert, k, j]).reshape([bk, bn]), acc);
    }
    y.store(acc.cast());
}

fn grouped_problem(device: &Device, size: Size) -> Result<Problem> {
    let (kinds, [m, n, k]) = (size.pick([3, 3, 8]), sizes(size, [16_384, 2048, 2048]));
    let groups = m.div_ceil(GROUP_ROWS);
    let chosen: Vec<usize> = (0..groups).map(|group| kinds - 1 - group * kinds / groups).collect();
    let ((x, left), (weights, right)) =
        (input(device, 1, [m, k])?, input(device, 2, [kinds, k, n])?);
    let (experts, y) = (indices(device, &[groups], &chosen)?, device.zeros([m, n])?);
    let exact =
        move |at| product(&left, at / n, |p| right.at([chosen[at / n / GROUP_ROWS], p, at % n]));
    Problem::new([Output::elements(&y, HALF, exact) as _], move |[bm, bn, bk]| {
        gemm_grouped(y.clone().partition([bm, bn]).grouped(8), &x, &weights, &experts, bk)
    })
}

/// `y[r] = x[rows[r]] * weights`.
#[kernel]
fn gemm_gathered(
    y: &mut OutTile<bf16>,
    x: &View<bf16>,
    weights: &View<bf16>,
    rows: &View<i32>,
    bk: usize,
) {
    let [bm, bn] = y.shape();
    let [i, j] = y.index();
    let rows = rows.tiles([bm]).load([i]).reshape([bm, 1]);
    let weights = weights.tiles([bk, bn]);
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..weights.count(0) {
        acc = mma(x.gather([rows, k * bk as i32 + Tile::iota(bk)]), weights.load([k, j]), acc);
    }
    y.store(acc.cast());
}

fn gathered_problem(device: &Device, size: Size) -> Result<Problem> {
    let [m, n, k] = sizes(size, [8192, 2048, 4096]);
    let ((x, left), (weights, right)) = (input(device, 1, [m, k])?, input(device, 2, [k, n])?);
    let order = shuffled(m);
    let (rows, y) = (indices(device, &[m], &order)?, device.zeros([m, n])?);
    let exact = move |at: usize| product(&left, order[at / n], |p| right.at([p, at % n]));
    Problem::new([Output::elements(&y, HALF, exact) as _], move |[bm, bn, bk]| {
        gemm_gathered(y.clone().partition([bm, bn]).grouped(8), &x, &weights, &rows, bk)
    })
}

/// The product over `steps` tiles of K, from tile `first` on.
#[kernel]
fn gemm_offset(
    c: &mut OutTile<bf16>,
    a: &View<bf16>,
    b: &View<bf16>,
    first: Scalar<i32>,
    steps: Scalar<i32>,
    bk: usize,
) {
    let [bm, bn] = c.shape();
    let [i, j] = c.index();
    let (a, b) = (a.tiles([bm, bk]), b.tiles([bk, bn]));
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..steps {
        acc = mma(a.load([i, first + k]), b.load([first + k, j]), acc);
    }
    c.store(acc.cast());
}

fn offset_problem(device: &Device, size: Size) -> Result<Problem> {
    // At the small sizes, the last steps lie wholly outside.
    let ([m, n, k], start, length) =
        (sizes(size, [4096, 4096, 4224]), 128, size.pick([128, 320, 4096]));
    let ((a, left), (b, right)) = (input(device, 1, [m, k])?, input(device, 2, [k, n])?);
    let c = device.zeros([m, n])?;
    let exact = move |at| (start..k).map(|p| left.at([at / n, p]) * right.at([p, at % n])).sum();
    let outputs = [Output::elements(&c, HALF, exact) as _];
    Problem::new(outputs, move |[bm, bn, bk]| {
        let [first, steps] = [start, length].map(|it| (it / bk) as i32);
        gemm_offset(c.clone().partition([bm, bn]).grouped(8), &a, &b, first, steps, bk)
    })
}

/// The rows of 4-bit weights that share a scale.
const SCALE_ROWS: usize = 128;

/// Tile `[k, j]` of weights that are packed eight to a word along K, with 8 standing for zero.
#[device]
fn dequantise(
    packed: &View<i32>,
    scales: &View<bf16>,
    [k, j]: [Scalar<i32>; 2],
    [bk, bn]: [usize; 2],
) -> Tile<bf16> {
    let words = packed.tiles([bk / 8, bn]).load([k, j]).reshape([bk / 8, 1, bn]);
    let shifts = (Tile::<i32>::iota(8) * 4).reshape([1, 8, 1]);
    let levels = (((words >> shifts) & 15) - 8).reshape([bk, bn]);
    levels.cast::<bf16>() * scales.tiles([1, bn]).load([k / (SCALE_ROWS / bk) as i32, j])
}

#[kernel]
fn gemm_int4(
    y: &mut OutTile<bf16>,
    x: &View<bf16>,
    packed: &View<i32>,
    scales: &View<bf16>,
    bk: usize,
) {
    let [bm, bn] = y.shape();
    let [i, j] = y.index();
    let x = x.tiles([bm, bk]);
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..x.count(1) {
        acc = mma(x.load([i, k]), dequantise(packed, scales, [k, j], [bk, bn]), acc);
    }
    y.store(acc.cast());
}

/// The same for a few rows, split along K.
#[kernel]
fn gemm_int4_decode(
    y: &mut Accumulator<f32>,
    x: &View<bf16>,
    packed: &View<i32>,
    scales: &View<bf16>,
    steps: Scalar<i32>,
    [bm, bn, bk]: [usize; 3],
) {
    let [i, j, part] = raw::block_id();
    let x = x.tiles([bm, bk]);
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in part * steps..((part + 1) * steps).min(x.count(1)) {
        acc = mma(x.load([i, k]), dequantise(packed, scales, [k, j], [bk, bn]), acc);
    }
    add_tile(y, [i, j], acc);
}

/// The inputs of a product with 4-bit weights, and each element of its result.
struct Quantised {
    x: Tensor<bf16>,
    packed: Tensor<i32>,
    scales: Tensor<bf16>,
    exact: Box<dyn Fn(usize) -> f32>,
}

fn quantised(device: &Device, [m, n, k]: [usize; 3]) -> Result<Quantised> {
    let ((x, left), mut rng) = (input(device, 1, [m, k])?, fastrand::Rng::with_seed(2));
    let (scales, factors) = input(device, 3, [k.div_ceil(SCALE_ROWS), n])?;
    let words: Vec<i32> = (0..k.div_ceil(8) * n).map(|_| rng.i32(..)).collect();
    let packed = device.tensor([k.div_ceil(8), n], &words)?;
    let exact = move |at| {
        product(&left, at / n, |p| {
            let level = (words[p / 8 * n + at % n] >> (p % 8 * 4) & 15) - 8;
            level as f32 * factors.at([p / SCALE_ROWS, at % n])
        })
    };
    Ok(Quantised { x, packed, scales, exact: Box::new(exact) })
}

fn int4_problem(device: &Device, size: Size) -> Result<Problem> {
    let [m, n, k] = sizes(size, [4096; 3]);
    let (Quantised { x, packed, scales, exact }, y) =
        (quantised(device, [m, n, k])?, device.zeros([m, n])?);
    Problem::new([Output::elements(&y, HALF, exact) as _], move |[bm, bn, bk]| {
        gemm_int4(y.clone().partition([bm, bn]).grouped(8), &x, &packed, &scales, bk)
    })
}

fn int4_decode_problem(device: &Device, size: Size) -> Result<Problem> {
    let [m, n, k] = size.pick([[5, 71, 395], [16, 144, 656], [16, 14_336, 8192]]);
    let (Quantised { x, packed, scales, exact }, y) =
        (quantised(device, [m, n, k])?, device.zeros([m, n])?);
    let outputs = [Output::elements(&y, HALF, exact).accumulated() as _];
    Problem::new(outputs, move |tiling| {
        let (grid, steps) = split([m, n, k], tiling, size.pick([3, 2, 8]));
        gemm_int4_decode(&mut y.clone(), &x, &packed, &scales, steps, tiling).grid(grid)
    })
}
