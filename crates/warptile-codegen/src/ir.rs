//! The back end's own form of a kernel: a few kinds of node, over flat tiles.
//!
//! A tile has no shape here, only a number of index bits (see [`crate::layout`]). Pointers are
//! 64-bit integers, views have become address arithmetic, and tokens have become [`Order`]s.
//! Nodes are stored in program order, and a node's body follows it directly.

use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use warptile_dtype::ScalarType;
use warptile_simt as simt;
use warptile_target::Span;
use warptile_tile_ir::{AtomicMode, Comparison, MemoryOrder, MemoryScope, Rounding};

use crate::layout::{Linear, low_bits};

/// A node, and the tile that it gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

/// Something for each node.
#[derive(Clone, Debug, PartialEq)]
pub struct PerNode<T>(pub Vec<T>);

impl<T> Index<Value> for PerNode<T> {
    type Output = T;

    fn index(&self, value: Value) -> &T {
        &self.0[value.0 as usize]
    }
}

impl<T> IndexMut<Value> for PerNode<T> {
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.0[value.0 as usize]
    }
}

/// How an operation reads the top bit of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Signed,
    Unsigned,
}

/// An elementwise operation on integers. They wrap, and division rounds toward zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Integer {
    Add,
    Sub,
    Mul,
    /// The high half of the unsigned product.
    MulHigh,
    And,
    Or,
    Xor,
    Shl,
    Shr(Sign),
    Div(Sign),
    Rem(Sign),
    Min(Sign),
    Max(Sign),
    Compare(Comparison, Sign),
    /// To the result's width, by extending or by truncating.
    Resize(Sign),
}

/// An elementwise operation on floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    /// The operation of that name in thread-level IR.
    Math {
        op: simt::Op,
        rounding: Rounding,
        flushes: bool,
    },
    Extremum {
        is_max: bool,
        keeps_nan: bool,
        flushes: bool,
    },
    Compare {
        comparison: Comparison,
        is_ordered: bool,
    },
}

/// What is done to each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Integer(Integer),
    Float(Float),
    Select,
    Bitcast,
    FloatToFloat(Rounding),
    /// It drops the fraction and saturates. NaN becomes zero.
    FloatToInteger(Sign),
    IntegerToFloat(Sign),
    /// The result of this `number` of the graph's instruction in this `place`.
    Instruction {
        place: u32,
        number: u8,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// An element of the node's next operand.
    Tile(ScalarType),
    Constant(ScalarType, u64),
}

/// A PTX instruction that has no effects.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub opcode: Arc<str>,
    pub inputs: Vec<Input>,
    pub results: Vec<ScalarType>,
}

/// The most operands of a [`Kind::Map`].
pub const MAX_OPERANDS: usize = 8;

impl From<Integer> for Function {
    fn from(op: Integer) -> Function {
        Function::Integer(op)
    }
}

/// What the kernel's author says of an integer tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Promise {
    /// Along the index bits of `run` the elements rise by `step`, and the first of each run is a
    /// multiple of two to the power of `alignment`.
    Aligned {
        alignment: u32,
        run: u32,
        step: i64,
    },
    /// The elements are the same along these index bits.
    Constant(u32),
    Within(i64, i64),
}

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Load,
    Store,
    Update(AtomicMode),
    CompareAndSwap,
}

/// What the tokens put before and after a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Order {
    pub follows_reads: bool,
    /// Accesses that are not weak count as writes, since they may show other blocks' writes.
    pub follows_writes: bool,
    /// It follows the wait for the launch before this one.
    pub follows_wait: bool,
    pub precedes_reads: bool,
    pub precedes_writes: bool,
}

/// One axis of a [`Window`]. Its size, stride and origin are `i64` scalars that count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub bits: u32,
    pub size: Value,
    pub stride: Value,
    pub origin: Value,
}

/// The box of a strided tensor that an access through a view covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub base: Value,
    pub axes: Vec<Axis>,
    /// A scalar that masks off the whole access when it is false.
    pub enabled: Option<Value>,
}

/// A load, a store or an atomic update.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub effect: Effect,
    pub semantics: MemoryOrder,
    pub scope: Option<MemoryScope>,
    /// The index bits of each axis of the tile.
    pub axes: Vec<u32>,
    pub pointer: Value,
    pub mask: Option<Value>,
    /// What is written, or a load's padding. With none, the padding is zero.
    pub data: Option<Value>,
    pub expected: Option<Value>,
    /// A scalar which, when it is true, says that the mask is all true.
    pub interior: Option<Value>,
    /// The same addresses and mask in the form that TMA takes.
    pub window: Option<Window>,
}

impl Access {
    pub fn new(effect: Effect, axes: Vec<u32>, pointer: Value) -> Access {
        let (mask, data, expected, interior) = Default::default();
        let (semantics, scope, window) = (MemoryOrder::Weak, None, None);
        Access { effect, semantics, scope, axes, pointer, mask, data, expected, interior, window }
    }

