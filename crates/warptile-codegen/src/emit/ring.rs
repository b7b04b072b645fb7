//! Both ends of the rings: the producer fills a buffer, and the consumers read and release it.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use warptile_simt::{Action, Op, PtxOperand, Scalar, Unroll, Var};

use super::access::Vector;
use super::arrays::{Array, Arrays};
use super::shared::Buffer;
use super::{Emitter, Held};
use crate::Choice;
use crate::ir::Value;
use crate::layout::{LANE_BITS, Layout, low_bits};
use crate::plan::Plan;
use crate::plan::pipeline::{Load, Ring, Transfer};
use crate::plan::products::only_wgmma_reads;
use crate::plan::resources::MAX_STAGES;
use crate::scalar::{Code, TRUE, Word, ZERO};

const BARRIER_BYTES: u32 = 8;
/// A buffer's empty barrier lies this far after its full one.
const EMPTY_OFFSET: u32 = MAX_STAGES * BARRIER_BYTES;

fn await_phase(code: &mut Code, barrier: Word, offset: u32, parity: Word) {
    let name = if code.arch >= 90 { "try_wait" } else { "test_wait" };
    let body = code.block(|code| {
        let inputs = vec![code.address(barrier, offset), code.register(parity)];
        let is_done =
            code.result_of(&format!("mbarrier.{name}.parity.shared.b64"), Scalar::Bool, inputs);
        code.when(is_done, |code| code.ir.push(Action::Break));
    });
    code.ir.push(Action::Loop { unroll: Unroll::Never, body });
}

/// A ring's memory, which both roles share.
pub struct Memory {
    pub buffers: Array,
    barriers: Array,
    /// How many buffers it has.
    count: Var,
}

impl Memory {
    pub fn new(code: &mut Code, arrays: &mut Arrays) -> Memory {
        let (buffers, barriers) =
            (arrays.add(code, 0, 128), arrays.add(code, (2 * EMPTY_OFFSET).into(), BARRIER_BYTES));
        Memory { buffers, barriers, count: code.ir.variable(Scalar::U32) }
    }

    /// Settles the number of buffers. The threads in which `guard` holds set their barriers up.
    pub fn start(
        &self,
        code: &mut Code,
        arrays: &Arrays,
        plan: &Plan,
        ring: &Ring,
        count: u32,
        guard: Word,
    ) {
        code.ir.push(Action::Let { var: self.count, op: Op::Copy, operands: vec![count.into()] });
        let [by_tma, by_async, by_stores] = ring.transfers.map(u32::from);
        let producers = 1 << plan.producer.as_ref().map_or(0, |role| role.thread_bits);
        let arrivals = [
            by_tma + (by_async + by_stores) * producers,
            1 << (plan.consumer.thread_bits - LANE_BITS),
        ];
        for slot in 0..count {
            for (offset, arrivals) in [0, EMPTY_OFFSET].into_iter().zip(arrivals) {
                let barrier =
                    code.address(arrays.base(self.barriers), slot * BARRIER_BYTES + offset);
                code.guarded(guard, "mbarrier.init.shared.b64", vec![barrier, arrivals.into()]);
            }
        }
    }
}

/// A consumer warp's arrival at the empty barrier that goes with this full one.
pub struct Release {
    pub barrier: Word,
    pub guard: Word,
}

/// One role's view of the rings.
pub struct Rings {
    /// For each ring, the next buffer and the parity of its use.
    cursors: Vec<[Var; 2]>,
    /// The buffer, the full barrier and its parity, for each stage that has been reached.
    current: FxHashMap<usize, [Word; 3]>,
}

impl Rings {
    pub fn new(plan: &Plan, code: &mut Code) -> Rings {
        let cursors = plan.pipeline.rings.iter().map(|_| [ZERO; 2].map(|word| code.variable(word)));
        Rings { cursors: cursors.collect(), current: FxHashMap::default() }
    }
}

