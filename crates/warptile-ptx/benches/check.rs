//! Lines a second through `check`, at two sizes: `cargo bench -p warptile-ptx`.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};

const MODULE: &str = include_str!("../tests/data/modules/saxpy_softmax_sm_80.ptx");

/// nvcc's output with its kernels repeated under new names.
fn module(lines: usize) -> String {
    let (header, kernels) = MODULE.split_at(MODULE.find(".visible").unwrap());
    let copies = (0..lines / kernels.lines().count())
        .map(|copy| kernels.replace(".entry ", &format!(".entry copy{copy}_")));
    header.to_owned() + &copies.collect::<String>()
}

fn check(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("check");
    for lines in [10_000, 1_000_000] {
        let text = module(lines);
        group.throughput(Throughput::Elements(text.lines().count() as u64)).sample_size(10);
        group.bench_with_input(BenchmarkId::from_parameter(lines), &text, |bencher, text| {
            bencher.iter(|| warptile_ptx::check("bench.ptx", text).unwrap());
        });
    }
}

criterion_group!(benches, check);
criterion_main!(benches);
