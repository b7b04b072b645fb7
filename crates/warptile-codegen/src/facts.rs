//! What is known of each tile: how it changes along each index bit, its alignment and its range.
//!
//! This decides how wide an access can be, and which elements need computing only once.

use warptile_dtype::ScalarType;
use warptile_tile_ir::Comparison::{GreaterThan, GreaterThanOrEqual, LessThan, LessThanOrEqual};

use crate::ir::{Function, Graph, Integer, Kind, Node, PerNode, Promise, Sign, Value};
use crate::layout::{Linear, each_bit, union};

/// The alignment of zero.
const ANY_ALIGNMENT: u32 = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    /// For each index bit, what setting it always adds to an element, wrapping as its type does.
    steps: Vec<Option<i64>>,
    /// The low bits that are zero in each element whose index has no bit with a known step.
    alignment: u32,
    /// The least and the greatest element, read as signed.
    pub range: [i64; 2],
}

fn whole_range(ty: ScalarType) -> [i64; 2] {
    let least = -1i64 << (ty.bits() - 1);
    [least, !least]
}

impl Facts {
    fn unknown(node: &Node) -> Facts {
        Facts { steps: vec![None; node.bits as usize], alignment: 0, range: whole_range(node.ty) }
    }

    pub fn step(&self, bit: u32) -> Option<i64> {
        self.steps[bit.trailing_zeros() as usize]
    }

    fn bits_where(&self, test: impl Fn(Option<i64>) -> bool) -> u32 {
        union((0..).zip(&self.steps).map(|(place, step)| u32::from(test(*step)) << place))
    }

    /// The index bits along which it does not change.
    pub fn constant_bits(&self) -> u32 {
        self.bits_where(|step| step == Some(0))
    }

    /// The low bits that are zero in each element whose index has no bit of `mask`.
    pub fn alignment_without(&self, mask: u32) -> u32 {
        let others = (0..).zip(&self.steps).filter(|(place, _)| mask >> place & 1 == 0);
        others.filter_map(|(_, step)| step.map(i64::trailing_zeros)).fold(self.alignment, u32::min)
    }

    /// The low bits that are zero in every element.
    pub fn common_alignment(&self) -> u32 {
        self.alignment_without(0)
    }

    /// The value of every element, if it is known.
    fn exact(&self) -> Option<i64> {
        Some(self.range[0]).filter(|least| *least == self.range[1])
    }

    /// The index bits along which it moves only within aligned groups of `2^limit` values.
    fn grouped(&self, limit: u32) -> u32 {
        let fits = |size: &u32| {
            let mask =
                self.bits_where(|step| step.is_some_and(|step| (0..1 << size).contains(&step)));
            let span: i128 = each_bit(mask).filter_map(|bit| self.step(bit)).map(i128::from).sum();
            (span < 1 << size && self.alignment_without(mask) >= *size).then_some(mask)
        };
        (0..=limit.min(self.alignment).min(62)).rev().find_map(|size| fits(&size)).unwrap_or(0)
    }

    /// Forgets the steps of all but the bits of `mask`.
    fn keeping(mut self, mask: u32) -> Facts {
        self.alignment = self.alignment_without(mask);
        (0..)
            .zip(&mut self.steps)
            .for_each(|(place, step)| *step = step.filter(|_| mask >> place & 1 == 1));
        self
    }

    /// What holds of a tile that is one or the other.
    fn meet(&self, other: &Facts) -> Facts {
        let pairs = (0..).zip(self.steps.iter().zip(&other.steps));
        let same = union(pairs.map(|(place, (a, b))| u32::from(a.is_some() && a == b) << place));
        let alignment = self.alignment_without(same).min(other.alignment_without(same));
        let range = [self.range[0].min(other.range[0]), self.range[1].max(other.range[1])];
        Facts { alignment, range, ..self.clone().keeping(same) }
    }

