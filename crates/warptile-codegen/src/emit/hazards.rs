//! Scratch memory, and the barriers that it and the tokens need.
//!
//! Each thing that threads can race on is a bit: global reads, global writes, the stack of large
//! scratch buffers, and each small one. A bit is *pending* from an access until the next barrier,
//! and an access that conflicts with a pending bit puts a barrier first.

use warptile_simt::{Block, Op};

use super::Emitter;
use super::arrays::{Array, Arrays};
use crate::ir::{Kind, Value};
use crate::layout::{LANE_BITS, low_bits};
use crate::scalar::{Code, Word};

const READS: u64 = 1;
const WRITES: u64 = 2;
const STACK: u64 = 4;

/// A buffer of up to this size has memory of its own, while that lasts. It then needs no barrier
/// against the others.
const SMALL_BYTES: u32 = 1024;
const ALL_SMALL_BYTES: u32 = 4096;

/// What holds on one path through the code.
#[derive(Clone, Copy, Default)]
pub struct Path {
    pending: u64,
    /// How many of the innermost loops have had no barrier since their heads.
    open_loops: usize,
}

#[derive(Default)]
struct Loop {
    /// What its accesses before its first barrier conflict with.
    exposed: u64,
    /// What is pending at its jumps and at its end.
    left: u64,
}

pub struct Hazards {
    pub path: Path,
    loops: Vec<Loop>,
    stack: Array,
    top: u32,
    /// The slices that warps use alone, and the size of one.
    slices: (Array, Option<Word>),
    /// The bit of the last small buffer, and the bytes of them all.
    small: (u64, u32),
}

/// A scratch buffer. Leases end in the opposite order to how they began.
pub struct Lease {
    pub base: Word,
    bit: u64,
    below: u32,
}

impl Hazards {
    pub fn new(code: &mut Code, arrays: &mut Arrays) -> Hazards {
        let [stack, slices] = [(); 2].map(|()| arrays.add(code, 0, 128));
        Hazards {
            path: Path::default(),
            loops: Vec::new(),
            stack,
            top: 0,
            slices: (slices, None),
            small: (STACK, 0),
        }
    }

    /// Joins another path to this one.
    pub fn merge(&mut self, other: Path) {
        self.path.pending |= other.pending;
        self.path.open_loops = self.path.open_loops.max(other.open_loops);
    }

    /// Notes a jump to the head or the end of the innermost loop.
    pub fn jump(&mut self) {
        self.loops.last_mut().into_iter().for_each(|own| own.left |= self.path.pending);
    }
}

impl Emitter<'_> {
    pub(super) fn sync_warp(&mut self) {
        self.code.emit("bar.warp.sync", vec![(-1).into()]);
    }

    pub(super) fn barrier(&mut self) {
        self.hazards.path = Path::default();
        // The other warpgroup may need the turn to get here.
        let had_turn = self.turn == Some(true);
        self.hold_turn(false);
        match self.role.thread_bits {
            0 => {}
            LANE_BITS => self.sync_warp(),
            _ if self.plan.producer.is_none() => self.code.emit("bar.sync", vec![0.into()]),
            bits => {
                let name = 1 + u32::from(self.role.is_producer);
                self.code.emit("bar.sync", vec![name.into(), (1u32 << bits).into()]);
            }
        }
        self.hold_turn(had_turn);
    }

    fn conflict(&mut self, bits: u64) {
        if self.hazards.path.pending & bits != 0 {
            self.barrier();
        }
        let open = self.hazards.loops.iter_mut().rev().take(self.hazards.path.open_loops);
        open.for_each(|own| own.exposed |= bits);
    }

    /// The body of a loop, which starts with a barrier if one trip's accesses race with the next's.
    pub(super) fn loop_body(&mut self, inside: impl FnOnce(&mut Self)) -> Block {
        let entry = self.hazards.path;
        self.hazards.path.open_loops += 1;
        self.hazards.loops.push(Loop::default());
        let body = self.scope(inside);
        self.hazards.jump();
        let Loop { exposed, left } = self.hazards.loops.pop().unwrap_or_default();
        let mut head = self.scope(|this| {
            if exposed & left != 0 {
                this.barrier();
            }
        });
        head.extend(body);
        self.hazards.path = Path { pending: entry.pending | left, ..entry };
        head
    }

    /// Runs a node that takes a token, after what the token orders before it.
    pub(super) fn in_order(&mut self, value: Value, inside: impl FnOnce(&mut Self)) {
        let (node, order) = (&self.graph[value], self.graph[value].order);
        let only_reads = node.access().is_some_and(|access| access.is_weak_load());
        let flag = |is_set: bool, bit: u64| if is_set { bit } else { 0 };
        self.conflict(
            flag(order.follows_writes, WRITES) | flag(order.follows_reads && !only_reads, READS),
        );
        inside(self);
        self.hazards.path.pending |= match only_reads {
            true => flag(order.precedes_writes, READS),
            false => flag(
                node.access().is_some() && (order.precedes_reads || order.precedes_writes),
                WRITES,
            ),
        };
    }

    pub(super) fn signal(&mut self, value: Value) {
        self.in_order(value, |this| match this.graph[value].kind {
            Kind::AliasFence => this.code.emit("fence.proxy.alias", Vec::new()),
            // Launches overlap only from sm_90 on.
            _ if this.code.arch < 90 => {}
            Kind::LaunchDependents => {
                this.code.emit("griddepcontrol.launch_dependents", Vec::new())
            }
            _ => this.code.emit("griddepcontrol.wait", Vec::new()),
        });
    }

    /// A buffer that may be written at once.
    pub(super) fn lease(&mut self, bytes: u32, alignment: u32) -> Lease {
        let Hazards { stack, top: below, small: (last, used), .. } = self.hazards;
        let (base, bit) =
            if bytes <= SMALL_BYTES && used + bytes <= ALL_SMALL_BYTES && last << 1 != 0 {
                self.hazards.small = (last << 1, used + bytes);
                let array = self.setup.arrays.add(self.code, bytes.into(), alignment);
                (self.setup.arrays.base(array), last << 1)
            } else {
                let start = below.next_multiple_of(alignment);
                self.hazards.top = start.saturating_add(bytes);
                self.setup.arrays.grow(stack, self.hazards.top, alignment);
                (self.code.binary(Op::Add, self.setup.arrays.base(stack), start), STACK)
            };
        self.conflict(bit);
        Lease { base, bit, below }
    }

    /// Gives a buffer back. Other threads may still be reading it.
    pub(super) fn end_lease(&mut self, lease: Lease) {
        self.hazards.path.pending |= lease.bit;
        self.hazards.top = lease.below;
    }

    /// The address of a buffer that only this warp uses.
    pub(super) fn warp_slice(&mut self, bytes: u32) -> Word {
        let ((array, stride), bits) =
            (self.hazards.slices, (self.role.thread_bits - LANE_BITS) as u32);
        self.setup.arrays.grow(array, bytes.max(16) << bits, 128);
        let stride =
            stride.unwrap_or_else(|| self.setup.arrays.stride(self.code, array, 1 << bits));
        self.hazards.slices.1 = Some(stride);
        let warp = self.code.binary(Op::Shr, self.setup.thread, LANE_BITS as u32);
        let warp = self.code.binary(Op::And, warp, low_bits(bits));
        let offset = self.code.binary(Op::Mul, warp, stride);
        self.code.binary(Op::Add, self.setup.arrays.base(array), offset)
    }
}
