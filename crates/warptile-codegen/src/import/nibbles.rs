//! Accesses to 4-bit elements in tiles that may split a byte. Their pointers count half bytes.

use warptile_dtype::ScalarType::{self, I4, I8, I32};
use warptile_tile_ir::{self as tile, AtomicMode, MemoryOrder, MemoryScope};

use super::Importer;
use crate::ir::{Access, Effect, Integer, Kind, Promise, Sign, Value};

impl Importer<'_> {
    /// Whether a size or a stride is known to be even.
    pub(super) fn is_even(&self, mut extent: Value) -> bool {
        loop {
            let node = &self.ir.graph[extent];
            match node.kind {
                Kind::Constant(known) => return known % 2 == 0,
                Kind::Assume(Promise::Aligned { alignment: 1.., .. }) => return true,
                Kind::Assume(_) => {}
                Kind::Map(function) if function == Integer::Resize(Sign::Unsigned).into() => {}
                _ => return false,
            }
            extent = node.operands[0];
        }
    }

    /// The address of the `unit` that holds each element, and the element's first bit in it.
    fn within(&mut self, nibbles: Value, unit: ScalarType) -> [Value; 2] {
        let low = u64::from(unit.bits() / 4 - 1);
        let (first, place) = (
            self.ir.with_constant(Integer::And, nibbles, !low),
            self.ir.with_constant(Integer::And, nibbles, low),
        );
        let place = self.ir.resize(place, Sign::Unsigned, unit);
        [
            self.ir.with_constant(Integer::Shr(Sign::Unsigned), first, 1),
            self.ir.with_constant(Integer::Mul, place, 4),
        ]
    }

    /// Adds the load, and gives it and its elements.
    pub(super) fn load_nibbles(&mut self, load: Access, ty: ScalarType) -> [Value; 2] {
        let [pointer, shift] = self.within(load.pointer, I8);
        let bytes = self.ir.access(Access { pointer, ..load }, I8);
        let moved = self.ir.integer(Integer::Shr(Sign::Unsigned), bytes, shift);
        let low = self.ir.resize(moved, Sign::Unsigned, I4);
        [bytes, self.ir.bitcast(low, ty)]
    }

    /// Another thread may be storing the other half of a byte, so this flips the bits that differ atomically.
    pub(super) fn store_nibbles(&mut self, store: Access, token: Option<tile::Value>) -> Value {
        let [pointer, shift] = self.within(store.pointer, I32);
        let scope =
            store.scope.filter(|it| *it == MemoryScope::System).or(Some(MemoryScope::Device));
        let relaxed = Access { pointer, scope, semantics: MemoryOrder::Relaxed, ..store.clone() };
        let old =
            self.ir.access(Access { effect: Effect::Load, data: None, ..relaxed.clone() }, I32);
        self.tokens.thread(old, token, None);

        let old = self.ir.integer(Integer::Shr(Sign::Unsigned), old, shift);
        let old = self.ir.resize(old, Sign::Unsigned, I4);
        let new = self.ir.bitcast(store.data.expect("a store has data"), I4);
        let [old, new] = [old, new].map(|nibble| self.ir.resize(nibble, Sign::Unsigned, I32));
        let change = self.ir.integer(Integer::Xor, old, new);
        let data = Some(self.ir.integer(Integer::Shl, change, shift));
        let semantics = match store.semantics {
            MemoryOrder::Weak => MemoryOrder::Relaxed,
            stronger => stronger,
        };
        let effect = Effect::Update(AtomicMode::Xor);
        self.ir.access(Access { effect, semantics, data, ..relaxed }, I32)
    }
}