    pub fn is_weak_load(&self) -> bool {
        self.effect == Effect::Load && self.semantics == MemoryOrder::Weak
    }
}

/// A matrix product. Its operands are the left factor, the right factor and the accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The index bits of each side.
    pub batch: u32,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub signs: [Sign; 2],
    /// Whether FP8 may be summed with the tensor cores' short accumulator.
    pub is_fast: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FoldKind {
    Reduce,
    Scan { is_reversed: bool },
}

/// A reduction or a scan of its operands. Its [`Kind::Output`]s follow its body.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    pub kind: FoldKind,
    /// The index bits of the axis.
    pub axis: u32,
    /// The body's arguments: the earlier and the later element of each operand.
    pub arguments: Vec<[Value; 2]>,
    pub yields: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Jump {
    Break,
    Continue,
    Return,
}

/// A part of what is printed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    /// Text in the form that `printf` takes.
    Text(String),
    /// The next operand, with its conversion such as `%5d`, and the index bits of its axes.
    Tile(String, Vec<u32>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Parameter(usize),
    /// The same bits in every element.
    Constant(u64),
    Table(Arc<[u64]>),
    /// Each element's own index.
    Iota,
    BlockId(usize),
    BlockCount(usize),
    /// The address of the module's global of that number.
    Global(usize),
    Alloca {
        bytes: u64,
        alignment: u64,
        /// Whether other blocks may use it.
        is_global: bool,
    },
    Map(Function),
    Assume(Promise),
    /// Element `i` is the operand's element `map(i)`.
    Spread(Linear),
    /// Element `i` is the first operand's element `map(i) | offset`. The second is the offset.
    Extract(Linear),
    Product(Product),
    Access(Box<Access>),
    Fold(Box<Fold>),
    /// A scalar that the node around it sets: a `For`'s counter, or an argument of a fold's body.
    Argument,
    /// The result of that number of the fold that is its operand.
    Output(usize),
    /// A variable. Its operands are all that [`Kind::Assign`]s give it, within or just before `owner`.
    Carried {
        owner: Value,
    },
    /// Gives each of these variables the operand in the same place, all at once.
    Assign(Vec<Value>),
    /// Runs its body up to `middle` if its operand holds, and otherwise the rest.
    If {
        middle: Value,
    },
    /// Runs its body as many times as its operand says. The body starts with the counter.
    For,
    Loop,
    Jump(Jump),
    Assert(Arc<str>),
    Print(Vec<Piece>),
    /// For a profiler. Its last operand is read with this sign, and it may give a token.
    Annotate(simt::Intrinsic, Option<Arc<str>>, Sign),
    AliasFence,
    LaunchDependents,
    WaitForPrevious,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub ty: ScalarType,
    /// The tile has two to the power of this many elements.
    pub bits: u32,
    pub operands: Vec<Value>,
    pub order: Order,
    /// The node whose body it is in.
    pub parent: Option<Value>,
    /// The first node after it and its body.
    pub end: Value,
    pub span: Option<Span>,
}

impl Node {
    /// All its index bits.
    pub fn mask(&self) -> u32 {
        low_bits(self.bits)
    }

    /// The bytes of the whole tile.
    pub fn bytes(&self) -> u32 {
        (self.ty.bytes() as u32) << self.bits
    }

    pub fn access(&self) -> Option<&Access> {
        if let Kind::Access(access) = &self.kind { Some(access) } else { None }
    }

    pub fn product(&self) -> Option<Product> {
        if let Kind::Product(product) = self.kind { Some(product) } else { None }
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.kind, Kind::For | Kind::Loop)
    }

    /// Every place where it names another node.
    pub fn named(&mut self) -> Vec<&mut Value> {
        let mut named: Vec<&mut Value> = self.operands.iter_mut().chain(&mut self.parent).collect();
        match &mut self.kind {
            Kind::Access(access) => {
                let Access { pointer, mask, data, expected, interior, window, .. } = &mut **access;
                named.push(pointer);
                named.extend([mask, data, expected, interior].into_iter().flatten());
                if let Some(Window { base, axes, enabled }) = window {
                    named.extend([base].into_iter().chain(enabled));
                    named.extend(
                        axes.iter_mut()
                            .flat_map(|it| [&mut it.size, &mut it.stride, &mut it.origin]),
                    );
                }
            }
            Kind::Fold(fold) => {
                named.extend(fold.arguments.iter_mut().flatten().chain(&mut fold.yields))
            }
            Kind::Carried { owner } => named.push(owner),
            Kind::Assign(variables) => named.extend(variables),
            _ => {}
        }
        named
    }

    /// The places where its body, or a branch of it, ends.
    pub fn boundaries(&mut self) -> impl Iterator<Item = &mut Value> {
        let middle = if let Kind::If { middle } = &mut self.kind { Some(middle) } else { None };
        [&mut self.end].into_iter().chain(middle)
    }

    /// Whether it must run even if nothing uses its result.
    pub fn has_effect(&self) -> bool {
        match &self.kind {
            Kind::Access(access) => !access.is_weak_load(),
            Kind::Assert(_) | Kind::Print(_) | Kind::Annotate(..) => true,
            Kind::AliasFence | Kind::LaunchDependents | Kind::WaitForPrevious => true,
            _ => false,
        }
    }
}

