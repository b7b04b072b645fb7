use warptile_interp::{FailureKind, Report};
use warptile_tile_ir::{Op, Value};

use crate::kernel::{K, eval, failure};

fn moved(
    from: &[usize],
    to: &[usize],
    op: impl FnOnce(&mut K, Value) -> Op,
) -> Result<Vec<i32>, Report> {
    eval(|k| {
        let source = k.numbered(from);
        let op = op(k, source);
        k.op::<i32>(op, to)
    })
}

#[test]
fn broadcast_repeats_axes_of_one() {
    let broadcast = |from, to| moved(from, to, |_, source| Op::Broadcast { source }).unwrap();
    assert_eq!(broadcast(&[2, 1, 2], &[2, 2, 2]), [0, 1, 0, 1, 2, 3, 2, 3]);
    assert_eq!(broadcast(&[1, 2, 1], &[2, 2, 2]), [0, 0, 1, 1, 0, 0, 1, 1]);
    assert_eq!(broadcast(&[], &[]), [0]);
}

#[test]
fn permute_takes_each_result_axis_from_the_named_one() {
    let permute = |_: &mut K, source| Op::Permute { permutation: [2, 0, 1].into(), source };
    let expected = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];
    assert_eq!(moved(&[2, 2, 4], &[4, 2, 2], permute).unwrap(), expected);
}

#[test]
fn cat_joins_along_either_axis() {
    for (axis, to, expected) in
        [(0, [4, 2], [0, 1, 2, 3, 9, 9, 9, 9]), (1, [2, 4], [0, 1, 9, 9, 2, 3, 9, 9])]
    {
        let cat = |k: &mut K, lhs| Op::Cat { axis, lhs, rhs: k.constant(&[2, 2], &[9]) };
        assert_eq!(moved(&[2, 2], &to, cat).unwrap(), expected);
    }
}

#[test]
fn extract_takes_a_part_that_exists() {
    let part = |at: [i32; 2]| {
        moved(&[4, 8], &[2, 2], |k, source| Op::Extract {
            source,
            indices: at.map(|n| k.scalar(n)).into(),
        })
    };
    assert_eq!(part([1, 3]).unwrap(), [22, 23, 30, 31]);
    assert_eq!(failure(part([1, 4])).0, FailureKind::PartIndex { axis: 1, index: 4, count: 4 });
    let index = u32::MAX.into();
    assert_eq!(failure(part([-1, 0])).0, FailureKind::PartIndex { axis: 0, index, count: 2 });
}
