//! The thread-level examples, beside the same algorithms in CUDA C++.

use std::process::Command;

use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use warptile::driver::{Arg, Function, LaunchConfig, Module};
use warptile::prelude::*;
use warptile_tests_gpu::kernels::reduce::reduce;
use warptile_tests_gpu::kernels::transpose::{SIDE, transpose};
use warptile_tests_gpu::random::normal;

use super::{Contender, Work, bytes};

const OURS: &str = "warptile-thread";
const LENGTH: usize = 1 << 28;
const ROWS: usize = 1 << 14;

pub fn works() -> Vec<Work> {
    vec![
        Work::new("reduce-f32", bytes(4 * LENGTH), prepare_reduce),
        Work::new("transpose-f32", bytes(8 * ROWS * ROWS), prepare_transpose),
    ]
}

fn by_nvcc(device: &Device, name: &str) -> Result<Function> {
    let folder = tempfile::tempdir().into_diagnostic()?;
    let source = include_str!("../../../../peers/threads.cu");
    std::fs::write(folder.path().join("threads.cu"), source).into_diagnostic()?;
    let (stream, arch) = device.stream().zip(device.arch()).expect("it is a GPU");
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["threads.cu", "-O3", "-cubin", &format!("-arch={arch}")]).current_dir(&folder);
    let status = nvcc.status().into_diagnostic().wrap_err("this work needs nvcc on PATH")?;
    ensure!(status.success(), "nvcc failed: {status}");
    let cubin = std::fs::read(folder.path().join("threads.cubin")).into_diagnostic()?;
    // SAFETY: nvcc has just written the whole image.
    Ok(unsafe { Module::load(stream.context(), &cubin) }?.function(name)?)
}

/// # Safety
/// The kernel takes an output, an input and `sizes`, and under `config` keeps within the tensors.
unsafe fn peer(
    function: Function,
    config: LaunchConfig,
    tensors: [&Tensor<f32>; 2],
    sizes: Vec<usize>,
) -> Contender {
    let [output, input] = tensors.map(|tensor| tensor.buffer().expect("it is on a GPU").0.clone());
    Contender::new("nvcc", "", move || {
        let sizes = sizes.iter().map(|size| Arg::from(*size as i32));
        let args: Vec<Arg> =
            [Arg::write(&output), Arg::read(&input)].into_iter().chain(sizes).collect();
        // SAFETY: The caller vouches for the kernel.
        Ok(unsafe { output.stream().launch(&function, &config, &args) }
            .map_err(warptile::Error::from)?)
    })
}

fn prepare_reduce(device: &Device) -> Result<Vec<Contender>> {
    let part = normal::<f32>(1, 1 << 22);
    let exact = part.iter().map(|value| f64::from(*value)).sum::<f64>() * (LENGTH >> 22) as f64;
    let (x, mut total) = (device.tensor([LENGTH], &part.repeat(LENGTH >> 22))?, device.zeros([1])?);
    let grid = [device.stream().expect("it is a GPU").context().device().multiprocessors * 4, 1, 1];
    // SAFETY: Both kernels keep within `LENGTH` elements of one new tensor, and one of the other.
    let mut contenders = unsafe {
        let theirs = peer(
            by_nvcc(device, "reduce")?,
            LaunchConfig::new(grid, [512, 1, 1]),
            [&total, &x],
            vec![LENGTH],
        );
        let mut total = total.clone();
        vec![
            Contender::launching(OURS, "", device, move || reduce(&mut total, &x).grid(grid)),
            theirs,
        ]
    };
    for Contender { who, run, .. } in &mut contenders {
        total.copy_from(&[0.0])?;
        run()?;
        let found = f64::from(total.to_vec()?[0]);
        ensure!((found - exact).abs() < 5.0, "{who} gives {found}, and the sum is {exact}");
    }
    Ok(contenders)
}

fn prepare_transpose(device: &Device) -> Result<Vec<Contender>> {
    // A prime period, so that no two neighbours are alike along either axis.
    const PERIOD: usize = 65_521;
    let period = normal::<f32>(2, PERIOD);
    let values = period.repeat((ROWS * ROWS).div_ceil(PERIOD));
    let (x, y) = (device.tensor([ROWS; 2], &values[..ROWS * ROWS])?, device.zeros([ROWS; 2])?);
    let grid = [ROWS as u32 / SIDE as u32, ROWS as u32 / SIDE as u32, 1];
    // SAFETY: Both tensors are new and square, and the grid covers them.
    let mut contenders = unsafe {
        let theirs = peer(
            by_nvcc(device, "transpose")?,
            LaunchConfig::new(grid, [32, 8, 1]),
            [&y, &x],
            vec![ROWS; 2],
        );
        let mut y = y.clone();
        vec![
            Contender::launching(OURS, "", device, move || transpose::<f32>(&mut y, &x).grid(grid)),
            theirs,
        ]
    };
    for Contender { who, run, .. } in &mut contenders {
        y.buffer().expect("it is on a GPU").0.fill(0xff)?;
        run()?;
        let is_right =
            |(at, found): (usize, f32)| found == period[(at % ROWS * ROWS + at / ROWS) % PERIOD];
        ensure!(y.to_vec()?.into_iter().enumerate().all(is_right), "{who}'s transpose is wrong");
    }
    Ok(contenders)
}
