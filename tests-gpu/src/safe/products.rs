//! Seeded random kernels whose loops multiply matrices, at the sizes that tensor cores take.
//!
//! They vary what decides a back end's way: the types, tile sizes, strides and alignment, how a
//! factor is loaded or computed, and how many trips each block makes. Every number is a small
//! integer, so that any order of summing gives the same result.

use fastrand::Rng;
use warptile::prelude::*;
use warptile::{Result, f8e4m3fn, tf32};

use super::Run;

/// How a trip makes its factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Staged)]
struct Body {
    kind: u8,
    /// Whether the accumulator is scaled, and whether the left factor is masked by its indices.
    rescales: bool,
    masks: bool,
    /// Whether the product lies in a branch.
    skips: bool,
    /// Whether the loop lies in another.
    is_nested: bool,
    bounds: u8,
}

const LOADED: u8 = 0;
const GATHERED: u8 = 1;
const LEFT_COMPUTED: u8 = 2;
const RIGHT_COMPUTED: u8 = 3;
const DOUBLE: u8 = 4;
/// The left factor is made from another product, as in attention.
const CHAINED: u8 = 5;
/// It is made from two, as in attention's backward pass.
const TWICE_CHAINED: u8 = 6;
const KINDS: [u8; 10] = [
    LOADED,
    LOADED,
    GATHERED,
    LEFT_COMPUTED,
    RIGHT_COMPUTED,
    DOUBLE,
    CHAINED,
    CHAINED,
    CHAINED,
    TWICE_CHAINED,
];

/// `numbers` are indices of rows, which also serve as data. `depths` are a tile's along K and along
/// the features of the queries and keys.
#[kernel]
fn products<T: MmaInto<A>, A: Number>(
    out: &mut OutTile<i32>,
    narrow: Option<OutTile<i16>>,
    [a, b, q, keys]: [View<T>; 4],
    numbers: &View<i32>,
    given: Scalar<i32>,
    (bodies, [bk, bd], adds): (Vec<Body>, [usize; 2], bool),
) {
    let ([_, bm, bn], [batch, i, j]) = (out.shape(), out.index());
    let load = |x: &View<T>, [rows, columns]: [usize; 2], [i, j]: [Scalar<i32>; 2]| {
        x.tiles([1, rows, columns]).load([batch, i, j]).reshape([rows, columns])
    };
    let small = |x: Tile<A>| x.cast::<i32>().clamp(-2, 2);
    let (queries, rows) = (load(&q, [bm, bd], [i, scalar(0)]), numbers.tiles([bm]).load([i]));
    let step = |acc: Tile<A>, k: Scalar<i32>, body: Body| {
        let along = k * bk as i32 + Tile::iota(bk);
        let scores = |k| {
            let keys = load(&keys, [bk, bd], [k, scalar(0)]).transpose();
            small(mma(queries, keys, Tile::<A>::zeros([bm, bk])))
        };
        let loaded = || load(&a, [bm, bk], [i, k]);
        let computed = match body.kind {
            LEFT_COMPUTED => {
                Some(((loaded().cast::<i32>() + numbers.tiles([bk]).load([k])) & 3) - 2)
            }
            CHAINED => Some(scores(k)),
            TWICE_CHAINED => Some(scores(k) - scores(k + 1)),
            _ => None,
        };
        let (mut acc, mut right) = (acc, load(&b, [bk, bn], [k, j]));
        let left = match computed {
            Some(left) => {
                if body.rescales {
                    acc *= (left.reduce_max(1) - 1).clamp(-1, 1).cast::<A>();
                }
                let seen = along <= (i * bm as i32 + Tile::iota(bm)).reshape([bm, 1]);
                if body.masks { seen.select(left, 0) } else { left }.cast::<T>()
            }
            None if body.kind == GATHERED => a.gather([batch, rows.reshape([bm, 1]), along]),
            None => loaded(),
        };
        if body.kind == RIGHT_COMPUTED {
            right = (right.cast::<i32>() & 3).cast::<T>();
        }
        if body.kind == DOUBLE {
            acc = mma(left, load(&b, [bk, bn], [k + 1, j]), acc);
        }
        mma(left, right, acc)
    };

    let (mut acc, count) = (Tile::<A>::zeros([bm, bn]), b.tiles([1, bk, bn]).count(1));
    for body in bodies {
        let [start, end] = match body.bounds {
            0 => [scalar(0), given],
            1 => [scalar(0), (i + 1).min(count)],
            2 => [i, count],
            3 => [given - 1, numbers.gather([batch]) % 4],
            _ => [scalar(0), count],
        };
        let run = |mut acc: Tile<A>| {
            for k in start..end {
                if !body.skips {
                    acc = step(acc, k, body);
                } else if (k + j) & 1 == 0 {
                    acc = step(acc, k, body);
                }
            }
            acc
        };
        if body.is_nested {
            for _ in 0..given.min(2) {
                acc = run(acc);
            }
        } else {
            acc = run(acc);
        }
    }
    let sums = acc.cast::<i32>().reshape([1, bm, bn]);
    let total = if adds { sums + out.load() } else { sums };
    out.store(total);
    if let Some(mut narrow) = narrow {
        narrow.store(sums.cast());
    }
}

