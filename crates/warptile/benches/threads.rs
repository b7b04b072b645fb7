//! From Rust to PTX, for the Hopper GEMM of the examples.

use criterion::{Criterion, criterion_group, criterion_main};
use warptile::prelude::*;

#[path = "../examples/kernels/hopper_gemm.rs"]
mod kernel;

fn rust_to_ptx(criterion: &mut Criterion) {
    let [mut c, a, b] = [(); 3].map(|()| Device::interpreter().zeros([256, 256]).unwrap());
    let target = "sm_90a".parse().unwrap();
    criterion.bench_function("hopper gemm to ptx", |bencher| {
        bencher.iter(|| {
            // SAFETY: The kernel is only traced.
            unsafe { kernel::product(&mut c, &a, &b, 132) }
                .trace_threads()
                .unwrap()
                .ptx(target)
                .unwrap()
        })
    });
}

criterion_group!(benches, rust_to_ptx);
criterion_main!(benches);