    fn through(&self, map: &Linear) -> Facts {
        let steps = map.0.iter().map(|bit| if *bit == 0 { Some(0) } else { self.step(*bit) });
        let alignment = self.alignment_without(union(map.0.iter().copied()));
        Facts { steps: steps.collect(), alignment, range: self.range }
    }

    fn promised(self, promise: Promise) -> Facts {
        match promise {
            Promise::Within(least, most) => {
                Facts { range: [self.range[0].max(least), self.range[1].min(most)], ..self }
            }
            Promise::Aligned { alignment, run, step } => {
                let mut facts = self.with_steps(run, |nth| step << nth);
                facts.alignment = facts.alignment.max(alignment);
                facts
            }
            Promise::Constant(mask) => self.with_steps(mask, |_| 0),
        }
    }

    fn with_steps(mut self, mask: u32, step: impl Fn(usize) -> i64) -> Facts {
        for (nth, bit) in each_bit(mask).enumerate() {
            self.steps[bit.trailing_zeros() as usize] = Some(step(nth));
        }
        self
    }

    /// Narrows the range to the exact results, unless one of them wraps.
    fn within(mut self, ty: ScalarType, ends: impl IntoIterator<Item = i128>) -> Facts {
        let [least, most] = ends
            .into_iter()
            .fold([i128::MAX, i128::MIN], |[least, most], end| [least.min(end), most.max(end)]);
        self.range = whole_range(ty);
        if least >= self.range[0].into() && most <= self.range[1].into() {
            self.range = [least as i64, most as i64];
        }
        self
    }

    fn scaled(&self, ty: ScalarType, factor: i64) -> Facts {
        let step = |step: i64| ty.sign_extend(step.wrapping_mul(factor) as u64 & ty.mask());
        Facts {
            steps: self.steps.iter().map(|own| own.map(step)).collect(),
            alignment: (self.alignment + factor.trailing_zeros()).min(ANY_ALIGNMENT),
            range: self.range,
        }
        .within(ty, self.range.map(|end| i128::from(end) * i128::from(factor)))
    }

    fn plus(&self, ty: ScalarType, other: &Facts) -> Facts {
        let sum = |(a, b): (&Option<i64>, &Option<i64>)| {
            Some(ty.sign_extend((*a)?.wrapping_add((*b)?) as u64 & ty.mask()))
        };
        let steps = self.steps.iter().zip(&other.steps).map(sum).collect();
        let mut facts = Facts { steps, alignment: 0, range: self.range };
        let known = facts.bits_where(|step| step.is_some());
        facts.alignment = self.alignment_without(known).min(other.alignment_without(known));
        facts.within(
            ty,
            [0, 1].map(|end| i128::from(self.range[end]) + i128::from(other.range[end])),
        )
    }
}

