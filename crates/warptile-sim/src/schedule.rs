//! Which warp runs next, and what is reported when none can.
//!
//! A cluster runs to its end before the next one starts, unless it waits for another. Its warps take
//! turns, each until it waits for something.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use warptile_target::Located;

use crate::alu::mask;
use crate::cluster::{Barrier, Block, Cluster};
use crate::exec::{Core, MAX_STACK_BYTES, stack_overflow};
use crate::launch::{Shape, volume};
use crate::memory::{Global, SHARED_START};
use crate::order::Releases;
use crate::program::{Aligned, Op};
use crate::warp::{Frame, LANES, Split, State, Value, Warp};
use crate::{Failure, FailureKind, Options, Program, Report, Summary, Thread, Use};

/// A cluster that has had this many rounds lets another run, in case it is polling that one.
const ROUNDS_PER_TURN: usize = 1 << 14;
/// The most waits that a deadlock's report lists.
const MAX_WAITS: usize = 8;

/// What all clusters share.
pub(crate) struct Machine<'a> {
    pub program: &'a Program,
    pub shape: Shape,
    pub options: Options,
    pub params: Vec<u8>,
    pub global: Global<'a>,
    /// What atomic writes of GPU scope have released.
    pub releases: Releases,
    /// What the kernels use that this one overlaps.
    pub producer: &'a [Use],
    pub summary: Summary,
    pub output: &'a mut dyn FnMut(&str),
    /// It grows whenever anything changes that a thread could be waiting for.
    pub epoch: u64,
    /// The bytes that count against the memory limit.
    pub taken: u64,
}

/// A cluster that has started.
struct Resident {
    cluster: Cluster,
    warps: Vec<Warp>,
    /// The epoch at which none of its warps could run.
    blocked_at: Option<u64>,
}

