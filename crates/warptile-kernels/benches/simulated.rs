//! The Hopper GEMM on the simulator, with all its checks.

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use warptile::prelude::*;

const SIZE: usize = 512;

fn hopper_gemm(criterion: &mut Criterion) {
    let device = Device::interpreter_as_hopper(132, Default::default());
    let values = Vec::from_iter((0..SIZE * SIZE).map(|at| (at * at % 7) as f32 - 3.0));
    let halves = Vec::from_iter(values.iter().copied().map(bf16::from_f32));
    let (a, mut c) =
        (device.tensor([SIZE; 2], &halves).unwrap(), device.zeros::<f32>([SIZE; 2]).unwrap());
    let mut group = criterion.benchmark_group("simulated");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group.bench_function("gemm-512", |bencher| {
        bencher.iter(|| warptile_kernels::gemm(&mut c, &a, &a).unwrap());
        let exact = |at: usize| {
            (0..SIZE)
                .map(|k| values[at / SIZE * SIZE + k] * values[k * SIZE + at % SIZE])
                .sum::<f32>()
        };
        let found = c.to_vec().unwrap();
        assert!((0..SIZE * SIZE).step_by(101).all(|at| found[at] == exact(at)));
    });
}

criterion_group!(benches, hopper_gemm);
criterion_main!(benches);
