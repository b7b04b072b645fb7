//! Thread-instructions a second with all checks on, and how time grows with the grid.

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use warptile_ptx::Module;
use warptile_sim::{Buffer, Launch, Program, address};

const THREADS: u32 = 256;

/// A kernel with no branch, so that each thread runs each of its instructions once.
struct Kernel {
    name: &'static str,
    body: String,
    /// What the first word of `y` ends as, in a grid of this many blocks. `x` is all ones.
    first: fn(u32) -> f32,
}

const PROLOGUE: &str = "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mad.lo.u32 %i, %b, 256, %t;
    ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; mad.wide.u32 %x, %i, 4, %x; mad.wide.u32 %own, %i, 4, %y;
    mov.u32 %cells, cells; mad.lo.u32 %cell, %t, 4, %cells; ld.global.f32 %f, [%x]; mov.f32 %sum, 0.0;";

fn kernels() -> [Kernel; 4] {
    let store = "st.global.f32 [%own], %sum;";
    let step = "fma.rn.f32 %sum, %f, %f, %sum; mad.lo.u32 %i, %i, 5, %t; xor.b32 %i, %i, %b; setp.lt.u32 %p, %i, %t;";
    let product = |k| {
        format!(
            "ld.shared.f32 %f, [%i+{}]; ld.shared.f32 %g, [%b+{}]; fma.rn.f32 %sum, %f, %g, %sum;",
            4 * k,
            64 * k
        )
    };
    let tile = format!(
        "st.shared.f32 [%cell], %f; bar.sync 0; {} bar.sync 0;",
        String::from_iter((0..16).map(product))
    );
    let corners = "and.b32 %i, %t, 240; mad.lo.u32 %i, %i, 4, %cells; and.b32 %b, %t, 15; mad.lo.u32 %b, %b, 4, %cells;";
    let shuffle = |by| format!("shfl.sync.bfly.b32 %g, %f, {by}, 31, -1; add.f32 %f, %f, %g;");
    let total = "and.b32 %i, %t, 31; setp.eq.u32 %p, %i, 0; @%p atom.acq_rel.gpu.global.add.f32 %g, [%y], %f;";
    [
        Kernel { name: "arithmetic", body: step.repeat(64) + store, first: |_| 64.0 },
        Kernel {
            name: "tiled-sgemm",
            body: corners.to_owned() + &tile.repeat(4) + store,
            first: |_| 64.0,
        },
        Kernel { name: "copy", body: format!("add.f32 %sum, %f, %f; {store}"), first: |_| 2.0 },
        Kernel {
            name: "atomic-sum",
            body: String::from_iter([16, 8, 4, 2, 1].map(shuffle)) + total,
            first: |blocks| (blocks * THREADS) as f32,
        },
    ]
}

fn simulate(criterion: &mut Criterion) {
    for Kernel { name, body, first } in kernels() {
        let text = format!(
            ".version 8.0 .target sm_90 .address_size 64 .entry k(.param .u64 x, .param .u64 y) {{
            .reg .b32 %t, %b, %i, %cells, %cell; .reg .f32 %f, %g, %sum; .reg .b64 %x, %y, %own; .reg .pred %p;
            .shared .align 4 .f32 cells[256]; {PROLOGUE} {body} }}"
        );
        let module = Module::parse("k.ptx", &text).unwrap();
        module.check().unwrap();
        let program = Program::new(&module, "k").unwrap();
        let instructions = PROLOGUE.matches(';').count() + body.matches(';').count();
        let args = [0, 1].map(|buffer| address(buffer, 0).to_le_bytes().to_vec());
        let mut group = criterion.benchmark_group(name);
        for blocks in [200, 2000] {
            let threads = (blocks * THREADS) as usize;
            let x = 1f32.to_le_bytes().repeat(threads);
            group.sampling_mode(SamplingMode::Flat).sample_size(10);
            group.throughput(Throughput::Elements((threads * instructions) as u64));
            group.bench_function(format!("{blocks}-blocks"), |bencher| {
                bencher.iter(|| {
                    let mut y = vec![0; x.len()];
                    let launch = Launch::new(&program, [blocks, 1, 1], [THREADS, 1, 1], &args);
                    launch.run(&mut [Buffer::ReadOnly(&x), Buffer::Writable(&mut y)]).unwrap();
                    assert_eq!(y[..4], first(blocks).to_le_bytes());
                })
            });
        }
    }
}

criterion_group!(benches, simulate);
criterion_main!(benches);
