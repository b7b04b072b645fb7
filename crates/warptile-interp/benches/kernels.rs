//! How long whole kernels take on the interpreter.

#[path = "../tests/interp/kernel.rs"]
#[expect(dead_code, reason = "shared with the tests")]
mod kernel;

use criterion::Criterion;
use kernel::{K, cut, launch};
use warptile_dtype::bf16;
use warptile_interp::Buffer;
use warptile_tile_ir::ScalarType::{BF16, F32};
use warptile_tile_ir::{Module, Op, Rounding};

fn add(length: u64) -> Module {
    let mut k = K::new();
    let [a, b, c] = [(); 3].map(|()| k.partition(&cut(F32, &[length], &[1], &[1024])));
    let int = k.tile::<i32>(&[]);
    let at = [k.0.push(Op::GetTileBlockId {}, &[int; 3]).at(0)];
    let (lhs, rhs) = (k.load(a, &at, false), k.load(b, &at, false));
    let sum = Op::AddF { flush_to_zero: false, rounding: Rounding::NearestEven, lhs, rhs };
    let sum = k.op::<f32>(sum, &[1024]);
    k.store(sum, c, &at);
    k.finish()
}

fn gemm(size: u64) -> Module {
    let mut k = K::new();
    let tiles = [[128, 64], [64, 128], [128, 128]];
    let [a, b, c] = tiles.map(|tile| k.partition(&cut(BF16, &[size; 2], &[size, 1], &tile)));
    let (int, sums) = (k.tile::<i32>(&[]), k.tile::<f32>(&tiles[2]));
    let id = k.0.push(Op::GetTileBlockId {}, &[int; 3]);
    let [lower, upper, step] = [0, size as i32 / 64, 1].map(|bound| k.scalar(bound));
    let initial = [k.constant(&tiles[2], &[0f32])].into();
    let body = k.region(&[int, sums], |k, args| {
        let lhs = k.load(a, &[id.at(0), args[0]], false);
        let rhs = k.load(b, &[args[0], id.at(1)], false);
        let product = Op::MmaF { fast_acc: false, lhs, rhs, acc: args[1] };
        Op::Continue { values: [k.op::<f32>(product, &tiles[2])].into() }
    });
    let source =
        k.0.push(Op::For { unsigned: false, lower, upper, step, initial, body }, &[sums]).at(0);
    let tile = k.op::<bf16>(Op::FToF { rounding: Rounding::NearestEven, source }, &tiles[2]);
    k.store(tile, c, &[id.at(0), id.at(1)]);
    k.finish()
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for (name, module, grid, bytes) in [
        ("add-f32-2^24", add(1 << 24), [1 << 14, 1, 1], 4 << 24),
        ("gemm-bf16-512", gemm(512), [4, 4, 1], 2 << 18),
        ("gemm-bf16-1024", gemm(1024), [8, 8, 1], 2 << 20),
    ] {
        // These bytes make ordinary numbers of either type.
        let (input, mut output) = (vec![0x3F; bytes], vec![0; bytes]);
        let mut buffers =
            [Buffer::ReadOnly(&input), Buffer::ReadOnly(&input), Buffer::Writable(&mut output)];
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| launch(&module, grid, &mut buffers).unwrap())
        });
    }
    criterion.final_summary();
}
