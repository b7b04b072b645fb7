//! Formulas of a launch's sizes and scalars, whose values are intervals.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::{Interval, Operation};
use crate::arguments::{TensorParam, count_tiles};
use crate::element::Num;
use crate::limits::MAX_FORMULAS;

/// One of some [`Formulas`]. A formula's operands have lower ids than it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(pub(super) u32);

/// A number that the host knows at each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// How many tiles of size `tile` cover an axis.
    Count { tensor: usize, axis: usize, tile: usize },
    /// The scalar argument with this number.
    Scalar(usize),
    /// The blocks along one axis of the grid.
    Blocks(usize),
}

/// The inputs of one launch.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub tensors: &'a [TensorParam],
    pub scalars: &'a [(Num, u64)],
    pub grid: [u32; 3],
}

impl Inputs<'_> {
    #[inline]
    pub(super) fn get(&self, input: Input) -> i128 {
        match input {
            Input::Count { tensor, axis, tile } => {
                count_tiles(self.tensors[tensor].tensor.shape()[axis], tile) as i128
            }
            Input::Scalar(number) => self.scalars[number].0.integer(self.scalars[number].1),
            Input::Blocks(axis) => self.grid[axis].into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    Const(i128),
    Input(Input),
    /// Some integer that is at least the first and less than the second, such as a loop's counter.
    /// Two of these are different integers even if their operands are the same.
    Between([Id; 2]),
    Apply(Operation, [Id; 2]),
    /// Its operand, wrapped into a type.
    Wrap(Id, Num),
    /// Zero if its operand fits the type, and otherwise anything: what wrapping would add.
    WrapError(Id, Num),
}

impl Formula {
    pub fn operands_mut(&mut self) -> &mut [Id] {
        match self {
            Formula::Const(_) | Formula::Input(_) => &mut [],
            Formula::Between(both) | Formula::Apply(_, both) => both,
            Formula::Wrap(one, _) | Formula::WrapError(one, _) => std::slice::from_mut(one),
        }
    }

    #[inline]
    pub fn evaluate(
        self,
        input: impl FnOnce(Input) -> Interval,
        operand: impl Fn(Id) -> Interval,
    ) -> Interval {
        match self {
            Formula::Const(value) => Interval::point(value),
            Formula::Input(which) => input(which),
            Formula::Between(ends) => match ends.map(operand) {
                [start, end] if !start.is_finite() || !end.is_finite() => Interval::ANY,
                // In a loop with no passes the counter is never read, so any interval is true of it.
                [start, end] => Interval { low: start.low, high: start.low.max(end.high - 1) },
            },
            Formula::Apply(operation, [lhs, rhs]) => operand(lhs).apply(operation, operand(rhs)),
            Formula::Wrap(value, num) => operand(value).wrapped(num),
            Formula::WrapError(value, num) => match Interval::of(num).contains(operand(value)) {
                true => Interval::point(0),
                false => Interval::ANY,
            },
        }
    }
}

/// That no value of `formula` is greater than `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(super) formula: Id,
    pub(super) limit: i128,
}

impl Claim {
    #[inline]
    pub(super) fn holds_of(self, values: Interval) -> bool {
        values.high <= self.limit && values.high < Interval::ANY.high
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub formula: Formula,
    /// Its values in every launch that has the same key.
    pub always: Interval,
    /// Its values in the launch that is being traced.
    pub now: Interval,
    pub reads_sizes: bool,
    pub reads_scalars: bool,
}

/// The formulas of one trace. Equal formulas have one id.
#[derive(Default)]
pub(crate) struct Formulas {
    pub(super) nodes: Vec<Node>,
    ids: FxHashMap<Formula, Id>,
}

impl Formulas {
    pub(super) fn node(&self, id: Id) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len() >= MAX_FORMULAS
    }

    /// The values that `id` can have in any launch.
    pub fn always(&self, id: Id) -> Interval {
        self.node(id).always
    }

    /// Whether `claim` is true of every launch.
    pub fn is_certain(&self, claim: Claim) -> bool {
        claim.holds_of(self.always(claim.formula))
    }

    pub fn reads_scalars(&self, claim: Claim) -> bool {
        self.node(claim.formula).reads_scalars
    }

    pub fn constant(&mut self, value: i128) -> Id {
        self.add(Formula::Const(value))
    }

    /// An input that is `now` in this launch, and within `always` in any.
    pub fn input(&mut self, input: Input, always: Interval, now: i128) -> Id {
        let (formula, reads_scalars) = (Formula::Input(input), matches!(input, Input::Scalar(_)));
        let now = Interval::point(now);
        self.intern(Node { formula, always, now, reads_sizes: !reads_scalars, reads_scalars })
    }

    /// A new integer, which is at least `start` and less than `end`.
    pub fn between(&mut self, start: Id, end: Id) -> Id {
        self.nodes.push(self.evaluated(Formula::Between([start, end])));
        Id(self.nodes.len() as u32 - 1)
    }

    /// A new integer, of which only the type is known.
    pub fn unknown(&mut self, num: Num) -> Id {
        let Interval { low, high } = Interval::of(num);
        let [start, end] = [low, high + 1].map(|it| self.constant(it));
        self.between(start, end)
    }

    /// The operation on integers that do not wrap.
    pub fn apply(&mut self, operation: Operation, lhs: Id, rhs: Id) -> Id {
        match (operation, self.node(lhs).formula, self.node(rhs).formula) {
            (Operation::Add, Formula::Const(0), _) => rhs,
            (Operation::Add, _, Formula::Const(0)) | (Operation::Mul, _, Formula::Const(1)) => lhs,
            _ => self.add(Formula::Apply(operation, [lhs, rhs])),
        }
    }

    pub fn with_constant(&mut self, operation: Operation, lhs: Id, rhs: i128) -> Id {
        let rhs = self.constant(rhs);
        self.apply(operation, lhs, rhs)
    }

    pub fn wrap(&mut self, value: Id, num: Num) -> Id {
        match Interval::of(num).contains(self.always(value)) {
            true => value,
            false => self.add(Formula::Wrap(value, num)),
        }
    }

    pub(super) fn add(&mut self, formula: Formula) -> Id {
        match self.evaluated(formula) {
            Node { always: Interval { low, high }, .. } if low == high => {
                self.intern(self.evaluated(Formula::Const(low)))
            }
            node => self.intern(node),
        }
    }

    fn evaluated(&self, mut formula: Formula) -> Node {
        let always = formula.evaluate(|_| Interval::ANY, |id| self.node(id).always);
        let now = formula.evaluate(|_| Interval::ANY, |id| self.node(id).now);
        let operands = formula.operands_mut().iter().map(|id| self.node(*id));
        let reads_sizes = operands.clone().any(|node| node.reads_sizes);
        let reads_scalars = operands.clone().any(|node| node.reads_scalars);
        Node { formula, always, now, reads_sizes, reads_scalars }
    }

    fn intern(&mut self, node: Node) -> Id {
        match self.ids.entry(node.formula) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                self.nodes.push(node);
                *place.insert(Id(self.nodes.len() as u32 - 1))
            }
        }
    }
}
