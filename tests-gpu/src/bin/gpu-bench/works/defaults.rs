//! Kernels with no hints through tileiras, beside the same with each value of the hint that matters.

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile::{Backend, Launch, Tiles};
use warptile_tests_gpu::kernels::gemm::gemm;
use warptile_tests_gpu::random::{exactly, normal_bulk};
use warptile_tests_gpu::tuned::{is_near, rows, widened};

use super::{Contender, Work, bytes, flops};

const SIDE: usize = 4096;
const ROWS: usize = 65_536;

/// Each contender, with the hint that it sets.
type Hints<H> = [(&'static str, Option<H>); 3];

const WARPS: Hints<u32> = [("warptile", None), ("8-warps", Some(8)), ("4-warps", Some(4))];
const TMA: Hints<bool> = [("warptile", None), ("tma-off", Some(false)), ("tma-on", Some(true))];

pub fn works() -> Vec<Work> {
    vec![
        Work::new("defaults-gemm-128x256", flops(2 * SIDE.pow(3)), products),
        Work::new("defaults-softmax", bytes(4 * ROWS * SIDE), softmaxes),
        Work::new("defaults-transpose", bytes(4 * ROWS * SIDE), transposes),
    ]
}

fn hinted(tiles: Tiles<bf16>, tma: Option<bool>) -> Tiles<bf16> {
    tma.into_iter().fold(tiles, |tiles, tma| tiles.tma(tma))
}

fn store(y: &mut OutTile<bf16>, tile: Tile<bf16>, tma: Option<bool>) {
    match tma {
        Some(tma) => y.tma(tma).store(tile),
        None => y.store(tile),
    }
}

#[kernel]
fn softmax(y: &mut OutTile<bf16>, x: &View<bf16>, tma: Option<bool>) {
    let x = hinted(x.tiles(y.dims()), tma).load(y.index::<2>()) as f32;
    let weights = ((x - x.reduce_max(1)) * std::f32::consts::LOG2_E).exp2();
    store(y, (weights * weights.sum(1).recip()).cast(), tma);
}

#[kernel]
fn transpose(y: &mut OutTile<bf16>, x: &View<bf16>, tma: Option<bool>) {
    let [i, j] = y.index();
    store(y, hinted(x.tiles(y.dims()), tma).load([j, i]).transpose(), tma);
}

fn products(device: &Device) -> Result<Vec<Contender>> {
    let [left, right] = [3, 4].map(|seed| normal_bulk::<bf16>(seed, SIDE * SIDE));
    let (a, b) = (device.tensor([SIDE; 2], &left)?, device.tensor([SIDE; 2], &right)?);
    let launch = move |c: &mut Tensor<bf16>, warps: Option<u32>| {
        let launch = gemm(c.partition([128, 256]).grouped(8), &a, &b, 64, |sums| sums);
        warps.into_iter().fold(launch, Launch::worker_warps)
    };
    contenders(device, [SIDE; 2], WARPS, launch, |found| {
        (0..SIDE * SIDE).step_by(10_007).all(|at| {
            let term =
                |k| exactly(left[at / SIDE * SIDE + k]) * exactly(right[k * SIDE + at % SIDE]);
            let exact: f64 = (0..SIDE).map(term).sum();
            (exactly(found[at]) - exact).abs() < exact.abs() / 128.0 + 0.02
        })
    })
}

fn softmaxes(device: &Device) -> Result<Vec<Contender>> {
    let values = normal_bulk::<bf16>(1, ROWS * SIDE);
    let x = device.tensor([ROWS, SIDE], &values)?;
    let launch = move |y: &mut Tensor<bf16>, tma| softmax(y.partition([1, SIDE]), &x, tma);
    contenders(device, [ROWS, SIDE], TMA, launch, |found| {
        let mut probes = found.chunks(SIDE).zip(values.chunks(SIDE)).step_by(257);
        probes.all(|(found, row)| is_near(&widened(found), &rows::softmax(&widened(row)), 0.01))
    })
}

fn transposes(device: &Device) -> Result<Vec<Contender>> {
    let values = normal_bulk::<bf16>(1, ROWS * SIDE);
    let x = device.tensor([ROWS, SIDE], &values)?;
    let launch = move |y: &mut Tensor<bf16>, tma| transpose(y.partition([64, 64]), &x, tma);
    contenders(device, [SIDE, ROWS], TMA, launch, |found| {
        (0..found.len()).step_by(1009).all(|at| found[at] == values[at % ROWS * SIDE + at / ROWS])
    })
}

fn contenders<H: Copy + 'static>(
    device: &Device,
    shape: [usize; 2],
    hints: Hints<H>,
    launch: impl Fn(&mut Tensor<bf16>, Option<H>) -> Launch + Clone + 'static,
    is_right: impl Fn(&[bf16]) -> bool,
) -> Result<Vec<Contender>> {
    let checked = hints.into_iter().map(|(who, hint)| {
        let (y, launch) = (device.zeros(shape)?, launch.clone());
        let mut output = y.clone();
        let mut contender = Contender::launching(who, "", device, move || {
            launch(&mut output, hint).backend(Backend::Tileiras)
        });
        (contender.run)()?;
        ensure!(is_right(&y.to_vec()?), "{who}'s results are wrong");
        Ok(contender)
    });
    checked.collect()
}
