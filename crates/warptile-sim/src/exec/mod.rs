//! Running one warp. Each instruction is run for all of a split's lanes at once.

mod access;
mod barrier;
mod boxes;
mod collective;
mod control;
mod copy;
mod dependent;
mod maps;
mod matrix;
mod mbarrier;
mod memory;
mod quad_pairs;
mod registers;
mod system;
mod visits;
mod wgmma;

use warptile_target::Located;

pub(crate) use self::control::{MAX_STACK_BYTES, stack_overflow};
use crate::cluster::{Block, Cluster};
use crate::program::{Instr, Op};
use crate::schedule::Machine;
use crate::warp::{LANES, Split, State, Warp};
use crate::{Failure, FailureKind, Report, Thread, Warning, WarningKind};

/// What each instruction of a warp takes of the step budget.
const STEPS_PER_INSTRUCTION: u64 = 8;
/// A warp that has run this many instructions lets the others run.
const INSTRUCTIONS_PER_TURN: usize = 1 << 14;

type Outcome<T = ()> = Result<T, Report>;

/// Where the lanes that ran an instruction go next.
enum Flow {
    Next,
    /// To the next instruction, after other warps have had a turn.
    Yield,
    /// They stay, in this state, and try again later.
    Retry(State),
    /// The instruction has put them in splits of its own, or has ended them.
    Placed,
}

/// A warp that is running one of its splits.
pub(crate) struct Core<'a, 'm> {
    machine: &'a mut Machine<'m>,
    cluster: &'a mut Cluster,
    warp: &'a mut Warp,
    /// It is not among the warp's splits meanwhile.
    split: Split,
    instr: &'m Instr,
    /// The split's lanes whose guard holds.
    active: u32,
}

