//! Loops in Tile IR. What a jump carries is known only once its loop has ended, so until then its one
//! operand is a marker.

use rustc_hash::FxHashMap;
use warptile_tile_ir::{Block, Op, Type, TypeId, Value};

use super::TileEmitter;
use crate::element::Num;
use crate::emit::{Body, Counter, Edge, Emitter, Loop};

pub(super) struct LoopState {
    kind: Loop,
    initial: Vec<Value>,
    args: Vec<Value>,
    jumps: Vec<Jump>,
}

struct Jump {
    marker: Value,
    edge: Edge,
    values: Vec<Value>,
}

impl LoopState {
    pub fn has_jumps(&self) -> bool {
        !self.jumps.is_empty()
    }
}

fn pick(values: &[Value], places: &[usize]) -> Vec<Value> {
    places.iter().map(|place| values[*place]).collect()
}

impl TileEmitter {
    pub(super) fn start_loop(
        &mut self,
        kind: Loop,
        initial: &[Value],
    ) -> (Option<Value>, Vec<Value>) {
        self.ir.open(Block::default());
        let mut argument = |like: &Value| self.ir.arg(self.ir.type_of(*like));
        let count =
            if let Loop::Counted(counter) = kind { Some(argument(&counter.lower)) } else { None };
        let args = Vec::from_iter(initial.iter().map(argument));
        let state =
            LoopState { kind, initial: initial.to_vec(), args: args.clone(), jumps: Vec::new() };
        self.open.push(Some(state));
        (count, args)
    }

    pub(super) fn mark_jump(&mut self, edge: Edge, values: &[Value]) {
        let token = self.ir.intern(Type::Token);
        let marker = self.ir.value(token);
        let op = match edge {
            Edge::Continue => Op::Continue { values: [marker].into() },
            Edge::Exit(_) => Op::Break { values: [marker].into() },
        };
        self.ir.push(op, &[]);
        let innermost = self.open.iter_mut().flatten().next_back().expect("a jump is in a loop");
        innermost.jumps.push(Jump { marker, edge, values: values.to_vec() });
    }

    pub(super) fn finish_loop(
        &mut self,
        body: Body,
        changed: &[usize],
        exits: &[Vec<usize>],
    ) -> Vec<Value> {
        let LoopState { kind, initial, args, jumps } =
            self.closed[body.0].1.take().expect("the body is a loop's");
        let exit_types = Vec::from_iter(exits.iter().enumerate().map(|(number, places)| {
            let first = jumps.iter().find(|jump| jump.edge == Edge::Exit(number));
            first.map_or(Vec::new(), |jump| self.types_of(&pick(&jump.values, places)))
        }));
        let mut operands = FxHashMap::default();
        for Jump { marker, edge, values } in &jumps {
            let values = match *edge {
                Edge::Continue => pick(values, changed),
                Edge::Exit(number) => {
                    self.exit_operands(number, pick(values, &exits[number]), &exit_types)
                }
            };
            operands.insert(*marker, values);
        }
        let mut unchanged = FxHashMap::from_iter(args.iter().copied().zip(initial.iter().copied()));
        changed.iter().for_each(|place| _ = unchanged.remove(&args[*place]));

        fill_jumps(&mut self.closed[body.0].0, &mut operands);
        // A body that ends in a failed assertion has no jump of its own.
        let mut body = self.region(body, Op::Continue { values: pick(&args, changed).into() });
        body.args.retain(|arg| !unchanged.contains_key(arg));
        substitute(&mut body, &unchanged);
        let initial = pick(&initial, changed).into_boxed_slice();
        let (types, op) = match kind {
            Loop::Counted(Counter { num, lower, upper }) => {
                let (unsigned, step) = (!num.signed, self.constant(num, 1));
                (self.types_of(&initial), Op::For { unsigned, lower, upper, step, initial, body })
            }
            Loop::Once | Loop::Endless => {
                let mut types = exit_types.concat();
                types.extend((exits.len() > 1).then(|| self.ir.intern(Type::scalar(Num::I32.ty))));
                (types, Op::Loop { initial, body })
            }
        };
        self.ir.push(op, &types).iter().collect()
    }

    /// A `break` gives its own exit's values and number, and anything at all for the other exits'.
    fn exit_operands(
        &mut self,
        own: usize,
        mut values: Vec<Value>,
        types: &[Vec<TypeId>],
    ) -> Vec<Value> {
        let mut operands = Vec::new();
        for (number, types) in types.iter().enumerate() {
            match number == own {
                true => operands.append(&mut values),
                false => operands.extend(types.iter().map(|ty| self.any_value(*ty))),
            }
        }
        operands.extend((types.len() > 1).then(|| self.constant(Num::I32, own as u64)));
        operands
    }

    fn any_value(&mut self, ty: TypeId) -> Value {
        let zero = || Op::Constant { elements: [0].into() };
        let op = match self.ir.ty(ty) {
            Type::Token => Op::MakeToken {},
            Type::Tile(pointers) if pointers.scalar().is_none() => {
                let addresses = Type::tile(Num::I64.ty, &pointers.shape[..]);
                Op::IntToPtr { source: self.emit(zero(), addresses) }
            }
            _ => zero(),
        };
        self.ir.push(op, &[ty]).at(0)
    }
}

/// Replaces the markers of one loop's jumps. Inner loops have already had theirs replaced.
fn fill_jumps(block: &mut Block, operands: &mut FxHashMap<Value, Vec<Value>>) {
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