impl Machine<'_> {
    pub fn run(mut self) -> Result<Summary, Report> {
        let mut random = self.options.seed.map(fastrand::Rng::with_seed);
        let mut unstarted = start_order(volume(self.shape.clusters()), &mut random).peekable();
        let room = (self.options.resident_blocks / volume(self.shape.cluster) as usize).max(1);
        let mut residents = VecDeque::<Resident>::new();
        loop {
            // Starting new clusters first keeps a grid-wide barrier from waking every waiter at each arrival.
            let mut resident = match unstarted.next_if(|_| residents.len() < room) {
                Some(number) => self.start(number)?,
                None => match residents.iter().position(|it| it.blocked_at != Some(self.epoch)) {
                    Some(index) => residents.remove(index).expect("it was just found"),
                    None if residents.is_empty() => return Ok(self.finish()),
                    None => return Err(self.deadlock(&residents, unstarted.peek().is_some())),
                },
            };
            self.take_turn(&mut resident, &mut random)?;
            if resident.warps.is_empty() {
                self.taken -= self.cluster_bytes()
                    + resident.cluster.blocks.iter().map(|it| it.shadow.taken).sum::<u64>();
            } else {
                residents.push_back(resident);
            }
        }
    }

    fn finish(mut self) -> Summary {
        for (buffer, region) in self.global.regions[..self.global.buffers].iter().enumerate() {
            for (touched, writes) in region.touched.iter().zip([false, true]) {
                self.summary.uses.extend(touched.clone().map(|(bytes, pc)| {
                    Use::new(buffer, bytes, writes, self.program.code[pc as usize].span.clone())
                }));
            }
        }
        self.summary
    }

    fn shared_bytes(&self) -> u64 {
        self.program.static_shared + u64::from(self.shape.dynamic_shared)
    }

    /// What a cluster's registers, local memory and shared memory take when it starts.
    fn cluster_bytes(&self) -> u64 {
        let kernel = &self.program.functions[0];
        let warp = u64::from(kernel.registers) * size_of::<Value>() as u64
            + 2 * kernel.frame_bytes * LANES as u64;
        (warp * self.shape.warps() as u64 + 2 * self.shared_bytes()) * volume(self.shape.cluster)
    }

    fn start(&mut self, number: u32) -> Result<Resident, Report> {
        let (kernel, limit) = (&self.program.functions[0], self.options.memory_limit);
        if kernel.frame_bytes > MAX_STACK_BYTES {
            return Err(stack_overflow().at(self.program.span.clone()));
        }
        self.taken += self.cluster_bytes();
        if self.taken > limit {
            return Err(FailureKind::MemoryLimit { limit }.at(self.program.span.clone()));
        }
        let (threads, count) = (volume(self.shape.block) as u32, self.shape.warps());
        let (mut blocks, mut warps) = (Vec::new(), Vec::new());
        for rank in 0..volume(self.shape.cluster) as usize {
            let (id, wgmmas) = (self.shape.block_id(number, rank), vec![Default::default(); count]);
            let mut block = Block {
                id,
                live_warps: count as u32,
                live_threads: threads,
                wgmmas,
                ..Block::default()
            };
            block.shared.resize(self.shared_bytes() as usize);
            if let Some(offset) = self.program.reserved_shared {
                block.shared.write(offset as usize, &[0; SHARED_START as usize], true);
            }
            blocks.push(block);
            for nth in 0..count {
                let lanes = mask((threads - (nth * LANES) as u32).min(32)) as u32;
                let mut warp = Warp::new(
                    rank,
                    nth,
                    (warps.len() * LANES) as u32,
                    Frame::new(0, kernel, 0, lanes),
                );
                warp.lanes
                    .iter_mut()
                    .for_each(|lane| lane.local.resize(kernel.frame_bytes as usize));
                warps.push(warp);
            }
        }
        Ok(Resident {
            cluster: Cluster::new(number, blocks, (warps.len() * LANES) as u32),
            warps,
            blocked_at: None,
        })
    }

    fn take_turn(
        &mut self,
        resident: &mut Resident,
        random: &mut Option<fastrand::Rng>,
    ) -> Result<(), Report> {
        resident.blocked_at = None;
        for _ in 0..ROUNDS_PER_TURN {
            random.iter_mut().for_each(|random| random.shuffle(&mut resident.warps));
            let mut has_run = false;
            for warp in &mut resident.warps {
                has_run |= Core::take_turn(self, &mut resident.cluster, warp)?;
            }
            resident.warps.retain(|warp| warp.live != 0);
            if !has_run {
                resident.blocked_at = Some(self.epoch);
                break;
            }
        }
        Ok(())
    }

    /// Says who waits for what. Threads that wait at one instruction for one thing are listed once.
    fn deadlock(&self, residents: &VecDeque<Resident>, has_unstarted: bool) -> Report {
        let mut groups = BTreeMap::<(u32, String), (Thread, u32)>::new();
        for Resident { cluster, warps, .. } in residents {
            for (warp, split) in
                warps.iter().flat_map(|warp| warp.splits.iter().map(move |split| (warp, split)))
            {
                let number = (warp.number * LANES) as u32 + split.lanes.trailing_zeros();
                let thread = Thread { block: cluster.blocks[warp.rank].id, number };
                let (first, count) =
                    groups.entry(self.wait_of(cluster, warp, split)).or_insert((thread, 0));
                (*first, *count) = (thread.min(*first), *count + split.lanes.count_ones());
            }
        }
        let mut waits = Vec::from_iter(groups.into_iter().take(MAX_WAITS).map(
            |((pc, what), (thread, count))| {
                let who = if count == 1 {
                    format!("{thread} waits")
                } else {
                    format!("{thread} and {} more wait", count - 1)
                };
                (self.program.code[pc as usize].span.clone(), format!("{who} for {what}"))
            },
        ));
        waits.extend(
            has_unstarted
                .then(|| (None, "no other block can start within `resident_blocks`".to_owned())),
        );
        let kind =
            FailureKind::Deadlock { waits: waits.iter().map(|(_, text)| text.clone()).collect() };
        let report = Located::new(Failure { kind, thread: None }, waits[0].0.clone());
        let others = waits.into_iter().skip(1).filter_map(|(span, text)| Some((span?, text)));
        others.fold(report, |report, (span, text)| report.with_note(span, text))
    }

    /// The instruction at which `split` waits, and what for.
    fn wait_of(&self, cluster: &Cluster, warp: &Warp, split: &Split) -> (u32, String) {
        let block = &cluster.blocks[warp.rank];
        let what = match (split.state, &self.program.code[split.pc as usize].op, split.poll) {
            (State::Gathering(lanes), ..) => {
                format!("lanes {:#010x} of the warp", lanes & !split.lanes)
            }
            (_, Op::BarrierWait(_), _) => {
                let is_own = |it: &Barrier| {
                    warp.barrier_ticket.as_ref().is_some_and(|own| Rc::ptr_eq(own, &it.ticket))
                };
                let (id, barrier) = (0..)
                    .zip(&block.barriers)
                    .find(|(_, it)| is_own(it))
                    .expect("it has not completed");
                let expected = barrier.expected.unwrap_or(block.live_warps * LANES as u32);
                format!(
                    "barrier {id}, which {} of {expected} threads have reached",
                    barrier.arrivals.threads
                )
            }
            (_, Op::ClusterWait, _) => {
                format!(
                    "the cluster's barrier, which {} of {} threads have reached",
                    cluster.barrier.arrivals.threads,
                    cluster.live_threads()
                )
            }
            (_, Op::WaitGroup(..), _) => {
                "the other warps of the warpgroup to issue their wgmma".to_owned()
            }
            (_, Op::Aligned(Aligned::SetRegisters), _) => format!(
                "registers that no warp has given up: it has {} a thread, and {} are spare",
                warp.registers.unwrap_or(self.program.registers_at_launch(self.shape.warps())),
                block.spare_registers
            ),
            (.., poll) => {
                let offset = poll.and_then(|poll| poll.mbarrier);
                let what = match offset
                    .and_then(|offset| Some((offset, block.mbarriers.get(&offset)?)))
                {
                    Some((offset, it)) => format!(
                        "the mbarrier at byte {offset} of shared memory, whose phase {} lacks {} arrivals and {} bytes",
                        it.phase, it.pending, it.bytes
                    ),
                    None => "memory that no thread will change".to_owned(),
                };
                return (poll.map_or(split.pc, |poll| poll.pc), what);
            }
        };
        (split.pc, what)
    }
}

/// The numbers below `count`, in order or with a random start and stride.
fn start_order(
    count: u64,
    random: &mut Option<fastrand::Rng>,
) -> impl Iterator<Item = u32> + use<> {
    // A prime above any count has no factor in common with it, so every number comes once.
    const PRIMES: [u64; 4] = [4_294_967_311, 5_915_587_277, 7_777_777_781, 9_576_890_767];
    let (first, stride) =
        random.as_mut().map_or((0, 1), |it| (it.u64(..count), PRIMES[it.usize(..4)] % count));
    (0..count).map(move |nth| ((first + nth * stride) % count) as u32)
}
