use warptile_dtype::{bf16, f8e4m3fn, f16};
use warptile_interp::{FailureKind, Origin};
use warptile_tile_ir::Signedness::{Signed, Unsigned};
use warptile_tile_ir::{Op, Overflow, Rounding, Signedness, Value};

use crate::kernel::{failure, unary};

fn to_integer(saturating: bool, signedness: Signedness) -> impl Fn(Value) -> Op {
    move |source| Op::FToI { saturating, signedness, rounding: Rounding::NearestIntToZero, source }
}

fn to_float(signedness: Signedness) -> impl Fn(Value) -> Op {
    move |source| Op::IToF { signedness, rounding: Rounding::NearestEven, source }
}

#[test]
fn integers_widen_narrow_and_keep_their_bits() {
    let extend = |signedness| move |source| Op::ExtI { signedness, source };
    assert_eq!(unary::<i8, i32>(&[-2, 3], extend(Signed)).unwrap(), [-2, 3]);
    assert_eq!(unary::<i8, i32>(&[-2, 3], extend(Unsigned)).unwrap(), [254, 3]);
    assert_eq!(unary::<bool, i64>(&[true, false], extend(Signed)).unwrap(), [-1, 0]);
    let truncate = |source| Op::TruncI { overflow: Overflow::None, source };
    assert_eq!(unary::<i32, bool>(&[2, 3], truncate).unwrap(), [false, true]);
    assert_eq!(unary::<f32, u32>(&[1.0], |source| Op::Bitcast { source }).unwrap(), [0x3F80_0000]);
}

#[test]
fn floats_narrow_with_one_rounding() {
    let op = |source| Op::FToF { rounding: Rounding::NearestEven, source };
    let halves = unary::<f64, f16>(&[2049.0, 2049.0f64.next_up(), 1e9, -0.25], op);
    assert_eq!(halves.unwrap(), [2048.0, 2050.0, f32::INFINITY, -0.25].map(f16::from_f32));
    let bytes = unary::<f32, f8e4m3fn>(&[0.3, 1e6], op);
    assert_eq!(bytes.unwrap(), [0.3125, 448.0].map(f8e4m3fn::from_f32));
}

#[test]
fn wide_integers_become_floats_with_one_rounding() {
    let tie = (1i64 << 62) + (1 << 54);
    let found = unary::<i64, bf16>(&[tie, tie + 1, -tie - 1, -3], to_float(Signed)).unwrap();
    let (below, above) = ((1u64 << 62) as f32, ((1u64 << 62) + (1 << 55)) as f32);
    assert_eq!(found, [below, above, -above, -3.0].map(bf16::from_f32));

    let wide = [u64::MAX, (1 << 63) + (1 << 39) + 1, (1 << 53) + 1, 7];
    assert_eq!(unary::<u64, f32>(&wide, to_float(Unsigned)).unwrap(), wide.map(|n| n as f32));
    assert_eq!(unary::<u64, f64>(&wide, to_float(Unsigned)).unwrap(), wide.map(|n| n as f64));
}

#[test]
fn a_float_out_of_range_saturates_or_is_reported() {
    let wild = [f32::NAN, 128.0, -129.0, f32::INFINITY];
    assert_eq!(unary::<f32, i8>(&wild, to_integer(true, Signed)).unwrap(), [0, 127, -128, 127]);
    for value in wild {
        let expected = FailureKind::Undefined { origin: Origin::FloatOutOfRange, usage: "stored" };
        let outcome = unary::<f32, i8>(&[0.0, value], to_integer(false, Signed));
        assert_eq!(failure(outcome), (expected, vec![1]));
    }
    assert_eq!(unary::<f32, i8>(&[127.9, -128.9], to_integer(false, Signed)).unwrap(), [127, -128]);
    assert_eq!(unary::<f32, u8>(&[255.5, -0.9], to_integer(false, Unsigned)).unwrap(), [255, 0]);
    assert!(unary::<f64, i64>(&[i64::MAX as f64], to_integer(false, Signed)).is_err());
}
