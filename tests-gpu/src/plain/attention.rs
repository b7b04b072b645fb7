//! Attention, on tensors of heads, positions and features. A tiling is the queries and the keys.

use std::f32::consts::LOG2_E;

use warptile::Result;
use warptile::prelude::*;

use super::problem::{HALF, Host, Output, dot, indices, input, shuffled};
use super::{Plain, Problem, Size, Tiling};

const FORWARD: &[Tiling] = &[[128, 64, 1], [128, 128, 1], [64, 64, 1]];
const BY_KEYS: &[Tiling] = &[[64, 64, 1], [64, 128, 1], [32, 128, 1]];
const BY_QUERIES: &[Tiling] = &[[64, 64, 1], [128, 64, 1]];
const PAGED: &[Tiling] = &[[16, 1, 1]];

pub const KERNELS: &[Plain] = &[
    Plain { name: "attention", tilings: FORWARD, problem: |d, s| forward(d, s, false, None) },
    Plain { name: "attention-causal", tilings: FORWARD, problem: |d, s| forward(d, s, true, None) },
    Plain {
        name: "attention-windowed",
        tilings: FORWARD,
        problem: |device, size| forward(device, size, true, Some(size.pick([37, 64, 1024]))),
    },
    Plain { name: "attention-dkdv", tilings: BY_KEYS, problem: |d, s| dkdv(d, s, false) },
    Plain { name: "attention-dkdv-causal", tilings: BY_KEYS, problem: |d, s| dkdv(d, s, true) },
    Plain { name: "attention-dq", tilings: BY_QUERIES, problem: dq },
    Plain { name: "paged-decode-16", tilings: PAGED, problem: |d, s| paged(d, s, 16) },
    Plain { name: "paged-decode-64", tilings: PAGED, problem: |d, s| paged(d, s, 64) },
];

/// The features of a tile, which may be more than a head has.
const FEATURES: usize = 128;

fn shape(size: Size) -> [usize; 3] {
    size.pick([[2, 139, 21], [2, 272, 32], [16, 4096, FEATURES]])
}

/// Tile `block` of the positions of one head.
fn positions(x: &View<bf16>, head: Scalar<i32>, block: Scalar<i32>, rows: usize) -> Tile<bf16> {
    x.tiles([1, rows, FEATURES]).load((head, block, 0)).reshape([rows, FEATURES])
}

/// An online softmax: each row's greatest score so far, its sum of weights, and its weighted values.
#[derive(Clone, Copy, Staged)]
struct Online {
    top: Tile<f32>,
    total: Tile<f32>,
    acc: Tile<f32>,
}

impl Online {
    fn new(rows: usize) -> Online {
        Online {
            top: Tile::full([rows, 1], -1e30),
            total: Tile::zeros([rows, 1]),
            acc: Tile::zeros([rows, FEATURES]),
        }
    }

    /// Takes in scores that are exponents of 2.
    fn add(self, scores: Tile<f32>, values: Tile<bf16>) -> Online {
        let top = self.top.max(scores.reduce_max(1));
        let (weights, decay) = ((scores - top).exp2(), (self.top - top).exp2());
        Online {
            top,
            total: self.total * decay + weights.sum(1),
            acc: mma(weights.cast(), values, self.acc * decay),
        }
    }

    fn result(self) -> Tile<bf16> {
        (self.acc / self.total).cast()
    }
}

/// With a `window`, a query sees that many keys, of which the last is its own.
#[kernel]
fn attention(
    out: &mut OutTile<bf16>,
    [q, k, v]: [View<bf16>; 3],
    scale: Scalar<f32>,
    bn: usize,
    is_causal: bool,
    window: Option<i32>,
) {
    let ([_, bm, _], [head, i, _]) = (out.shape(), out.index());
    let (queries, first) = (positions(&q, head, i, bm), i * bm as i32);
    let rows = (first + Tile::iota(bm)).reshape([bm, 1]);
    let start = match window {
        Some(window) => (first - window + 1).max(0) / bn as i32,
        None => scalar(0),
    };
    let end = if is_causal { (first + bm as i32).min(k.size(1)) } else { k.size(1) };
    let mut state = Online::new(bm);
    for j in start..end.div_ceil(bn as i32) {
        let keys = positions(&k, head, j, bn).transpose();
        let scores = mma(queries, keys, Tile::<f32>::zeros([bm, bn])) * (scale * LOG2_E);
        let columns = (j * bn as i32 + Tile::iota(bn)).reshape([1, bn]);
        let seen = match window {
            Some(window) => (columns <= rows) & (columns > rows - window),
            None if is_causal => columns <= rows,
            None => columns < k.size(1),
        };
        state = state.add(seen.select(scores, f32::NEG_INFINITY), positions(&v, head, j, bn));
    }
    out.store(state.result().reshape([1, bm, FEATURES]));
}

