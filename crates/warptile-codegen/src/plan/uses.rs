//! Who uses each tile, and which tiles are lazy.
//!
//! A lazy tile has no registers of its own. Each user computes the elements that it needs, in its
//! own layout, from indices, scalars and smaller tiles. So masks and addresses never move between
//! threads.

use warptile_simt::Op as Math;

use crate::ir::{Float, Function, Graph, Integer, Kind, PerNode, Value};

/// The longest chain of lazy operations. It bounds the work that is repeated.
const MAX_LAZY_DEPTH: u8 = 24;

pub struct Uses {
    pub is_lazy: PerNode<bool>,
    /// The nodes that have it as an operand. A variable counts as used by none that feed it.
    pub users: PerNode<Vec<Value>>,
    /// The assignments to each variable, and the jumps out of each loop.
    pub writers: PerNode<Vec<Value>>,
    /// Whether a pointer may lead into shared memory.
    pub has_alloca: bool,
    /// Whether it prints. A call makes the assembler run each `wgmma` alone.
    pub has_calls: bool,
}

fn is_cheap(graph: &Graph, function: Function, operands: &[Value]) -> bool {
    match function {
        Function::Integer(Integer::Div(_) | Integer::Rem(_)) => {
            graph.constant(operands[1]).is_some()
        }
        Function::Float(Float::Math { op, .. }) => {
            matches!(op, Math::Add | Math::Sub | Math::Mul | Math::MulAdd | Math::Neg | Math::Abs)
        }
        Function::Instruction { .. } => false,
        _ => true,
    }
}

impl Uses {
    pub fn new(graph: &Graph) -> Uses {
        let lists = graph.per_node(Vec::new());
        let has_alloca =
            graph.values().any(|value| matches!(graph[value].kind, Kind::Alloca { .. }));
        let has_calls = graph.values().any(|value| matches!(graph[value].kind, Kind::Print(_)));
        let mut uses = Uses {
            has_calls,
            is_lazy: graph.per_node(false),
            users: lists.clone(),
            writers: lists,
            has_alloca,
        };
        // For a tile that needs no full-sized tile in registers, the length of its chain.
        let mut depths: PerNode<Option<u8>> = graph.per_node(None);
        for value in graph.values() {
            let node = &graph[value];
            depths[value] = match &node.kind {
                Kind::Constant(_) | Kind::Iota | Kind::Table(_) => Some(0),
                Kind::Spread(map) if map.ignored() != 0 => depths[node.operands[0]].or(Some(0)),
                Kind::Spread(_) => depths[node.operands[0]],
                Kind::Assume(_) => depths[node.operands[0]]
                    .map(|depth| depth + 1)
                    .filter(|depth| *depth <= MAX_LAZY_DEPTH),
                Kind::Map(function)
                    if node.bits > 0 && is_cheap(graph, *function, &node.operands) =>
                {
                    let deepest =
                        |deepest: u8, operand: &Value| Some(deepest.max(depths[*operand]?));
                    let depth = node.operands.iter().try_fold(0, deepest);
                    depth.map(|depth| depth + 1).filter(|depth| *depth <= MAX_LAZY_DEPTH)
                }
                _ => None,
            };
            uses.is_lazy[value] = depths[value].is_some() || matches!(node.kind, Kind::Spread(_));
            match &node.kind {
                Kind::Carried { .. } => continue,
                Kind::Assign(variables) => {
                    variables.iter().for_each(|variable| uses.writers[*variable].push(value));
                }
                Kind::Jump(_) => {
                    graph
                        .innermost_loop(value)
                        .into_iter()
                        .for_each(|own| uses.writers[own].push(value));
                }
                Kind::Fold(fold) => fold.yields.iter().for_each(|own| uses.users[*own].push(value)),
                _ => {}
            }
            node.operands.iter().for_each(|operand| uses.users[*operand].push(value));
        }
        uses
    }

    /// The nodes that read `value` when they run, directly or through lazy tiles, in program order.
    pub fn readers(&self, value: Value) -> Vec<Value> {
        let (mut seen, mut work) = (std::collections::BTreeSet::new(), vec![value]);
        while let Some(value) = work.pop() {
            let new = self.users[value].iter().filter(|user| seen.insert(**user));
            work.extend(new.filter(|user| self.is_lazy[**user]));
        }
        seen.into_iter().filter(|user| !self.is_lazy[*user]).collect()
    }
}
