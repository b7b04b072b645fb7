//! A tensor's sizes, and how indices compare with them: at launch if that settles it, and otherwise
//! on the device.

use warptile_tile_ir::{Comparison, Op, Predicate, Type, Value};

use crate::KernelError;
use crate::bounds::Id;
use crate::element::Num;
use crate::emit::Binary;
use crate::stage::{Fact, TensorState, Traced, Tracer};
use crate::tile::AnyIndex;

/// An integer, with the type that it is read as.
pub(super) type Typed = (Value, Num);

impl Tracer {
    pub(super) fn scalar_indices(&mut self, index: &[AnyIndex]) -> Traced<Vec<Typed>> {
        index
            .iter()
            .map(|AnyIndex(it, num)| Ok((self.single(*it, "a tile index")?, *num)))
            .collect()
    }

    /// For each of `index`, whether the device must compare it with its end.
    ///
    /// If `may_specialise`, the launch's sizes and scalars may clear all of them. They never clear
    /// only some, so an access has just two forms.
    pub(super) fn doubtful_axes(
        &mut self,
        index: &[Typed],
        ends: &[Id],
        may_specialise: bool,
    ) -> Vec<bool> {
        let claims = Vec::from_iter(index.iter().zip(ends).map(|((value, num), end)| {
            let range = self.range(*value, *num);
            self.claim_below(range, *end)
        }));
        let is_proved = may_specialise && self.prove(claims.as_flattened());
        let is_certain = |pair: &[_; 2]| pair.iter().all(|it| self.formulas.is_certain(*it));
        claims.iter().map(|pair| !is_proved && !is_certain(pair)).collect()
    }

    /// Whether each element of `index` is at least 0 and less than the scalar `count`.
    pub(super) fn is_below(&mut self, index: Typed, count: Typed) -> Value {
        // Read as unsigned, a negative index is beyond any count.
        let (common, [index, count]) = self.as_unsigned([index, count]);
        let count = self.expand_like(count, index);
        self.compare(Comparison::LessThan, common, index, count)
    }

    /// The nearest integer to `index` that is at least 0 and less than `count`, which is positive.
    pub(super) fn clamp_below(&mut self, (mut index, num): Typed, count: Typed) -> Typed {
        if num.signed {
            index = self.with_constant(Binary::Max, num, index, 0);
        }
        let (common, [index, count]) = self.as_unsigned([(index, num), count]);
        let last = self.with_constant(Binary::Sub, common, count, 1);
        (self.apply(Binary::Min, common, index, last), common)
    }

    fn as_unsigned(&mut self, both: [Typed; 2]) -> (Num, [Value; 2]) {
        let is_wide = both.iter().any(|(_, num)| num.ty.bits() == 64);
        let common = if is_wide { Num::U64 } else { Num::U32 };
        (common, both.map(|(value, num)| self.convert(value, num, common)))
    }

    /// `mask` and `other`, which is broadcast to its shape.
    pub(super) fn and(&mut self, mask: Option<Value>, other: Value) -> Value {
        mask.map_or(other, |mask| self.apply_spread(Binary::And, Num::BOOL, mask, other))
    }

    /// The operation, with `rhs` broadcast to the shape of `lhs`.
    pub(super) fn apply_spread(&mut self, op: Binary, num: Num, lhs: Value, rhs: Value) -> Value {
        let rhs = self.expand_like(rhs, lhs);
        self.apply(op, num, lhs, rhs)
    }

    /// The numbers from 0 up along `axis` of `tile`, with size 1 along its other axes.
    pub(crate) fn steps_along(&mut self, num: Num, tile: &[usize], axis: usize) -> Value {
        let mut line = vec![1; tile.len()];
        line[axis] = tile[axis];
        let steps = self.emit(Op::Iota {}, Type::tile(num.ty, [tile[axis]]));
        self.reshape(steps, &line)
    }

    /// Whether each element of a tile is inside its tensor, along each of `axes`. `index` is in range,
    /// and of the tensor's index type.
    pub(super) fn is_inside(
        &mut self,
        tensor: usize,
        tile: &[usize],
        index: &[Value],
        axes: &[usize],
    ) -> Value {
        let num = self.memory.tensors[tensor].index;
        let mut mask = self.constant(Num::BOOL.ty, 1, tile);
        for &axis in axes {
            let start = self.with_constant(Binary::Mul, num, index[axis], tile[axis] as u64);
            let left = self.apply(Binary::Sub, num, self.memory.tensors[tensor].sizes[axis], start);
            let steps = self.steps_along(num, tile, axis);
            let left = self.expand_like(left, steps);
            let along = self.compare(Comparison::LessThan, num, steps, left);
            mask = self.and(Some(mask), along);
        }
        mask
    }

    /// Before an integer product of `lhs` in a `for`: states that the passes are too few for its
    /// sums to overflow, if they are. Tensor cores that saturate can then keep the sums throughout.
    pub(crate) fn bound_passes(&mut self, bytes: Num, lhs: Value) {
        let (Some(source), Some(&depth)) = (self.own_counter(), self.shape(lhs).last()) else {
            return;
        };
        let passes = (if bytes.signed { 1 << 16 } else { 1 << 15 }) / depth as i64;
        let Fact::Range(counter) = self.fact(source) else { return };
        let end = self.formulas.constant(passes.into());
        let claims = self.claim_below(counter, end);
        if passes > 0 && self.decide(&claims) {
            let predicate = Predicate::Bounded { lower: Some(0), upper: Some(passes - 1) };
            self.emit_like(Op::Assume { predicate, source }, source);
        }
    }

    /// The elements from one index along `axis` to the next, as an `i64`.
    pub(crate) fn stride(&mut self, tensor: usize, axis: usize) -> Traced {
        self.memory.tensors[tensor].needs_alignment = true;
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
        let formula = self.count_formula(tensor, axis, tile);
        let greatest = self.formulas.constant(to.greatest().into());
        if from.ty.bits() > to.ty.bits() && !self.at_most(formula, greatest) {
            return Err(KernelError::AxisTooLong { name, axis }.into());
        }
        let count = self.raw_count(tensor, axis, tile);
        let count = self.convert(count, from, to);
        Ok(self.with_fact(count, Fact::Range(formula)))
    }
}
