//! Adding nodes to a graph. Equal pure nodes are made once, and trivial ones not at all.

use warptile_dtype::ScalarType;
use warptile_target::Span;
use warptile_tile_ir::Comparison;

use crate::ir::{Access, Function, Graph, Integer, Kind, Node, Order, PerNode, Sign, Value};
use crate::layout::{Linear, each_bit, low_bits};
use crate::scoped::{Mark, Scoped};

pub struct Builder {
    pub graph: Graph,
    pub span: Option<Span>,
    parent: Option<Value>,
    known: Scoped<(Kind, ScalarType, u32, Vec<Value>), Value>,
}

impl Builder {
    pub fn new() -> Builder {
        let (nodes, parameters, instructions) = (PerNode(Vec::new()), Vec::new(), Vec::new());
        Builder::extending(Graph { nodes, parameters, instructions })
    }

    pub fn extending(graph: Graph) -> Builder {
        Builder { graph, span: None, parent: None, known: Scoped::default() }
    }

    /// Starts on nodes that will be [spliced](Graph::spliced) into the body of `parent`.
    pub fn resume(&mut self, parent: Option<Value>, span: Option<Span>) -> Mark {
        (self.parent, self.span) = (parent, span);
        self.known.mark()
    }

    /// Keeps the pure nodes that were made since `mark` from being used again.
    pub fn forget(&mut self, mark: Mark) {
        self.known.rewind(mark);
    }

    /// Turns a node that has no body and no users into one that does nothing.
    pub fn erase(&mut self, value: Value) {
        let node = &mut self.graph.nodes[value];
        (node.kind, node.operands) = (Kind::Constant(0), Vec::new());
    }

    /// Adds a copy of `value` and of its body, in which each of the `outer` nodes gives way to its partner.
    pub fn duplicate(&mut self, value: Value, outer: &[(Value, Value)]) -> Value {
        let (copy, end) = (self.graph.end(), self.graph[value].end);
        let moved = |old: &mut Value| old.0 += copy.0 - value.0;
        for old in value.0..end.0 {
            let mut node = self.graph[Value(old)].clone();
            node.named().into_iter().filter(|it| (value..end).contains(it)).for_each(moved);
            node.boundaries().for_each(moved);
            for named in node.named() {
                *named = outer.iter().find(|pair| pair.0 == *named).map_or(*named, |pair| pair.1);
            }
            self.graph.nodes.0.push(node);
        }
        self.graph.nodes[copy].parent = self.parent;
        copy
    }

    /// Adds a node that is distinct from all others.
    pub fn push(&mut self, kind: Kind, ty: ScalarType, bits: u32, operands: Vec<Value>) -> Value {
        let value = self.graph.end();
        let (parent, end, span) = (self.parent, Value(value.0 + 1), self.span.clone());
        let order = Order::default();
        self.graph.nodes.0.push(Node { kind, ty, bits, operands, order, parent, end, span });
        value
    }

    /// Adds a node that gives no tile.
    pub fn statement(&mut self, kind: Kind, operands: Vec<Value>) -> Value {
        self.push(kind, ScalarType::I1, 0, operands)
    }

    pub fn access(&mut self, access: Access, ty: ScalarType) -> Value {
        let Access { pointer, mask, data, expected, interior, .. } = access;
        let tiles = [Some(pointer), mask, data, expected, interior].into_iter().flatten();
        self.push(Kind::Access(access.into()), ty, self.bits(pointer), tiles.collect())
    }

    /// A variable of the type and size of `like`, which [`own`](Self::own) must then be given.
    pub fn variable(&mut self, like: Value) -> Value {
        self.push(Kind::Carried { owner: like }, self.ty(like), self.bits(like), Vec::new())
    }

    /// Adds the node that `variables` belong to.
    pub fn own(&mut self, kind: Kind, operands: Vec<Value>, variables: &[Value]) -> Value {
        let owner = self.statement(kind, operands);
        for variable in variables {
            self.graph.nodes[*variable].kind = Kind::Carried { owner };
        }
        owner
    }

