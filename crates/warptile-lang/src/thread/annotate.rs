//! Recording an annotation.

use warptile_simt::{Intrinsic, Scalar, iket};

use super::record::{Typed, record};
use crate::KernelError;
use crate::stage::{Handle, attempt, refused};
use crate::tile::AnyIndex;

/// Gives the token, if it is a range's start.
#[track_caller]
pub(crate) fn annotate(
    intrinsic: Intrinsic,
    name: Option<&str>,
    operands: &[AnyIndex],
) -> Vec<Handle> {
    let operands = attempt(|tracer| {
        if !tracer.is_thread_level() {
            return Err(KernelError::NoTimer.into());
        }
        let typed = |AnyIndex(handle, num): &AnyIndex| match Scalar::of(num.ty, num.signed) {
            Some(ty) => Ok((*handle, ty.into())),
            None => Err(KernelError::Threads(
                iket::Error::PayloadType { found: num.ty.to_string() }.into(),
            )),
        };
        Ok(operands.iter().map(typed).collect::<Result<Vec<Typed>, _>>()?)
    });
    let Some(operands) = operands else { return vec![refused()] };
    record(&operands, 1, |threads, operands| Ok(threads.annotate(intrinsic, name, operands)))
}
