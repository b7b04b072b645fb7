//! Turning a finished frame into a loop that carries only what changes.

use rustc_hash::FxHashMap;
use warptile_tile_ir::{Block, Comparison, Op, Type, TypeId, Value};

use super::region::is_terminated;
use super::scope::{Frame, Jump, Route, Shape};
use super::visit::Snapshot;
use super::{Closed, Handle, Region, Tracer};
use crate::element::Num;

/// One way out of a loop, and the values that it comes out with.
struct Exit {
    route: Route,
    snapshot: Snapshot,
    values: Vec<Value>,
    /// The slots of `values` that the loop must give as results, each with its result's number.
    results: Vec<(usize, usize)>,
}

/// The operands of each jump, by marker.
type Operands = FxHashMap<Value, Vec<Value>>;

impl Tracer {
    /// Ends the innermost frame. `last` is what will be read after it; gives its new handles.
    pub(super) fn close_frame(&mut self, region: Region, last: &Snapshot) -> Vec<Handle> {
        let (own, first_index) = (self.frames.len() - 1, region.first_index);
        let frame = self.frames.pop().expect("a frame is open");
        let mut body = self.close(region);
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
        let values = match (frame.shape, frame.jumps.len(), is_terminated(&body.block)) {
            // There is one way out, at the end, so no loop is needed.
            (Shape::Once, 1, true) => {
                let kept = body.block.ops.len() - frame.jumps.len();
                body.block.ops.truncate(kept);
                self.inline(body);
                let exits = frame.jumps.into_iter().map(Exit::from).collect();
                self.dispatch(exits, None, own)
            }
            _ => self.emit_loop(frame, body, own, first_index),
        };
        last.adopt(values.as_deref(), self)
    }

    /// Gives the values after the loop, unless nothing comes out of it there.
    fn emit_loop(
        &mut self,
        frame: Frame,
        body: Closed,
        own: usize,
        first_index: usize,
    ) -> Option<Vec<Value>> {
        let Frame { shape, entry, initial, args, jumps, .. } = frame;
        let (passes, mut breaks): (Vec<_>, Vec<_>) =
            jumps.into_iter().partition(|jump| jump.route == Route { frame: own, again: true });
        let changes = |slot: &usize| passes.iter().any(|pass| pass.values[*slot] != args[*slot]);
        let changed: Vec<usize> = (0..args.len()).filter(changes).collect();
        let pick = |values: &[Value]| changed.iter().map(|slot| values[*slot]).collect::<Vec<_>>();
        let mut operands = Operands::default();
        for pass in &passes {
            for slot in &changed {
                entry.check_shapes(*slot, [args[*slot], pass.values[*slot]], self);
            }
            operands.insert(pass.marker, pick(&pass.values));
        }
        let mut unchanged: FxHashMap<Value, Value> =
            args.iter().copied().zip(initial.iter().copied()).collect();
        changed.iter().for_each(|slot| _ = unchanged.remove(&args[*slot]));
        for value in breaks.iter_mut().flat_map(|jump| &mut jump.values) {
            *value = *unchanged.get(value).unwrap_or(value);
        }

        let (mut exits, mut types) = self.plan_exits(&breaks, first_index);
        let tag = (exits.len() > 1).then(|| {
            types.push(self.ir.intern(Type::scalar(Num::I32.ty)));
            types.len() - 1
        });
        for jump in &breaks {
            operands.insert(jump.marker, self.break_operands(jump, &exits, &types, tag));
        }

        let mut block = body.block;
        block.args.retain(|arg| !unchanged.contains_key(arg));
        fill_jumps(&mut block, &mut operands);
        // A body that ends in a failed assertion has no jump of its own.
        self.terminate(&mut block, Op::Continue { values: pick(&args).into() });
        substitute(&mut block, &unchanged);
        let (carried, body) = (pick(&initial).into_boxed_slice(), Box::new(block));

        if let Shape::For(counter) = shape {
            let types: Vec<_> = carried.iter().map(|value| self.ir.type_of(*value)).collect();
            let (lower, upper, step) =
                (counter.lower, counter.upper, self.constant(counter.num.ty, 1, &[]));
            let op = Op::For {
                unsigned: !counter.num.signed,
                lower,
                upper,
                step,
                initial: carried,
                body,
            };
            let mut values = initial;
            changed
                .iter()
                .zip(self.push(op, &types))
                .for_each(|(slot, result)| values[*slot] = result);
            return Some(values);
        }
        let results = self.push(Op::Loop { initial: carried, body }, &types);
        for exit in &mut exits {
            exit.results.iter().for_each(|(slot, number)| exit.values[*slot] = results[*number]);
        }
        self.dispatch(exits, tag.map(|number| results[number]), own)
    }

