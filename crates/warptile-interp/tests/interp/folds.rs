use warptile_dtype::Element;
use warptile_tile_ir::{Direction, Literal, Op, Overflow, Rounding, Value};

use crate::kernel::{K, eval};

fn literal<T: Element>(value: T) -> Literal {
    Literal { ty: T::TYPE, bits: value.to_raw() }
}

/// Folds 0 to 7 as a 2x2x2 tile, by subtraction, which shows the order of everything. Unless it
/// is `plain`, the body has a branch, and so runs on one pair at a time.
fn differences(axis: usize, scan: Option<Direction>, swap: bool, plain: bool) -> Vec<i32> {
    let folded = eval(|k| {
        let (source, int) = (k.numbered(&[2, 2, 2]), k.tile::<i32>(&[]));
        let (zero, condition) = (k.scalar(0), k.scalar(true));
        let body = k.region(&[int, int], |k, args| {
            let (lhs, rhs) = if swap { (args[1], args[0]) } else { (args[0], args[1]) };
            let difference = k.op::<i32>(Op::SubI { overflow: Overflow::None, lhs, rhs }, &[]);
            if !plain {
                let [then_block, else_block] =
                    [(); 2].map(|()| k.region(&[], |_, _| Op::Yield { values: [].into() }));
                k.0.push(Op::If { condition, then_block, else_block }, &[]);
            }
            Op::Yield { values: [k.add(difference, zero)].into() }
        });
        let (identities, sources) = ([literal(100)].into(), [source].into());
        match scan {
            None => k.op::<i32>(Op::Reduce { axis, identities, sources, body }, &[2, 2]),
            Some(direction) => {
                k.op::<i32>(Op::Scan { axis, direction, identities, sources, body }, &[2, 2, 2])
            }
        }
    });
    folded.unwrap()
}

#[test]
fn a_body_takes_the_earlier_value_first_and_never_the_identity() {
    for plain in [true, false] {
        assert_eq!(differences(0, None, true, plain), [4; 4]);
        assert_eq!(differences(1, None, false, plain), [-2; 4]);
        assert_eq!(differences(2, None, false, plain), [-1; 4]);
        let scan = |direction| differences(1, Some(direction), false, plain);
        assert_eq!(scan(Direction::Forward), [0, 1, -2, -2, 4, 5, -2, -2]);
        assert_eq!(scan(Direction::Reverse), [2, 2, 2, 3, 2, 2, 6, 7]);
    }
}

#[test]
fn floats_are_summed_in_pairs() {
    let sum = eval::<f32>(|k| {
        let (source, float) = (k.vector(&[16_777_216f32, 0.0, 1.0, 1.0]), k.tile::<f32>(&[]));
        let body = k.region(&[float, float], |k, args| {
            let (flush_to_zero, rounding) = (false, Rounding::NearestEven);
            let add = Op::AddF { flush_to_zero, rounding, lhs: args[0], rhs: args[1] };
            Op::Yield { values: [k.op::<f32>(add, &[])].into() }
        });
        let (identities, sources) = ([literal(0f32)].into(), [source].into());
        k.op::<f32>(Op::Reduce { axis: 0, identities, sources, body }, &[])
    });
    assert_eq!(sum.unwrap(), [16_777_218.0]);
}

#[test]
fn two_sources_fold_together_through_a_branch() {
    let place_of_most = eval::<i32>(|k| {
        let sources = [k.vector(&[3i64, 9, -4, 9]), k.numbered(&[4])].into();
        let (wide, int) = (k.tile::<i64>(&[]), k.tile::<i32>(&[]));
        let body = k.region(&[wide, wide, int, int], |k, args| {
            let condition = k.less(args[0], args[1]);
            let mut side = |values: [Value; 2]| {
                k.region(&[], |_: &mut K, _| Op::Yield { values: values.into() })
            };
            let (then_block, else_block) = (side([args[1], args[3]]), side([args[0], args[2]]));
            let best = k.0.push(Op::If { condition, then_block, else_block }, &[wide, int]);
            Op::Yield { values: best.iter().collect() }
        });
        let identities = [literal(i64::MIN), literal(-1)].into();
        k.0.push(Op::Reduce { axis: 0, identities, sources, body }, &[wide, int]).at(1)
    });
    assert_eq!(place_of_most.unwrap(), [1]);
}
