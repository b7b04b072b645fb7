//! Turning a finished frame into a loop that carries only what changes.

use rustc_hash::FxHashMap;
use warptile_tile_ir::{Comparison, Value};

use super::scope::{Frame, Jump, Route};
use super::visit::Snapshot;
use super::{Handle, Region, Tracer};
use crate::element::Num;
use crate::emit::{Arithmetic, Body, Edge, Loop};

impl Tracer {
    /// Ends the innermost frame. `last` is what will be read after it; gives its new handles.
    pub(super) fn close_frame(&mut self, region: Region, last: &Snapshot) -> Vec<Handle> {
        let (own, first_index) = (self.frames.len() - 1, region.first_index);
        let frame = self.frames.pop().expect("a frame is open");
        let closed = self.close(region);
        frame.entry.check_hosts(last, self);
        for jump in &frame.jumps {
            let peer =
                frame.jumps.iter().find(|peer| peer.route == jump.route).map(|peer| &peer.snapshot);
            jump.snapshot
                .check_hosts(peer.filter(|_| jump.route.frame != own).unwrap_or(last), self);
        }
        if self.failed() {
            return last.adopt(None, self);
        }
        let ends_in_jump = self.level.emitter().ends_in_jump(&closed.body);
        let values = if frame.runs_once() && frame.jumps.len() == 1 && ends_in_jump {
            // There is one way out, at the end, so no loop is needed.
            self.inline(closed);
            self.dispatch(frame.jumps, None, own)
        } else {
            self.emit_loop(frame, closed.body, own, first_index)
        };
        last.adopt(values.as_deref(), self)
    }

    /// Gives the values after the loop, unless nothing comes out of it there.
    fn emit_loop(
        &mut self,
        frame: Frame,
        body: Body,
        own: usize,
        first_index: usize,
    ) -> Option<Vec<Value>> {
        let Frame { kind, entry, mut initial, args, jumps, exits: routes, .. } = frame;
        let (continues, mut breaks): (Vec<_>, Vec<_>) =
            jumps.into_iter().partition(|jump| jump.edge == Edge::Continue);
        let changes = |slot: &usize| continues.iter().any(|it| it.values[*slot] != args[*slot]);
        let changed: Vec<usize> = (0..args.len()).filter(changes).collect();
        for jump in &continues {
            for slot in &changed {
                entry.check_shapes(*slot, [args[*slot], jump.values[*slot]], self);
            }
        }
        let mut unchanged = FxHashMap::from_iter(args.iter().copied().zip(initial.iter().copied()));
        changed.iter().for_each(|slot| _ = unchanged.remove(&args[*slot]));
        for value in breaks.iter_mut().flat_map(|jump| &mut jump.values) {
            *value = *unchanged.get(value).unwrap_or(value);
        }

        let (mut exits, slots): (Vec<Jump>, Vec<Vec<usize>>) =
            routes.iter().map(|route| self.plan_exit(*route, &breaks, first_index)).unzip();
        let mut results = self.with_emitter(|ir| ir.run_loop(body, &changed, &slots)).into_iter();
        if let Loop::Counted(_) = kind {
            changed.iter().zip(results).for_each(|(slot, result)| initial[*slot] = result);
            return Some(initial);
        }
        for (exit, slots) in exits.iter_mut().zip(slots) {
            slots.into_iter().zip(&mut results).for_each(|(slot, it)| exit.values[slot] = it);
        }
        self.dispatch(exits, results.next(), own)
    }

    /// The first of `breaks` that takes `route`, and the slots that the loop must give as results:
    /// those that are defined in it, or that differ between those jumps.
    fn plan_exit(
        &mut self,
        route: Route,
        breaks: &[Jump],
        first_index: usize,
    ) -> (Jump, Vec<usize>) {
        let jumps = Vec::from_iter(breaks.iter().filter(|jump| jump.route == route));
        let first = jumps[0].clone();
        let is_result = |slot: &usize| {
            let value = first.values[*slot];
            let mut is_result = value.index() >= first_index;
            for other in jumps.iter().map(|jump| jump.values[*slot]).filter(|it| *it != value) {
                first.snapshot.check_shapes(*slot, [value, other], self);
                is_result = true;
            }
            is_result
        };
        let slots = (0..first.values.len()).filter(is_result).collect();
        (first, slots)
    }

    /// Sends each exit on its way, by the number of the one that was `taken`. Gives the values of the
    /// one that stays here, if any does.
    fn dispatch(
        &mut self,
        exits: Vec<Jump>,
        taken: Option<Value>,
        own: usize,
    ) -> Option<Vec<Value>> {
        let (staying, mut leaving): (Vec<_>, Vec<_>) =
            exits.into_iter().enumerate().partition(|(_, exit)| exit.route.frame == own);
        let last = if staying.is_empty() { leaving.pop() } else { None };
        for ((number, exit), taken) in leaving.into_iter().zip(taken.into_iter().cycle()) {
            let number = self.scalar_constant(Num::I32, number as u64);
            let is_it =
                self.compute(Num::I32, Arithmetic::Compare(Comparison::Equal, [taken, number]));
            self.when(is_it, |tracer| tracer.resume(exit));
        }
        if let Some((_, exit)) = last {
            self.resume(exit);
        }
        staying.into_iter().next().map(|(_, exit)| exit.values)
    }

    fn resume(&mut self, Jump { route, mut snapshot, values, .. }: Jump) {
        snapshot.handles = snapshot.adopt(Some(&values), self);
        self.jump(route, snapshot);
    }
}
