//! Strips of the variables of a loop or a branch. Each trip of the sink's loop runs a copy of it, which
//! carries only the strips, as a smaller block of a GEMM would.

use super::{Miner, STRIP_BITS, Strip, fixed};
use crate::ir::{Graph, Kind, Value};

/// Whether `value` is in the body of `owner`, or is one of its variables.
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
        let is_plain = matches!(graph[owner].kind, Kind::For | Kind::If { .. })
            && graph.inside(owner).all(|value| !matches!(graph[value].kind, Kind::Jump(_)));
        if !is_wanted || !is_plain || graph.contains(owner, self.site.sink) {
            return None;
        }
        self.require(owner, &strip)?;
        self.copy(owner)?;
        *self.made.get(&strip)?
    }

    /// Adds the copy of a counted loop, each of whose variables has a first value and maybe a next one,
    /// or of a branch, whose variables have a value from each arm.
    fn copy(&mut self, owner: Value) -> Option<()> {
        let (graph, node) = (self.site.graph, &self.site.graph[owner]);
        let (own, outer): (Vec<Strip>, Vec<Strip>) =
            self.needs.inputs[&owner].iter().cloned().partition(|it| belongs(graph, owner, it.0));
        outer.iter().for_each(|(value, picks)| _ = self.strip(*value, picks));
        let operand = self.whole(node.operands[0])?;
        let first = if node.is_loop() { self.given(&own, 0)? } else { Vec::new() };
        let variables = Vec::from_iter(own.iter().map(|(value, picks)| {
            let bits = graph[*value].bits - fixed(picks).count_ones();
            self.ir.push(Kind::Carried { owner }, graph[*value].ty, bits, Vec::new())
        }));
        self.ir.assign(&variables, &first);
        for (strip, variable) in own.iter().zip(&variables) {
            self.made.insert(strip.clone(), Some(*variable));
        }

        self.ir.span = node.span.clone();
        let copy = self.ir.own(node.kind.clone(), vec![operand], &variables);
        let is_whole = (usize::from(node.is_loop())..2).all(|nth| {
            let (scope, made) = (self.ir.open(copy), self.made.mark());
            if node.is_loop() {
                let counter = Value(owner.0 + 1);
                let trip = self.ir.push(Kind::Argument, graph[counter].ty, 0, Vec::new());
                self.made.insert((counter, vec![0; self.site.picks.len()]), Some(trip));
            } else {
                self.ir.graph.nodes[copy].kind = Kind::If { middle: self.ir.graph.end() };
            }
            self.open.push(owner);
            let next = self.given(&own, nth);
            self.open.pop();
            self.made.rewind(made);
            next.iter().for_each(|next| self.ir.assign(&variables, next));
            self.ir.close(copy, scope);
            next.is_some()
        });
        if !is_whole {
            own.into_iter().for_each(|strip| self.made.insert(strip, None));
        }
        is_whole.then_some(())
    }

    /// The strips of the `nth` value that each of `variables` is given.
    fn given(&mut self, variables: &[Strip], nth: usize) -> Option<Vec<Value>> {
        let strip = |(variable, picks): &Strip| {
            self.strip(*self.site.graph[*variable].operands.get(nth).unwrap_or(variable), picks)
        };
        variables.iter().map(strip).collect()
    }
}
