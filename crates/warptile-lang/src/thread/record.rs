//! From handles to the thread-level emitter, and back.

use warptile_simt::{Op, Type};
use warptile_tile_ir::Value;

use crate::element::{Element, Num};
use crate::emit::{self, ThreadEmitter, scalar_of};
use crate::error::KernelError;
use crate::stage::{Handle, Traced, Tracer, attempt, refused};

/// A handle, with the type that it has at thread level.
pub(super) type Typed = (Handle, Type);

pub(super) fn type_of<T: Element>() -> Type {
    scalar_of(Num::of::<T>()).into()
}

/// Has `emit` record an operation on the values of `operands`, and gives a handle for each of its
/// `results`.
#[track_caller]
pub(super) fn record(
    operands: &[Typed],
    results: usize,
    emit: impl FnOnce(&mut ThreadEmitter, &[emit::Typed]) -> Result<Vec<Value>, KernelError>,
) -> Vec<Handle> {
    let handles = attempt(|tracer| {
        let values = operands.iter().map(|(handle, ty)| Ok((tracer.value(*handle)?, *ty)));
        let values = values.collect::<Traced<Vec<_>>>()?;
        let results = tracer.with_threads(|threads| emit(threads, &values))??;
        Ok(results.into_iter().map(|value| tracer.handle(Some(value))).collect())
    });
    match handles {
        Some(handles) => handles,
        None => vec![refused(); results],
    }
}

#[track_caller]
pub(super) fn compute(op: Op, operands: &[Typed], result: Type) -> Handle {
    record(operands, 1, |threads, operands| Ok(vec![threads.operation(op, operands, result)]))[0]
}

impl Tracer {
    /// Records an instruction that has no operands.
    pub(crate) fn bare_instruction(&mut self, opcode: &str) -> Traced<()> {
        Ok(self.with_threads(|threads| threads.call(opcode, &[], &[], &[]).map(drop))??)
    }
}
