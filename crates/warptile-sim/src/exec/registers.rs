//! Reading inputs, writing outputs, and the instructions that only compute.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Core, Outcome};
use crate::alu::{Function, MAX_INPUTS};
use crate::launch::{unflatten, volume};
use crate::memory::{RANK_SHIFT, SHARED_START};
use crate::program::{Base, Dataflow, Input, MULTIPROCESSORS, Output, Special};
use crate::warp::{LANES, Value, lanes, lanes_where};
use crate::{FailureKind, WarningKind};

impl Core<'_, '_> {
    /// The value of `input` in `frame`, whether or not a `wgmma` is still writing it.
    pub(super) fn peek_in(&self, frame: usize, input: Input) -> Value {
        let frame = &self.warp.frames[frame];
        let shared = ((self.warp.rank as u64) << RANK_SHIFT) + SHARED_START;
        let mut value = match input.base {
            Base::Register(number) => frame.registers[number as usize],
            Base::Not(number) => {
                let value = &frame.registers[number as usize];
                Value { bits: value.bits.map(|bit| bit ^ 1), ..*value }
            }
            Base::Special(special, axis) => {
                Value::from_fn(|lane| self.special(special, axis, lane))
            }
            Base::Zero => Value::default(),
            Base::Shared => Value::from_fn(|_| shared),
            Base::DynamicShared => Value::from_fn(|_| shared + self.machine.program.static_shared),
            Base::Frame => Value::from_fn(|_| frame.base),
        };
        if input.offset != 0 {
            value.bits.iter_mut().for_each(|bits| *bits = bits.wrapping_add(input.offset));
        }
        value
    }

    fn special(&self, special: Special, axis: usize, lane: usize) -> u64 {
        let (shape, rank) = (&self.machine.shape, self.warp.rank as u64);
        let (block, cluster) = (&self.cluster.blocks[self.warp.rank], self.cluster.number.into());
        match special {
            Special::Tid => {
                unflatten((self.warp.number * LANES + lane) as u64, shape.block)[axis].into()
            }
            Special::Ntid => shape.block[axis].into(),
            Special::Ctaid => block.id[axis].into(),
            Special::Nctaid => shape.grid[axis].into(),
            Special::Clusterid => unflatten(cluster, shape.clusters())[axis].into(),
            Special::Nclusterid => shape.clusters()[axis].into(),
            Special::ClusterCtaid => unflatten(rank, shape.cluster)[axis].into(),
            Special::ClusterNctaid => shape.cluster[axis].into(),
            Special::ClusterCtarank => rank,
            Special::ClusterNctarank => volume(shape.cluster),
            Special::IsExplicitCluster => shape.is_clustered.into(),
            Special::Laneid => lane as u64,
            Special::Lanemask(sides) => {
                lanes_where(u32::MAX, |other| sides[(other.cmp(&lane) as i8 + 1) as usize]).into()
            }
            Special::Warpid => self.warp.number as u64,
            Special::Smid => (cluster * volume(shape.cluster) + rank) % MULTIPROCESSORS,
            Special::Clock(shift) => (block.steps + block.slept + 1) >> shift,
            Special::DynamicSmemSize => shape.dynamic_shared.into(),
            Special::TotalSmemSize => block.shared.bytes.len() as u64,
        }
    }

    pub(super) fn require_settled(&self, value: &Value) -> Outcome {
        if value.wgmma <= self.warp.wgmmas_done {
            return Ok(());
        }
        Err(self.noting(
            self.fail(FailureKind::AccumulatorInFlight),
            value.origin,
            "this wgmma writes it",
        ))
    }

    pub(super) fn value(&self, input: Input) -> Outcome<Value> {
        let value = self.peek_in(self.split.frame, input);
        self.require_settled(&value).map(|()| value)
    }

    /// The values of the instruction's inputs from number `first` on.
    pub(super) fn inputs_from(&self, first: usize) -> Outcome<Vec<Value>> {
        self.instr.inputs[first..].iter().map(|input| self.value(*input)).collect()
    }

    /// Refuses `value` if it is undefined in any of `lanes`, as it would reach `what`.
    pub(super) fn require_defined(&self, value: &Value, lanes: u32, what: &'static str) -> Outcome {
        let Some(lane) = crate::warp::lanes(value.undefined & lanes).next() else { return Ok(()) };
        let report = self.fail_in(lane, FailureKind::Uninitialized { what });
        Err(self.noting(report, value.origin, "it was read here"))
    }

    /// The lanes in which `guard` is true.
    pub(super) fn holding(&self, guard: Input) -> Outcome<u32> {
        let (Base::Register(number) | Base::Not(number)) = guard.base else { return Ok(u32::MAX) };
        let value = &self.warp.frames[self.split.frame].registers[number as usize];
        self.require_defined(value, self.active, "a branch or a guard")?;
        let set = value.bits.iter().rfold(0, |set, bit| set << 1 | *bit as u32 & 1);
        Ok(if let Base::Not(_) = guard.base { !set } else { set })
    }

