//! Rust to bytecode for one GEMM, in warptile and in cuTile Rust.

use criterion::{Criterion, criterion_group, criterion_main};
use cutile::compile_api::KernelCompiler;
use warptile::target::{Arch, CudaVersion, TileTarget};
use warptile::{TensorSpec, bf16};
use warptile_examples::kernels::gemm as ours;

#[cutile::module]
mod theirs {
    use cutile::core::*;

    #[cutile::entry()]
    fn gemm(
        c: &mut Tensor<bf16, { [128, 128] }>,
        a: &Tensor<bf16, { [-1, -1] }>,
        b: &Tensor<bf16, { [-1, -1] }>,
    ) {
        let i: i32 = program_id(0);
        let j: i32 = program_id(1);
        let inner: i32 = a.shape()[1];
        let steps: i32 = ceil_div(inner, 64i32);
        let a_tiles = a.partition(shape![128, 64]);
        let b_tiles = b.partition(shape![64, 128]);
        let mut acc: Tile<f32, { [128, 128] }> = constant(0.0f32, shape![128, 128]);
        for k in 0i32..steps {
            let lhs: Tile<bf16, { [128, 64] }> = a_tiles.load([i, k]);
            let rhs: Tile<bf16, { [64, 128] }> = b_tiles.load([k, j]);
            acc = mma(lhs, rhs, acc);
        }
        let product: Tile<bf16, { [128, 128] }> = convert_tile(acc);
        c.store(product);
    }
}

fn with_warptile() -> Vec<u8> {
    let matrix = TensorSpec::<bf16>::new([4096, 4096]);
    let target = TileTarget::new(Arch::SM_90, CudaVersion::V13_4).unwrap();
    let launch = ours::gemm(matrix.partition([128, 128]), &matrix, &matrix, 64, |acc| acc);
    let module = launch.trace_for(target.arch()).unwrap();
    module.check(target).unwrap();
    warptile::bytecode::encode(&module, target.bytecode()).unwrap()
}

fn with_cutile() -> Vec<u8> {
    let strides: &[i32] = &[4096, 1];
    let compiler = KernelCompiler::new(theirs::__module_ast_self, "theirs", "gemm");
    let compiler = compiler.target("sm_90").strides(&[("c", strides), ("a", strides), ("b", strides)]);
    compiler.compile().unwrap().bytecode().unwrap()
}

fn rust_to_bytecode(criterion: &mut Criterion) {
    let assembler = warptile::toolchain::Assembler::find(Some(Arch::SM_90)).unwrap();
    let mut group = criterion.benchmark_group("gemm, Rust to bytecode");
    for (name, compile) in [("warptile", with_warptile as fn() -> _), ("cutile", with_cutile)] {
        assembler.assemble(&compile(), Arch::SM_90, &Default::default()).unwrap();
        group.sample_size(30).bench_function(name, |bencher| bencher.iter(compile));
    }
    group.finish();
}

criterion_group!(benches, rust_to_bytecode);
criterion_main!(benches);
