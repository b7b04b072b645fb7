//! The rule for operations that change a tile's shape.

use super::rewriter::Rewriter;
use super::survey::MOST_WORKERS;
use crate::{Inst, Op, Type};

/// To repeat a tile is to broadcast it between two `reshape`s. If threads then hold copies of one
/// another's elements, tileiras may give two different ones the same place in shared memory. So a
/// small tile is doubled with `cat` instead, which shares no layout with its operands.
pub fn repeated_small_tile(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::Broadcast { mut source } = inst.op else { return None };
    let (result, element) = (inst.results.at(0), rewriter.element(source)?);
    let (mut shape, whole) = (rewriter.shape(source), rewriter.shape(result));
    let regrouped = &rewriter.survey.regrouped;
    let is_repeat = regrouped.contains(&source) && regrouped.contains(&result);
    if !is_repeat || whole.iter().product::<usize>() > MOST_WORKERS {
        return None;
    }
    for axis in 0..shape.len() {
        while shape[axis] < whole[axis] {
            shape[axis] *= 2;
            let doubled = Op::Cat { axis: axis as _, lhs: source, rhs: source };
            source = rewriter.emit(doubled, Type::tile(element, &shape[..]));
        }
    }
    inst.op = Op::Reshape { source };
    Some(())
}