impl Emitter<'_> {
    /// Waits until the next buffer of a stage's ring is this role's to use.
    fn acquire(&mut self, stage: usize) {
        let ring = self.plan.pipeline.stages[stage].ring;
        let (memory, arrays, code) = (&self.setup.rings[ring], &self.setup.arrays, &mut *self.code);
        let cursor = self.rings.cursors[ring];
        let [slot, parity] = cursor.map(|var| code.snapshot(var));
        let parts = [
            (memory.buffers, self.plan.pipeline.rings[ring].bytes),
            (memory.barriers, BARRIER_BYTES),
        ];
        let [buffer, barrier] = parts.map(|(array, stride)| {
            let offset = code.binary(Op::Mul, slot, stride);
            code.binary(Op::Add, arrays.base(array), offset)
        });
        self.rings.current.insert(stage, [buffer, barrier, parity]);

        // A new barrier counts as having finished the phase before its first.
        let flipped = code.binary(Op::Xor, parity, 1u32);
        let (offset, awaited) =
            if self.role.is_producer { (EMPTY_OFFSET, flipped) } else { (0, parity) };
        // A thread that waited but never arrived could fall a whole phase behind.
        let is_lone =
            self.role.is_producer && !self.plan.pipeline.rings[ring].transfers[1..].contains(&true);
        if is_lone && self.role.thread_bits > 0 {
            let own =
                code.binary(Op::And, self.setup.thread, low_bits(self.role.thread_bits as u32));
            let is_issuer = code.test(Op::Eq, own, ZERO);
            code.when(is_issuer, |code| await_phase(code, barrier, offset, awaited));
        } else {
            await_phase(code, barrier, offset, awaited);
        }

        let next = code.binary(Op::Add, slot, 1u32);
        let wraps = code.test(Op::Eq, next, memory.count);
        for (var, [wrapped, unwrapped]) in cursor.into_iter().zip([[ZERO, next], [flipped, parity]])
        {
            let word = code.select(wraps, wrapped, unwrapped);
            code.ir.set(var, word);
        }
    }

    /// Keeps the assembler from moving code across this point, by a wait that is already over: that
    /// for a `stage` which has not been released.
    pub(super) fn pin(&mut self, stage: usize) {
        let [_, barrier, parity] = self.rings.current[&stage];
        await_phase(self.code, barrier, 0, parity);
    }

    fn buffer_of(&mut self, stage: usize, load: &Load) -> Buffer {
        Buffer::new(
            self.code.binary(Op::Add, self.rings.current[&stage][0], load.offset),
            load.buffer.map(),
        )
    }

    fn arrive(&mut self, guard: Word, suffix: &str, mut operands: Vec<PtxOperand>) {
        let state = self.code.declare(Scalar::U64, 1)[0];
        operands.insert(0, self.code.register(state));
        self.code.guarded(guard, &format!("mbarrier.arrive{suffix}.shared.b64"), operands);
    }

    /// Waits for the stages that `reader` is the first to read.
    pub(super) fn await_stages(&mut self, reader: Value) {
        let (pipeline, is_consumer) = (&self.plan.pipeline, !self.role.is_producer);
        for (number, stage) in pipeline
            .stages
            .iter()
            .enumerate()
            .filter(|(_, own)| is_consumer && own.readers[0] == reader)
        {
            self.code.locate(&self.graph[stage.loads[0].value].span);
            self.acquire(number);
            for load in &stage.loads {
                self.held[load.value] = Held::Shared(Rc::new(self.buffer_of(number, load)));
            }
            if self.plan.has_wgmma() && pipeline.rings[stage.ring].transfers[1..].contains(&true) {
                self.code.emit("fence.proxy.async.shared::cta", Vec::new());
            }
        }
    }

    /// Releases the stages that `reader` is the last to read.
    pub(super) fn release_stages(&mut self, reader: Value) {
        let (stages, is_consumer) = (&self.plan.pipeline.stages, !self.role.is_producer);
        for number in
            (0..stages.len()).filter(|number| is_consumer && stages[*number].readers[1] == reader)
        {
            let guard = self.is_first_in(low_bits(LANE_BITS as u32));
            self.release_after_products(
                number,
                Release { barrier: self.rings.current[&number][1], guard },
            );
        }
    }

    pub(super) fn release(&mut self, Release { barrier, guard }: Release) {
        self.sync_warp();
        let address = self.code.address(barrier, EMPTY_OFFSET);
        self.arrive(guard, "", vec![address]);
    }

    /// Starts a load of a stage, if this role is the producer.
    pub(super) fn produce(&mut self, value: Value) {
        let pipeline = &self.plan.pipeline;
        let (Some(number), Some(load), true) =
            (pipeline.stage_of(value), pipeline.load(value), self.role.is_producer)
        else {
            return;
        };
        let stage = &pipeline.stages[number];
        let [by_tma, by_async, by_stores] = pipeline.rings[stage.ring].transfers;
        if value == stage.loads[0].value {
            self.acquire(number);
            // What the consumers' threads read must not be overwritten early through the other proxy.
            let sharing = pipeline.stages.iter().filter(|other| other.ring == stage.ring);
            let mut loads = sharing.flat_map(|other| &other.loads);
            if by_tma
                && !loads
                    .all(|load| only_wgmma_reads(self.plan.kernel, &self.plan.products, load.value))
            {
                self.code.emit("fence.proxy.async.shared::cta", Vec::new());
            }
        }
        let (buffer, barrier) = (self.buffer_of(number, load), self.rings.current[&number][1]);
        let barrier = self.code.address(barrier, 0);
        if value == stage.loads[0].value && by_tma {
            let boxes = stage.loads.iter().filter(|load| matches!(load.transfer, Transfer::Tma(_)));
            let (bytes, guard) = (
                boxes.map(|load| load.buffer.bytes()).sum::<u32>(),
                self.is_owner(&Layout::private(0)),
            );
            self.arrive(guard, ".expect_tx", vec![barrier.clone(), bytes.into()]);
        }
        let (ty, bytes) = (self.graph[value].ty, self.vector_bytes(value));
        let choice = match &load.transfer {
            Transfer::Tma(boxes) => {
                self.load_boxes(load, boxes, buffer.base, &barrier);
                Choice::Tma
            }
            Transfer::Async => {
                self.copy_async(value, &buffer);
                Choice::Async { bytes }
            }
            Transfer::Plain => {
                let access = self.graph[value].access().expect("it is a load");
                let interior = access.interior.map(|interior| self.scalar(interior).word);
                let copy = |this: &mut Self, is_interior: bool| {
                    let tile = this.load(value, access.mask.filter(|_| !is_interior));
                    this.write_tile(&buffer, ty, &tile);
                };
                match interior {
                    Some(interior) => self.branch(interior, copy),
                    None => copy(self, false),
                }
                Choice::Direct { bytes, runs_ahead: true }
            }
        };
        self.remark(value, choice);
        if stage.loads.last().is_some_and(|last| last.value == value) {
            if by_async {
                self.code.emit("cp.async.mbarrier.arrive.noinc.shared.b64", vec![barrier.clone()]);
            }
            if by_stores {
                self.arrive(TRUE, "", vec![barrier]);
            }
        }
    }

    fn copy_async(&mut self, value: Value, buffer: &Buffer) {
        let layout = self.role.layouts[value];
        let is_owner = self.is_owner(&layout);
        let mask = self.graph[value].access().and_then(|access| access.mask);
        self.each_vector((value, mask), false, |this, Vector { address, mask, indices }| {
            let bytes = (this.graph[value].ty.bytes() * indices.len()) as u32;
            let mut operands = vec![
                this.place(buffer, &layout.threads, indices[0]),
                address.clone(),
                bytes.into(),
            ];
            if *mask != TRUE {
                let read = this.code.select(*mask, bytes, ZERO);
                operands.push(this.code.register(read));
            }
            let cache = if bytes == 16 { "cg" } else { "ca" };
            this.code.guarded(is_owner, &format!("cp.async.{cache}.shared.global"), operands);
            Vec::new()
        });
    }
}
