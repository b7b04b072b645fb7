//! What the tracer knows of each scalar integer, as a [formula](crate::bounds) that bounds it.

use warptile_tile_ir::Value;

use super::{Fact, Tracer};
use crate::arguments::{Layout, count_tiles};
use crate::bounds::{Claim, Id, Input, Interval, Operation};
use crate::element::Num;
use crate::emit::{Binary, Parameter};

impl Tracer {
    /// Declares the scalar argument with this number, whose bits in this launch are `bits`.
    pub(crate) fn declare_scalar(&mut self, number: usize, num: Num, bits: u64) {
        let value = self.parameter(Parameter::Number(num));
        if self.has_range(value, num) {
            let range =
                self.formulas.input(Input::Scalar(number), Interval::of(num), num.integer(bits));
            self.with_fact(value, Fact::Range(range));
        }
    }

    /// Only an integer of one element has a formula, since tiles could pair off their elements in
    /// any way.
    pub(crate) fn has_range(&self, value: Value, num: Num) -> bool {
        !num.ty.is_float()
            && !self.formulas.is_full()
            && self.shape(value).iter().all(|size| *size == 1)
    }

    /// The formula of `value`, when it is read as `num`.
    pub(crate) fn range(&mut self, value: Value, num: Num) -> Id {
        match self.fact(value) {
            Fact::Const(bits) => self.formulas.constant(num.integer(bits)),
            Fact::Range(range) => self.formulas.wrap(range, num),
            Fact::Unknown => {
                let range = self.formulas.unknown(num);
                if self.has_range(value, num) {
                    self.with_fact(value, Fact::Range(range));
                }
                range
            }
        }
    }

    /// What the elements of `value` lie within, in any launch.
    pub(crate) fn interval(&mut self, value: Value, num: Num) -> Interval {
        let range = self.range(value, num);
        self.formulas.always(range)
    }

    /// Notes that `result` is the operation on `operands`, with wrapping.
    pub(crate) fn derive_range(
        &mut self,
        result: Value,
        (binary, num): (Binary, Num),
        operands: [Value; 2],
    ) -> Value {
        let operation = match binary {
            Binary::Add => Operation::Add,
            Binary::Sub => Operation::Sub,
            Binary::Mul | Binary::Shl => Operation::Mul,
            Binary::Div => Operation::Div,
            Binary::DivCeil => Operation::DivCeil,
            Binary::Rem => Operation::Rem,
            Binary::Min => Operation::Min,
            Binary::Max => Operation::Max,
            Binary::And => Operation::And,
            Binary::Shr => Operation::Shr,
            _ => return result,
        };
        if !self.has_range(result, num) || num == Num::BOOL {
            return result;
        }
        let [lhs, mut rhs] = operands.map(|operand| self.range(operand, num));
        match (binary, self.fact(operands[1])) {
            (Binary::Shl, Fact::Const(amount @ ..64)) => rhs = self.formulas.constant(1 << amount),
            (Binary::Shl, _) => return result,
            _ => {}
        }
        let exact = self.formulas.apply(operation, lhs, rhs);
        let range = self.formulas.wrap(exact, num);
        self.with_fact(result, Fact::Range(range))
    }

    /// Notes that `result` is one of `choices`.
    pub(crate) fn choose_range(&mut self, result: Value, num: Num, choices: [Value; 2]) -> Value {
        if !self.has_range(result, num) {
            return result;
        }
        let [first, second] = choices.map(|choice| self.range(choice, num));
        let [least, greatest] =
            [Operation::Min, Operation::Max].map(|it| self.formulas.apply(it, first, second));
        let end = self.formulas.with_constant(Operation::Add, greatest, 1);
        let range = self.formulas.between(least, end);
        self.with_fact(result, Fact::Range(range))
    }

    /// Notes that `value` is at least 0 and less than `end`.
    pub(crate) fn known_below(&mut self, value: Value, end: Id) -> Value {
        let zero = self.formulas.constant(0);
        let range = self.formulas.between(zero, end);
        self.with_fact(value, Fact::Range(range))
    }

    /// The formula for how many tiles of size `tile` cover an axis.
    pub(crate) fn count_formula(&mut self, tensor: usize, axis: usize, tile: usize) -> Id {
        let tensor_arg = &self.memory.tensors[tensor].param.tensor;
        let layout = Layout::of(tensor_arg);
        let (low, high) =
            ((!layout.is_empty()).into(), count_tiles(layout.max_size(), tile) as i128);
        let now = count_tiles(tensor_arg.shape()[axis], tile) as i128;
        self.formulas.input(Input::Count { tensor, axis, tile }, Interval { low, high }, now)
    }

    /// The formula for the blocks along one axis of the grid.
    pub(crate) fn blocks_formula(&mut self, axis: usize) -> Id {
        let always = Interval { low: 1, high: i32::MAX.into() };
        self.formulas.input(Input::Blocks(axis), always, self.memory.grid[axis].into())
    }

    /// The claims that `index` is at least 0 and less than `end`.
    pub(crate) fn claim_below(&mut self, index: Id, end: Id) -> [Claim; 2] {
        let zero = self.formulas.constant(0);
        [self.formulas.claim(zero, 0, index), self.formulas.claim(index, 1, end)]
    }

    /// Whether all of `claims` hold, in this launch and in every other that will share its kernel.
    pub(crate) fn decide(&mut self, claims: &[Claim]) -> bool {
        self.memory.decisions.decide(&self.formulas, claims)
    }

    /// Like [`decide`](Self::decide), for claims that only save a guard. Outside a loop that saves
    /// too little to make the kernel depend on the value of a scalar.
    pub(crate) fn prove(&mut self, claims: &[Claim]) -> bool {
        let is_in_loop = self.frames.iter().any(|frame| !frame.runs_once());
        let is_costly =
            |it: &Claim| self.formulas.reads_scalars(*it) && !self.formulas.is_certain(*it);
        (is_in_loop || !claims.iter().any(is_costly)) && self.decide(claims)
    }

    /// Whether `low <= high`, as [`decide`](Self::decide) finds.
    pub(crate) fn at_most(&mut self, low: Id, high: Id) -> bool {
        let claim = self.formulas.claim(low, 0, high);
        self.decide(&[claim])
    }

    /// The counter of the innermost loop, if the current block is that loop's body.
    pub(crate) fn own_counter(&mut self) -> Option<Value> {
        let is_counted = matches!(self.frames.last()?.kind, crate::emit::Loop::Counted(_));
        self.tile_ir().current().args.first().copied().filter(|_| is_counted)
    }
}
