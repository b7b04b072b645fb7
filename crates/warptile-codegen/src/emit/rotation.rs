//! Loops whose last product is made from an earlier one's result, as attention's is.
//!
//! That last product is put off until the next trip has started its first. It then runs while the
//! threads work on the first one's result. The first trip has none to catch up on, so it stands
//! before the loop, and the last trip's product stands after it.

use warptile_dtype::ScalarType::F32;
use warptile_simt::{Action, LoopKind, Op, Scalar, Unroll, Var};
use warptile_tile_ir::Rounding;

use super::{Emitter, Held};
use crate::Choice;
use crate::ir::{Float, Function, Kind, Value};
use crate::layout::Layout;
use crate::plan::products::{A, B, C, Source};
use crate::plan::resources::ROOMY_REGISTERS;
use crate::scalar::{Code, FALSE, Word, carrier};

pub struct Rotation {
    /// The product that is put off, and the one that it then follows.
    late: Value,
    early: Value,
    /// The stage of its right factor.
    stage: usize,
    /// The variable that it is summed in, and the nodes that work on that before it.
    home: Value,
    rescaling: Vec<Value>,
    /// The layout of its left factor, and the registers that carry that to the next trip.
    layout: Layout,
    factor: Vec<Var>,
}

impl Emitter<'_> {
    pub(super) fn rotation(&mut self, owner: Value) -> Option<Rotation> {
        let (graph, uses, pipeline) = (self.graph, &self.plan.kernel.uses, &self.plan.pipeline);
        let body = || graph.body(owner).filter(|value| self.role.live[*value]);
        let products: Vec<Value> =
            body().filter(|value| graph[*value].product().is_some()).collect();
        let [.., early, late] = products[..] else { return None };
        let (method, home) = (self.method(late), self.home_of(late)?);
        let [Source::Registers(layout), Source::Ring(_)] = method.sources else { return None };
        let [left, right] = [A, B].map(|place| graph.unspread(method.factors[place]).0);
        let number = pipeline.stage_of(right)?;
        let stage = &pipeline.stages[number];
        let mut rescaling = self.chain(owner, home)?;
        // What is moved must read no buffer that is released in between.
        let reads_a_ring = |node: &Value| {
            let mut loads = pipeline.stages.iter().flat_map(|stage| &stage.loads);
            loads.any(|load| uses.readers(load.value).contains(node))
        };
        let is_movable = rescaling.pop() == Some(late)
            && rescaling.iter().all(|node| graph[*node].product().is_none() && !reads_a_ring(node))
            && stage.readers == [late; 2]
            && stage.loads.len() == 1
            && left > early
            && !uses.is_lazy[left];
        // Its registers are then written by the packing, after the wait. A mere move there could
        // be merged, by ptxas before CUDA 13.3, with a write before the wait.
        let is_packed_late = graph[left].ty.bits() <= 16
            && uses.users[left].len() == 1
            && matches!(
                graph[left].kind,
                Kind::Map(Function::FloatToFloat(_) | Function::IntegerToFloat(_))
            );
        let is_straight =
            graph[owner].kind == Kind::For && body().all(|value| !self.lands_all(value));
        if !is_movable
            || !is_packed_late
            || !is_straight
            || self.flying_shape(early).is_none()
            || self.plan.tile_registers > ROOMY_REGISTERS
        {
            return None;
        }
        let ty = graph[left].ty;
        self.remark(late, Choice::Rotated);
        self.setup.lagging.push(stage.ring);
        let factor = self.code.declare(carrier(ty), Code::words(ty, layout.len()));
        Some(Rotation { late, early, stage: number, home, rescaling, layout, factor })
    }

    /// Starts the product that the trip before put off.
    fn catch_up(&mut self, Rotation { late, home, layout, factor, .. }: &Rotation) {
        let operands = [self.method(*late).factors[A], self.graph[*late].operands[C]];
        let held: [Held; 2] = operands.map(|operand| self.held[operand].clone());
        self.hold(
            operands[0],
            *layout,
            Code::unpack(self.graph[operands[0]].ty, factor, layout.len()),
        );
        self.read_variable(operands[1], *home, false);
        self.nodes([*late].into_iter());
        operands.into_iter().zip(held).for_each(|(operand, held)| self.held[operand] = held);
        self.lands_in(*home);
    }

    /// If `rescaling` is a product with a factor for each row, whether any in the warp is not 1. In
    /// an online softmax, they mostly are.
    fn changes_anything(&mut self, rescaling: &[Value], home: Value) -> Option<Word> {
        const PRODUCT: Float =
            Float::Math { op: Op::Mul, rounding: Rounding::NearestEven, flushes: false };
        let [node] = rescaling else { return None };
        let (node, layout) = (&self.graph[*node], self.role.layouts[home]);
        let factor = *node.operands.iter().find(|operand| **operand != home)?;
        let rows = Layout { registers: layout.registers & !self.setup.steady[factor], ..layout };
        if node.kind != Kind::Map(Function::Float(PRODUCT)) || node.ty != F32 || rows.len() > 4 {
            return None;
        }
        let changes = self.tile(factor, rows).elems.iter().fold(FALSE, |any, elem| {
            let differs = self.code.test(Op::Ne, elem.word, 1f32);
            self.code.binary(Op::Or, any, differs)
        });
        let inputs = vec![self.code.register(changes), (-1).into()];
        Some(self.code.result_of("vote.sync.any.pred", Scalar::Bool, inputs))
    }

    /// Leaves the operands of the product that is put off where the next trip finds them.
    fn hand_over(&mut self, Rotation { late, home, rescaling, layout, factor, .. }: &Rotation) {
        self.land(0);
        let rescale = |this: &mut Self| {
            this.nodes(rescaling.iter().copied());
            this.assign(&[*home], &this.graph[*late].operands[C..]);
        };
        match self.changes_anything(rescaling, *home) {
            Some(changes) => {
                self.branch(changes, |this, changes| _ = changes.then(|| rescale(this)))
            }
            None => rescale(self),
        }
        let left = self.method(*late).factors[A];
        let elems = self.tile(left, *layout).elems;
        let words = self.code.pack(self.graph[left].ty, &elems);
        factor.iter().zip(words).for_each(|(var, word)| self.code.ir.set(*var, word));
        self.read_variable(*late, *home, false);
    }

    fn rotated_trip(&mut self, owner: Value, rotation: &Rotation, count: Word) {
        self.start_trip(owner, Some(count));
        for value in self.graph.body(owner).filter(|value| !rotation.rescaling.contains(value)) {
            // The assembler would wait for the late product before the work that is to hide it.
            if value == rotation.late && count.var().is_some() {
                self.pin(rotation.stage);
            }
            match value == rotation.late {
                true => self.hand_over(rotation),
                false => self.nodes([value].into_iter()),
            }
            if value == rotation.early && count.var().is_some() {
                self.catch_up(rotation);
            }
        }
    }

    pub(super) fn repeat_rotated(&mut self, owner: Value, rotation: &Rotation, trips: Word) {
        let ty = self.code.ty(trips);
        let [zero, start] = [0, 1].map(|count| Word::Const(ty, count));
        let runs = self.code.test(Op::Ne, trips, zero);
        self.branch(runs, |this, runs| {
            if !runs {
                return;
            }
            let first = this.scope(|this| this.rotated_trip(owner, rotation, zero));
            this.code.ir.append(first);
            let var = this.code.ir.variable(ty);
            let body = this.loop_body(|this| this.rotated_trip(owner, rotation, var.into()));
            let (kind, unroll) = (LoopKind::Serial, Unroll::Never);
            this.code.ir.push(Action::For { var, start, end: trips, kind, unroll, body });
            this.catch_up(rotation);
            this.land(0);
        });
    }
}