    pub fn assign(&mut self, variables: &[Value], values: &[Value]) {
        let pairs = variables.iter().zip(values).filter(|(variable, value)| variable != value);
        let (variables, values): (Vec<Value>, Vec<Value>) = pairs.unzip();
        for (variable, value) in variables.iter().zip(&values) {
            self.graph.nodes[*variable].operands.push(*value);
        }
        if !variables.is_empty() {
            self.statement(Kind::Assign(variables), values);
        }
    }

    pub fn pure(&mut self, kind: Kind, ty: ScalarType, bits: u32, operands: Vec<Value>) -> Value {
        let key = (kind, ty, bits, operands);
        self.known.get(&key).copied().unwrap_or_else(|| {
            let value = self.push(key.0.clone(), ty, bits, key.3.clone());
            self.known.insert(key, value);
            value
        })
    }

    /// Starts the body of `owner`, or one of its branches.
    pub fn open(&mut self, owner: Value) -> Mark {
        self.parent = Some(owner);
        self.known.mark()
    }

    pub fn close(&mut self, owner: Value, mark: Mark) {
        self.known.rewind(mark);
        self.graph.nodes[owner].end = self.graph.end();
        self.parent = self.graph[owner].parent;
    }

    pub fn ty(&self, value: Value) -> ScalarType {
        self.graph[value].ty
    }

    pub fn bits(&self, value: Value) -> u32 {
        self.graph[value].bits
    }

    pub fn constant(&mut self, ty: ScalarType, bits: u32, value: u64) -> Value {
        self.pure(Kind::Constant(value & ty.mask()), ty, bits, Vec::new())
    }

    /// A constant of the type and size of `like`.
    pub fn like(&mut self, like: Value, value: u64) -> Value {
        self.constant(self.ty(like), self.bits(like), value)
    }

    pub fn spread(&mut self, source: Value, map: &Linear) -> Value {
        let (ty, bits) = (self.ty(source), map.0.len() as u32);
        let (source, inner) = self.graph.unspread(source);
        let map = map.then(&inner);
        match self.graph.constant(source) {
            Some(value) => self.constant(ty, bits, value),
            None if bits == self.bits(source) && map == Linear::keeping(low_bits(bits), bits) => {
                source
            }
            None => self.pure(Kind::Spread(map), ty, bits, vec![source]),
        }
    }

    /// `source` laid along the index bits `axis` of a tile of `bits`.
    pub fn along(&mut self, source: Value, axis: u32, bits: u32) -> Value {
        self.spread(source, &Linear::keeping(axis, bits))
    }

    /// The elements of `source` whose index bits, but for the `kept` ones, are those of `offset`.
    pub fn extract(&mut self, source: Value, kept: u32, offset: Value) -> Value {
        if kept == low_bits(self.bits(source)) {
            return source;
        }
        let kind = Kind::Extract(each_bit(kept).collect());
        self.pure(kind, self.ty(source), kept.count_ones(), vec![source, offset])
    }

    pub fn splat(&mut self, scalar: Value, bits: u32) -> Value {
        self.along(scalar, 0, bits)
    }

    /// Each element's place along the index bits `axis`, as an `i32`.
    pub fn place(&mut self, axis: u32, bits: u32) -> Value {
        let iota = match axis {
            0 => self.constant(ScalarType::I32, 0, 0),
            _ => self.pure(Kind::Iota, ScalarType::I32, axis.count_ones(), Vec::new()),
        };
        self.along(iota, axis, bits)
    }