    /// The bits of the instruction's first `N` inputs, which are addresses, sizes or counts.
    pub(super) fn operands<const N: usize>(&self) -> Outcome<[[u64; LANES]; N]> {
        let mut all = [[0; LANES]; N];
        for (bits, input) in all.iter_mut().zip(&self.instr.inputs) {
            let (value, what) = (
                match input.base {
                    Base::Register(number) => {
                        &self.warp.frames[self.split.frame].registers[number as usize]
                    }
                    _ => &self.value(Input { offset: 0, ..*input })?,
                },
                "an address or a count",
            );
            self.require_settled(value)?;
            self.require_defined(value, self.active, what)?;
            bits.iter_mut()
                .zip(&value.bits)
                .for_each(|(to, from)| *to = from.wrapping_add(input.offset));
        }
        Ok(all)
    }

    /// Writes `value` to `mask`'s lanes of a register of `frame`.
    pub(super) fn write_in(&mut self, frame: usize, output: Output, mask: u32, value: &Value) {
        let register = &mut self.warp.frames[frame].registers[output.register as usize];
        if mask == u32::MAX {
            register
                .bits
                .iter_mut()
                .zip(&value.bits)
                .for_each(|(to, from)| *to = from & output.mask);
        } else {
            lanes(mask).for_each(|lane| register.bits[lane] = value.bits[lane] & output.mask);
        }
        register.undefined = register.undefined & !mask | value.undefined & mask;
        (register.wgmma, register.written_after) = (value.wgmma, self.warp.wgmmas.committed);
        if value.undefined & mask != 0 || value.wgmma != 0 {
            register.origin = value.origin;
        }
        if let Some(poll) = &mut self.split.poll {
            poll.hash = lanes(mask)
                .fold(poll.hash, |hash, lane| FxBuildHasher.hash_one((hash, register.bits[lane])));
        }
        if register.reader > self.warp.wgmmas_done {
            self.warn(self.leader(), WarningKind::OperandInFlight, None);
        }
    }

    /// Writes the instruction's output number `nth`, if it has one.
    pub(super) fn set(&mut self, nth: usize, value: &Value) {
        if let Some(output) = self.instr.outputs.get(nth) {
            self.write_in(self.split.frame, *output, self.active, value);
        }
    }

    pub(super) fn set_all(&mut self, values: &[Value]) {
        values.iter().enumerate().for_each(|(nth, value)| self.set(nth, value));
    }

    pub(super) fn set_bits(&mut self, nth: usize, bits: impl Fn(&Self, usize) -> u64) {
        let value = Value::from_fn(|lane| bits(self, lane));
        self.set(nth, &value);
    }

    pub(super) fn compute(&mut self, functions: &[Function], flow: Dataflow) -> Outcome {
        let (mut args, mut result) = ([[0; LANES]; MAX_INPUTS], Value::default());
        let mut undefined = [0; MAX_INPUTS];
        for (nth, input) in self.instr.inputs.iter().enumerate() {
            let computed;
            let value = match (input.base, input.offset) {
                (Base::Zero, constant) => {
                    args[nth].fill(constant);
                    continue;
                }
                (Base::Register(number), 0) => {
                    &self.warp.frames[self.split.frame].registers[number as usize]
                }
                _ => {
                    computed = self.peek_in(self.split.frame, *input);
                    &computed
                }
            };
            if flow == Dataflow::Move {
                result.wgmma = result.wgmma.max(value.wgmma);
            } else {
                self.require_settled(value)?;
            }
            if value.undefined & self.active != 0 || value.wgmma > self.warp.wgmmas_done {
                result.origin = value.origin;
            }
            (args[nth], undefined[nth]) = (value.bits, value.undefined);
        }
        let undefined = &undefined[..self.instr.inputs.len()];
        result.undefined = match (flow, undefined) {
            (Dataflow::Select, &[first, second, choice]) if first | second != 0 => {
                let takes_first = lanes_where(self.active, |lane| args[2][lane] & 1 != 0);
                first & takes_first | second & !takes_first | choice
            }
            (Dataflow::Absorb(zero), &[first, second]) if first | second != 0 => {
                let [a, b] =
                    [0, 1].map(|nth| lanes_where(!undefined[nth], |lane| args[nth][lane] == zero));
                (first | second) & !(a | b)
            }
            (Dataflow::Insert, &[first, second, ..]) => first & second,
            // Parts that are packed together may be used apart again.
            (Dataflow::Move, _) => undefined.iter().fold(u32::MAX, |all, each| all & each),
            _ => undefined.iter().fold(0, |any, each| any | each),
        };
        for (nth, function) in functions.iter().enumerate().take(self.instr.outputs.len()) {
            function.in_lanes(self.active, &args, &mut result.bits);
            self.set(nth, &result);
        }
        Ok(())
    }
}
