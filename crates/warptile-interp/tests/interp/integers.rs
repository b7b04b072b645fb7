use warptile_interp::{FailureKind, Report};
use warptile_tile_ir::Signedness::{Signed, Unsigned};
use warptile_tile_ir::{Comparison, Op, Overflow, Rounding, Value};

use crate::kernel::{binary, eval, failure, unary};

type Make<'a> = &'a dyn Fn(Value, Value) -> Op;

fn bytes(lhs: &[i8], rhs: &[i8], op: Make) -> Result<Vec<i8>, Report> {
    binary(lhs, rhs, op)
}

#[test]
fn every_pair_of_bytes_gives_what_rust_gives() {
    let (lhs, rhs): (Vec<i8>, Vec<i8>) = (0..=u16::MAX).map(|n| ((n >> 8) as i8, n as i8)).unzip();
    let check = |op: Make, rust: fn(i8, i8) -> i8| {
        let expected: Vec<i8> = lhs.iter().zip(&rhs).map(|(a, b)| rust(*a, *b)).collect();
        assert!(bytes(&lhs, &rhs, op).unwrap() == expected);
    };
    let overflow = Overflow::None;
    check(&|lhs, rhs| Op::AddI { overflow, lhs, rhs }, i8::wrapping_add);
    check(&|lhs, rhs| Op::SubI { overflow, lhs, rhs }, i8::wrapping_sub);
    check(&|lhs, rhs| Op::MulI { overflow, lhs, rhs }, i8::wrapping_mul);
    check(&|lhs, rhs| Op::AndI { lhs, rhs }, |a, b| a & b);
    check(&|lhs, rhs| Op::OrI { lhs, rhs }, |a, b| a | b);
    check(&|lhs, rhs| Op::XorI { lhs, rhs }, |a, b| a ^ b);
    check(&|lhs, rhs| Op::MaxI { signedness: Signed, lhs, rhs }, i8::max);
    check(&|lhs, rhs| Op::MinI { signedness: Unsigned, lhs, rhs }, |a, b| {
        (a as u8).min(b as u8) as i8
    });
    check(&|source, _| Op::AbsI { source }, |a, _| a.wrapping_abs());
    check(&|source, _| Op::NegI { overflow, source }, |a, _| a.wrapping_neg());
}

#[test]
fn one_bit_integers_wrap_at_one_bit() {
    let add = |lhs, rhs| Op::AddI { overflow: Overflow::None, lhs, rhs };
    let sums = binary::<bool, bool>(&[true, true], &[true, false], add);
    assert_eq!(sums.unwrap(), [false, true]);
}

#[test]
fn division_rounds_as_asked() {
    let (lhs, rhs) = ([7, -7, 7, -8], [2, 2, -2, -2]);
    for (signedness, rounding, expected) in [
        (Signed, Rounding::Zero, [3, -3, -3, 4]),
        (Signed, Rounding::NegativeInf, [3, -4, -4, 4]),
        (Signed, Rounding::PositiveInf, [4, -3, -3, 4]),
        (Unsigned, Rounding::Zero, [3, 124, 0, 0]),
        (Unsigned, Rounding::PositiveInf, [4, 125, 1, 1]),
    ] {
        let quotients = bytes(&lhs, &rhs, &|lhs, rhs| Op::DivI { signedness, rounding, lhs, rhs });
        assert_eq!(quotients.unwrap(), expected);
    }
    let remainders = bytes(&lhs, &rhs, &|lhs, rhs| Op::RemI { signedness: Signed, lhs, rhs });
    assert_eq!(remainders.unwrap(), [1, -1, 1, 0]);
}

#[test]
fn undefined_divisions_are_reported() {
    let divide: Make =
        &|lhs, rhs| Op::DivI { signedness: Signed, rounding: Rounding::Zero, lhs, rhs };
    let remainder: Make = &|lhs, rhs| Op::RemI { signedness: Signed, lhs, rhs };
    for (op, mended) in [(divide, [1, 127]), (remainder, [0, 0])] {
        assert_eq!(failure(bytes(&[1, 1], &[1, 0], op)), (FailureKind::DivisionByZero, vec![1]));
        assert_eq!(
            failure(bytes(&[1, -128], &[1, -1], op)),
            (FailureKind::DivisionOverflow, vec![1])
        );
        assert_eq!(bytes(&[1, -127], &[1, -1], op).unwrap(), mended);
    }
    let unsigned: Make = &|lhs, rhs| Op::RemI { signedness: Unsigned, lhs, rhs };
    assert_eq!(bytes(&[-128], &[-1], unsigned).unwrap(), [-128]);
}