    /// Applies `function`. Scalar operands are broadcast.
    pub fn map(&mut self, function: Function, ty: ScalarType, operands: &[Value]) -> Value {
        let bits = operands.iter().map(|value| self.bits(*value)).max().unwrap_or(0);
        let full = |&value: &Value| match self.bits(value) {
            0 => self.splat(value, bits),
            _ => value,
        };
        let operands: Vec<Value> = operands.iter().map(full).collect();
        if let Some(simpler) = self.simplify(function, ty, &operands) {
            return simpler;
        }
        // Work on copies of the same elements is done before they are copied.
        let mut maps = operands.iter().filter(|value| self.graph.constant(**value).is_none());
        let ignored = maps.by_ref().fold(low_bits(bits), |ignored, value| {
            ignored & self.graph.unspread(*value).1.ignored()
        });
        if ignored == 0 {
            return self.pure(Kind::Map(function), ty, bits, operands);
        }
        let keep = Linear::keeping(!ignored, bits);
        let place = keep.inverse(bits - ignored.count_ones());
        let small: Vec<Value> = operands.iter().map(|value| self.spread(*value, &place)).collect();
        let result = self.pure(Kind::Map(function), ty, place.0.len() as u32, small);
        self.spread(result, &keep)
    }

    fn simplify(
        &mut self,
        function: Function,
        ty: ScalarType,
        operands: &[Value],
    ) -> Option<Value> {
        use Integer::*;
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let (from, constants) = (self.ty(first), [first, last].map(|it| self.graph.constant(it)));
        let op = match function {
            Function::Integer(op) => op,
            Function::Bitcast if from == ty => return Some(first),
            Function::Select => return Some(operands[2 - constants[0]? as usize]),
            _ => return None,
        };
        let known = match (op, constants) {
            (Resize(_), _) if from == ty => return Some(first),
            (Resize(Sign::Signed), [Some(a), _]) => from.sign_extend(a) as u64,
            (Resize(Sign::Unsigned), [Some(a), _]) => a,
            (Add, [Some(a), Some(b)]) => a.wrapping_add(b),
            (Sub, [Some(a), Some(b)]) => a.wrapping_sub(b),
            (Mul, [Some(a), Some(b)]) => a.wrapping_mul(b),
            (Mul | And, [Some(0), _] | [_, Some(0)]) => 0,
            (Add | Or | Xor, [Some(0), _]) | (Mul, [Some(1), _]) => return Some(last),
            (Add | Sub | Or | Xor | Shl | Shr(_), [_, Some(0)]) | (Mul | Div(_), [_, Some(1)]) => {
                return Some(first);
            }
            (And, [Some(ones), _]) if ones == ty.mask() => return Some(last),
            (And, [_, Some(ones)]) if ones == ty.mask() => return Some(first),
            _ => return None,
        };
        Some(self.constant(ty, self.bits(first), known))
    }

    pub fn integer(&mut self, op: Integer, lhs: Value, rhs: Value) -> Value {
        self.map(op.into(), self.ty(lhs), &[lhs, rhs])
    }

    pub fn with_constant(&mut self, op: Integer, lhs: Value, rhs: u64) -> Value {
        let rhs = self.like(lhs, rhs);
        self.integer(op, lhs, rhs)
    }

    pub fn compare(&mut self, comparison: Comparison, sign: Sign, lhs: Value, rhs: Value) -> Value {
        self.map(Integer::Compare(comparison, sign).into(), ScalarType::I1, &[lhs, rhs])
    }

    pub fn is_nonzero(&mut self, value: Value) -> Value {
        let zero = self.like(value, 0);
        self.compare(Comparison::NotEqual, Sign::Unsigned, value, zero)
    }

    pub fn resize(&mut self, value: Value, sign: Sign, ty: ScalarType) -> Value {
        self.map(Integer::Resize(sign).into(), ty, &[value])
    }

    pub fn bitcast(&mut self, value: Value, ty: ScalarType) -> Value {
        self.map(Function::Bitcast, ty, &[value])
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.map(Function::Select, self.ty(if_true), &[condition, if_true, if_false])
    }
}
