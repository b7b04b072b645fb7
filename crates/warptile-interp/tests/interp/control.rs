use warptile_interp::{FailureKind, Options, Report, run};
use warptile_tile_ir::{MAX_NESTING, Op, Predicate, Value};

use crate::kernel::{K, eval, failure, unary};

/// The number of passes of a `for` over bytes, and its last counter.
fn passes(unsigned: bool, bounds: [i8; 3]) -> Result<(i32, i8), Report> {
    let build = |k: &mut K| {
        let [lower, upper, step] = bounds.map(|bound| k.scalar(bound));
        let (byte, int) = (k.tile::<i8>(&[]), k.tile::<i32>(&[]));
        let (initial, one) = ([k.scalar(0), k.scalar(0i8)].into(), k.scalar(1));
        let body = k.region(&[byte, int, byte], |k, args| Op::Continue {
            values: [k.add(args[1], one), args[0]].into(),
        });
        k.0.push(Op::For { unsigned, lower, upper, step, initial, body }, &[int, byte])
    };
    Ok((eval(|k| build(k).at(0))?[0], eval(|k| build(k).at(1))?[0]))
}

fn when(k: &mut K, condition: Value, then: impl FnOnce(&mut K) -> Op) {
    let then_block = k.region(&[], |k, _| then(k));
    let else_block = k.region(&[], |_, _| Op::Yield { values: [].into() });
    k.0.push(Op::If { condition, then_block, else_block }, &[]);
}

#[test]
fn for_counts_over_its_half_open_range() {
    assert_eq!(passes(false, [-3, 4, 3]).unwrap(), (3, 3));
    assert_eq!(passes(false, [5, 5, 1]).unwrap(), (0, 0));
    assert_eq!(passes(false, [100, -56, 1]).unwrap(), (0, 0));
    assert_eq!(passes(true, [100, -56, 1]).unwrap(), (100, -57));
}

#[test]
fn a_step_must_be_positive() {
    assert_eq!(failure(passes(false, [0, 4, 0])).0, FailureKind::LoopStep { step: 0 });
    assert_eq!(failure(passes(false, [0, 4, -2])).0, FailureKind::LoopStep { step: -2 });
    assert_eq!(passes(true, [0, 4, -2]).unwrap(), (1, 0));
}

#[test]
fn a_loop_swaps_what_it_carries_and_breaks_with_another_type() {
    let first_fibonacci_past_100 = eval::<i32>(|k| {
        let (int, pair) = (k.tile::<i32>(&[]), k.tile::<i32>(&[1, 1]));
        let (one, limit, yes) = (k.scalar(1), k.scalar(100), k.scalar(true));
        let body = k.region(&[int, int], |k, args| {
            let is_past = k.less(limit, args[0]);
            when(k, yes, |k| {
                when(k, is_past, |k| Op::Break {
                    values: [k.op::<i32>(Op::Reshape { source: args[0] }, &[1, 1])].into(),
                });
                Op::Continue { values: [k.add(args[0], args[1]), args[0]].into() }
            });
            Op::Continue { values: args.into() }
        });
        k.0.push(Op::Loop { initial: [one, one].into(), body }, &[pair]).at(0)
    });
    assert_eq!(first_fibonacci_past_100.unwrap(), [144]);
}

#[test]
fn return_leaves_the_kernel_from_inside_a_loop() {
    for (leaves, stored) in [(true, 0), (false, 7)] {
        let output = eval::<i32>(|k| {
            let condition = k.scalar(leaves);
            let body = k.region(&[], |k, _| {
                when(k, condition, |_| Op::Return { values: [].into() });
                Op::Break { values: [].into() }
            });
            k.0.push(Op::Loop { initial: [].into(), body }, &[]);
            k.scalar(7)
        });
        assert_eq!(output.unwrap(), [stored]);
    }
}

#[test]
fn the_deepest_nesting_runs() {
    fn nest(k: &mut K, depth: usize) -> Value {
        if depth == 0 {
            return k.scalar(7);
        }
        let body = k.region(&[], |k, _| Op::Break { values: [nest(k, depth - 1)].into() });
        k.op::<i32>(Op::Loop { initial: [].into(), body }, &[])
    }
    assert_eq!(eval::<i32>(|k| nest(k, MAX_NESTING)).unwrap(), [7]);
}

#[test]
fn the_step_budget_is_for_each_block() {
    let mut k = K::new();
    let ([lower, upper, step], int) = ([0, 10, 1].map(|bound| k.scalar(bound)), k.tile::<i32>(&[]));
    let body = k.region(&[int], |_, _| Op::Continue { values: [].into() });
    k.0.push(Op::For { unsigned: false, lower, upper, step, initial: [].into(), body }, &[]);
    let counted = k.finish();
    let mut k = K::new();
    let body = k.region(&[], |_, _| Op::Continue { values: [].into() });
    k.0.push(Op::Loop { initial: [].into(), body }, &[]);
    let endless = k.finish();

    let within = |module, budget| {
        let mut options = Options::default();
        options.step_budget = budget;
        run(module, "k", [3, 1, 1], &[], &mut [], &options)
    };
    assert_eq!(within(&counted, 28), Ok(()));
    assert_eq!(failure(within(&counted, 27)).0, FailureKind::StepBudget { budget: 27 });
    assert_eq!(failure(within(&endless, 99)).0, FailureKind::StepBudget { budget: 99 });
}

#[test]
fn an_assertion_names_its_first_false_element() {
    let asserting = |truths: [bool; 4]| {
        eval::<bool>(|k| {
            let condition = k.constant(&[2, 2], &truths);
            k.0.push(Op::Assert { message: "x < n".into(), condition }, &[]);
            condition
        })
    };
    assert_eq!(asserting([true; 4]).unwrap(), [true; 4]);
    let report = asserting([true, true, false, false]).unwrap_err();
    assert_eq!(report.to_string(), "x < n (block [0, 0, 0], element [1, 0])");
}

#[test]
fn assumptions_are_checked() {
    let bounded = Predicate::Bounded { lower: Some(-16), upper: Some(32) };
    for (predicate, value, broken) in [
        (Predicate::DivBy(16), -8, "a multiple of 16"),
        (bounded.clone(), -17, "at least -16"),
        (bounded, 33, "at most 32"),
    ] {
        let assume = |values: [i32; 2]| {
            unary::<i32, i32>(&values, |source| Op::Assume { predicate: predicate.clone(), source })
        };
        assert_eq!(assume([-16, 32]).unwrap(), [-16, 32]);
        let expected = FailureKind::FalseAssumption { value: value.into(), assumed: broken.into() };
        assert_eq!(failure(assume([0, value])), (expected, vec![1]));
    }
}