#[test]
fn shifts_stay_below_the_width() {
    let left: Make = &|lhs, rhs| Op::ShlI { overflow: Overflow::None, lhs, rhs };
    let signed: Make = &|lhs, rhs| Op::ShrI { signedness: Signed, lhs, rhs };
    let unsigned: Make = &|lhs, rhs| Op::ShrI { signedness: Unsigned, lhs, rhs };
    for (op, expected) in [(left, [-6, -128]), (signed, [-2, -1]), (unsigned, [126, 1])] {
        assert_eq!(bytes(&[-3, -3], &[1, 7], op).unwrap(), expected);
        let oversized = FailureKind::Undefined {
            origin: warptile_interp::Origin::OversizedShift,
            usage: "stored",
        };
        assert_eq!(failure(bytes(&[-3, -3], &[1, 8], op)), (oversized, vec![1]));
    }
}

#[test]
fn a_promise_not_to_wrap_is_held_to() {
    use Overflow::{NoSignedWrap, NoUnsignedWrap, NoWrap};
    type Promising = fn(Overflow, Value, Value) -> Op;
    let add: Promising = |overflow, lhs, rhs| Op::AddI { overflow, lhs, rhs };
    let sub: Promising = |overflow, lhs, rhs| Op::SubI { overflow, lhs, rhs };
    let mul: Promising = |overflow, lhs, rhs| Op::MulI { overflow, lhs, rhs };
    let shl: Promising = |overflow, lhs, rhs| Op::ShlI { overflow, lhs, rhs };
    let neg: Promising = |overflow, source, _| Op::NegI { overflow, source };
    for (make, name, promise, [faulty, mended], rhs, result) in [
        (add, "addi", NoSignedWrap, [i64::MAX, -1], 1, 0),
        (add, "addi", NoUnsignedWrap, [-1, i64::MAX], 1, i64::MIN),
        (add, "addi", NoWrap, [-1, -2], 1, -1),
        (sub, "subi", NoUnsignedWrap, [0, 1], 1, 0),
        (mul, "muli", NoUnsignedWrap, [-1, 1], -1, -1),
        (shl, "shli", NoSignedWrap, [1, -1], 63, i64::MIN),
        (neg, "negi", NoSignedWrap, [i64::MIN, 5], 0, -5),
    ] {
        let run = |lhs| binary::<i64, i64>(&[lhs], &[rhs], |lhs, rhs| make(promise, lhs, rhs));
        assert_eq!(failure(run(faulty)).0, FailureKind::Wrapped { op: name, promise });
        assert_eq!(run(mended).unwrap(), [result]);
    }
    let narrow =
        |value| unary::<i32, i8>(&[value], |source| Op::TruncI { overflow: NoSignedWrap, source });
    assert_eq!(
        failure(narrow(128)).0,
        FailureKind::Wrapped { op: "trunci", promise: NoSignedWrap }
    );
    assert_eq!(narrow(-128).unwrap(), [-128]);
}

#[test]
fn comparisons_read_the_sign_as_asked() {
    for (comparison, signedness, expected) in [
        (Comparison::Equal, Signed, [0, 1, 0, 0]),
        (Comparison::NotEqual, Signed, [1, 0, 1, 1]),
        (Comparison::LessThan, Signed, [1, 0, 0, 1]),
        (Comparison::LessThan, Unsigned, [1, 0, 0, 0]),
        (Comparison::LessThanOrEqual, Signed, [1, 1, 0, 1]),
        (Comparison::GreaterThan, Unsigned, [0, 0, 1, 1]),
        (Comparison::GreaterThanOrEqual, Signed, [0, 1, 1, 0]),
    ] {
        let op = |lhs, rhs| Op::CmpI { comparison, signedness, lhs, rhs };
        let truths = binary::<i16, bool>(&[1, 2, 3, -1], &[2; 4], op);
        assert_eq!(truths.unwrap(), expected.map(|truth| truth == 1), "{comparison}");
    }
}

#[test]
fn select_chooses_each_element() {
    let chosen = eval::<i64>(|k| {
        let (condition, if_true) = (k.vector(&[true, false]), k.vector(&[1i64, 2]));
        let if_false = k.vector(&[3i64, 4]);
        k.op::<i64>(Op::Select { condition, if_true, if_false }, &[2])
    });
    assert_eq!(chosen.unwrap(), [1, 4]);
}
