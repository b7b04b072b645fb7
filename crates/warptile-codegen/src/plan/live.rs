//! The nodes that each role has to run. The producer's are a slice of the kernel: its loads, and
//! the arithmetic and control flow that lead to them.

use super::Analysis;
use super::pipeline::{Pipeline, Transfer};
use crate::ir::{Jump, Kind, PerNode, Value};

/// `roots` and all that they need. `replaced` gives what a node needs in place of its operands.
pub fn closure(
    kernel: &Analysis,
    roots: impl IntoIterator<Item = Value>,
    replaced: impl Fn(Value) -> Option<Vec<Value>>,
) -> PerNode<bool> {
    let graph = kernel.graph;
    let always = graph.values().filter(|value| {
        matches!(graph[*value].kind, Kind::Jump(Jump::Return) | Kind::WaitForPrevious)
    });
    let (mut live, mut work) = (graph.per_node(false), Vec::from_iter(always.chain(roots)));
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut live[value], true) {
            continue;
        }
        let node = &graph[value];
        work.extend(node.parent.iter().chain(&kernel.uses.writers[value]));
        match (&node.kind, replaced(value)) {
            (Kind::Assign(_), _) => {}
            (Kind::Carried { owner }, _) => work.extend(node.operands.iter().chain([owner])),
            (Kind::Fold(fold), _) => work.extend(node.operands.iter().chain(&fold.yields)),
            (_, Some(needed)) => work.extend(needed),
            _ => work.extend(&node.operands),
        }
    }
    live
}

pub fn consumer(kernel: &Analysis, pipeline: &Pipeline) -> PerNode<bool> {
    let effects = kernel.graph.values().filter(|value| kernel.graph[*value].has_effect());
    closure(kernel, effects, |value| pipeline.load(value).map(|_| Vec::new()))
}

pub fn producer(kernel: &Analysis, pipeline: &Pipeline) -> PerNode<bool> {
    let loads = pipeline.stages.iter().flat_map(|stage| &stage.loads).map(|load| load.value);
    closure(kernel, loads, |value| {
        let Transfer::Tma(_) = pipeline.load(value)?.transfer else { return None };
        let window = kernel.graph[value].access()?.window.as_ref()?;
        Some(window.axes.iter().map(|axis| axis.origin).chain(window.enabled).collect())
    })
}
