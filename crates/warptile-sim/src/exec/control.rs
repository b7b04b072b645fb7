//! Branches, calls and exits.

use super::{Core, Flow, Outcome};
use crate::FailureKind;
use crate::alu::mask;
use crate::memory::{FUNCTION_WINDOW, word};
use crate::program::{Base, Body, Op, Output, STACK_TOP, Slot};
use crate::warp::{Frame, LANES, Poll, Split, State, Value, lanes, lanes_where};

/// The most local memory that a GPU gives a thread.
pub(crate) const MAX_STACK_BYTES: u64 = 512 << 10;
const MAX_CALLS: usize = 4096;

pub(crate) fn stack_overflow() -> FailureKind {
    FailureKind::StackOverflow { bytes: MAX_STACK_BYTES, calls: MAX_CALLS }
}

/// The bytes of an argument or a result, in each lane.
pub(super) type Argument = [Vec<u8>; LANES];

impl Core<'_, '_> {
    fn require_budget(&mut self) -> Outcome {
        let budget = self.machine.options.step_budget;
        if self.block().steps <= budget {
            Ok(())
        } else {
            Err(self.fail(FailureKind::StepBudget { budget }))
        }
    }

    /// Notes that this instruction has read something that another thread may change.
    pub(super) fn note_poll(&mut self, mbarrier: Option<usize>) {
        let (hash, last) = self.split.poll.map_or((0, None), |poll| (poll.hash, poll.last));
        self.split.poll = Some(Poll { pc: self.split.pc, mbarrier, has_polled: true, hash, last });
    }

    pub(super) fn branch(&mut self, targets: &[u32]) -> Outcome<Flow> {
        let ([index], mut left) = (self.operands()?, self.active);
        while let Some(lane) = lanes(left).next() {
            let nth = index[lane] as u32 as usize;
            self.require(lane, nth < targets.len(), "the index is past the last target")?;
            let taken = lanes_where(left, |other| index[other] == index[lane]);
            if targets[nth] > self.split.pc {
                self.place(taken, targets[nth]);
            } else {
                self.require_budget()?;
                self.repeat(taken, targets[nth]);
            }
            left &= !taken;
        }
        Ok(Flow::Placed)
    }

    /// Has `lanes` go round a loop again. If it polls, they first let the others run.
    fn repeat(&mut self, lanes: u32, pc: u32) {
        let (polled, epoch) = (self.split.poll.filter(|poll| poll.has_polled), self.machine.epoch);
        let state = match polled {
            Some(poll) if poll.last == Some((poll.hash, epoch)) => State::Blocked(epoch),
            Some(_) => State::Yielded,
            None => State::Running,
        };
        let next = |poll: Poll| Poll {
            has_polled: false,
            hash: pc.into(),
            last: Some((poll.hash, epoch)),
            ..poll
        };
        self.warp.splits.push(Split { lanes, pc, state, poll: polled.map(next), ..self.split });
    }

    fn stack_top(&self) -> Value {
        self.peek_in(self.split.frame, Base::Register(STACK_TOP).into())
    }

    /// Gives `lane` uninitialised local memory from `start` up to `top`.
    fn grow_stack(&mut self, lane: usize, start: u64, top: u64) -> Outcome {
        if top > MAX_STACK_BYTES {
            return Err(self.fail_in(lane, stack_overflow()));
        }
        let local = &mut self.warp.lanes[lane].local;
        local.resize(start.min(top) as usize);
        local.resize(top as usize);
        Ok(())
    }

    pub(super) fn alloca(&mut self) -> Outcome {
        let ([size, alignment], old) = (self.operands()?, self.stack_top());
        let start = Value::from_fn(|lane| {
            old.bits[lane].min(MAX_STACK_BYTES).next_multiple_of(alignment[lane].max(8))
        });
        let top = Value::from_fn(|lane| start.bits[lane].saturating_add(size[lane]));
        lanes(self.active)
            .try_for_each(|lane| self.grow_stack(lane, old.bits[lane], top.bits[lane]))?;
        self.write_in(
            self.split.frame,
            Output { register: STACK_TOP, mask: u64::MAX },
            self.active,
            &top,
        );
        self.set(0, &start);
        Ok(())
    }

    /// What `mask`'s lanes hold in a slot of `frame`.
    fn read_slot(&self, frame: usize, slot: &Slot, mask: u32) -> Argument {
        let mut all = Argument::default();
        match slot {
            Slot::Values(values) => {
                for (input, bytes) in values {
                    let value = self.peek_in(frame, *input);
                    lanes(mask).for_each(|lane| {
                        all[lane].extend(&value.bits[lane].to_le_bytes()[..*bytes])
                    });
                }
            }
            Slot::Frame { offset, bytes } => {
                let start = (self.warp.frames[frame].base + offset) as usize;
                for lane in lanes(mask) {
                    all[lane] = self.warp.lanes[lane]
                        .local
                        .bytes
                        .get(start..start + bytes)
                        .unwrap_or_default()
                        .to_vec();
                }
            }
        }
        all
    }

