use allocation_counter::measure;
use warptile_bytecode::{BytecodeVersion, decode, encode};
use warptile_tile_ir::{Builder, Op, Overflow, ScalarType, Type};

#[test]
fn a_million_ops_take_under_200_bytes_each() {
    const OPS: usize = 1_000_000;
    let mut bytes = Vec::new();
    let encoding = measure(|| {
        let mut builder = Builder::new("long");
        let ty = builder.intern(Type::scalar(ScalarType::I32));
        let first = builder.arg(ty);
        (1..OPS).fold(first, |lhs, _| {
            builder.push(Op::AddI { overflow: Overflow::None, lhs, rhs: first }, &[ty]).at(0)
        });
        builder.push(Op::Return { values: [].into() }, &[]);
        bytes = encode(&builder.finish().unwrap(), BytecodeVersion::V13_4).unwrap();
    });
    let decoding =
        measure(|| assert_eq!(decode(&bytes).unwrap().0.kernels()[0].body().ops.len(), OPS));
    let peaks = [encoding, decoding].map(|used| used.bytes_max / OPS as u64);
    println!("peak bytes an op, to build and encode and to decode: {peaks:?}");
    assert!(peaks.iter().all(|peak| *peak < 200), "{peaks:?}");
}
