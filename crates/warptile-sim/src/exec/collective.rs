//! Instructions that the lanes of a warp run together.
//!
//! Lanes that have diverged may meet at different instructions of one kind. Each side then brings its
//! own inputs and takes its own outputs.

use smallvec::SmallVec;
use warptile_ptx::Operation;

use super::{Core, Flow, Outcome};
use crate::FailureKind;
use crate::alu::Int;
use crate::program::{Collective, Op, Shuffle};
use crate::warp::{LANES, Split, State, Value, lanes, lanes_where};

/// The splits that meet. The running one is the first.
pub(super) type Parties = SmallVec<[Split; 2]>;

impl Core<'_, '_> {
    /// Takes out the waiting splits that complete `needed`, if all its live lanes have come to an
    /// instruction that `is_partner`.
    pub(super) fn gather(
        &mut self,
        needed: u32,
        is_partner: impl Fn(&Op) -> bool,
    ) -> Option<Parties> {
        let code = &self.machine.program.code;
        let is_party = |split: &Split| {
            let waits_for_us =
                matches!(split.state, State::Gathering(own) if own & self.active != 0);
            waits_for_us && split.lanes & needed != 0 && is_partner(&code[split.pc as usize].op)
        };
        let mut parties: Parties =
            [Split { lanes: self.active, ..self.split }].into_iter().collect();
        parties.extend(self.warp.splits.iter().copied().filter(is_party));
        let present = parties.iter().fold(0, |all, party| all | party.lanes);
        (needed & self.warp.live & !present == 0).then(|| {
            self.warp.splits.retain(|split| !is_party(split));
            self.warp.splits.extend(parties[1..].iter().map(|it| Split {
                pc: it.pc + 1,
                state: State::Running,
                ..*it
            }));
            parties
        })
    }

    /// The flow of lanes that wait for the rest of `needed`. If those are all waiting at other
    /// collective instructions, and this one `is_aligned`, they will never come.
    pub(super) fn wait_for_lanes(&self, needed: u32, is_aligned: bool) -> Outcome<Flow> {
        let is_waiting_for_us =
            |split: &&Split| matches!(split.state, State::Gathering(own) if own & self.active != 0);
        let elsewhere = self
            .warp
            .splits
            .iter()
            .find(is_waiting_for_us)
            .filter(|split| split.lanes & needed != 0);
        match elsewhere.filter(|_| is_aligned) {
            Some(other) if self.is_aligned_at(other.pc) => {
                let report = self
                    .fail(FailureKind::Divergent { present: self.active, missing: other.lanes });
                Err(self.noting(report, other.pc, "those lanes are here"))
            }
            _ => Ok(Flow::Retry(State::Gathering(needed))),
        }
    }

    fn is_aligned_at(&self, pc: u32) -> bool {
        matches!(
            self.machine.program.code[pc as usize].op,
            Op::Aligned(_) | Op::BarrierArrive { is_aligned: true, .. }
        )
    }

    /// Each party's own input number `nth`, in its lanes.
    pub(super) fn gathered(&self, parties: &Parties, nth: usize) -> Outcome<Value> {
        let mut all = Value::default();
        for party in parties {
            let Some(input) = self.machine.program.code[party.pc as usize].inputs.get(nth) else {
                continue;
            };
            let own = self.peek_in(party.frame, *input);
            self.require_settled(&own)?;
            lanes(party.lanes).for_each(|lane| all.bits[lane] = own.bits[lane]);
            all.taint(own.undefined & party.lanes, &own);
        }
        Ok(all)
    }