    pub(super) fn write_slot(
        &mut self,
        frame: usize,
        slot: &Slot,
        lanes_mask: u32,
        argument: &Argument,
    ) {
        match slot {
            Slot::Values(values) => {
                for (nth, (input, bytes)) in values.iter().enumerate() {
                    let Base::Register(register) = input.base else { continue };
                    let value = Value::from_fn(|lane| {
                        argument[lane].chunks(*bytes).nth(nth).map_or(0, word)
                    });
                    self.write_in(
                        frame,
                        Output { register, mask: mask(*bytes as u32 * 8) },
                        lanes_mask,
                        &value,
                    );
                }
            }
            Slot::Frame { offset, bytes } => {
                let start = (self.warp.frames[frame].base + offset) as usize;
                for lane in lanes(lanes_mask) {
                    let local = &mut self.warp.lanes[lane].local;
                    local.resize(local.bytes.len().max(start + bytes));
                    local.write(start, &argument[lane][..argument[lane].len().min(*bytes)], true);
                }
            }
        }
    }

    pub(super) fn call(&mut self, args: &[Slot], results: &[Slot]) -> Outcome<Flow> {
        self.require_budget()?;
        let ([address], program, mut left) = (self.operands()?, self.machine.program, self.active);
        while let Some(lane) = lanes(left).next() {
            let number = address[lane].wrapping_sub(FUNCTION_WINDOW) as usize;
            self.require(
                lane,
                (1..program.functions.len()).contains(&number),
                "the callee is not a function",
            )?;
            let callers = lanes_where(left, |other| address[other] == address[lane]);
            let args = Vec::from_iter(
                args.iter().map(|slot| self.read_slot(self.split.frame, slot, callers)),
            );
            match &program.functions[number].body {
                Body::Code => self.enter(number, callers, &args)?,
                body => {
                    self.call_system(body, callers, &args, results)?;
                    self.place(callers, self.split.pc + 1);
                }
            }
            left &= !callers;
        }
        Ok(Flow::Placed)
    }

    fn enter(&mut self, number: usize, callers: u32, args: &[Argument]) -> Outcome {
        let (function, top) = (&self.machine.program.functions[number], self.stack_top());
        let highest = lanes(callers).map(|lane| top.bits[lane]).max().unwrap_or(0);
        let base = highest.checked_next_multiple_of(function.frame_alignment).unwrap_or(u64::MAX);
        let (end, depth) = (
            base.saturating_add(function.frame_bytes),
            self.warp.frames[self.split.frame].depth + 1,
        );
        if depth > MAX_CALLS {
            return Err(self.fail(stack_overflow()));
        }
        lanes(callers).try_for_each(|lane| self.grow_stack(lane, top.bits[lane], end))?;
        let caller = Some((self.split.frame, self.split.pc));
        self.warp.frames.push(Frame {
            caller,
            depth,
            ..Frame::new(number, function, base, callers)
        });
        let frame = self.warp.frames.len() - 1;
        function
            .params
            .iter()
            .zip(args)
            .for_each(|(slot, arg)| self.write_slot(frame, slot, callers, arg));
        self.warp.splits.push(Split { lanes: callers, frame, pc: function.entry, ..self.split });
        Ok(())
    }

    /// `ret`, which ends the threads if they are in the kernel itself.
    pub(super) fn leave(&mut self) -> Outcome<Flow> {
        let (own, program) = (self.split.frame, self.machine.program);
        let Some((frame, pc)) = self.warp.frames[own].caller else { return self.exit() };
        if let Op::Call { results, .. } = &program.code[pc as usize].op {
            for (from, to) in
                program.functions[self.warp.frames[own].function].results.iter().zip(results)
            {
                let result = self.read_slot(own, from, self.active);
                self.write_slot(frame, to, self.active, &result);
            }
        }
        self.warp.frames[own].lanes &= !self.active;
        while self.warp.frames.pop_if(|last| last.lanes == 0).is_some() {}
        self.warp.splits.push(Split { lanes: self.active, frame, pc: pc + 1, ..self.split });
        Ok(Flow::Placed)
    }

    pub(super) fn exit(&mut self) -> Outcome<Flow> {
        let (clock, count) = (self.warp.release(self.active), self.active.count_ones());
        self.warp.live &= !self.active;
        let (is_last, block) = (self.warp.live == 0, self.block());
        block.exited.join(&clock);
        block.live_threads -= count;
        block.live_warps -= u32::from(is_last);
        let live = block.live_warps * LANES as u32;
        block.barriers.iter_mut().for_each(|barrier| barrier.complete_if_full(live));
        // A thread that has arrived at the cluster's barrier, and then exits, counts once.
        let is_waiting = |lane: usize| {
            self.warp.lanes[lane].cluster_ticket.as_ref().is_some_and(|it| it.get().is_none())
        };
        self.cluster.barrier.arrivals.threads -= lanes_where(self.active, is_waiting).count_ones();
        self.cluster.barrier.complete_if_full(self.cluster.live_threads());
        self.machine.epoch += 1;
        if self.block().live_threads == 0 {
            self.require_visits_over()?;
        }
        Ok(Flow::Placed)
    }
}
