//! Branches and loops. What they carry is assigned to variables at each jump.

use rustc_hash::FxHashSet;
use warptile_simt::{Action, Error, LoopKind, Op, Operand, Scalar, Unroll, Var};
use warptile_tile_ir::Value;

use super::{Place, ThreadEmitter, scalar_of};
use crate::emit::{Body, Counter, Loop};

pub(super) struct LoopState {
    kind: Loop,
    /// A counted loop's variable.
    count: Option<Var>,
    schedule: (LoopKind, Unroll),
    carried: Vec<Carried>,
    /// For each exit, a variable for each value that its jumps give. Unused ones are dead code.
    exits: Vec<Vec<Var>>,
    /// The number of the exit that was taken.
    taken: Var,
}

/// A value that a loop may change.
struct Carried {
    initial: Value,
    /// The variable that the initial value had, if the loop can take that over.
    free: Option<Var>,
    /// What stands for it in the body, and the variable that holds that as an iteration starts.
    current: Value,
    var: Var,
    is_assigned: bool,
}

impl LoopState {
    /// Whether its code so far simply follows the code ahead of it.
    pub fn is_straight(&self) -> bool {
        matches!(self.kind, Loop::Once) && self.exits.is_empty()
    }
}

impl ThreadEmitter {
    fn innermost_loop(&mut self) -> &mut LoopState {
        let mut loops = self.open.iter_mut().filter_map(|body| body.state.as_mut());
        loops.next_back().expect("the code is in a loop")
    }

    fn variables_like(&mut self, values: &[Value]) -> Vec<Var> {
        values.iter().map(|value| self.ir.variable(self.type_of(*value))).collect()
    }

    /// Assigns to variables that none of `values` is in.
    fn assign(&mut self, vars: &[Var], values: &[Value]) {
        for (var, value) in vars.iter().zip(values) {
            let operand = self.read(*value, self.ir.type_of(*var));
            self.ir.set(*var, operand);
        }
    }

    pub(super) fn finish_branch(
        &mut self,
        condition: Value,
        arms: [Body; 2],
        yields: [Vec<Value>; 2],
    ) -> Vec<Value> {
        let results = self.variables_like(&yields[0]);
        let [then, otherwise] = [0, 1].map(|arm| {
            let outer = self.ir.open();
            self.assign(&results, &yields[arm]);
            let mut block = std::mem::take(&mut self.closed[arms[arm].0].0);
            block.append(&mut self.ir.close(outer));
            block
        });
        self.declare(results.clone());
        self.ir.push(Action::If { condition: self.operand(condition), then, otherwise });
        results.into_iter().map(|var| self.define_owned(var)).collect()
    }

    pub(super) fn start_loop(
        &mut self,
        kind: Loop,
        initial: &[Value],
    ) -> (Option<Value>, Vec<Value>) {
        // If the loop does take a variable over, its body must find the initial value elsewhere.
        let free = Vec::from_iter(
            initial
                .iter()
                .map(|value| self.free_variable(*value).inspect(|_| _ = self.relocate(*value))),
        );
        let count = match kind {
            Loop::Counted(counter) => Some(self.ir.variable(scalar_of(counter.num))),
            Loop::Once | Loop::Endless => None,
        };
        let (taken, vars) = (self.ir.variable(Scalar::I32), self.variables_like(initial));
        let (schedule, carried, exits) = Default::default();
        self.open_body(Some(LoopState { kind, count, schedule, carried, exits, taken }));
        let current = Vec::from_iter(vars.iter().map(|var| self.define_owned(*var)));
        self.innermost_loop().carried.extend((0..initial.len()).map(|at| Carried {
            initial: initial[at],
            free: free[at],
            current: current[at],
            var: vars[at],
            is_assigned: false,
        }));
        (count.map(|var| self.define(var.into())), current)
    }

