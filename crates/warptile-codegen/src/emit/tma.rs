//! Copies by the Tensor Memory Accelerator.

use warptile_simt::{Op, PtxOperand, Scalar};

use super::Emitter;
use super::shared::Buffer;
use crate::Choice;
use crate::ir::{Value, Window};
use crate::layout::{LANE_BITS, Layout, compress, low_bits, subsets};
use crate::plan::boxes::{Boxes, BulkStore, STORED_BYTES};
use crate::plan::pipeline::Load;
use crate::scalar::{Word, ZERO};

/// A coordinate that puts every box of a load outside its tensor.
const OUTSIDE: u32 = (-1i32 << 24) as u32;
/// The boxes that a warp may be storing at once.
const STORE_SLOTS: u32 = 2;

impl<'a> Emitter<'a> {
    fn window(&self, value: Value) -> &'a Window {
        let access = self.graph[value].access();
        access.and_then(|access| access.window.as_ref()).expect("TMA copies windows")
    }

    /// The coordinates of an access's first box.
    fn origins(&mut self, value: Value, boxes: &Boxes) -> Vec<Word> {
        let window = self.window(value);
        let origin = |axis: &usize| {
            let origin = self.scalar(window.axes[*axis].origin).word;
            self.code.resize(origin, Scalar::U32)
        };
        let mut origins: Vec<Word> = boxes.axes.iter().map(origin).collect();
        if let Some(enabled) = window.enabled {
            let enabled = self.scalar(enabled).word;
            origins[0] = self.code.select(enabled, origins[0], OUTSIDE);
        }
        origins
    }

    /// Moves `origins` by the index bit of `columns` for each bit that `number` has.
    fn shift(
        &mut self,
        value: Value,
        boxes: &Boxes,
        origins: &mut [Word],
        number: Word,
        columns: &[u32],
    ) {
        for (origin, axis) in origins.iter_mut().zip(&boxes.axes) {
            let bits = self.window(value).axes[*axis].bits;
            let steps: Vec<u32> = columns.iter().map(|column| compress(*column, bits)).collect();
            let distance = self.code.linear(number, &steps);
            *origin = self.code.binary(Op::Add, *origin, distance);
        }
    }

    /// The operand that names the box whose first element is `first`.
    fn corner(&mut self, value: Value, boxes: &Boxes, origins: &[Word], first: u32) -> PtxOperand {
        let mut corner = origins.to_vec();
        self.shift(value, boxes, &mut corner, 1u32.into(), &[first]);
        let number = self.plan.maps.iter().position(|map| *map == boxes.map);
        let map = self.setup.maps[number.expect("the plan lists every map")];
        PtxOperand::Bracket(vec![self.code.register(map), self.code.vector(&corner)])
    }

    pub(super) fn load_boxes(
        &mut self,
        load: &Load,
        boxes: &Boxes,
        base: Word,
        barrier: &PtxOperand,
    ) {
        let (value, origins) = (load.value, self.origins(load.value, boxes));
        let opcode = format!(
            "cp.async.bulk.tensor.{}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes",
            origins.len()
        );
        let guard = self.is_owner(&Layout::private(0));
        self.code.locate(&self.graph[value].span);
        for first in subsets(boxes.repeats) {
            let to = self.code.address(base, load.buffer.offsets.apply(first));
            let operands = vec![to, self.corner(value, boxes, &origins, first), barrier.clone()];
            self.code.guarded(guard, &opcode, operands);
        }
    }

    pub(super) fn store_boxes(&mut self, value: Value, BulkStore { boxes, buffer }: &BulkStore) {
        let (node, layout) = (&self.graph[value], self.role.layouts[value]);
        let data = node.access().and_then(|access| access.data).expect("a store has data");
        let (tile, mut origins) = (self.tile(data, layout), self.origins(value, boxes));
        self.remark(value, Choice::Tma);
        self.shift(value, boxes, &mut origins, self.setup.warp, layout.warps());

        let (array, share) = (self.setup.staging, STORE_SLOTS * STORED_BYTES);
        self.setup.arrays.grow(
            array,
            share << (self.role.thread_bits - LANE_BITS),
            buffer.alignment(),
        );
        let offset = self.code.binary(Op::Mul, self.setup.warp, share);
        let slice = self.code.binary(Op::Add, self.setup.arrays.base(array), offset);
        let guard = self.is_first_in(low_bits(LANE_BITS as u32));
        let opcode =
            format!("cp.async.bulk.tensor.{}d.global.shared::cta.tile.bulk_group", origins.len());
        let rounds = layout.registers & boxes.repeats;
        self.code.locate(&node.span);
        for (number, first) in (0..).zip(subsets(rounds)) {
            // The store before this one may have ended in any slot.
            if number == 0 || number >= STORE_SLOTS {
                self.await_stores(if number == 0 { 0 } else { STORE_SLOTS - 1 });
                self.sync_warp();
            }
            let base = self.code.binary(Op::Add, slice, number % STORE_SLOTS * STORED_BYTES);
            let to = Buffer::new(base, buffer.map());
            self.write(&to, node.ty, &layout.without(rounds), (0, ZERO), |at| tile.at(at | first));
            self.code.emit("fence.proxy.async.shared::cta", Vec::new());
            self.sync_warp();
            let operands =
                vec![self.corner(value, boxes, &origins, first), self.code.address(base, 0)];
            self.code.guarded(guard, &opcode, operands);
            self.code.emit("cp.async.bulk.commit_group", Vec::new());
        }
    }

    /// Waits until all but the newest `left` of this thread's boxes have been read.
    pub(super) fn await_stores(&mut self, left: u32) {
        if !self.role.is_producer && !self.plan.stores.is_empty() {
            self.code.emit("cp.async.bulk.wait_group.read", vec![left.into()]);
        }
    }
}