/// `plain` says only that the result is constant where both operands are.
fn integer(op: Integer, [from, ty]: [ScalarType; 2], a: &Facts, b: &Facts, plain: Facts) -> Facts {
    use Integer::*;
    let aligned =
        |facts: Facts, alignment: u32| Facts { alignment: alignment.min(ANY_ALIGNMENT), ..facts };
    let [a_zeros, b_zeros] = [a, b].map(Facts::common_alignment);
    let [a_range, b_range] = [a, b].map(|facts| facts.range.map(i128::from));
    let is_natural = |facts: &Facts| facts.range[0] >= 0;
    let shift = b.exact().filter(|shift| (0..i64::from(from.bits())).contains(shift));
    // The bits along which `a` stays between two neighbouring multiples of `2^limit` and `b` is constant.
    let between = |a: &Facts, b: &Facts, limit: u32| {
        a.grouped(limit.min(from.bits() - 1)) & b.constant_bits()
    };
    match op {
        Add => a.plus(ty, b),
        Sub => a.plus(ty, &b.scaled(ty, -1)),
        Mul if let Some(factor) = b.exact() => a.scaled(ty, factor),
        Mul if let Some(factor) = a.exact() => b.scaled(ty, factor),
        Mul => {
            let corners = a_range.into_iter().flat_map(|a| b_range.map(|b| a * b));
            aligned(plain, a_zeros + b_zeros).within(ty, corners)
        }
        Shl if let Some(shift @ ..63) = shift => a.scaled(ty, 1 << shift),
        Shl => aligned(plain, a_zeros),
        Shr(sign) if let Some(shift) = shift => {
            let facts = plain.with_steps(between(a, b, shift as u32), |_| 0);
            let facts = aligned(facts, a_zeros.saturating_sub(shift as u32));
            match sign == Sign::Signed || is_natural(a) {
                true => facts.within(ty, a_range.map(|end| end >> shift)),
                false => facts.within(ty, [0, i128::from(ty.mask() >> shift)]),
            }
        }
        Div(sign) if sign == Sign::Unsigned || is_natural(a) => {
            let facts = plain.with_steps(between(a, b, b_zeros), |_| 0);
            match is_natural(a) && is_natural(b) {
                true => facts.within(ty, [0, a_range[1] / b_range[0].max(1)]),
                false => facts,
            }
        }
        Rem(sign) if sign == Sign::Unsigned || is_natural(a) => {
            let facts = a.clone().keeping(between(a, b, b_zeros));
            let alignment = facts.alignment.min(b_zeros);
            let most = if is_natural(b) { b_range[1] } else { i128::MAX };
            aligned(facts, alignment).within(ty, [0, most])
        }
        And if let Some(mask @ 0..) = b.exact() => {
            let kept = between(a, b, mask.trailing_ones());
            let flat = between(a, b, mask.trailing_zeros());
            let facts = a.clone().keeping(kept).with_steps(flat, |_| 0);
            let alignment = facts.alignment.max(b_zeros);
            aligned(facts, alignment).within(ty, [0, mask.into()])
        }
        And if a.exact().is_some() && b.exact().is_none() => integer(op, [from, ty], b, a, plain),
        And => aligned(plain, a_zeros.max(b_zeros)),
        Or | Xor | Rem(_) => aligned(plain, a_zeros.min(b_zeros)),
        Min(sign) | Max(sign) => {
            let facts = Facts { range: a.meet(b).range, ..aligned(plain, a_zeros.min(b_zeros)) };
            let pick = if matches!(op, Min(_)) { i128::min } else { i128::max };
            match sign == Sign::Signed || is_natural(a) && is_natural(b) {
                true => facts.within(ty, [0, 1].map(|end| pick(a_range[end], b_range[end]))),
                false => facts,
            }
        }
        Compare(LessThan | GreaterThanOrEqual, _) => {
            plain.with_steps(between(a, b, b_zeros), |_| 0)
        }
        Compare(GreaterThan | LessThanOrEqual, _) => {
            plain.with_steps(between(b, a, a_zeros), |_| 0)
        }
        Resize(_) if ty.bits() < from.bits() => a.scaled(ty, 1),
        Resize(sign) => {
            // An extension keeps a step only if taking it never wraps.
            let [least, most] = whole_range(from).map(i128::from);
            let is_same = sign == Sign::Signed || is_natural(a);
            let is_short = |step: Option<i64>| {
                step.is_some_and(|step| {
                    i128::from(step.unsigned_abs()) + a_range[1] - a_range[0] <= most - least
                })
            };
            let mut exact = a.grouped(from.bits() - 1);
            if is_same {
                exact |= a.bits_where(is_short);
            }
            a.clone().keeping(exact).within(ty, if is_same { a_range } else { [0, most - least] })
        }
        _ => plain,
    }
}

