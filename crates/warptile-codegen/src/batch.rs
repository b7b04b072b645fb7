//! Reorders a loop so that products which do not need one another start together.
//!
//! The threads then wait for the tensor cores less often, and one warpgroup's products cover more
//! of the other's arithmetic. It takes more registers, so a plan must show that they fit.

use crate::ir::{Graph, Kind, Value};

/// The body of a loop in its new order, if that brings any products together.
fn batched_body(graph: &Graph, owner: Value) -> Option<Vec<Value>> {
    let mut body: Vec<Value> = graph.body(owner).collect();
    // Products have odd levels, and the rest lies between them.
    let mut levels = rustc_hash::FxHashMap::<Value, u32>::default();
    for &value in &body {
        let node = &graph[value];
        let latest = |operands: &[Value]| {
            operands.iter().filter_map(|operand| levels.get(operand)).copied().max().unwrap_or(0)
        };
        let level = match &node.kind {
            _ if node.has_effect() => return None,
            Kind::If { .. } | Kind::For | Kind::Loop | Kind::Jump(_) => return None,
            Kind::Assign(_) => u32::MAX,
            Kind::Product(_) => {
                latest(&node.operands[..2]).next_multiple_of(2).max(latest(&node.operands[2..])) | 1
            }
            _ => {
                let inner = graph.inside(value).map(|inner| latest(&graph[inner].operands));
                let yields =
                    if let Kind::Fold(fold) = &node.kind { latest(&fold.yields) } else { 0 };
                inner.fold(latest(&node.operands).max(yields), u32::max).next_multiple_of(2)
            }
        };
        levels.insert(value, level);
    }
    body.sort_by_key(|value| levels[value]);
    let is_batch = |pair: &[Value]| pair.iter().all(|value| graph[*value].product().is_some());
    body.windows(2).any(is_batch).then_some(body)
}

/// The same kernel with its products batched, if it has any to batch.
pub fn batched(graph: &Graph) -> Option<Graph> {
    let mut order: Vec<Value> = graph.values().collect();
    let loops = graph.values().filter(|value| graph[*value].kind == Kind::For);
    for (owner, body) in loops.filter_map(|owner| Some((owner, batched_body(graph, owner)?))) {
        let nodes = body.into_iter().flat_map(|value| (value.0..graph[value].end.0).map(Value));
        order[owner.0 as usize + 1..].iter_mut().zip(nodes).for_each(|(place, node)| *place = node);
    }
    (!order.is_sorted()).then(|| graph.reordered(&order))
}
