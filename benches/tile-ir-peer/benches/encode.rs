//! Encodes the same kernel with warptile and with cutile-ir, and warptile's alone at larger sizes.
//!
//! The kernel repeats a constant, a product, a sum and a maximum, each on a source line of its own.
//! Before anything is timed, both files are decoded and must hold the same operations.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use warptile_bytecode::{BytecodeVersion::V13_4, decode, encode};
use warptile_target::{Source, Span};
use warptile_tile_ir::{Builder, Module, Op, Rounding, ScalarType, Type};

const LANES: usize = 64;

fn factor(step: usize) -> f32 {
    (step % 64) as f32
}

fn ours(ops: usize, with_lines: bool) -> Module {
    let (mut builder, source) = (Builder::new("chain"), Source::named("chain.rs"));
    let ty = builder.intern(Type::tile(ScalarType::F32, [LANES]));
    let (flush_to_zero, rounding) = (false, Rounding::NearestEven);
    let mut values = Vec::new();
    for step in 0..ops - 1 {
        let span = Span::new(source.clone(), step as u32 + 1, 1);
        let span = with_lines.then(|| builder.intern_span(span));
        builder.set_span(span);
        let op = match (step % 4, &values[..]) {
            (1, &[.., lhs]) => Op::MulF { flush_to_zero, rounding, lhs, rhs: lhs },
            (2, &[.., lhs, rhs]) => Op::AddF { flush_to_zero, rounding, lhs, rhs },
            (3, &[.., lhs, rhs]) => Op::MaxF { propagate_nan: false, flush_to_zero, lhs, rhs },
            _ => Op::Constant { elements: [factor(step).to_bits().into()].into() },
        };
        values.push(builder.push(op, &[ty]).at(0));
    }
    builder.push(Op::Return { values: [].into() }, &[]);
    builder.finish().unwrap()
}

fn theirs(ops: usize, with_lines: bool) -> cutile_ir::Module {
    use cutile_ir::builder::{OpBuilder, append_op, build_single_block_region};
    use cutile_ir::bytecode::Opcode;
    use cutile_ir::ir::{self, Attribute, Location};

    let mut module = cutile_ir::Module::new("chain");
    let (region, block, _) = build_single_block_region(&mut module, &[]);
    let element_type = ir::TileElementType::Scalar(ir::ScalarType::F32);
    let ty = ir::Type::Tile(ir::TileType { shape: vec![LANES as i64], element_type });
    let at = |step: usize| match with_lines {
        true => {
            Location::FileLineCol { filename: "chain.rs".into(), line: step as u32 + 1, column: 1 }
        }
        false => Location::Unknown,
    };
    let mut values = Vec::new();
    for step in 0..ops - 1 {
        let op = |opcode| OpBuilder::new(opcode, at(step)).result(ty.clone());
        let rounded = |opcode| op(opcode).attr("rounding_mode", Attribute::i32(0));
        let op = match (step % 4, &values[..]) {
            (1, &[.., lhs]) => rounded(Opcode::MulF).operands([lhs, lhs]),
            (2, &[.., lhs, rhs]) => rounded(Opcode::AddF).operands([lhs, rhs]),
            (3, &[.., lhs, rhs]) => op(Opcode::MaxF).operands([lhs, rhs]),
            _ => {
                let (shape, data) = (vec![LANES as i64], factor(step).to_le_bytes().to_vec());
                let elements = ir::DenseElements { element_type: ty.clone(), shape, data };
                op(Opcode::Constant).attr("value", Attribute::DenseElements(elements))
            }
        };
        let (op, results) = op.build(&mut module);
        append_op(&mut module, block, op);
        values.push(results[0]);
    }
    let (end, _) = OpBuilder::new(Opcode::Return, at(ops - 2)).build(&mut module);
    append_op(&mut module, block, end);
    let signature = ir::Type::Func(ir::FuncType { inputs: Vec::new(), results: Vec::new() });
    let (entry, _) = OpBuilder::new(Opcode::Entry, at(0))
        .attr("sym_name", Attribute::String("chain".into()))
        .attr("function_type", Attribute::Type(signature))
        .region(region)
        .build(&mut module);
    module.functions.push(entry);
    module
}

fn their_encode(module: &cutile_ir::Module) -> Vec<u8> {
    let version = cutile_ir::bytecode::BytecodeVersion::V13_4;
    cutile_ir::bytecode::write_bytecode_version(module, version).unwrap()
}

/// Each operation in `bytes`, with its line.
fn contents(bytes: &[u8]) -> Vec<(Op, Option<u32>)> {
    let (module, _) = decode(bytes).unwrap();
    let ops = module.kernels()[0].body().ops.iter();
    ops.map(|inst| (inst.op.clone(), module.locate(inst.span).map(|span| span.line()))).collect()
}

fn beside_the_peer(criterion: &mut Criterion) {
    for (name, with_lines) in [("bare", false), ("with_lines", true)] {
        let mut group = criterion.benchmark_group(name);
        for ops in [100, 10_000] {
            let (ours, theirs) = (ours(ops, with_lines), theirs(ops, with_lines));
            let written = contents(&encode(&ours, V13_4).unwrap());
            assert!(written.len() == ops && written == contents(&their_encode(&theirs)));
            group.throughput(Throughput::Elements(ops as u64));
            group.bench_function(BenchmarkId::new("warptile", ops), |bencher| {
                bencher.iter(|| encode(black_box(&ours), V13_4))
            });
            group.bench_function(BenchmarkId::new("cutile-ir", ops), |bencher| {
                bencher.iter(|| their_encode(black_box(&theirs)))
            });
        }
    }
}

fn growth(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("growth");
    for ops in [10_000, 100_000, 1_000_000] {
        let module = ours(ops, true);
        let bytes = encode(&module, V13_4).unwrap();
        assert_eq!(contents(&bytes).len(), ops);
        group.throughput(Throughput::Elements(ops as u64));
        group.bench_function(BenchmarkId::new("encode", ops), |bencher| {
            bencher.iter(|| encode(black_box(&module), V13_4))
        });
        group.bench_function(BenchmarkId::new("decode", ops), |bencher| {
            bencher.iter(|| decode(black_box(&bytes)))
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = beside_the_peer, growth
}
criterion_main!(benches);