fn derive(graph: &Graph, value: Value, known: &PerNode<Option<Facts>>) -> Option<Facts> {
    let node = &graph[value];
    let of = |place: usize| known[node.operands[place]].as_ref();
    let unknown = Facts::unknown(node);
    // A tile that is made element by element is constant where all its operands are.
    let constant_where = |operands: &[Value]| {
        let tiles = operands.iter().filter(|operand| graph[**operand].bits == node.bits);
        let masks = tiles.map(|operand| known[*operand].as_ref().map_or(0, Facts::constant_bits));
        Facts::unknown(node).with_steps(masks.fold(node.mask(), |all, mask| all & mask), |_| 0)
    };
    Some(match &node.kind {
        Kind::Constant(_) if node.ty.is_float() => unknown.with_steps(node.mask(), |_| 0),
        Kind::Constant(bits) => Facts {
            alignment: bits.trailing_zeros(),
            range: [node.ty.sign_extend(*bits); 2],
            ..unknown.with_steps(node.mask(), |_| 0)
        },
        Kind::Iota => Facts {
            alignment: ANY_ALIGNMENT,
            range: [0, node.mask().into()],
            ..unknown.with_steps(node.mask(), |nth| 1 << nth)
        },
        // A grid has fewer than 2^16 blocks along its second and third axes.
        Kind::BlockId(axis) | Kind::BlockCount(axis) => {
            Facts { range: [0, if *axis == 0 { i32::MAX.into() } else { 1 << 16 }], ..unknown }
        }
        Kind::Alloca { alignment, .. } => {
            Facts { alignment: alignment.trailing_zeros(), ..unknown }
        }
        Kind::Assume(promise) => of(0)?.clone().promised(*promise),
        Kind::Spread(map) | Kind::Extract(map) => of(0)?.through(map),
        Kind::Argument if node.parent.is_some_and(|owner| graph[owner].kind == Kind::For) => {
            let trips = known[graph[node.parent?].operands[0]].as_ref()?;
            if trips.range[0] >= 0 {
                Facts { range: [0, trips.range[1]], ..unknown }
            } else {
                unknown
            }
        }
        Kind::Carried { .. } => {
            let mut incoming = node.operands.iter().filter_map(|value| known[*value].as_ref());
            let first = incoming.next()?.clone();
            // A range that grows on each trip would take too long to settle.
            Facts { range: unknown.range, ..incoming.fold(first, |all, next| all.meet(next)) }
        }
        Kind::Map(function) => {
            let last = of(node.operands.len() - 1)?;
            let (first, plain) = (of(0)?, constant_where(&node.operands));
            match *function {
                Function::Integer(op)
                    if node.ty != ScalarType::I1 || matches!(op, Integer::Compare(..)) =>
                {
                    integer(op, [graph[node.operands[0]].ty, node.ty], first, last, plain)
                }
                Function::Select => of(1)?.meet(last).keeping(first.constant_bits()),
                _ => plain,
            }
        }
        Kind::Access(access) if access.is_weak_load() => constant_where(&node.operands),
        _ => unknown,
    })
}

/// The facts of every node. Those of a loop's variables start from their first values, and weaken
/// until another trip changes nothing.
pub fn analyse(graph: &Graph) -> PerNode<Facts> {
    let mut known = graph.per_node(None);
    let mut users = graph.per_node(Vec::new());
    for value in graph.values() {
        graph[value].operands.iter().for_each(|operand| users[*operand].push(value));
        if graph[value].kind == Kind::For {
            users[graph[value].operands[0]].push(Value(value.0 + 1));
        }
    }
    let mut work: std::collections::BTreeSet<Value> = graph.values().collect();
    while let Some(value) = work.pop_first() {
        let mut facts = derive(graph, value, &known);
        if let (Kind::Carried { .. }, Some(old), Some(new)) =
            (&graph[value].kind, &known[value], &mut facts)
        {
            *new = new.meet(old);
        }
        if facts != known[value] {
            known[value] = facts;
            work.extend(&users[value]);
        }
    }
    let settled =
        |(facts, node): (Option<Facts>, &Node)| facts.unwrap_or_else(|| Facts::unknown(node));
    PerNode(known.0.into_iter().zip(&graph.nodes.0).map(settled).collect())
}
