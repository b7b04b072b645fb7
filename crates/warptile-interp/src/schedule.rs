//! The order of blocks. Each runs to its end, unless it waits for another.

use std::collections::VecDeque;
use std::mem;

use warptile_tile_ir::Inst;

use crate::FailureKind;
use crate::code::Code;
use crate::machine::{Datum, Machine, Outcome, Running};
use crate::ops::Stop;
use crate::tile::Tile;

pub(crate) fn block_id(grid: [u32; 3], number: u64) -> [u32; 3] {
    let [x, y, _] = grid.map(u64::from);
    [number % x, number / x % y, number / x / y].map(|at| at as u32)
}

/// The place of `number` in a shuffle of the numbers below `count`, which takes no memory.
fn shuffled(mut number: u64, count: u64, seed: u64) -> u64 {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let bits = count.next_power_of_two().ilog2().max(8);
    // Each round permutes the numbers of that many bits, so repeating them comes back into range.
    loop {
        let mut key = seed;
        for _ in 0..4 {
            key = (key ^ key >> 29).wrapping_add(1).wrapping_mul(ODD);
            number = number.wrapping_add(key >> 8).wrapping_mul(key >> 32 | 1) % (1 << bits);
            number ^= number >> (bits / 2);
        }
        if number < count {
            return number;
        }
    }
}

/// How many blocks take turns at their atomic accesses in the contrary order.
const INTERLEAVED: usize = 4;

/// A block that gave up its turn in the loop `at`.
struct Waiting<'a> {
    block: Running<'a>,
    at: &'a Inst,
    /// The version of memory in which it can only repeat itself.
    stuck_in: Option<u64>,
}

impl<'a> Machine<'a> {
    pub fn run_grid(&mut self, code: &'a Code<'a>, params: &[u64]) -> Outcome {
        let (count, options) = (self.grid.map(u64::from).iter().product::<u64>(), self.options);
        let block_bytes = code.peak_bytes + (self.kernel.value_count() * size_of::<Datum>()) as u64;
        let room = (options.memory_limit / block_bytes.max(1)).min(options.resident_blocks as u64);
        let (mut started, mut waiting) = (0, VecDeque::<Waiting>::new());
        let (mut interrupted, mut has_just_ended) = (VecDeque::new(), false);
        // The steps that all blocks together have spent waiting since anything last happened.
        let mut idle = 0;
        loop {
            let (version, resident) = (self.memory.version, waiting.len() + interrupted.len());
            let can_go_on = |it: &Waiting| it.stuck_in != Some(version);
            if started < count && (resident as u64) < room.max(1) && interrupted.len() < INTERLEAVED
            {
                let nth = if self.is_contrary { count - 1 - started } else { started };
                self.start(
                    code,
                    params,
                    options.seed.map_or(nth, |seed| shuffled(nth, count, seed)),
                );
                (started, idle) = (started + 1, 0);
            } else if let Some(block) = interrupted.pop_front() {
                self.block = block;
            } else if let Some(last) = waiting.pop_back_if(|it| has_just_ended && can_go_on(it)) {
                // In a chain of blocks that each wait for the next to start, this is the one to wake.
                self.block = last.block;
            } else if let Some(at) = waiting.iter().position(can_go_on) {
                waiting.rotate_left(at);
                self.block = waiting.pop_front().expect("one was found").block;
            } else {
                let kind = FailureKind::Deadlock { waiting: resident, unstarted: count - started };
                let first = waiting.into_iter().min_by_key(|it| it.block.actor.number);
                let Some(Waiting { block, at, .. }) = first else { return Ok(()) };
                self.block = block;
                return Err(self.fail(at, kind));
            }

            let (steps, stop) = (self.block.steps, self.resume()?);
            has_just_ended = matches!(stop, Stop::Ended(_));
            let is_idle = version == self.memory.version && !has_just_ended;
            idle = if is_idle { idle + self.block.steps - steps } else { 0 };
            match stop {
                Stop::Ended(_) => {
                    self.waited_first |= self.block.has_waited && !self.block.signalled_first;
                }
                Stop::Interrupted => interrupted.push_back(mem::take(&mut self.block)),
                Stop::Paused { at, .. } if idle > options.step_budget => {
                    return Err(
                        self.fail(at, FailureKind::StepBudget { budget: options.step_budget })
                    );
                }
                Stop::Paused { at, is_stuck } => {
                    let stuck_in = is_stuck.then_some(self.memory.version);
                    waiting.push_back(Waiting { block: mem::take(&mut self.block), at, stuck_in });
                }
            }
        }
    }

    /// Starts a block in the room that the last one left.
    fn start(&mut self, code: &'a Code<'a>, params: &[u64], number: u64) {
        let Running { mut actor, data, frames, .. } = mem::take(&mut self.block);
        actor.number = number;
        actor.counts.clear();
        self.block =
            Running { id: block_id(self.grid, number), actor, data, frames, ..Running::default() };
        if self.block.data.is_empty() {
            self.block.data.resize(self.kernel.value_count(), Datum::Nothing);
            for (param, bits) in code.body.args.iter().zip(params) {
                self.set(*param, Tile::scalar(*bits));
            }
        }
        self.call(&code.body);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn seeds_give_every_order_of_a_few_blocks_and_lose_none_of_many() {
        let order =
            |count, seed| Vec::from_iter((0..count).map(|at| super::shuffled(at, count, seed)));
        assert_eq!((0..200).map(|seed| order(4, seed)).collect::<HashSet<_>>().len(), 24);
        for count in [1, 255, 256, 257, 5000] {
            let mut sorted = order(count, count);
            sorted.sort_unstable();
            assert!(sorted.into_iter().eq(0..count));
        }
    }
}
