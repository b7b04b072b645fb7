//! Lines a second through `check`, on nvcc's output and on every spelling of a target:
//! `cargo bench -p warptile-ptx`.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use warptile_ptx::{Form, RegisterType};

const MODULE: &str = include_str!("../tests/data/modules/saxpy_softmax_sm_80.ptx");

/// nvcc's output with its kernels repeated under new names.
fn module(lines: usize) -> String {
    let (header, kernels) = MODULE.split_at(MODULE.find(".visible").unwrap());
    let copies = (0..lines / kernels.lines().count())
        .map(|copy| kernels.replace(".entry ", &format!(".entry copy{copy}_")));
    header.to_owned() + &copies.collect::<String>()
}

/// One line of each form that `sm_107a` has, so that nearly no opcode comes twice.
fn every_form() -> String {
    let target = "sm_107a".parse().unwrap();
    let mut text = ".version 9.5\n.target sm_107a\n.address_size 64\n".to_owned();
    text += ".func callee() { ret; }\n.entry kernel() {\n";
    text.extend(RegisterType::ALL.iter().map(|ty| format!(".reg {ty} %{}_<300>;\n", ty.name())));
    text += ".param .align 16 .b8 argument[16];\ncases: .branchtargets done;\n";
    let forms = Form::all().filter(|form| form.targets().has(target));
    text.extend(forms.map(|form| format!("{}\n", form.example())));
    text + "done: ret;\n}\n"
}

fn check(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("check");
    for (name, text) in [
        ("nvcc, 10,000 lines", module(10_000)),
        ("nvcc, 1,000,000 lines", module(1_000_000)),
        ("every form", every_form()),
    ] {
        group.throughput(Throughput::Elements(text.lines().count() as u64)).sample_size(10);
        group.bench_with_input(BenchmarkId::from_parameter(name), &text, |bencher, text| {
            bencher.iter(|| warptile_ptx::check("bench.ptx", text).unwrap());
        });
    }
}

criterion_group!(benches, check);
criterion_main!(benches);
