//! The changes of shape that control flow needs: a condition is a scalar, and a scalar can stand for a
//! tile.

use warptile_tile_ir::{Op, Type, Value};

use super::{Fact, Handle, Traced, Tracer};
use crate::error::KernelError;

impl Tracer {
    /// `handle` as a scalar. A tile of one element will do, since reductions keep their axis.
    pub(crate) fn single(&mut self, handle: Handle, what: &'static str) -> Traced {
        let value = self.value(handle)?;
        match self.shape(value) {
            shape if shape.iter().all(|size| *size == 1) => Ok(self.reshape(value, &[])),
            shape => Err(KernelError::NotScalar { what, shape: shape.to_vec() }.into()),
        }
    }

    /// Broadcasts `value` to a shape that it is known to fit.
    pub(crate) fn expand(&mut self, value: Value, shape: &[usize]) -> Value {
        let (own, element) = (self.shape(value), self.element_type(value));
        match self.fact(value) {
            _ if own == shape => value,
            Fact::Const(bits) => self.constant(self.element(value), bits, shape),
            _ => {
                let ranked = [&vec![1; shape.len() - own.len()], own].concat();
                let source = self.reshape(value, &ranked);
                if ranked == shape {
                    source
                } else {
                    self.emit(Op::Broadcast { source }, Type::tile(element, shape))
                }
            }
        }
    }

    pub(crate) fn expand_like(&mut self, value: Value, like: Value) -> Value {
        let shape = self.shape(like).to_vec();
        self.expand(value, &shape)
    }

    pub(crate) fn reshape(&mut self, source: Value, shape: &[usize]) -> Value {
        if self.shape(source) == shape {
            return source;
        }
        let result =
            self.emit(Op::Reshape { source }, Type::tile(self.element_type(source), shape));
        match self.fact(source) {
            range @ Fact::Range(_) => self.with_fact(result, range),
            _ => result,
        }
    }
}