/// The sides that a tile may have: along M, along N, and along K or the features, in bytes at most.
#[derive(Clone, Copy)]
struct Sides {
    m: &'static [usize],
    n: &'static [usize],
    depth: (&'static [usize], usize),
}

/// The [`Generator`](super::Generator) of these kernels.
pub fn generate(seed: u64, device: &Device, run: Run) -> Result<Vec<Vec<u64>>> {
    let (m, n) = (&[16, 64, 64, 128, 128, 128], &[16, 32, 64, 64, 128, 128]);
    with_sides(Sides { m, n, depth: (&[32, 64, 64, 128], 256) }, seed, device, run)
}

/// The same with tiles that mostly overflow the registers or the shared memory.
pub fn generate_oversize(seed: u64, device: &Device, run: Run) -> Result<Vec<Vec<u64>>> {
    let (m, n) = (&[64, 128, 256, 256, 512], &[64, 256, 256]);
    with_sides(Sides { m, n, depth: (&[32, 32, 64, 256, 512], 1024) }, seed, device, run)
}

fn with_sides(sides: Sides, seed: u64, device: &Device, run: Run) -> Result<Vec<Vec<u64>>> {
    let mut rng = Rng::with_seed(seed);
    let typed = [
        typed::<bf16, f32>,
        typed::<bf16, f32>,
        typed::<f16, f32>,
        typed::<tf32, f32>,
        typed::<f8e4m3fn, f32>,
        typed::<i8, i32>,
    ];
    typed[rng.usize(..typed.len())](&mut rng, sides, device, run)
}

/// A tensor of small numbers that may be stored transposed, and the whole one that it is a view of.
fn tensor<T: Element>(rng: &mut Rng, device: &Device, shape: [usize; 3]) -> Result<[Tensor<T>; 2]> {
    let order = if rng.u8(..4) == 0 { [0, 2, 1] } else { [0, 1, 2] };
    let [batch, rows, columns] = order.map(|axis| shape[axis]);
    let pitch = if rng.u8(..8) == 0 { columns + 1 } else { columns.next_multiple_of(16) };
    let levels: Vec<T> = (-2..=2i64)
        .map(|level| {
            T::from_raw(
                T::TYPE
                    .float_format()
                    .map_or(level as u64 & T::TYPE.mask(), |it| it.encode(level as f64)),
            )
        })
        .collect();
    let elements = Vec::from_iter((0..batch * rows * pitch).map(|_| levels[rng.usize(..5)]));
    let whole = device.tensor([batch, rows, pitch], &elements)?;
    Ok([whole.slice(2, ..columns)?.permute(order)?, whole])
}

fn typed<T: MmaInto<A>, A: Number>(
    rng: &mut Rng,
    Sides { m, n, depth: (depths, most_bytes) }: Sides,
    device: &Device,
    run: Run,
) -> Result<Vec<Vec<u64>>> {
    let pick = |rng: &mut Rng, sizes: &[usize]| sizes[rng.usize(..sizes.len())];
    let [bm, bn] = [m, n].map(|it| pick(rng, it));
    let [bk, bd] = [(); 2].map(|()| pick(rng, depths).min(most_bytes / T::TYPE.bytes()));
    let batch = pick(rng, &[1, 1, 2, 3]);
    let mut size = |tile: usize, most: usize| match rng.u8(..4) {
        0 => rng.usize(1..=tile * most),
        _ => rng.usize(1..=tile * most / 16) * 16,
    };
    let [m, n, k, d] = [size(bm, 3), size(bn, 2), size(bk, 5), size(bd, 1)];
    let body = |rng: &mut Rng| Body {
        kind: KINDS[rng.usize(..KINDS.len())],
        rescales: rng.bool(),
        masks: rng.bool(),
        skips: rng.u8(..10) == 0,
        is_nested: rng.u8(..8) == 0,
        bounds: rng.u8(..7),
    };
    let bodies = Vec::from_iter((0..1 + rng.u8(..4) / 3).map(|_| body(rng)));

    let shapes = [[batch, m, k], [batch, k, n], [batch, m, d], [batch, k, d]];
    let inputs = shapes
        .map(|shape| tensor::<T>(rng, device, shape))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let numbers = Vec::from_iter((0..m.max(k)).map(|_| rng.i32(0..m as i32 + 4)));
    let numbers = device.tensor([numbers.len()], &numbers)?;
    let [mut out, whole] = tensor::<i32>(rng, device, [batch, m, n])?;
    let [mut narrow, narrow_whole] = tensor::<i16>(rng, device, [batch, m, n])?;
    let group = rng.usize(1..=2);
    run(products::<T, A>(
        out.partition([1, bm, bn]).grouped(group),
        rng.bool().then(|| narrow.partition([1, bm, bn]).grouped(group)),
        [0, 1, 2, 3].map(|at| &inputs[at][0]),
        &numbers,
        rng.i32(0..=4),
        (bodies, [bk, bd], rng.u8(..4) == 0),
    ))?;
    Ok(vec![
        whole.to_vec()?.into_iter().map(|it| it as u64).collect(),
        narrow_whole.to_vec()?.into_iter().map(|it| it as u64).collect(),
    ])
}
