//! Memory that a kernel allocates.
//!
//! A small `alloca` is in shared memory. The rest lie in one slot of a pool in global memory, which
//! a block claims when it starts and frees when it ends. If all are taken, it waits for one.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warptile_dtype::ScalarType::I32;
use warptile_simt::{Action, Global, Op, Scalar, Unroll};

use super::kernel::address_of;
use super::{Emitter, Tile};
use crate::ir::{Kind, Value};
use crate::layout::Layout;
use crate::scalar::{Word, ZERO};

/// The most shared memory that a kernel's allocas take.
const SHARED_BYTES: u64 = 16 << 10;
/// The pool has about this size, as far as the bounds on its slots allow.
const POOL_BYTES: u64 = 16 << 20;
const SLOTS: [u64; 2] = [128, 4096];
/// A slot starts with a word that is 1 while it is taken.
const FLAG_BYTES: u64 = 4;

/// The block's slot.
pub struct Slot {
    address: Word,
    offsets: FxHashMap<Value, u64>,
}

impl Emitter<'_> {
    pub(super) fn claim_slot(&mut self) {
        let (mut offsets, mut shared, mut size, mut align) =
            (FxHashMap::default(), 0, FLAG_BYTES, 16);
        for value in self.graph.values().filter(|value| self.role.live[*value]) {
            let Kind::Alloca { bytes, alignment, is_global } = self.graph[value].kind else {
                continue;
            };
            let (bytes, alignment) =
                (bytes.min(u32::MAX.into()), alignment.clamp(16, u32::MAX.into()));
            if !is_global && alignment <= 1024 && shared + bytes + alignment <= SHARED_BYTES {
                shared += bytes + alignment;
            } else {
                offsets.insert(value, size.next_multiple_of(alignment));
                (size, align) = (offsets[&value] + bytes, alignment.max(align));
            }
        }
        if offsets.is_empty() {
            return;
        }
        let size = size.next_multiple_of(align);
        let slots = 1 << (POOL_BYTES / size).clamp(SLOTS[0], SLOTS[1]).ilog2();
        let name = format!("{}_allocas", self.setup.name);
        let pool = address_of(
            self.code,
            Arc::new(Global { name, size: size * slots, align, initial: Vec::new() }),
        );
        let locate = |code: &mut crate::scalar::Code, number: Word| {
            let number = code.binary(Op::And, number, slots as u32 - 1);
            let number = code.resize(number, Scalar::U64);
            let offset = code.binary(Op::Mul, number, size);
            code.binary(Op::Add, pool, offset)
        };
        let (is_first, next) =
            (self.is_owner(&Layout::private(0)), self.code.variable(self.block[0]));
        self.code.when(is_first, |code| {
            let body = code.block(|code| {
                let number = code.snapshot(next);
                let flag = locate(code, number);
                let inputs = vec![code.address(flag, 0), 1.into()];
                let old = code.result_of("atom.acquire.gpu.global.exch.b32", Scalar::U32, inputs);
                let was_free = code.test(Op::Eq, old, ZERO);
                code.when(was_free, |code| code.ir.push(Action::Break));
                let after = code.binary(Op::Add, number, 1u32);
                code.ir.set(next, after);
            });
            code.ir.push(Action::Loop { unroll: Unroll::Never, body });
        });
        let claimed = Tile::new(Layout::private(0), [self.code.snapshot(next).into()]);
        let number = self.broadcast(&claimed, I32)[0].word;
        self.barrier();
        self.slot = Some(Slot { address: locate(self.code, number), offsets });
    }

    pub(super) fn free_slot(&mut self) {
        let Some(Slot { address, .. }) = self.slot else { return };
        self.barrier();
        let (is_first, operands) = (
            self.is_owner(&Layout::private(0)),
            vec![self.code.address(address, 0), self.code.register(ZERO)],
        );
        self.code.guarded(is_first, "st.release.gpu.global.b32", operands);
    }

    /// The generic address of an alloca.
    pub(super) fn allocate(&mut self, value: Value, bytes: u64, alignment: u64) -> Word {
        // An earlier trip of a loop may still be using the same memory.
        if self.graph.innermost_loop(value).is_some() {
            self.barrier();
        }
        if let Some(Slot { address, offsets }) = &self.slot
            && let Some(offset) = offsets.get(&value)
        {
            return self.code.binary(Op::Add, *address, *offset);
        }
        let array = self.setup.arrays.add(self.code, bytes.max(1), alignment as u32);
        let address = self.code.resize(self.setup.arrays.base(array), Scalar::U64);
        self.code.ptx("cvta.shared.u64", Scalar::U64, &[address])
    }
}