    pub(super) fn collective(&mut self, collective: Collective) -> Outcome<Flow> {
        let [members] = self.operands()?;
        lanes(self.active).try_for_each(|lane| {
            self.require(lane, members[lane] >> lane & 1 != 0, "the thread is not in its own mask")
        })?;
        let needed = lanes(self.active).fold(0, |all, lane| all | members[lane] as u32);
        let Some(parties) =
            self.gather(needed, |op| matches!(op, Op::Warp(own) if *own == collective))
        else {
            return self.wait_for_lanes(needed, false);
        };
        let present = parties.iter().fold(0, |all, party| all | party.lanes);
        let members = self.gathered(&parties, 0)?.bits.map(|members| members as u32 & present);
        let input = self.gathered(&parties, 1)?;
        let results = match collective {
            Collective::Sync => {
                let teams =
                    lanes(present).filter(|lane| members[*lane].trailing_zeros() as usize == *lane);
                teams.for_each(|lane| self.warp.synchronize(members[lane]));
                return Ok(Flow::Next);
            }
            Collective::Shuffle(mode) => {
                let [lane, clamp] = [self.gathered(&parties, 2)?, self.gathered(&parties, 3)?];
                shuffle(mode, &members, &input, [&lane, &clamp], self.split.pc)
            }
            _ => combine(collective, &members, &input),
        };
        // CUDA's own libraries have one lane acquire, and the rest follow it through an exchange.
        self.warp.pool_clocks(present);
        for party in &parties {
            for (output, result) in
                self.machine.program.code[party.pc as usize].outputs.iter().zip(&results)
            {
                self.write_in(party.frame, *output, party.lanes, result);
            }
        }
        Ok(Flow::Next)
    }
}

/// What a lane reads from one that takes no part is undefined.
fn shuffle(
    mode: Shuffle,
    members: &[u32; LANES],
    input: &Value,
    [by, clamp]: [&Value; 2],
    pc: u32,
) -> [Value; 2] {
    let source = |lane: usize| {
        let (own, by, clamp) = (lane as i64, by.bits[lane] as i64 & 31, clamp.bits[lane] as i64);
        let segment = clamp >> 8 & 31;
        let limit = own & segment | clamp & 31 & !segment;
        let source = match mode {
            Shuffle::Up => own - by,
            Shuffle::Down => own + by,
            Shuffle::Butterfly => own ^ by,
            Shuffle::Index => own & segment | by & !segment,
        };
        (if mode == Shuffle::Up { source >= limit } else { source <= limit })
            .then_some(source as usize)
    };
    let sources: [usize; LANES] = std::array::from_fn(|lane| source(lane).unwrap_or(lane));
    let mut value = Value { origin: pc, ..Value::from_fn(|lane| input.bits[sources[lane]]) };
    value.undefined = lanes_where(u32::MAX, |lane| members[lane] >> sources[lane] & 1 == 0);
    value.taint(lanes_where(u32::MAX, |lane| input.undefined >> sources[lane] & 1 != 0), input);
    [value, Value::from_fn(|lane| source(lane).is_some().into())]
}

/// The results of a vote, a match, a reduction or an election.
fn combine(collective: Collective, members: &[u32; LANES], input: &Value) -> [Value; 2] {
    let ballot = lanes_where(u32::MAX, |lane| input.bits[lane] & 1 != 0);
    let results: [(u64, bool); LANES] = std::array::from_fn(|lane| {
        let (team, votes) = (members[lane], members[lane] & ballot);
        let equal = || lanes_where(team, |other| input.bits[other] == input.bits[lane]);
        match collective {
            Collective::All => ((votes == team).into(), false),
            Collective::Any => ((votes != 0).into(), false),
            Collective::Uniform => ((votes == team || votes == 0).into(), false),
            Collective::MatchAny => (equal().into(), false),
            Collective::MatchAll if equal() == team => (team.into(), true),
            Collective::MatchAll => (0, false),
            Collective::Elect => {
                (team.trailing_zeros().into(), team.trailing_zeros() as usize == lane)
            }
            Collective::Reduce(operation, is_signed) => {
                let values =
                    lanes(team).map(|other| Int { bits: 32, is_signed }.value(input.bits[other]));
                let total = values.reduce(|a, b| match operation {
                    Operation::Min => a.min(b),
                    Operation::Max => a.max(b),
                    Operation::And => a & b,
                    Operation::Or => a | b,
                    Operation::Xor => a ^ b,
                    _ => a + b,
                });
                (total.unwrap_or(0) as u64, false)
            }
            _ => (votes.into(), false),
        }
    });
    let mut values =
        [Value::from_fn(|lane| results[lane].0), Value::from_fn(|lane| results[lane].1.into())];
    values.iter_mut().for_each(|value| {
        value.taint(lanes_where(u32::MAX, |lane| members[lane] & input.undefined != 0), input)
    });
    values
}