impl<'m> Core<'_, 'm> {
    /// Runs `warp` until it waits for something, and tells whether it got anywhere.
    pub fn take_turn(
        machine: &mut Machine<'m>,
        cluster: &mut Cluster,
        warp: &mut Warp,
    ) -> Outcome<bool> {
        for split in &mut warp.splits {
            if split.state != State::Blocked(machine.epoch) {
                split.state = State::Running;
            }
        }
        let mut has_run = false;
        let mut left = INSTRUCTIONS_PER_TURN;
        while left > 0
            && let Some(split) = warp.next_split()
        {
            let instr = &machine.program.code[split.pc as usize];
            let before = left;
            let flow = Core { machine, cluster, warp, split, instr, active: 0 }.run(&mut left)?;
            has_run |= before - left > 1 || !matches!(flow, Flow::Retry(_));
            if matches!(flow, Flow::Yield) {
                break;
            }
        }
        Ok(has_run)
    }

    /// Runs the split for as long as it goes straight on, and no other could join it.
    fn run(&mut self, left: &mut usize) -> Outcome<Flow> {
        let flow = loop {
            self.active = self.split.lanes;
            if let Some(guard) = self.instr.guard {
                self.active &= self.holding(guard)?;
            }
            let flow = if self.active == 0 { Flow::Next } else { self.execute()? };
            self.block().steps += STEPS_PER_INSTRUCTION;
            *left -= 1;
            let (frame, next) = (self.split.frame, self.split.pc + 1);
            let is_apart = |other: &Split| (other.frame, other.pc) != (frame, next);
            if *left == 0 || !matches!(flow, Flow::Next) || !self.warp.splits.iter().all(is_apart) {
                break flow;
            }
            (self.split.pc, self.instr) = (next, &self.machine.program.code[next as usize]);
        };
        let mut moving = self.split.lanes & !self.active;
        match flow {
            Flow::Next | Flow::Yield => moving |= self.active,
            Flow::Retry(state) => {
                self.warp.splits.push(Split { lanes: self.active, state, ..self.split })
            }
            Flow::Placed => {}
        }
        self.place(moving, self.split.pc + 1);
        Ok(flow)
    }

    fn execute(&mut self) -> Outcome<Flow> {
        match &self.instr.op {
            Op::Compute(functions, flow) => self.compute(functions, *flow)?,
            Op::IsSpace(space, is_wide) => self.is_in_space(*space, *is_wide)?,
            Op::Load(transfer, is_signed) => self.load(*transfer, *is_signed)?,
            Op::Store(transfer) => self.store(*transfer)?,
            Op::Atomic(transfer, atomic) => self.atomic(*transfer, atomic)?,
            Op::Fence(order, covers_data) => self.fence(*order, *covers_data),
            Op::AcquireMap => self.acquire_map()?,
            Op::WaitForProducer => self.wait_for_producer(),
            Op::LaunchDependents => self.block().has_launched_dependents = true,
            Op::ProxyFence => self.proxy_fence(),
            Op::Alloca => self.alloca()?,
            Op::Branch(targets) => return self.branch(targets),
            Op::Call { args, results } => return self.call(args, results),
            Op::Return => return self.leave(),
            Op::Exit => return self.exit(),
            Op::Trap => return Err(self.fail(FailureKind::Trap)),
            Op::ActiveMask => self.set_bits(0, |core, _| core.active.into()),
            Op::Warp(collective) => return self.collective(*collective),
            Op::Aligned(aligned) => return self.aligned(aligned),
            Op::BarrierArrive { waits, is_aligned } => {
                return self.barrier_arrive(*waits, *is_aligned);
            }
            Op::BarrierWait(operation) => return Ok(self.barrier_wait(*operation)),
            Op::ClusterArrive(releases) => self.cluster_arrive(*releases)?,
            Op::ClusterWait => return self.cluster_wait(),
            Op::Mbarrier(space, kind) => return self.mbarrier(*space, kind),
            Op::Copy(copy) => self.copy(copy)?,
            Op::Commit(group) => self.commit(*group),
            Op::WaitGroup(group, is_read_only) => return self.wait_group(*group, *is_read_only),
            Op::ReplaceInMap(space, field) => self.replace_in_map(*space, *field)?,
            Op::Sleep => {
                self.block().slept += self.operands::<1>()?[0][self.leader()] as u32 as u64
            }
            Op::Nop => {}
            Op::Unsupported(what) => {
                return Err(self.fail(FailureKind::Unsupported { what: what.clone() }));
            }
        }
        Ok(Flow::Next)
    }

    /// Has `lanes`, if there are any, go on at `pc` of this frame.
    fn place(&mut self, lanes: u32, pc: u32) {
        if lanes != 0 {
            self.warp.splits.push(Split { lanes, pc, state: State::Running, ..self.split });
        }
    }

    /// The flow of lanes that can do nothing until something changes.
    fn blocked(&self) -> Flow {
        Flow::Retry(State::Blocked(self.machine.epoch))
    }

    fn block(&mut self) -> &mut Block {
        &mut self.cluster.blocks[self.warp.rank]
    }

    /// The first lane that is running the instruction.
    fn leader(&self) -> usize {
        self.active.trailing_zeros() as usize
    }

    /// The thread with the number `thread` in cluster number `cluster`.
    fn thread(&self, cluster: u32, thread: u32) -> Thread {
        let per_block = (self.machine.shape.warps() * LANES) as u32;
        let block = self.machine.shape.block_id(cluster, (thread / per_block) as usize);
        Thread { block, number: thread % per_block }
    }

    #[cold]
    fn fail_in(&self, lane: usize, kind: FailureKind) -> Report {
        let thread = Some(self.thread(self.cluster.number, self.warp.first_thread + lane as u32));
        Located::new(Failure { kind, thread }, self.instr.span.clone())
    }

    fn fail(&self, kind: FailureKind) -> Report {
        self.fail_in(self.leader(), kind)
    }

    /// Keeps the first warning of each kind, with a remark about another instruction.
    #[cold]
    fn warn(&mut self, lane: usize, kind: WarningKind, note: Option<(u32, &str)>) {
        if self.machine.summary.warnings.iter().all(|it| it.cause().kind != kind) {
            let thread = self.thread(self.cluster.number, self.warp.first_thread + lane as u32);
            let warning = Located::new(Warning { kind, thread }, self.instr.span.clone());
            let warning =
                note.into_iter().fold(warning, |it, (pc, note)| self.noting(it, pc, note));
            self.machine.summary.warnings.push(warning);
        }
    }

    /// Refuses an operand of `lane` for `reason`, unless it `is_valid`.
    fn require(&self, lane: usize, is_valid: bool, reason: &str) -> Outcome {
        if is_valid {
            Ok(())
        } else {
            Err(self.fail_in(lane, FailureKind::Operand { reason: reason.to_owned() }))
        }
    }

    /// Adds a remark about the instruction at `pc`.
    fn noting<E>(&self, report: Located<E>, pc: u32, note: impl Into<String>) -> Located<E> {
        match self.machine.program.code[pc as usize].span.clone() {
            Some(span) => report.with_note(span, note),
            None => report,
        }
    }
}
