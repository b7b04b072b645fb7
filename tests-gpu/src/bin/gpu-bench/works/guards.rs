//! Safe loads at computed indices through tileiras, beside raw loads, which have no guard.

use std::f32::consts::LOG2_E;

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile::raw::Access;
use warptile::{Backend, Launch};
use warptile_tests_gpu::random::normal_bulk;
use warptile_tests_gpu::tuned::{is_near, widened};

use super::{Contender, Work, flops};

const SIDE: usize = 4096;
const HEADS: usize = 16;
const FEATURES: usize = 128;
/// The queries and the keys of a tile.
const BLOCK: usize = 64;

pub fn works() -> Vec<Work> {
    vec![
        Work::new("guards-gemm", flops(2 * SIDE.pow(3)), products),
        Work::new("guards-attention", flops(4 * HEADS * SIDE * SIDE * FEATURES), gradients),
    ]
}

fn load(x: &View<bf16>, shape: [usize; 2], index: [Scalar<i32>; 2], is_raw: bool) -> Tile<bf16> {
    if !is_raw {
        return x.tiles(shape).load(index);
    }
    // SAFETY: The sizes and offsets of these works keep every index in range.
    unsafe {
        x.raw().view().partition(shape).padding(Padding::Zero).load(index, Access::unordered()).0
    }
}

#[kernel]
fn gemm(c: &mut OutTile<bf16>, [a, b]: [View<bf16>; 2], offset: Scalar<i32>, is_raw: bool) {
    let ([rows, columns], [i, j]) = (c.shape(), c.index());
    let mut acc = Tile::<f32>::zeros([rows, columns]);
    for k in 0..a.tiles([rows, 64]).count(1) {
        let left = load(&a, [rows, 64], [i, k + offset], is_raw);
        acc = mma(left, load(&b, [64, columns], [k + offset, j], is_raw), acc);
    }
    c.store(acc.cast());
}

/// Causal attention's gradients of the keys and the values. The heads lie side by side, and every
/// query has the same statistics.
#[kernel]
fn backward(
    dk: &mut OutTile<bf16>,
    dv: &mut OutTile<bf16>,
    [q, k, v, dout]: [View<bf16>; 4],
    is_raw: bool,
) {
    let ([j, head], zeros) = (dk.index(), Tile::<f32>::zeros([BLOCK; 2]));
    let block = |x: &View<bf16>, at| load(x, [BLOCK, FEATURES], [at, head], is_raw);
    let (keys, values) = (block(&k, j), block(&v, j));
    let places = (j * BLOCK as i32 + Tile::iota(BLOCK)).reshape([BLOCK, 1]);
    let mut key_acc = Tile::<f32>::zeros([BLOCK, FEATURES]);
    let mut value_acc = key_acc;
    for i in j..q.tiles([BLOCK, FEATURES]).count(0) {
        let (queries, slopes) = (block(&q, i), block(&dout, i));
        let weights = (mma(keys, queries.transpose(), zeros) * (LOG2_E / 16.0) - 8.0).exp2();
        let weights = (places <= i * BLOCK as i32 + Tile::iota(BLOCK)).select(weights, 0.0);
        value_acc = mma(weights.cast(), slopes, value_acc);
        let dscores = weights * (mma(values, slopes.transpose(), zeros) - 1.0);
        key_acc = mma(dscores.cast(), queries, key_acc);
    }
    dk.store(key_acc.cast());
    dv.store(value_acc.cast());
}

fn inputs<const N: usize>(device: &Device, shape: [usize; 2]) -> Result<[Tensor<bf16>; N]> {
    let tensor = |seed| device.tensor(shape, &normal_bulk(seed as u64, shape[0] * shape[1]));
    let all = (0..N).map(tensor).collect::<warptile::Result<Vec<_>>>()?;
    Ok(all.try_into().expect("there are N"))
}

fn products(device: &Device) -> Result<Vec<Contender>> {
    let factors = inputs(device, [SIDE; 2])?;
    contenders(device, [SIDE; 2], move |c, is_raw| {
        gemm(c.partition([128, 256]).grouped(8), factors.each_ref(), 0, is_raw)
    })
}

fn gradients(device: &Device) -> Result<Vec<Contender>> {
    let (shape, tile) = ([SIDE, HEADS * FEATURES], [BLOCK, FEATURES]);
    let (matrices, dv) = (inputs(device, shape)?, device.zeros(shape)?);
    contenders(device, shape, move |dk, is_raw| {
        backward(dk.partition(tile), dv.clone().partition(tile), matrices.each_ref(), is_raw)
    })
}

/// Both forms must agree with the safe one on the native back end.
fn contenders(
    device: &Device,
    shape: [usize; 2],
    launch: impl Fn(&mut Tensor<bf16>, bool) -> Launch + Clone + 'static,
) -> Result<Vec<Contender>> {
    let mut expected = device.zeros(shape)?;
    launch(&mut expected, false).backend(Backend::Native).launch(device)?;
    let expected = widened(&expected.to_vec()?);
    let checked = [("warptile-tile", false), ("raw", true)].into_iter().map(|(who, is_raw)| {
        let (found, launch) = (device.zeros(shape)?, launch.clone());
        let mut output = found.clone();
        let make = move || launch(&mut output, is_raw).backend(Backend::Tileiras);
        let mut contender = Contender::launching(who, "", device, make);
        (contender.run)()?;
        ensure!(is_near(&widened(&found.to_vec()?), &expected, 0.01), "{who}'s results are wrong");
        Ok(contender)
    });
    checked.collect()
}