/// The sum of rows, each times its weight.
fn weighted(terms: impl Iterator<Item = (f32, Vec<f32>)>) -> Vec<f32> {
    terms.fold(Vec::new(), |mut sum, (weight, row)| {
        sum.resize(row.len(), 0.0);
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
        sum
    })
}

/// One query's attention to pairs of a key and a value.
fn attend(query: &[f32], scale: f32, pairs: impl Iterator<Item = [Vec<f32>; 2]>) -> Vec<f32> {
    let terms: Vec<_> =
        pairs.map(|[key, value]| ((dot(query, &key) * scale).exp(), value)).collect();
    let total: f32 = terms.iter().map(|(weight, _)| weight).sum();
    weighted(terms.into_iter().map(|(weight, value)| (weight / total, value)))
}

fn forward(device: &Device, size: Size, is_causal: bool, window: Option<usize>) -> Result<Problem> {
    let shape @ [_, length, features] = shape(size);
    let [(q, queries), (k, keys), (v, values)] =
        [input(device, 1, shape)?, input(device, 2, shape)?, input(device, 3, shape)?];
    let (out, scale) = (device.zeros(shape)?, (features as f32).sqrt().recip());
    let seen = move |i: usize| {
        (i + 1).saturating_sub(window.unwrap_or(length))..if is_causal { i + 1 } else { length }
    };
    let exact = move |row| {
        let (head, i) = (row / length, row % length);
        let pairs = seen(i).map(|j| [&keys, &values].map(|it| it.row([head, j, 0])));
        attend(&queries.row([head, i, 0]), scale, pairs)
    };
    let (outputs, window) = ([Output::rows(&out, HALF, exact) as _], window.map(|it| it as i32));
    Problem::new(outputs, move |[bm, bn, _]| {
        let tiles = out.clone().partition([1, bm, FEATURES]);
        attention(tiles, [&q, &k, &v], scale, bn, is_causal, window)
    })
}

/// The gradients of the keys and the values. For each query, `lse` is the base-2 logarithm of its
/// sum of weights, and `delta` is its output dotted with that output's gradient.
#[kernel]
fn attention_dkdv(
    dk: &mut OutTile<bf16>,
    dv: &mut OutTile<bf16>,
    [q, k, v, dout]: [View<bf16>; 4],
    [lse, delta]: [View<f32>; 2],
    scale: Scalar<f32>,
    bm: usize,
    is_causal: bool,
) {
    let ([_, bn, _], [head, j, _]) = (dk.shape(), dk.index());
    let (keys, values) = (positions(&k, head, j, bn), positions(&v, head, j, bn));
    let (lse, delta) = (lse.tiles([1, bm]), delta.tiles([1, bm]));
    let zeros = Tile::<f32>::zeros([bn, bm]);
    let mut key_acc = Tile::<f32>::zeros([bn, FEATURES]);
    let mut value_acc = key_acc;
    let start = if is_causal { j * bn as i32 / bm as i32 } else { scalar(0) };
    for i in start..lse.count(1) {
        let (queries, slopes) = (positions(&q, head, i, bm), positions(&dout, head, i, bm));
        let scores = mma(keys, queries.transpose(), zeros) * (scale * LOG2_E);
        let mut weights = (scores - lse.load([head, i])).exp2();
        if is_causal {
            let places = (j * bn as i32 + Tile::iota(bn)).reshape([bn, 1]);
            weights = (places <= i * bm as i32 + Tile::iota(bm)).select(weights, 0.0);
        }
        value_acc = mma(weights.cast(), slopes, value_acc);
        let dscores = weights * (mma(values, slopes.transpose(), zeros) - delta.load([head, i]));
        key_acc = mma(dscores.cast(), queries, key_acc);
    }
    dk.store((key_acc * scale).cast::<bf16>().reshape([1, bn, FEATURES]));
    dv.store(value_acc.cast::<bf16>().reshape([1, bn, FEATURES]));
}

