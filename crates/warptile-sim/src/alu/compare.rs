//! Comparison and selection.

use std::cmp::Ordering;

use warptile_ptx::{Comparison, DataType, Form, Operation};

use super::{Float, Function, Int, function, mask, unpacked};

/// Whether `test` holds of two values. They have no order if either is NaN.
pub(super) fn holds(test: Comparison, order: Option<Ordering>) -> bool {
    use Comparison::*;
    let Some(order) = order else { return matches!(test, Equ | Neu | Ltu | Leu | Gtu | Geu | Nan) };
    match test {
        Eq | Equ => order.is_eq(),
        Ne | Neu => order.is_ne(),
        Lt | Lo | Ltu => order.is_lt(),
        Le | Ls | Leu => order.is_le(),
        Gt | Hi | Gtu => order.is_gt(),
        Ge | Hs | Geu => order.is_ge(),
        Num => true,
        Nan => false,
    }
}

pub(super) fn combine(operation: Option<Operation>, outcome: bool, predicate: u64) -> bool {
    let predicate = predicate & 1 != 0;
    match operation {
        Some(Operation::And) => outcome & predicate,
        Some(Operation::Or) => outcome | predicate,
        Some(_) => outcome ^ predicate,
        None => outcome,
    }
}

/// The predicate that compares lane `lane` of two operands, or with `is_negated` its complement.
fn predicate(form: Form, ty: DataType, lane: u32, is_negated: bool) -> Option<Function> {
    let (test, operation, ty) = (form.get::<Comparison>()?, form.get(), unpacked(ty).0);
    let shift = lane * ty.bits();
    let finish = move |order, c| combine(operation, holds(test, order) != is_negated, c).into();
    Some(match Float::new(ty) {
        Some(float) => {
            let float = float.flushing(form.has(".ftz"));
            function(move |[a, b, c, ..]| {
                finish(float.value(a >> shift).partial_cmp(&float.value(b >> shift)), c)
            })
        }
        None => {
            let int = Int::new(ty)?;
            function(move |[a, b, c, ..]| finish(Some(int.value(a).cmp(&int.value(b))), c))
        }
    })
}

/// `setp`. Its second result is for the upper halves of a packed type, and otherwise the complement.
pub(super) fn predicates(form: Form, ty: DataType) -> Option<Vec<Function>> {
    let is_packed = unpacked(ty).1 > 1;
    Some(vec![predicate(form, ty, 0, false)?, predicate(form, ty, is_packed.into(), !is_packed)?])
}

pub(super) fn set(form: Form, result: DataType, source: DataType) -> Option<Function> {
    let count = unpacked(source).1;
    let bits = result.bits() / count;
    let truth = Float::new(unpacked(result).0).map_or(mask(bits), |float| float.bits(1.0));
    let tests: Vec<Function> =
        (0..count).map(|lane| predicate(form, source, lane, false)).collect::<Option<_>>()?;
    Some(function(move |inputs| {
        (0..).zip(&tests).map(|(lane, test)| (test(inputs) * truth) << (lane * bits)).sum()
    }))
}

/// `slct`.
pub(super) fn select_by_sign(form: Form, ty: DataType) -> Function {
    let float = Float::new(ty).map(|float| float.flushing(form.has(".ftz")));
    function(
        move |[a, b, c, ..]| {
            if float.map_or(c as i32 >= 0, |float| float.value(c) >= 0.0) { a } else { b }
        },
    )
}
