//! Recording an annotation.

use warptile_simt::{Intrinsic, Scalar, iket};

use super::step::{Action, Typed};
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
    let handles = attempt(|tracer| {
        tracer.threads.as_ref().ok_or(KernelError::NoTimer)?;
        let typed = |AnyIndex(handle, num): &AnyIndex| match Scalar::of(num.ty, num.signed) {
            Some(ty) => Ok((*handle, ty.into())),
            None => Err(KernelError::Threads(
                iket::Error::PayloadType { found: num.ty.to_string() }.into(),
            )),
        };
        let operands = operands.iter().map(typed).collect::<Result<Vec<Typed>, _>>()?;
        let token = (intrinsic == Intrinsic::Start).then_some(Scalar::U32.into());
        let action = Action::Annotate(intrinsic, name.map(str::to_owned));
        let values = tracer.step(action, &operands, token.as_slice())?;
        Ok(values.into_iter().map(|value| tracer.handle(Some(value))).collect())
    });
    match handles {
        Some(handles) => handles,
        None => vec![refused()],
    }
}
