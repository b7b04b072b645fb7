//! Strips of a loop's variables. Each trip of the sink's loop runs a copy of that loop, which carries
//! only the strips, as a smaller block of a GEMM would.

use super::{Miner, STRIP_BITS, Strip};
use crate::ir::{Graph, Kind, Value};

/// Whether `value` is in the body of the loop `owner`, or is one of its variables.
fn belongs(graph: &Graph, owner: Value, value: Value) -> bool {
    graph.contains(owner, value) || graph[value].kind == Kind::Carried { owner }
}

impl Miner<'_> {
    /// Whether `value` belongs to a loop that is being copied, so that the original cannot serve.
    pub(super) fn is_copied(&self, value: Value) -> bool {
        self.open.first().is_some_and(|outer| belongs(self.site.graph, *outer, value))
    }

    /// Gives `None` unless the strip is among the inputs of the loop `owner`, as it then will be.
    fn require(&mut self, owner: Value, strip: &Strip) -> Option<()> {
        let inputs = self.needs.inputs.entry(owner).or_default();
        if !self.is_stale && !inputs.contains(strip) {
            inputs.push(strip.clone());
            self.is_stale = true;
        }
        (!self.is_stale).then_some(())
    }

    /// A strip of a tile from before the open loop is made before it, and not on each trip.
    pub(super) fn require_input(&mut self, strip: &Strip) -> Option<()> {
        match self.open.last() {
            Some(&owner) if strip.0 < owner => self.require(owner, strip),
            _ => (!self.is_stale).then_some(()),
        }
    }

    /// A strip of a variable of `owner`, after the last trip.
    pub(super) fn variable(&mut self, owner: Value, strip: Strip) -> Option<Value> {
        let graph = self.site.graph;
        let is_large = |value: Value| graph[value].bits > STRIP_BITS;
        let is_wanted =
            self.is_copied(owner) || is_large(strip.0) || graph.inside(owner).any(is_large);
        let is_plain = graph[owner].kind == Kind::For
            && graph.inside(owner).all(|value| !matches!(graph[value].kind, Kind::Jump(_)));
        if !is_wanted || !is_plain || graph.contains(owner, self.site.sink) {
            return None;
        }
        self.require(owner, &strip)?;
        self.copy(owner)?;
        *self.made.get(&strip)?
    }

    /// Adds the copy of a counted loop. Each of its variables has a first value, and maybe a next one.
    fn copy(&mut self, owner: Value) -> Option<()> {
        let graph = self.site.graph;
        let (own, outer): (Vec<Strip>, Vec<Strip>) =
            self.needs.inputs[&owner].iter().cloned().partition(|it| belongs(graph, owner, it.0));
        outer.iter().for_each(|(value, picks)| _ = self.strip(*value, picks));
        let trips = self.whole(graph[owner].operands[0])?;
        let first = own.iter().map(|(value, picks)| self.strip(graph[*value].operands[0], picks));
        let first: Vec<Value> = first.collect::<Option<_>>()?;
        let variables = Vec::from_iter(first.iter().map(|first| self.ir.variable(*first)));
        self.ir.assign(&variables, &first);
        for (strip, variable) in own.iter().zip(&variables) {
            self.made.insert(strip.clone(), Some(*variable));
        }

        self.ir.span = graph[owner].span.clone();
        let copy = self.ir.own(Kind::For, vec![trips], &variables);
        let (scope, made, counter) = (self.ir.open(copy), self.made.mark(), Value(owner.0 + 1));
        let trip = self.ir.push(Kind::Argument, graph[counter].ty, 0, Vec::new());
        self.made.insert((counter, vec![0; self.site.picks.len()]), Some(trip));
        self.open.push(owner);
        let next = own.iter().map(|(value, picks)| {
            self.strip(graph[*value].operands.get(1).copied().unwrap_or(*value), picks)
        });
        let next: Option<Vec<Value>> = next.collect();
        self.open.pop();
        self.made.rewind(made);
        next.iter().for_each(|next| self.ir.assign(&variables, next));
        self.ir.close(copy, scope);
        if next.is_none() {
            own.into_iter().for_each(|strip| self.made.insert(strip, None));
        }
        next.map(drop)
    }
}
