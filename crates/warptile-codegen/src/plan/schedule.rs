//! How the grid's tile blocks are dealt to the GPU's blocks.

use warptile_dtype::ScalarType::I32;
use warptile_tile_ir::MemoryOrder;

use super::Analysis;
use super::pipeline::Pipeline;
use crate::Convention;
use crate::ir::{Function, Graph, Integer, Jump, Kind, PerNode, Value};

/// The order in which tile blocks start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sequence {
    #[default]
    Given,
    /// In bands of the grid's rows, so that the tiles which blocks share meet in L2.
    Banded,
    /// A loop's length changes along a `coordinate` that is the grid's first or a digit of it. The
    /// longest of several runs go first, so that short ones fill the end.
    LongestFirst { coordinate: Value, is_rising: bool },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    pub sequence: Sequence,
    /// Whether a block takes tile after tile, so that one's loads overlap another's stores.
    pub is_persistent: bool,
    /// Whether some tiles take longer than others.
    pub is_uneven: bool,
}

/// How a scalar differs from block to block.
#[derive(Clone, Copy, Default, PartialEq)]
struct Variation {
    /// The first and the last of the block's coordinates that it is computed from.
    coordinates: Option<[Value; 2]>,
    /// Roughly what a step of that coordinate adds to it.
    slope: f64,
    /// Whether it is computed from memory or from a variable.
    is_opaque: bool,
}

impl Variation {
    fn with(self, other: Variation) -> Variation {
        let both = [self, other].into_iter().filter_map(|own| own.coordinates);
        Variation {
            coordinates: both.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]),
            slope: self.slope + other.slope,
            is_opaque: self.is_opaque || other.is_opaque,
        }
    }

    fn is_fixed(&self) -> bool {
        self.coordinates.is_none() && !self.is_opaque
    }
}

fn variations(graph: &Graph) -> PerNode<Variation> {
    use Integer::*;
    let mut all = graph.per_node(Variation::default());
    for value in graph.values() {
        let node = &graph[value];
        let coordinate = Variation { coordinates: Some([value; 2]), slope: 1.0, is_opaque: false };
        let joined =
            || node.operands.iter().fold(Variation::default(), |sum, it| sum.with(all[*it]));
        all[value] = match (&node.kind, &node.operands[..]) {
            (Kind::BlockId(_), _) => coordinate,
            (Kind::Access(_) | Kind::Carried { .. } | Kind::Loop, _) => {
                Variation { is_opaque: true, ..Variation::default() }
            }
            (Kind::Map(Function::Integer(Rem(_))), _) if radices(graph, value).is_some() => {
                coordinate
            }
            (Kind::Map(Function::Integer(op)), &[a, b]) => {
                let factor =
                    |own| graph.constant(own).map_or(1.0, |it| node.ty.sign_extend(it) as f64);
                let slope = match op {
                    Add => joined().slope,
                    Sub => all[a].slope - all[b].slope,
                    Mul => all[a].slope * factor(b) + all[b].slope * factor(a),
                    Div(_) => all[a].slope / factor(b),
                    Shr(_) => all[a].slope / factor(b).exp2(),
                    Min(_) | Max(_) => joined().slope / 2.0,
                    _ => 0.0,
                };
                Variation { slope, ..joined() }
            }
            _ => joined(),
        };
    }
    all
}

/// For a digit of the block's first coordinate, its radix and those of the digits below it. That is
/// how a flat grid is cut into axes.
pub fn radices(graph: &Graph, digit: Value) -> Option<Vec<Value>> {
    let (mut number, mut radices) = (digit, Vec::new());
    loop {
        let node = &graph[number];
        match node.kind {
            Kind::BlockId(0) => return Some(radices),
            Kind::Assume(_) => {}
            Kind::Map(Function::Integer(op @ (Integer::Div(_) | Integer::Rem(_))))
                if matches!(op, Integer::Rem(_)) == radices.is_empty()
                    && radices.len() < 8
                    && is_given(graph, node.operands[1]) =>
            {
                radices.push(node.operands[1]);
            }
            _ => return None,
        }
        number = node.operands[0];
    }
}

/// Whether a few steps of arithmetic on the kernel's arguments give an `i32`.
fn is_given(graph: &Graph, value: Value) -> bool {
    const MOST_STEPS: usize = 64;
    let mut work = vec![value];
    for _ in 0..MOST_STEPS {
        let Some(next) = work.pop() else { return graph[value].ty == I32 };
        match graph[next].kind {
            Kind::Parameter(_) | Kind::Constant(_) | Kind::BlockCount(_) => {}
            Kind::Map(_) | Kind::Assume(_) => work.extend(&graph[next].operands),
            _ => break,
        }
    }
    false
}

/// Whether one block may wait for another, which then must not start later than it would have.
fn may_wait(kernel: &Analysis) -> bool {
    let graph = kernel.graph;
    graph.values().any(|value| match &graph[value].kind {
        Kind::Access(access) => {
            access.semantics != MemoryOrder::Weak && !kernel.uses.users[value].is_empty()
        }
        Kind::Jump(Jump::Return) => graph.innermost_loop(value).is_some(),
        _ => false,
    })
}

/// Whether the grid's rows share some loads and its columns others, as a matrix product's do.
fn is_crossed(graph: &Graph, pipeline: &Pipeline) -> bool {
    let mut axes = graph.per_node(0u8);
    for value in graph.values() {
        let own = if let Kind::BlockId(axis @ ..2) = graph[value].kind { 1 << axis } else { 0 };
        let known = graph[value].operands.iter().filter(|operand| **operand < value);
        axes[value] = known.fold(own, |all, operand| all | axes[*operand]);
    }
    let repeated = pipeline.stages.iter().filter(|stage| pipeline.rings[stage.ring].is_deep);
    let loads: Vec<u8> =
        repeated.flat_map(|stage| &stage.loads).map(|load| axes[load.value]).collect();
    loads.contains(&1) && loads.contains(&2)
}

impl Schedule {
    pub fn new(kernel: &Analysis, pipeline: &Pipeline) -> Schedule {
        if may_wait(kernel) {
            return Schedule::default();
        }
        let (graph, variations) = (kernel.graph, variations(kernel.graph));
        let loops = graph.values().filter(|value| graph[*value].is_loop());
        let length = loops.fold(Variation::default(), |sum, own| sum.with(variations[own]));
        let coordinate = length.coordinates.filter(|[first, last]| first == last).map(|it| it[0]);
        let sequence = match coordinate.filter(|own| radices(graph, *own).is_some()) {
            _ if is_crossed(graph, pipeline) => Sequence::Banded,
            Some(coordinate) => {
                Sequence::LongestFirst { coordinate, is_rising: length.slope >= 0.0 }
            }
            None => Sequence::Given,
        };
        // The GPU deals out blocks as others end, which is better where their lengths are not known.
        let is_foreseen = length.is_fixed() || coordinate.is_some() && !length.is_opaque;
        let is_persistent = kernel.options.convention == Convention::Planned
            && kernel.options.persistent.unwrap_or(is_foreseen);
        Schedule { sequence, is_persistent, is_uneven: !length.is_fixed() }
    }
}
