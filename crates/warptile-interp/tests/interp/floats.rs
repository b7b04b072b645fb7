use warptile_dtype::{Element, bf16, f8e4m3fn, f16};
use warptile_tile_ir::{Comparison, NanOrdering, Op, Rounding, Signedness, Value};

use crate::kernel::{binary, eval};

const NAN: f32 = f32::NAN;

fn assert_same(found: &[f32], expected: &[f32]) {
    // Debug output tells the zeros apart and makes all NaNs alike.
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
}

#[test]
fn a_power_of_one_or_to_zero_ignores_a_signalling_nan() {
    let signalling = f32::from_bits(0x7f80_0001);
    let found = binary(&[1.0, signalling], &[signalling, 0.0], |lhs, rhs| Op::FPowF { lhs, rhs });
    assert_same(&found.unwrap(), &[1.0, 1.0]);
}

#[test]
fn f32_functions_give_what_rust_gives() {
    let xs = [0.3, -2.5, 17.0, -0.0, 1e-40, 1e30, f32::INFINITY, NAN];
    let ys = [1.5, 0.7, -3.0, 2.0, 3.0, 1e30, 2.0, 1.0];
    let check = |op: &dyn Fn(Value, Value) -> Op, rust: fn(f32, f32) -> f32| {
        let expected: Vec<f32> = xs.iter().zip(ys).map(|(x, y)| rust(*x, y)).collect();
        assert_same(&binary(&xs, &ys, op).unwrap(), &expected);
    };
    let (flush_to_zero, rounding) = (false, Rounding::NearestEven);
    check(&|lhs, rhs| Op::AddF { flush_to_zero, rounding, lhs, rhs }, |x, y| x + y);
    check(&|lhs, rhs| Op::SubF { flush_to_zero, rounding, lhs, rhs }, |x, y| x - y);
    check(&|lhs, rhs| Op::MulF { flush_to_zero, rounding, lhs, rhs }, |x, y| x * y);
    check(&|lhs, rhs| Op::DivF { flush_to_zero, rounding, lhs, rhs }, |x, y| x / y);
    check(&|lhs, rhs| Op::Fma { flush_to_zero, rounding, lhs, rhs, acc: lhs }, |x, y| {
        x.mul_add(y, x)
    });
    check(&|lhs, rhs| Op::RemF { lhs, rhs }, |x, y| x % y);
    check(&|lhs, rhs| Op::FPowF { lhs, rhs }, f32::powf);
    check(&|lhs, rhs| Op::Atan2 { lhs, rhs }, f32::atan2);
    check(&|source, _| Op::AbsF { source }, |x, _| x.abs());
    check(&|source, _| Op::NegF { source }, |x, _| -x);
    check(&|source, _| Op::Ceil { source }, |x, _| x.ceil());
    check(&|source, _| Op::Floor { source }, |x, _| x.floor());
    check(&|source, _| Op::Sqrt { flush_to_zero, rounding, source }, |x, _| x.sqrt());
    check(&|source, _| Op::Rsqrt { flush_to_zero, source }, |x, _| 1.0 / x.sqrt());
    check(&|source, _| Op::Exp { rounding: Rounding::Full, source }, |x, _| x.exp());
    check(&|source, _| Op::Exp2 { flush_to_zero, source }, |x, _| x.exp2());
    check(&|source, _| Op::Log { source }, |x, _| x.ln());
    check(&|source, _| Op::Log2 { source }, |x, _| x.log2());
    check(&|source, _| Op::Sin { source }, |x, _| x.sin());
    check(&|source, _| Op::Cos { source }, |x, _| x.cos());
    check(&|source, _| Op::Tan { source }, |x, _| x.tan());
    check(&|source, _| Op::Sinh { source }, |x, _| x.sinh());
    check(&|source, _| Op::Cosh { source }, |x, _| x.cosh());
    check(&|source, _| Op::Tanh { rounding: Rounding::Approx, source }, |x, _| x.tanh());
}

#[test]
fn extremes_order_the_zeros_and_treat_nan_as_asked() {
    let (xs, ys, flush_to_zero) = ([0.0, -0.0, NAN, 1.0], [-0.0, 0.0, 2.0, NAN], false);
    for (propagate_nan, [a, b]) in [(false, [2.0, 1.0]), (true, [NAN, NAN])] {
        let most = binary(&xs, &ys, |lhs, rhs| Op::MaxF { propagate_nan, flush_to_zero, lhs, rhs });
        let least =
            binary(&xs, &ys, |lhs, rhs| Op::MinF { propagate_nan, flush_to_zero, lhs, rhs });
        assert_same(&most.unwrap(), &[0.0, 0.0, a, b]);
        assert_same(&least.unwrap(), &[-0.0, -0.0, a, b]);
    }
}

#[test]
fn flushing_covers_operands_and_results() {
    let op = |lhs, rhs| Op::MulF { flush_to_zero: true, rounding: Rounding::NearestEven, lhs, rhs };
    assert_same(&binary(&[1e-40f32, -1e-20], &[1e30, 1e-20], op).unwrap(), &[0.0, -0.0]);
}