    /// Says how the innermost loop, which counts with `counter`, runs its iterations.
    pub fn schedule_loop(
        &mut self,
        kind: LoopKind,
        unroll: Unroll,
        counter: Counter,
    ) -> Result<(), Error> {
        let [lower, upper] =
            [counter.lower, counter.upper].map(|bound| match self.operand(bound) {
                Operand::Const(_, bits) => Some(counter.num.integer(bits)),
                Operand::Var(_) => None,
            });
        let state = self.innermost_loop();
        // A `for` that can be left early is a `loop` with a count of its own.
        state.schedule = match (state.kind, kind, lower.zip(upper)) {
            (Loop::Counted(_), ..) | (_, LoopKind::Serial, _) => (kind, unroll),
            (_, LoopKind::Unrolled, Some((lower, upper))) => {
                (LoopKind::Serial, Unroll::By((upper - lower).clamp(1, u32::MAX.into()) as u32))
            }
            (_, LoopKind::Unrolled, None) => {
                return Err(Error::UnknownExtent { kind: "an unrolled" });
            }
            _ => {
                let place = "to leave a parallel or vectorized loop";
                return Err(Error::Jump { jump: "break` or `return", place });
            }
        };
        Ok(())
    }

    pub(super) fn continue_with(&mut self, values: &[Value]) {
        let vars = Vec::from_iter(self.innermost_loop().carried.iter().map(|it| it.var));
        let all = FxHashSet::from_iter(vars.iter().copied());
        let mut moves = Vec::new();
        for (place, (var, value)) in vars.into_iter().zip(values).enumerate() {
            let ty = self.ir.type_of(var);
            let operand = match self.read(*value, ty) {
                Operand::Var(from) if from == var => continue,
                // An earlier assignment could overwrite it.
                Operand::Var(from) if all.contains(&from) => {
                    self.ir.compute(ty, Op::Copy, [from.into()]).into()
                }
                operand => operand,
            };
            self.innermost_loop().carried[place].is_assigned = true;
            moves.push((var, operand));
        }
        moves.into_iter().for_each(|(var, operand)| self.ir.set(var, operand));
        self.ir.push(Action::Continue);
    }

    pub(super) fn exit_with(&mut self, number: usize, values: &[Value]) {
        if self.innermost_loop().exits.len() == number {
            let vars = self.variables_like(values);
            self.innermost_loop().exits.push(vars);
        }
        let state = self.innermost_loop();
        let (vars, taken) = (state.exits[number].clone(), state.taken);
        self.assign(&vars, values);
        self.ir.set(taken, number as i32);
        self.ir.push(Action::Break);
    }

    /// Settles the variable of a carried value, ahead of its loop. It gives the one that holds the
    /// value after a counted loop.
    fn settle(&mut self, Carried { initial, free, current, var, is_assigned }: Carried) -> Var {
        let is_assigned = is_assigned || self.operand(current) != var.into();
        match (self.operand(initial), free) {
            (Operand::Var(copy), Some(own)) => {
                if is_assigned {
                    self.save(initial, copy, own);
                } else {
                    self.merged.push((copy, own));
                    self.places[initial.index()] = Place { operand: own.into(), is_owned: true };
                }
                self.merged.push((var, own));
                own
            }
            (Operand::Var(same), None) if !is_assigned => {
                self.merged.push((var, same));
                same
            }
            (operand, _) => {
                self.ir.push(Action::Let { var, op: Op::Copy, operands: vec![operand] });
                var
            }
        }
    }

    pub(super) fn finish_loop(
        &mut self,
        body: Body,
        changed: &[usize],
        exits: &[Vec<usize>],
    ) -> Vec<Value> {
        let (mut body, state) = std::mem::take(&mut self.closed[body.0]);
        let state = state.expect("the body is a loop's");
        body.pop_if(|last| matches!(last.action, Action::Continue));
        let vars = Vec::from_iter(state.carried.into_iter().map(|carried| self.settle(carried)));
        let (kind, unroll) = state.schedule;
        let results = if let (Loop::Counted(counter), Some(var)) = (state.kind, state.count) {
            let [start, end] =
                [counter.lower, counter.upper].map(|it| self.read(it, scalar_of(counter.num)));
            self.ir.push(Action::For { var, start, end, kind, unroll, body });
            Vec::from_iter(changed.iter().map(|place| vars[*place]))
        } else {
            let given = exits
                .iter()
                .zip(&state.exits)
                .flat_map(|(places, vars)| places.iter().map(|place| vars[*place]));
            let results = Vec::from_iter(given.chain((exits.len() > 1).then_some(state.taken)));
            self.declare(results.clone());
            self.ir.push(Action::Loop { unroll, body });
            results
        };
        results.into_iter().map(|var| self.define_owned(var)).collect()
    }
}
