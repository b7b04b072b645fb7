//! Regions, branches and loops. A block keeps its own stack, so it can stop in a loop and go on later.

use warptile_tile_ir::{Inst, Op, Signedness, Value};

use crate::FailureKind;
use crate::code::{Region, Step};
use crate::machine::{Datum, Machine, Outcome};
use crate::memory::Address;
use crate::number::Int;
use crate::tile::Tile;

/// How many atomic reads a loop that keeps changing memory makes before other blocks have a turn.
const POLLS_PER_TURN: u64 = 1024;

/// A region that is being run.
pub(crate) struct Frame<'a> {
    region: &'a Region<'a>,
    next: usize,
    kind: Kind,
    pub allocas: Vec<Address>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// A kernel's body or a fold's, whose end goes back to the caller.
    Called,
    Branch,
    Counted {
        int: Int,
        counter: i128,
        upper: i128,
        step: i128,
    },
    /// A `loop`, with the block's counts and memory's version at the start of this pass.
    Repeated {
        reads: u64,
        polls: u64,
        version: u64,
    },
}

/// Why [`Machine::resume`] came back.
pub(crate) enum Stop<'a> {
    /// The kernel returned, or a fold's body yielded these values.
    Ended(&'a [Value]),
    /// It made an atomic access, and can go on after others have had a turn.
    Interrupted,
    /// The loop `at` may be waiting for another block. If it is stuck, its last pass changed nothing.
    Paused { at: &'a Inst, is_stuck: bool },
}

impl<'a> Machine<'a> {
    pub(super) fn frame(&mut self) -> &mut Frame<'a> {
        self.block.frames.last_mut().expect("a running block is in a region")
    }

    fn enter(&mut self, region: &'a Region<'a>, kind: Kind) {
        self.block.frames.push(Frame { region, next: 0, kind, allocas: Vec::new() });
    }

    /// Makes `region` the one that [`resume`](Self::resume) runs to its end.
    pub fn call(&mut self, region: &'a Region<'a>) {
        self.enter(region, Kind::Called);
    }

    fn leave(&mut self) -> Kind {
        let frame = self.block.frames.pop().expect("a running block is in a region");
        frame.allocas.iter().for_each(|alloca| self.memory.free(*alloca));
        frame.kind
    }

    /// Leaves the innermost loop's body, and gives how it was run.
    fn leave_body(&mut self) -> Kind {
        loop {
            match self.leave() {
                Kind::Branch => {}
                body => return body,
            }
        }
    }

    /// The step whose region was just left.
    fn owner(&mut self) -> &'a Step<'a> {
        let frame = self.frame();
        &frame.region.steps[frame.next - 1]
    }

    fn finish(&mut self, step: &Step) {
        step.dying.iter().for_each(|value| self.set_datum(*value, Datum::Nothing));
    }

    fn finish_owner(&mut self, results: &[Value]) {
        let owner = self.owner();
        self.pass(results, &owner.results);
        self.finish(owner);
    }

    pub fn resume(&mut self) -> Outcome<Stop<'a>> {
        loop {
            let frame = self.frame();
            let step = &frame.region.steps[frame.next];
            frame.next += 1;
            self.block.steps += step.cost;
            match &step.inst.op {
                Op::If { condition, .. } => {
                    let holds = self.defined(step.inst, *condition, "used as a condition")? != 0;
                    self.enter(&step.regions[usize::from(!holds)], Kind::Branch);
                }
                Op::Loop { initial, .. } => self.repeat(step, initial),
                Op::For { unsigned, lower, upper, step: stride, initial, .. } => {
                    let reading = if *unsigned { Signedness::Unsigned } else { Signedness::Signed };
                    let int = Int::new(self.scalar_type(*lower), reading);
                    let bound = |bound: &Value| {
                        self.defined(step.inst, *bound, "used as a loop's bound")
                            .map(|bits| int.value(bits))
                    };
                    let (counter, upper, stride) = (bound(lower)?, bound(upper)?, bound(stride)?);
                    if stride <= 0 {
                        return Err(
                            self.fail(step.inst, FailureKind::LoopStep { step: stride as i64 })
                        );
                    }
                    self.count(step, initial, int, [counter, upper, stride]);
                }
                Op::Continue { values } => {
                    if let Some(pause) = self.next_pass(values)? {
                        return Ok(pause);
                    }
                }
                Op::Break { values } => {
                    self.leave_body();
                    self.finish_owner(values);
                }
                Op::Yield { values } => match self.leave() {
                    Kind::Called => return Ok(Stop::Ended(values)),
                    _ => self.finish_owner(values),
                },
                Op::Return { values } => {
                    while !matches!(self.leave(), Kind::Called) {}
                    return Ok(Stop::Ended(values));
                }
                _ => {
                    self.execute(step)?;
                    self.finish(step);
                    if step.is_atomic && self.is_contrary {
                        return Ok(Stop::Interrupted);
                    }
                }
            }
        }
    }

    fn repeat(&mut self, owner: &'a Step<'a>, carried: &[Value]) {
        let (body, version) = (&owner.regions[0], self.memory.version);
        self.pass(carried, body.args);
        self.enter(
            body,
            Kind::Repeated { reads: self.block.reads, polls: self.block.polls, version },
        );
    }

    fn count(&mut self, owner: &'a Step<'a>, carried: &[Value], int: Int, range: [i128; 3]) {
        let (body, [counter, upper, step]) = (&owner.regions[0], range);
        if counter >= upper {
            return self.finish_owner(carried);
        }
        // The last counter may be among the carried values, so it is replaced after them.
        self.pass(carried, &body.args[1..]);
        self.set(body.args[0], Tile::scalar(int.wrap(counter)));
        self.enter(body, Kind::Counted { int, counter, upper, step });
    }

    fn next_pass(&mut self, carried: &[Value]) -> Outcome<Option<Stop<'a>>> {
        let (kind, owner, budget) = (self.leave_body(), self.owner(), self.options.step_budget);
        if self.block.steps > budget {
            return Err(self.fail(owner.inst, FailureKind::StepBudget { budget }));
        }
        match kind {
            Kind::Counted { int, counter, upper, step } => {
                self.count(owner, carried, int, [counter + step, upper, step]);
                Ok(None)
            }
            Kind::Repeated { reads, polls, version } => {
                let only_read = version == self.memory.version && reads != self.block.reads;
                let mut pairs = owner.regions[0].args.iter().zip(carried);
                let is_stuck = only_read && pairs.all(|(old, new)| self.are_same(*old, *new));
                let has_had_turn = polls / POLLS_PER_TURN != self.block.polls / POLLS_PER_TURN;
                let pauses = is_stuck || has_had_turn || only_read && polls != self.block.polls;
                self.repeat(owner, carried);
                Ok(pauses.then_some(Stop::Paused { at: owner.inst, is_stuck }))
            }
            Kind::Called | Kind::Branch => unreachable!("the verifier put `continue` in a loop"),
        }
    }

    fn are_same(&self, old: Value, new: Value) -> bool {
        match (self.datum(old), self.datum(new)) {
            (Datum::Tile(old), Datum::Tile(new)) => *old.words == *new.words,
            (_, new) => matches!(new, Datum::Token(_)),
        }
    }
}
