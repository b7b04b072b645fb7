//! How wide an access can be, and which layouts suit it.

use super::Analysis;
use crate::ir::{Access, Effect, Value};
use crate::layout::{Layout, each_bit, union};
use warptile_dtype::ScalarType::{BF16, F16, F32};
use warptile_tile_ir::{AtomicMode, MemoryOrder};

/// The bytes of the widest access by one thread.
pub const VECTOR_BYTES: usize = 16;

/// What an access's addresses and mask allow.
pub struct Shape {
    /// The tile's index bits, starting with those of the axis that is densest in memory.
    pub order: Vec<u32>,
    /// The index bits of that axis.
    pub inner: u32,
    /// Whether neighbours along it are neighbours in memory.
    pub is_dense: bool,
    /// How many of the first bits of `order` can form a vector, if the mask is all true.
    pub unmasked: usize,
    /// The same for any mask.
    pub masked: usize,
    element_bytes: usize,
}

impl Analysis<'_> {
    fn widest(&self, value: Value, access: &Access) -> usize {
        match (access.effect, self.graph[value].ty) {
            (Effect::Load | Effect::Store, _) if access.semantics == MemoryOrder::Weak => {
                VECTOR_BYTES
            }
            (Effect::Update(AtomicMode::AddF), F32 | F16 | BF16)
                if self.arch() >= 90
                    && self.uses.users[value].is_empty()
                    && !self.uses.has_alloca =>
            {
                VECTOR_BYTES
            }
            _ => 0,
        }
    }

    pub fn shape(&self, value: Value) -> Shape {
        let node = &self.graph[value];
        let access = node.access().expect("only accesses have a shape");
        let (pointer, element_bytes) = (&self.facts[access.pointer], node.ty.bytes());
        let mut axes = access.axes.iter().rev().copied().filter(|axis| *axis != 0);
        let is_dense =
            |axis: &u32| pointer.step(axis & axis.wrapping_neg()) == Some(element_bytes as i64);
        let varies = |axis: &u32| axis & !pointer.constant_bits() != 0;
        let inner = axes.clone().find(is_dense).or_else(|| axes.find(varies)).unwrap_or(0);
        let order: Vec<u32> = each_bit(inner).chain(each_bit(node.mask() & !inner)).collect();

        let widest = self.widest(value, access);
        let is_vector = |count: &usize| {
            let (bits, bytes) = (&order[..*count], element_bytes << count);
            bytes <= widest
                && (0..)
                    .zip(bits)
                    .all(|(nth, bit)| pointer.step(*bit) == Some((element_bytes as i64) << nth))
                && pointer.alignment_without(union(bits.iter().copied())) >= bytes.ilog2()
        };
        let unmasked = (1..=order.len().min(4)).rev().find(is_vector).unwrap_or(0);
        let steady = access.mask.map_or(u32::MAX, |mask| self.facts[mask].constant_bits());
        let masked = order[..unmasked].iter().take_while(|bit| steady & **bit != 0).count();
        Shape {
            order,
            inner,
            is_dense: inner != 0 && is_dense(&inner),
            unmasked,
            masked,
            element_bytes,
        }
    }
}

impl Shape {
    /// The first of `limit` bits that `layout` keeps in registers, which can be one vector.
    pub fn vector(&self, layout: &Layout, limit: usize) -> &[u32] {
        let held = self.order[..limit].iter().take_while(|bit| layout.registers & **bit != 0);
        &self.order[..held.count()]
    }

    /// Whether one instruction of a warp in `layout` covers runs of at least `bytes`, or whole rows.
    pub fn covers(&self, layout: &Layout, bytes: usize) -> bool {
        let vector = self.vector(layout, self.unmasked).len();
        let lanes = self.order[vector..].iter().take_while(|bit| layout.lanes().contains(bit));
        let run = vector + lanes.count();
        self.element_bytes << run >= bytes || run >= self.inner.count_ones() as usize
    }
}
