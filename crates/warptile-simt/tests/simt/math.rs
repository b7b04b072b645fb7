//! The math functions' expansions, evaluated on the CPU against the host's functions.

use std::f64::consts::{FRAC_PI_2, PI};

use warptile_simt::{Module, Op, Pass, Scalar};

use crate::evaluate::{Thread, decode, encode};

type Reference = fn(f64, f64) -> f64;

const FUNCTIONS: [(Op, Reference); 14] = [
    (Op::Rsqrt, |x, _| x.sqrt().recip()),
    (Op::Exp, |x, _| x.exp()),
    (Op::Exp2, |x, _| x.exp2()),
    (Op::Ln, |x, _| x.ln()),
    (Op::Log2, |x, _| x.log2()),
    (Op::Sin, |x, _| x.sin()),
    (Op::Cos, |x, _| x.cos()),
    (Op::Tan, |x, _| x.tan()),
    (Op::Sinh, |x, _| x.sinh()),
    (Op::Cosh, |x, _| x.cosh()),
    (Op::Tanh, |x, _| x.tanh()),
    (Op::Pow, f64::powf),
    (Op::Atan2, f64::atan2),
    (Op::Rem, |x, y| x % y),
];

#[rustfmt::skip]
const EDGES: [f64; 24] = [
    0.0, 5e-324, 1e-310, 1e-42, 1e-38, 0.5, 0.625, 1.0, 2.0, 3.0, PI, 88.7, 89.4, 103.0, 1e5, 709.7, 710.4,
    745.0, 1023.9, 1074.0, 3.4e38, f64::MAX, f64::INFINITY, f64::NAN,
];

fn is_binary(op: Op) -> bool {
    matches!(op, Op::Pow | Op::Atan2 | Op::Rem)
}

fn expanded(op: Op, ty: Scalar) -> Module {
    let operands = if is_binary(op) { "%x, %y" } else { "%x" };
    let text = format!(
        "simt 2\nkernel k(%out: global<{ty}>, %x: {ty}, %y: {ty}) {{
           let %result: {ty} = {} {operands}
           store %out, %result
         }}",
        op.name()
    );
    let passes = [Pass::LOWERING, Pass::OPTIMIZATION].concat();
    Module::parse("k.simt", &text).unwrap().after(&passes, "sm_80".parse().unwrap()).unwrap()
}

fn call(thread: &mut Thread, inputs: [u128; 2]) -> u128 {
    thread.memory = vec![0; 16];
    thread.run(&[0, inputs[0], inputs[1]]);
    u128::from_le_bytes(thread.memory[..].try_into().unwrap())
}

/// The edges, and then numbers of every size, near 1, and near multiples of π/2.
fn samples(op: Op, ty: Scalar) -> Vec<[f64; 2]> {
    let edges = || EDGES.into_iter().flat_map(|edge| [edge, -edge]);
    let seconds = if is_binary(op) { usize::MAX } else { 1 };
    let mut all: Vec<_> =
        edges().flat_map(|x| edges().take(seconds).map(move |y| [x, y])).collect();
    let is_full = std::env::var_os("WARPTILE_TEST_FULL").is_some_and(|value| value == "1");
    let (mut rng, range) =
        (fastrand::Rng::with_seed(3), if ty == Scalar::F64 { 1000.0 } else { 126.0 });
    let mut uniform = |reach: f64| reach * (2.0 * rng.f64() - 1.0);
    for _ in 0..if is_full { 30_000 } else { 300 } {
        let near_pole = (uniform(15.0) + 15.0).exp2().round() * FRAC_PI_2;
        let wide = if op == Op::Rem { 30.0 } else { range };
        for x in [
            uniform(2.0),
            uniform(10.0),
            uniform(100.0),
            uniform(wide).exp2(),
            1.0 + uniform(0.01),
            near_pole,
        ] {
            // A power is hardest where its result is just inside the type's range.
            let y = if op == Op::Pow { uniform(range) / x.abs().log2() } else { uniform(4.0) };
            all.push([x, y]);
        }
    }
    all
}

fn check(ty: Scalar) {
    let mut failures = Vec::new();
    for (op, reference) in FUNCTIONS {
        let module = expanded(op, ty);
        let mut thread = Thread::new(&module.kernels()[0]);
        let allowed = op.max_ulps().unwrap_or(0).min(if ty.bits() == 16 { 1 } else { u32::MAX });
        let mut worst = (0, [0.0; 2]);
        for (sample, bias) in samples(op, ty).into_iter().zip([-1, 0, 1, 1, -1].into_iter().cycle())
        {
            let inputs = sample.map(|value| encode(ty, value));
            let [x, y] = inputs.map(|bits| decode(ty, bits));
            thread.bias = bias;
            let (found, expected) = (call(&mut thread, inputs), reference(x, y));
            let are_nans = expected.is_nan() && decode(ty, found).is_nan();
            let distance = if are_nans { 0 } else { found.abs_diff(encode(ty, expected)) };
            worst = if distance > worst.0 { (distance, [x, y]) } else { worst };
        }
        println!("{} of {ty}: {} ulps at {:?}", op.name(), worst.0, worst.1);
        failures.extend((worst.0 > allowed.into()).then_some((op, worst)));
    }
    assert_eq!(failures, []);
}

#[test]
fn f32_functions_are_within_their_stated_ulps() {
    check(Scalar::F32);
}

#[test]
fn f64_functions_are_within_their_stated_ulps() {
    check(Scalar::F64);
}

#[test]
fn half_precision_functions_are_within_an_ulp() {
    check(Scalar::F16);
    check(Scalar::BF16);
}

#[test]
fn the_angles_nearest_to_a_multiple_of_half_pi_keep_their_precision() {
    let single = 16_367_173.0 * 2f64.powi(72);
    let double = 6_381_956_970_095_103.0 * 2f64.powi(797);
    for (ty, angle, cosine) in
        [(Scalar::F32, single, single.cos()), (Scalar::F64, double, -4.687_165_924_254_628e-19)]
    {
        let module = expanded(Op::Cos, ty);
        let found = call(&mut Thread::new(&module.kernels()[0]), [encode(ty, angle), 0]);
        assert!(found.abs_diff(encode(ty, cosine)) <= 1, "{}", decode(ty, found));
    }
}

#[test]
fn an_f32_function_uses_no_f64() {
    for (op, _) in FUNCTIONS {
        let ptx = expanded(op, Scalar::F32).ptx("sm_75".parse().unwrap()).unwrap();
        assert!(!ptx.text().contains(".f64"), "{}", op.name());
    }
}
