//! How long whole kernels take on the interpreter, beside plain Rust that does the same.

#[path = "../tests/interp/works.rs"]
mod works;

use criterion::Criterion;
use ndarray::Array2;
use warptile_interp::{Arg, Buffer, Options, run};
use warptile_tile_ir::Module;

/// Times `module` on `inputs`, having checked that it gives `expected`.
fn time(
    criterion: &mut Criterion,
    name: &str,
    (module, grid): (Module, [u32; 3]),
    inputs: [&[f32]; 2],
    expected: &[f32],
) {
    let args = [0, 1, 2].map(|buffer| Arg::Pointer { buffer, offset: 0 });
    let [mut a, mut b] = inputs.map(<[f32]>::to_vec);
    let mut launch = || {
        let mut c = vec![0.0; expected.len()];
        let buffers =
            [&mut a, &mut b, &mut c].map(|it| Buffer::Writable(bytemuck::cast_slice_mut(it)));
        run(&module, "k", grid, &args, &mut { buffers }, &Options::default()).unwrap();
        c
    };
    let mut is_checked = false;
    criterion.bench_function(name, |bencher| {
        assert!(std::mem::replace(&mut is_checked, true) || launch() == expected);
        bencher.iter(&mut launch);
    });
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    // The second size is ten times the work of the first.
    for size in [1024, 2208] {
        // Small whole numbers make every order of summing exact.
        let matrix = |seed| {
            Array2::from_shape_fn((size, size), |(i, j)| ((i * seed + j * j) % 7) as f32 - 3.0)
        };
        let (a, b) = (matrix(3), matrix(5));
        criterion
            .bench_function(&format!("gemm-{size}/sgemm"), |bencher| bencher.iter(|| a.dot(&b)));
        let product = a.dot(&b);
        let [a, b, product] = [&a, &b, &product].map(|matrix| matrix.as_slice().unwrap());
        for (tile @ [m, n, k], checks_inputs) in [
            ([128, 128, 64], false),
            ([128, 128, 64], true),
            ([64, 64, 32], false),
            ([32, 32, 32], false),
        ] {
            let name = format!(
                "gemm-{size}/{m}x{n}x{k}{}",
                if checks_inputs { "-inputs-recorded" } else { "" }
            );
            let grid = [size.div_ceil(m) as u32, size.div_ceil(n) as u32, 1];
            time(
                &mut criterion,
                &name,
                (works::gemm(size, tile, checks_inputs), grid),
                [a, b],
                product,
            );
        }
    }
    for blocks in [1000, 10_000] {
        let values = Vec::from_iter((0..blocks << 10).map(|at: usize| (at * at % 65_521) as f32));
        let mut counts = vec![0.0; 1 << 16];
        values.iter().for_each(|value| counts[*value as usize] += 1.0);
        let work = (works::histogram(values.len()), [blocks as u32, 1, 1]);
        time(&mut criterion, &format!("histogram/{blocks}-blocks"), work, [&values, &[]], &counts);
    }
    criterion.final_summary();
}