#[test]
fn directed_rounding_is_exact_at_the_extremes() {
    use Rounding::{NegativeInf, PositiveInf, Zero};
    let (flush_to_zero, tiny, max) = (false, f64::from_bits(1), f64::MAX);
    let check = |[x, y]: [f64; 2],
                 op: &dyn Fn(Rounding, Value, Value) -> Op,
                 expected: [f64; 3]| {
        let found = [NegativeInf, Zero, PositiveInf]
            .map(|rounding| binary::<f64, f64>(&[x], &[y], |a, b| op(rounding, a, b)).unwrap()[0]);
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{x}, {y}");
    };
    let add = |rounding, lhs, rhs| Op::AddF { flush_to_zero, rounding, lhs, rhs };
    check([1.0, tiny], &add, [1.0, 1.0, 1f64.next_up()]);
    check([-1.0, tiny], &add, [-1.0, (-1f64).next_up(), (-1f64).next_up()]);
    check([1.0, -1.0], &add, [-0.0, 0.0, 0.0]);
    check([max, max], &add, [max, max, f64::INFINITY]);
    let mul = |rounding, lhs, rhs| Op::MulF { flush_to_zero, rounding, lhs, rhs };
    check([-tiny, tiny], &mul, [-tiny, -0.0, -0.0]);
    let div = |rounding, lhs, rhs| Op::DivF { flush_to_zero, rounding, lhs, rhs };
    check([1.0, -3.0], &div, [(-1.0f64 / 3.0).next_down(), -1.0 / 3.0, -1.0 / 3.0]);
    check([1.0, 0.0], &div, [f64::INFINITY; 3]);
    let root = |rounding, source, _| Op::Sqrt { flush_to_zero, rounding, source };
    check([2.0, 0.0], &root, [2f64.sqrt().next_down(), 2f64.sqrt().next_down(), 2f64.sqrt()]);
    let fma = |rounding, lhs, acc| Op::Fma { flush_to_zero, rounding, lhs, rhs: lhs, acc };
    check([tiny, -max], &fma, [-max, (-max).next_up(), (-max).next_up()]);
}

#[test]
fn narrow_floats_round_once() {
    let (flush_to_zero, rounding) = (false, Rounding::NearestEven);
    let add = |lhs, rhs| Op::AddF { flush_to_zero, rounding, lhs, rhs };
    let halves = |values: [f32; 2]| values.map(f16::from_f32);
    let sums = binary::<f16, f16>(&halves([2048.0, 2050.0]), &halves([1.0, 1.0]), add);
    assert_eq!(sums.unwrap(), halves([2048.0, 2052.0]));

    // 17 * 17 lies midway between 288 and 290, and the addend is far below f64's last bit.
    let fused = eval::<bf16>(|k| {
        let lhs = k.vector(&[bf16::from_f32(17.0); 4]);
        let acc = k.vector(&[1e-30, -1e-30, 0.0, f32::INFINITY].map(bf16::from_f32));
        k.op::<bf16>(Op::Fma { flush_to_zero, rounding, lhs, rhs: lhs, acc }, &[4])
    });
    assert_eq!(fused.unwrap(), [290.0, 288.0, 288.0, f32::INFINITY].map(bf16::from_f32));
}

#[test]
fn comparisons_with_nan_follow_the_ordering() {
    for (ordering, with_nan) in [(NanOrdering::Ordered, false), (NanOrdering::Unordered, true)] {
        let op = |lhs, rhs| Op::CmpF { comparison: Comparison::LessThan, ordering, lhs, rhs };
        let truths = binary::<f64, bool>(&[-1.0, -0.0, 1.0, f64::NAN], &[0.0; 4], op);
        assert_eq!(truths.unwrap(), [true, false, false, with_nan]);
    }
}

fn batched_product<A: Element, C: Element>(operand: fn(f32) -> A, sum: fn(f32) -> C) {
    let product = eval::<C>(|k| {
        let lhs = k.constant(&[2, 1, 2], &[1.0, 2.0, 3.0, -4.0].map(operand));
        let rhs = k.constant(&[2, 2, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0].map(operand));
        let acc = k.constant(&[2, 1, 2], &[sum(0.5)]);
        k.op::<C>(Op::MmaF { fast_acc: false, lhs, rhs, acc }, &[2, 1, 2])
    });
    assert_eq!(product.unwrap(), [7.5, 10.5, -12.5, -13.5].map(sum));
}

#[test]
fn float_matrices_multiply_in_batches() {
    batched_product(f32::from, f32::from);
    batched_product(f64::from, f64::from);
    batched_product(bf16::from_f32, f32::from);
    batched_product(f16::from_f32, f32::from);
    batched_product(f16::from_f32, f16::from_f32);
    batched_product(f8e4m3fn::from_f32, f32::from);
}

#[test]
fn integer_matrices_read_each_sign_and_wrap() {
    let product = eval::<i32>(|k| {
        let (lhs, rhs) = (k.constant(&[2, 2], &[-1i8, 2, 1, 0]), k.constant(&[2, 1], &[255u8, 3]));
        let acc = k.constant(&[2, 1], &[-1, i32::MAX]);
        let (lhs_signedness, rhs_signedness) = (Signedness::Signed, Signedness::Unsigned);
        k.op::<i32>(Op::MmaI { lhs_signedness, rhs_signedness, lhs, rhs, acc }, &[2, 1])
    });
    assert_eq!(product.unwrap(), [-250, i32::MAX.wrapping_add(255)]);
}
