//! A GEMM, from Rust to a checked result, with the time of each stage.

use std::time::Instant;

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile::target::Arch;
use warptile::toolchain::Options;
use warptile_examples::kernels::gemm as kernel;

const M: usize = 384;
const N: usize = 328;
const K: usize = 256;

fn stage<T, E>(name: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    let start = Instant::now();
    let result = work()?;
    println!("  {name:<34}{:>10.3} ms", start.elapsed().as_secs_f64() * 1e3);
    Ok(result)
}

pub fn run() -> Result<()> {
    let device = Device::best()?;
    let arch = device.arch().unwrap_or(Arch::SM_90);
    let assembler = crate::shell::assembler(arch)?;
    let target = assembler.target(arch)?;
    println!("A {M} x {N} x {K} bf16 GEMM");
    println!("  assembler: tileiras {} at {}", assembler.version(), assembler.path().display());
    println!("  device:    {device}\n");

    // Small whole numbers, whose sums are exact in any order.
    let entries = |count: usize, seed: usize| -> Vec<f32> {
        (0..count).map(|at| ((at * at + seed) % 17) as f32 - 8.0).collect()
    };
    let narrow = |values: &[f32]| values.iter().copied().map(bf16::from_f32).collect::<Vec<_>>();
    let (left, right) = (entries(M * K, 1), entries(K * N, 2));
    let (a, b) = (device.tensor([M, K], &narrow(&left))?, device.tensor([K, N], &narrow(&right))?);
    let mut c = device.zeros::<f32>([M, N])?;
    let mut gemm = || kernel::gemm(c.partition([128, 128]).grouped(8), &a, &b, 64, |acc| acc);

    let module = stage("Rust to Tile IR", || gemm().trace_for(arch))?;
    stage(&format!("check against {arch}"), || module.check(target))?;
    let bytecode = stage(&format!("encode as bytecode {}", target.bytecode()), || {
        warptile::bytecode::encode(&module, target.bytecode())
    })?;
    let cubin =
        stage("assemble to a cubin", || assembler.assemble(&bytecode, arch, &Options::default()))?;
    for name in ["first launch, which specialises", "second launch, from the cache"] {
        stage(name, || gemm().launch(&device).and_then(|()| device.synchronize()))?;
    }
    stage("check against the host", || {
        for (at, found) in c.to_vec()?.into_iter().enumerate() {
            let (i, j) = (at / N, at % N);
            let expected: f32 = (0..K).map(|k| left[i * K + k] * right[k * N + j]).sum();
            ensure!(found == expected, "element [{i}, {j}] is {found}, not {expected}");
        }
        Ok(())
    })?;

    println!(
        "\n{} bytes of bytecode became a cubin of {} bytes for {arch}.",
        bytecode.len(),
        cubin.len()
    );
    let ran_on =
        if device.arch().is_some() { "the GPU" } else { "the interpreter, as there is no GPU" };
    println!("The kernel ran on {ran_on}. All {} results are right.", M * N);
    Ok(())
}