    /// Groups `breaks` by where they go, and gives the types of the results that they need.
    fn plan_exits(&mut self, breaks: &[Jump], first_index: usize) -> (Vec<Exit>, Vec<TypeId>) {
        let (mut exits, mut types) = (Vec::<Exit>::new(), Vec::new());
        for first in breaks {
            if exits.iter().any(|exit| exit.route == first.route) {
                continue;
            }
            let mut results = Vec::new();
            for (slot, value) in first.values.iter().enumerate() {
                let mut needed = value.index() >= first_index;
                for other in breaks
                    .iter()
                    .filter(|other| other.route == first.route && other.values[slot] != *value)
                {
                    first.snapshot.check_shapes(slot, [*value, other.values[slot]], self);
                    needed = true;
                }
                if needed {
                    results.push((slot, types.len()));
                    types.push(self.ir.type_of(*value));
                }
            }
            exits.push(Exit {
                route: first.route,
                snapshot: first.snapshot.clone(),
                values: first.values.clone(),
                results,
            });
        }
        (exits, types)
    }

    /// A `break` gives its own exit's results and number, and anything at all for the others'.
    fn break_operands(
        &mut self,
        jump: &Jump,
        exits: &[Exit],
        types: &[TypeId],
        tag: Option<usize>,
    ) -> Vec<Value> {
        let mut operands = Vec::new();
        for exit in exits {
            operands.extend(exit.results.iter().map(|(slot, number)| {
                match self.ir.ty(types[*number]) {
                    _ if exit.route == jump.route => jump.values[*slot],
                    Type::Token => self.push(Op::MakeToken {}, &[types[*number]])[0],
                    Type::Tile(pointers) if pointers.scalar().is_none() => {
                        let source = self.constant(Num::I64.ty, 0, &pointers.shape.clone());
                        self.push(Op::IntToPtr { source }, &[types[*number]])[0]
                    }
                    _ => self.push(Op::Constant { elements: [0].into() }, &[types[*number]])[0],
                }
            }));
        }
        let number = exits.iter().position(|exit| exit.route == jump.route).unwrap_or(0);
        operands.extend(tag.map(|_| self.constant(Num::I32.ty, number as u64, &[])));
        operands
    }

    /// Sends each exit on its way. Gives the values of the one that stays here, if any does.
    fn dispatch(&mut self, exits: Vec<Exit>, tag: Option<Value>, own: usize) -> Option<Vec<Value>> {
        let (staying, mut leaving): (Vec<_>, Vec<_>) =
            exits.into_iter().enumerate().partition(|(_, exit)| exit.route.frame == own);
        let last = if staying.is_empty() { leaving.pop() } else { None };
        for ((number, exit), tag) in leaving.into_iter().zip(tag.into_iter().cycle()) {
            let number = self.constant(Num::I32.ty, number as u64, &[]);
            let taken = self.compare(Comparison::Equal, Num::I32, tag, number);
            self.when(taken, |tracer| tracer.resume(exit));
        }
        if let Some((_, exit)) = last {
            self.resume(exit);
        }
        staying.into_iter().next().map(|(_, exit)| exit.values)
    }

    fn resume(&mut self, Exit { route, mut snapshot, values, .. }: Exit) {
        snapshot.handles = snapshot.adopt(Some(&values), self);
        self.jump(route, snapshot);
    }
}

impl From<Jump> for Exit {
    fn from(Jump { route, snapshot, values, .. }: Jump) -> Exit {
        Exit { route, snapshot, values, results: Vec::new() }
    }
}

/// Replaces the markers of one loop's jumps. Inner loops have already had theirs replaced.
fn fill_jumps(block: &mut Block, operands: &mut Operands) {
    for inst in &mut block.ops {
        match &mut inst.op {
            Op::Break { values } | Op::Continue { values } => {
                *values = operands.remove(&values[0]).unwrap_or_default().into();
            }
            op @ Op::If { .. } => op.for_each_region_mut(&mut |arm| fill_jumps(arm, operands)),
            _ => {}
        }
    }
}

fn substitute(block: &mut Block, replacements: &FxHashMap<Value, Value>) {
    for inst in &mut block.ops {
        inst.op
            .for_each_operand_mut(&mut |value| *value = *replacements.get(value).unwrap_or(value));
        inst.op.for_each_region_mut(&mut |region| substitute(region, replacements));
    }
}
