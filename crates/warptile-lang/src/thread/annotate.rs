//! Recording an annotation.

use warptile_simt::{Intrinsic, Scalar, iket};
use warptile_tile_ir::{Op, ScalarType, Type};

use super::record::{Typed, record};
use crate::KernelError;
use crate::stage::{Handle, Traced, attempt, refused};
use crate::tile::AnyIndex;

/// Gives the token, if it is a range's start.
#[track_caller]
pub(crate) fn annotate(
    intrinsic: Intrinsic,
    name: Option<&str>,
    operands: &[AnyIndex],
) -> Vec<Handle> {
    let is_signed = operands.last().is_some_and(|AnyIndex(_, num)| num.signed);
    let operands = attempt(|tracer| {
        let typed = |AnyIndex(handle, num): &AnyIndex| match Scalar::of(num.ty, num.signed) {
            Some(ty) => Ok((*handle, ty.into())),
            None => Err(KernelError::Threads(
                iket::Error::PayloadType { found: num.ty.to_string() }.into(),
            )),
        };
        Ok((
            operands.iter().map(typed).collect::<Result<Vec<Typed>, _>>()?,
            tracer.is_thread_level(),
        ))
    });
    let Some((operands, is_thread_level)) = operands else { return vec![refused()] };
    if is_thread_level {
        return record(&operands, 1, |threads, operands| {
            Ok(threads.annotate(intrinsic, name, operands))
        });
    }
    let tokens = attempt(|tracer| {
        let operands =
            operands.iter().map(|(handle, _)| tracer.value(*handle)).collect::<Traced<_>>()?;
        let token = tracer.tile_ir().intern(Type::scalar(ScalarType::I32));
        let types = &[token][..usize::from(intrinsic == Intrinsic::Start)];
        let (intrinsic, name) = (intrinsic.name().into(), name.map(Into::into));
        let tokens = tracer.push(Op::Annotate { intrinsic, name, is_signed, operands }, types);
        Ok(tokens.into_iter().map(|token| tracer.handle(Some(token))).collect())
    });
    tokens.unwrap_or_else(|| vec![refused()])
}