/// The gradient of the queries.
#[kernel]
fn attention_dq(
    dq: &mut OutTile<bf16>,
    [q, k, v, dout]: [View<bf16>; 4],
    [lse, delta]: [View<f32>; 2],
    scale: Scalar<f32>,
    bn: usize,
) {
    let ([_, bm, _], [head, i, _]) = (dq.shape(), dq.index());
    let (queries, slopes) = (positions(&q, head, i, bm), positions(&dout, head, i, bm));
    let lse = lse.tiles([1, bm]).load([head, i]).reshape([bm, 1]);
    let delta = delta.tiles([1, bm]).load([head, i]).reshape([bm, 1]);
    let zeros = Tile::<f32>::zeros([bm, bn]);
    let mut acc = Tile::<f32>::zeros([bm, FEATURES]);
    for j in 0..k.size(1).div_ceil(bn as i32) {
        let (keys, values) = (positions(&k, head, j, bn), positions(&v, head, j, bn));
        let weights = (mma(queries, keys.transpose(), zeros) * (scale * LOG2_E) - lse).exp2();
        let dscores = weights * (mma(slopes, values.transpose(), zeros) - delta);
        acc = mma(dscores.cast(), keys, acc);
    }
    dq.store((acc * scale).cast::<bf16>().reshape([1, bm, FEATURES]));
}

/// The inputs of the backward pass. They are all random, since the kernels are defined for any.
#[derive(Clone)]
struct Backward {
    /// The queries, keys, values and the output's gradient.
    matrices: [(Tensor<bf16>, Host<3>); 4],
    /// `lse` and `delta`.
    vectors: [(Tensor<f32>, Host<2>); 2],
    scale: f32,
}

impl Backward {
    fn new(device: &Device, shape @ [heads, length, features]: [usize; 3]) -> Result<Backward> {
        let matrix = |seed| input(device, seed, shape);
        let vector = |seed| input(device, seed, [heads, length]);
        Ok(Backward {
            matrices: [matrix(1)?, matrix(2)?, matrix(3)?, matrix(4)?],
            vectors: [vector(5)?, vector(6)?],
            // Half the usual scale keeps a few weights from outweighing the rest.
            scale: 0.5 / (features as f32).sqrt(),
        })
    }

    fn tensors(&self) -> ([&Tensor<bf16>; 4], [&Tensor<f32>; 2]) {
        (self.matrices.each_ref().map(|it| &it.0), self.vectors.each_ref().map(|it| &it.0))
    }

    /// What query `i` and key `j` add to the gradients of that query, that key and its value.
    fn terms(&self, head: usize, i: usize, j: usize) -> [(f32, Vec<f32>); 3] {
        let [query, key, value, slope] =
            [(0, i), (1, j), (2, j), (3, i)].map(|(it, at)| self.matrices[it].1.row([head, at, 0]));
        let [lse, delta] = self.vectors.each_ref().map(|it| it.1.at([head, i]));
        let weight = (dot(&query, &key) * self.scale * LOG2_E - lse).exp2();
        let dscore = weight * (dot(&slope, &value) - delta) * self.scale;
        [(dscore, key), (dscore, query), (weight, slope)]
    }
}

fn dkdv(device: &Device, size: Size, is_causal: bool) -> Result<Problem> {
    let shape @ [_, length, _] = size.pick([[2, 71, 21], [1, 144, 32], shape(size)]);
    let (inputs, dk, dv) =
        (Backward::new(device, shape)?, device.zeros(shape)?, device.zeros(shape)?);
    let seeing = move |j| if is_causal { j..length } else { 0..length };
    let outputs = [(&dk, 1), (&dv, 2)].map(|(tensor, term)| {
        let inputs = inputs.clone();
        Output::rows(tensor, 2.0 * HALF, move |row| {
            let (head, j) = (row / length, row % length);
            weighted(seeing(j).map(|i| inputs.terms(head, i, j)[term].clone()))
        }) as _
    });
    Problem::new(outputs, move |[bm, bn, _]| {
        let [dk, dv] = [&dk, &dv].map(|it| it.clone().partition([1, bn, FEATURES]));
        let (matrices, vectors) = inputs.tensors();
        attention_dkdv(dk, dv, matrices, vectors, inputs.scale, bm, is_causal)
    })
}

