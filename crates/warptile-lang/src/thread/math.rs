//! The math functions in a thread-level kernel, which `warptile-simt` expands.

pub(crate) use warptile_simt::Op as Function;

use super::step::{compute, type_of};
use crate::stage::with_tracer;
use crate::{Element, Scalar, Tile};

#[track_caller]
pub(crate) fn is_thread_level() -> bool {
    with_tracer(|tracer| tracer.threads.is_some()) == Some(true)
}

#[track_caller]
pub(crate) fn apply<T: Element, const N: usize>(
    function: Function,
    operands: [Scalar<T>; N],
) -> Scalar<T> {
    let ty = type_of::<T>();
    Tile::new(compute(function, &operands.map(|operand| (operand.handle, ty)), ty))
}
