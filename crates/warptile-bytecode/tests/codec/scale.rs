use allocation_counter::measure;
use warptile_bytecode::{BytecodeVersion, decode, encode};
use warptile_target::{Source, Span};
use warptile_tile_ir::{Builder, Op, Overflow, ScalarType, Type};

const OPS: usize = 1_000_000;

/// The peak bytes an op, to build and encode and to decode, with the ops spread over `lines`.
fn peaks(lines: usize) -> [u64; 2] {
    let mut bytes = Vec::new();
    let encoding = measure(|| {
        let (mut builder, source) = (Builder::new("long"), Source::named("long.rs"));
        let ty = builder.intern(Type::scalar(ScalarType::I32));
        let first = builder.arg(ty);
        (1..OPS).fold(first, |lhs, at| {
            let span =
                at.checked_rem(lines).map(|line| Span::new(source.clone(), line as u32 + 1, 1));
            let span = span.map(|span| builder.intern_span(span));
            builder.set_span(span);
            builder.push(Op::AddI { overflow: Overflow::None, lhs, rhs: first }, &[ty]).at(0)
        });
        builder.push(Op::Return { values: [].into() }, &[]);
        bytes = encode(&builder.finish().unwrap(), BytecodeVersion::V13_4).unwrap();
    });
    let decoding =
        measure(|| assert_eq!(decode(&bytes).unwrap().0.kernels()[0].body().ops.len(), OPS));
    [encoding, decoding].map(|used| used.bytes_max / OPS as u64)
}

#[track_caller]
fn assert_peaks_under(lines: usize, limit: u64) {
    let peaks = peaks(lines);
    println!("{lines} lines: peak bytes an op, to build and encode and to decode: {peaks:?}");
    assert!(peaks.iter().all(|peak| *peak < limit), "{peaks:?}");
}

#[test]
fn a_million_ops_take_under_200_bytes_each() {
    assert_peaks_under(0, 200);
    assert_peaks_under(10_000, 200);
}

#[test]
fn a_million_distinct_locations_add_under_130_bytes_each() {
    assert_peaks_under(OPS, 184 + 130);
}
