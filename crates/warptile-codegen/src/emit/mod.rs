//! Writes the code that a [`Plan`] describes, one role at a time.

mod access;
mod alloca;
mod arrays;
mod control;
mod division;
mod fold;
mod grid;
mod hazards;
mod kernel;
mod mma;
mod print;
mod relayout;
mod ring;
mod rotation;
mod shared;
mod shortcuts;
mod strength;
mod tma;
mod turns;
mod values;
mod wgmma;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use warptile_simt::{Op, Var};

use self::hazards::Hazards;
use self::kernel::Setup;
pub use self::kernel::kernel;
use self::shared::Buffer;
use crate::ir::{Graph, Kind, PerNode, Value};
use crate::layout::{Layout, THREAD_BITS};
use crate::plan::{Plan, Role};
use crate::scalar::{Code, Elem, Word, ZERO};
use crate::scoped::Scoped;
use crate::{Choice, Remark};

/// For each bit of a thread's number, the index bit that it sets.
type Threads = [u32; THREAD_BITS];

/// A thread's share of a tile.
#[derive(Clone, Debug)]
struct Tile {
    layout: Layout,
    elems: Rc<[Elem]>,
}

impl Tile {
    fn new(layout: Layout, elems: impl Into<Rc<[Elem]>>) -> Tile {
        Tile { layout, elems: elems.into() }
    }

    fn at(&self, index: u32) -> Elem {
        self.elems[self.layout.register(index)]
    }
}

/// Where a node's tile is.
#[derive(Clone)]
enum Held {
    /// It is lazy, or its node has not run.
    Nowhere,
    Registers(Tile),
    Shared(Rc<Buffer>),
}

struct Emitter<'a> {
    plan: &'a Plan<'a>,
    graph: &'a Graph,
    role: &'a Role,
    code: &'a mut Code,
    setup: &'a mut Setup,
    /// The place in the grid of the tile block that is being run.
    block: [Word; 3],
    /// In a loop whose warpgroups take turns, whether it is this one's turn.
    turn: Option<bool>,
    held: PerNode<Held>,
    /// The elements that have been computed, read or converted in this scope.
    memo: Scoped<(Value, Threads, u32), Elem>,
    /// The nodes whose operands have been read, and whose elements are computed when they are needed.
    deferred: FxHashSet<Value>,
    variables: FxHashMap<Value, Vec<Var>>,
    /// The results of each fold.
    outputs: FxHashMap<Value, Vec<Tile>>,
    hazards: Hazards,
    slot: Option<alloca::Slot>,
    rings: ring::Rings,
    flights: wgmma::Flights,
}

impl<'a> Emitter<'a> {
    fn new(
        plan: &'a Plan<'a>,
        role: &'a Role,
        code: &'a mut Code,
        setup: &'a mut Setup,
    ) -> Emitter<'a> {
        let graph = plan.kernel.graph;
        Emitter {
            hazards: Hazards::new(code, &mut setup.arrays),
            rings: ring::Rings::new(plan, code),
            flights: wgmma::Flights::default(),
            block: [ZERO; 3],
            turn: None,
            slot: None,
            held: graph.per_node(Held::Nowhere),
            memo: Scoped::default(),
            deferred: FxHashSet::default(),
            variables: FxHashMap::default(),
            outputs: FxHashMap::default(),
            plan,
            graph,
            role,
            code,
            setup,
        }
    }

    /// Whether none of the bits of `mask` is set in this thread's number.
    fn is_first_in(&mut self, mask: u32) -> Word {
        let own = self.code.binary(Op::And, self.setup.thread, mask);
        self.code.test(Op::Eq, own, ZERO)
    }

    /// Whether this thread is the one that acts for all that hold the same elements.
    fn is_owner(&mut self, layout: &Layout) -> Word {
        self.is_first_in(layout.copies(self.role.thread_bits))
    }

    fn remark(&mut self, value: Value, choice: Choice) {
        let (span, obstacle) =
            (self.graph[value].span.clone(), self.plan.pipeline.obstacles.get(&value).copied());
        self.setup.remarks.push(Remark { span, choice, obstacle });
    }

    /// Runs nodes of one block.
    fn nodes(&mut self, values: impl Iterator<Item = Value>) {
        for value in values.filter(|value| !self.plan.kernel.uses.is_lazy[*value]) {
            self.await_stages(value);
            if self.role.live[value] {
                self.code.locate(&self.graph[value].span);
                self.await_products(value);
                self.node(value);
            }
            self.release_stages(value);
        }
    }

    fn node(&mut self, value: Value) {
        let (node, layout) = (&self.graph[value], self.role.layouts[value]);
        match &node.kind {
            Kind::Access(_) if self.plan.pipeline.load(value).is_some() => self.produce(value),
            Kind::Access(_) if let Some(store) = self.plan.stores.get(&value) => {
                self.store_boxes(value, store);
            }
            Kind::Access(_) => self.access(value),
            Kind::Product(_) => self.product(value),
            Kind::Fold(fold) => self.fold(value, fold),
            Kind::Output(number) => {
                self.held[value] =
                    Held::Registers(self.outputs[&node.operands[0]][*number].clone());
            }
            Kind::Extract(map) => self.extract(value, map),
            Kind::Argument => {}
            Kind::Carried { .. } => self.declare(value),
            Kind::Assign(variables) => self.assign(variables, &node.operands),
            Kind::If { middle } => self.conditional(value, *middle),
            Kind::For | Kind::Loop => self.repeat(value),
            Kind::Jump(jump) => self.jump(*jump),
            Kind::Assert(message) => self.assert(value, message),
            Kind::Annotate(intrinsic, name, sign) => {
                self.annotate(value, *intrinsic, name.as_deref(), *sign)
            }
            Kind::Print(pieces) => self.print(value, pieces),
            Kind::AliasFence | Kind::LaunchDependents | Kind::WaitForPrevious => self.signal(value),
            _ => self.elementwise(value, layout),
        }
    }
}