fn dq(device: &Device, size: Size) -> Result<Problem> {
    let shape @ [_, length, _] = size.pick([[2, 71, 21], [1, 144, 32], shape(size)]);
    let (inputs, dq) = (Backward::new(device, shape)?, device.zeros(shape)?);
    let host = inputs.clone();
    let exact = move |row| {
        weighted((0..length).map(|j| host.terms(row / length, row % length, j)[0].clone()))
    };
    Problem::new([Output::rows(&dq, 2.0 * HALF, exact) as _], move |[bm, bn, _]| {
        let (matrices, vectors) = inputs.tensors();
        attention_dq(dq.clone().partition([1, bm, FEATURES]), matrices, vectors, inputs.scale, bn)
    })
}

/// One step of decoding. The queries are sequences, heads of the cache, the queries that share
/// one, and features. The cache is pages, heads, positions and features, and `table` lists each
/// sequence's pages.
#[kernel]
fn paged_decode(
    out: &mut OutTile<bf16>,
    [q, k, v]: [View<bf16>; 3],
    [table, lengths]: [View<i32>; 2],
    scale: Scalar<f32>,
    page_size: usize,
) {
    let ([_, _, rows, _], [sequence, head, _, _]) = (out.shape(), out.index());
    let queries = q.load_like(out).reshape([rows, FEATURES]);
    let length = lengths.gather([sequence]);
    let (k, v) = (k.tiles([1, 1, page_size, FEATURES]), v.tiles([1, 1, page_size, FEATURES]));
    let mut state = Online::new(rows);
    for j in 0..length.div_ceil(page_size as i32) {
        let page = table.gather([sequence, j]);
        let keys = k.load((page, head, 0, 0)).reshape([page_size, FEATURES]).transpose();
        let values = v.load((page, head, 0, 0)).reshape([page_size, FEATURES]);
        let scores = mma(queries, keys, Tile::<f32>::zeros([rows, page_size])) * (scale * LOG2_E);
        let seen = j * page_size as i32 + Tile::iota(page_size) < length;
        state = state.add(seen.select(scores, f32::NEG_INFINITY), values);
    }
    out.store(state.result().reshape([1, 1, rows, FEATURES]));
}

fn paged(device: &Device, size: Size, page_size: usize) -> Result<Problem> {
    let shape @ [sequences, heads, group, features] =
        size.pick([[3, 2, 3, 21], [3, 2, 8, FEATURES], [128, 8, 8, FEATURES]]);
    let longest: usize = size.pick([192, 192, 1024]);
    let (most, used) =
        (longest / page_size, move |sequence| longest - sequence * 67 % (longest / 2));
    let cache = [sequences * most, heads, page_size, features];
    let [(q, queries), (k, keys), (v, values)] =
        [input(device, 1, shape)?, input(device, 2, cache)?, input(device, 3, cache)?];
    let (pages, counts) = (shuffled(cache[0]), (0..sequences).map(used).collect::<Vec<_>>());
    let table = indices(device, &[sequences, most], &pages)?;
    let lengths = indices(device, &[sequences], &counts)?;
    let (out, scale) = (device.zeros(shape)?, (features as f32).sqrt().recip());
    let exact = move |row| {
        let (sequence, head) = (row / group / heads, row / group % heads);
        let pairs = (0..used(sequence)).map(|j| {
            let place = [pages[sequence * most + j / page_size], head, j % page_size, 0];
            [keys.row(place), values.row(place)]
        });
        attend(&queries.row([sequence, head, row % group, 0]), scale, pairs)
    };
    Problem::new([Output::rows(&out, HALF, exact) as _], move |[rows, _, _]| {
        let tiles = out.clone().partition([1, 1, rows, FEATURES]);
        paged_decode(tiles, [&q, &k, &v], [&table, &lengths], scale, page_size)
    })
}
