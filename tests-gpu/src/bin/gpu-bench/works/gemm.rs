//! Matrix products.

use miette::{Result, ensure};
use warptile::f8e4m3fn;
use warptile::prelude::*;
use warptile_kernels::{Gemm, GemmElement};
use warptile_tests_gpu::random::{exactly, normal_bulk};

use super::{Contender, Work, flops, versions};

/// N and K of the projections of Llama-3-8B.
const PROJECTIONS: [[usize; 2]; 4] = [[6144, 4096], [4096, 4096], [28672, 4096], [4096, 14336]];

pub fn works() -> Vec<Work> {
    let mut works = vec![
        work::<bf16>("gemm-bf16-4096", [4096; 3], false),
        work::<bf16>("gemm-bf16-8192", [8192; 3], false),
        work::<f8e4m3fn>("gemm-fp8-8192", [8192; 3], true),
        Work::new("gemm-fp8-8192-fast", flops(2 * 8192usize.pow(3)), |device| {
            prepare::<f8e4m3fn>(device, [8192; 3], true, true)
        }),
    ];
    for (m, [n, k]) in [512, 4096].into_iter().flat_map(|m| PROJECTIONS.map(|shape| (m, shape))) {
        works.push(Work {
            family: Some("gemm-llm"),
            ..work::<bf16>(&format!("gemm-llm-{m}x{n}x{k}"), [m, n, k], true)
        });
    }
    works
}

/// The README's GEMM.
#[kernel]
fn plain_gemm<T: MmaInto<f32>>(c: &mut OutTile<bf16>, a: &View<T>, b: &View<T>) {
    let ([bm, bn], [i, j]) = (c.shape(), c.index());
    let (a, b) = (a.tiles([bm, 64]), b.tiles([64, bn]));
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for k in 0..a.count(1) {
        acc = mma(a.load([i, k]), b.load([k, j]), acc);
    }
    c.store(acc.cast());
}

/// With `as_weights`, the right matrix is stored as N x K, and only the best version is timed.
fn work<T: GemmElement + MmaInto<f32>>(
    name: &str,
    [m, n, k]: [usize; 3],
    as_weights: bool,
) -> Work {
    Work::new(name, flops(2 * m * n * k), move |device| {
        prepare::<T>(device, [m, n, k], as_weights, false)
    })
}

fn prepare<T: GemmElement + MmaInto<f32>>(
    device: &Device,
    [m, n, k]: [usize; 3],
    as_weights: bool,
    accumulates_fast: bool,
) -> Result<Vec<Contender>> {
    let (left, right) = (normal_bulk::<T>(3, m * k), normal_bulk::<T>(4, k * n));
    let a = device.tensor([m, k], &left)?;
    let b = if as_weights {
        device.tensor([n, k], &right)?.transpose()?
    } else {
        device.tensor([k, n], &right)?
    };
    // One element from each 128 x 256 block.
    let (mut rng, [down, across]) = (fastrand::Rng::with_seed(5), b.strides().try_into().unwrap());
    let corners = (0..m).step_by(128).flat_map(|i| (0..n).step_by(256).map(move |j| (i, j)));
    let probes = corners.map(|(i, j)| {
        let (i, j) = (i + rng.usize(..128), j + rng.usize(..256));
        (
            i * n + j,
            (0..k).map(|p| exactly(left[i * k + p]) * exactly(right[p * down + j * across])).sum(),
        )
    });
    let probes: Vec<(usize, f64)> = probes.collect();
    // The tensor cores sum FP8 products with fewer bits.
    let slack = if accumulates_fast {
        2.0
    } else if T::TYPE.bits() == 8 {
        0.1
    } else {
        0.02
    };

    let mut contenders = Vec::new();
    for (who, device) in versions(device).into_iter().take(if as_weights { 1 } else { usize::MAX })
    {
        let c = device.zeros::<bf16>([m, n])?;
        let (a, b, mut output) = (a.clone(), b.clone(), c.clone());
        let mut contender = Contender::new(who, "", move || {
            if who == "warptile-native" {
                let tiles = output.partition([128, 256]).grouped(8);
                return Ok(plain_gemm(tiles, &a, &b).launch(&device)?);
            }
            let gemm = Gemm::new(&a, &b);
            let gemm = if accumulates_fast { gemm.fast_accumulation() } else { gemm };
            if who == "warptile" { gemm } else { gemm.portable() }.run(&mut output)
        });
        c.buffer().expect("it is on a GPU").0.fill(0xff)?;
        (contender.run)()?;
        let found = c.to_vec()?;
        let is_close = |(at, exact): &(usize, f64)| {
            (exactly(found[*at]) - exact).abs() < exact.abs() / 128.0 + slack
        };
        ensure!(
            found.iter().all(|value| value.is_finite()) && probes.iter().all(is_close),
            "{who}'s product is wrong"
        );
        contenders.push(contender);
    }
    Ok(contenders)
}
