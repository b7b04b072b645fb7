//! Proving tile indices in range, so that safety costs nothing at run time.
//!
//! An index that is known to be below one bound needs no guard against another if the first is no
//! greater. The launch's own sizes decide that, and the answer is kept as a [`Condition`]: a later
//! launch reuses the kernel only if it gives the same answers.

use warptile_tile_ir::{Op, Predicate, Value};

use crate::KernelError;
use crate::arguments::{Bound, Condition};
use crate::element::Num;
use crate::emit::Binary;
use crate::stage::{Fact, TensorState, Traced, Tracer};

impl Tracer {
    /// Whether `low <= high`, for this launch and for every other that will share its kernel.
    pub(super) fn at_most(&mut self, low: Bound, high: Bound) -> bool {
        let condition = Condition::new(low, high, |number| &self.memory.tensors[number].param);
        // Of the constants that one count is compared with, only the nearest is kept, so the list
        // stays short however many indices there are.
        let conditions = &mut self.memory.conditions;
        if low != high && !conditions.iter().any(|known| known.implies(condition)) {
            conditions.retain(|known| !condition.implies(*known));
            conditions.push(condition);
        }
        condition.holds
    }

    /// A bound that `value` is less than, if it is also known not to be negative.
    ///
    /// Facts other than constants are only given to values below half their type's range, so they
    /// hold whether it is read as signed or not.
    pub(crate) fn bound_above(&self, num: Num, value: Value) -> Option<Bound> {
        match self.fact(value) {
            Fact::Const(bits) => {
                u64::try_from(num.integer(bits)).ok()?.checked_add(1).map(Bound::Const)
            }
            Fact::Below(bound) => Some(bound),
            Fact::Equals(_) | Fact::AtMost(_) | Fact::Unknown => None,
        }
    }

    /// A bound that `value` does not exceed, if it is also known not to be negative.
    pub(crate) fn bound_at_least(&self, num: Num, value: Value) -> Option<Bound> {
        match self.fact(value) {
            Fact::Const(bits) => u64::try_from(num.integer(bits)).ok().map(Bound::Const),
            Fact::Below(bound) | Fact::AtMost(bound) | Fact::Equals(bound) => Some(bound),
            Fact::Unknown => None,
        }
    }

    /// What the facts about an operation's operands say of its result.
    pub(crate) fn derived_fact(&self, binary: Binary, num: Num, lhs: Value, rhs: Value) -> Fact {
        match (binary, self.fact(lhs), self.fact(rhs)) {
            (Binary::Div, Fact::Below(Bound::Count { tensor, axis, tile }), Fact::Const(by)) => {
                let tile =
                    usize::try_from(num.integer(by)).ok().and_then(|by| by.checked_mul(tile));
                let count = |tile| Fact::Below(Bound::Count { tensor, axis, tile });
                tile.filter(|tile| *tile > 0).map_or(Fact::Unknown, count)
            }
            // A signed operand could be negative.
            (Binary::Min, Fact::Equals(bound), _) | (Binary::Min, _, Fact::Equals(bound))
                if !num.signed =>
            {
                Fact::AtMost(bound)
            }
            _ => Fact::Unknown,
        }
    }

    /// Before an integer product of `lhs` in a `for`: states that the passes are too few for its
    /// sums to overflow, if they are. Tensor cores that saturate can then keep the sums throughout.
    pub(crate) fn bound_passes(&mut self, bytes: Num, lhs: Value) {
        let count = self.tile_ir().current().args.first().copied();
        let (Some(source), Some(&depth)) = (count, self.shape(lhs).last()) else {
            return;
        };
        let passes = (if bytes.signed { 1 << 16 } else { 1 << 15 }) / depth as u64;
        if let Fact::Below(end) = self.fact(source)
            && passes > 0
            && self.at_most(end, Bound::Const(passes))
        {
            let predicate = Predicate::Bounded { lower: Some(0), upper: Some(passes as i64 - 1) };
            self.emit_like(Op::Assume { predicate, source }, source);
        }
    }

    /// The elements from one index along `axis` to the next, as an `i64`.
    pub(crate) fn stride(&mut self, tensor: usize, axis: usize) -> Traced {
        let TensorState { strides, index, .. } = &self.memory.tensors[tensor];
        Ok(match *strides.get(axis).ok_or(KernelError::Axis { axis, rank: strides.len() })? {
            Some(stride) => self.convert(stride, *index, Num::I64),
            None => self.constant(Num::I64.ty, 1, &[]),
        })
    }

    /// How many tiles of size `tile` cover an axis, in the tensor's index type.
    pub(super) fn raw_count(&mut self, tensor: usize, axis: usize, tile: usize) -> Value {
        let state = &self.memory.tensors[tensor];
        let (num, size) = (state.index, state.sizes[axis]);
        if tile == 1 { size } else { self.with_constant(Binary::DivCeil, num, size, tile as u64) }
    }

    /// The same as an `i32` or an `i64`.
    pub(super) fn count(&mut self, tensor: usize, axis: usize, tile: usize, to: Num) -> Traced {
        let state = &self.memory.tensors[tensor];
        let (name, from, rank) = (state.param.name, state.index, state.sizes.len());
        if axis >= rank {
            return Err(KernelError::Axis { axis, rank }.into());
        }
        let bound = Bound::Count { tensor, axis, tile };
        if from.ty.bits() > to.ty.bits() && !self.at_most(bound, Bound::Const(to.greatest())) {
            return Err(KernelError::AxisTooLong { name, axis }.into());
        }
        let count = self.raw_count(tensor, axis, tile);
        let count = self.convert(count, from, to);
        Ok(self.with_fact(count, Fact::Equals(bound)))
    }
}