/// A kernel.
#[derive(Clone, Debug)]
pub struct Graph {
    pub nodes: PerNode<Node>,
    pub parameters: Vec<ScalarType>,
    pub instructions: Vec<Instruction>,
}

impl Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value]
    }
}

impl Graph {
    pub fn end(&self) -> Value {
        Value(self.nodes.0.len() as u32)
    }

    /// Every node, in program order.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + Clone + use<> {
        (0..self.end().0).map(Value)
    }

    pub fn per_node<T: Clone>(&self, value: T) -> PerNode<T> {
        PerNode(vec![value; self.nodes.0.len()])
    }

    /// The nodes from `start` to before `end`, without those in their bodies.
    pub fn between(&self, start: Value, end: Value) -> impl Iterator<Item = Value> + Clone {
        let within = move |value: Value| (value < end).then_some(value);
        std::iter::successors(within(start), move |value| within(self[*value].end))
    }

    /// The nodes directly in the body of `value`.
    pub fn body(&self, value: Value) -> impl Iterator<Item = Value> + Clone {
        self.between(Value(value.0 + 1), self[value].end)
    }

    /// The nodes at any depth in the body of `value`.
    pub fn inside(&self, value: Value) -> impl Iterator<Item = Value> + Clone + use<> {
        (value.0 + 1..self[value].end.0).map(Value)
    }

    pub fn contains(&self, outer: Value, inner: Value) -> bool {
        outer < inner && inner < self[outer].end
    }

    /// The nodes around `value`, from the innermost.
    pub fn ancestors(&self, value: Value) -> impl Iterator<Item = Value> + Clone {
        std::iter::successors(self[value].parent, |value| self[*value].parent)
    }

    pub fn innermost_loop(&self, value: Value) -> Option<Value> {
        self.ancestors(value).find(|outer| self[*outer].is_loop())
    }

    /// Whether it is in a fold's body, where each thread works alone.
    pub fn is_private(&self, value: Value) -> bool {
        self.ancestors(value).any(|outer| matches!(self[outer].kind, Kind::Fold(_)))
    }

    /// The tile that `value` only rearranges, and the map to that tile's indices.
    pub fn unspread(&self, value: Value) -> (Value, Linear) {
        match &self[value].kind {
            Kind::Spread(map) => (self[value].operands[0], map.clone()),
            _ => (value, Linear::keeping(self[value].mask(), self[value].bits)),
        }
    }

    /// The same nodes in another `order`, in which each is still followed by its body.
    pub fn reordered(&self, order: &[Value]) -> Graph {
        let mut places = self.per_node(Value(0));
        self.values().zip(order).for_each(|(new, old)| places[*old] = new);
        let moved = |old: &Value| {
            let mut node = self[*old].clone();
            node.boundaries().for_each(|end| end.0 = end.0 - old.0 + places[*old].0);
            node.named().into_iter().for_each(|value| *value = places[*value]);
            node
        };
        Graph {
            nodes: PerNode(order.iter().map(moved).collect()),
            parameters: self.parameters.clone(),
            instructions: self.instructions.clone(),
        }
    }

    /// The nodes before `end`, with each run of later ones that is `inserted` just before the node that it
    /// is paired with. Whatever used a node that is `replaced` uses its partner. It also gives each node's new place.
    pub fn spliced(
        &self,
        end: Value,
        inserted: &[(Value, Range<Value>)],
        replaced: &[(Value, Value)],
    ) -> (Graph, PerNode<Value>) {
        let (mut order, mut starts, mut runs) =
            (Vec::new(), Vec::new(), inserted.iter().peekable());
        for old in (0..end.0).map(Value) {
            starts.push(order.len() as u32);
            if let Some((_, run)) = runs.next_if(|(before, _)| *before == old) {
                order.extend((run.start.0..run.end.0).map(Value));
            }
            order.push(old);
        }
        starts.push(order.len() as u32);
        let mut graph = self.reordered(&order);
        let mut places = self.per_node(Value(0));
        graph.values().zip(&order).for_each(|(new, old)| places[*old] = new);
        let mut partners = PerNode(graph.values().collect());
        replaced.iter().for_each(|(old, new)| partners[places[*old]] = places[*new]);
        for (old, node) in order.into_iter().zip(&mut graph.nodes.0) {
            node.named().into_iter().for_each(|value| *value = partners[*value]);
            // A body has grown by the runs that went into it.
            if old < end {
                let ends = Vec::from_iter(self[old].clone().boundaries().map(|end| end.0 as usize));
                node.boundaries().zip(ends).for_each(|(end, old)| end.0 = starts[old]);
            }
        }
        (graph, places)
    }

    /// The bits of every element, if they are the same constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Kind::Constant(bits) = self[value].kind { Some(bits) } else { None }
    }
}
