//! Finding a tile's elements, wherever they are.
//!
//! An element is named by the thread columns of its reader's layout, and by the index that thread 0
//! has it at. So a lazy tile is computed in each reader's own layout.

use std::sync::Arc;

use warptile_dtype::ScalarType::{self, I1, I8, I32};
use warptile_simt::{Op, Scalar};

use super::{Emitter, Held, Threads, Tile};
use crate::ir::{Function, Kind, MAX_OPERANDS, Sign, Value};
use crate::layout::{Layout, Linear, THREAD_BITS, each_bit};
use crate::plan::Hoisted;
use crate::scalar::{Elem, TRUE, Word, ZERO, constant};

impl Emitter<'_> {
    pub(super) fn hold(&mut self, value: Value, layout: Layout, elems: Vec<Elem>) {
        self.held[value] = Held::Registers(Tile::new(layout, elems));
    }

    pub(super) fn scalar(&mut self, value: Value) -> Elem {
        self.element(value, &[0; THREAD_BITS], 0)
    }

    pub(super) fn tile(&mut self, value: Value, layout: Layout) -> Tile {
        let elems: Vec<Elem> =
            layout.indices().map(|index| self.element(value, &layout.threads, index)).collect();
        Tile::new(layout, elems)
    }

    /// All the role's threads must ask together, since the tile may have to change threads.
    pub(super) fn element(&mut self, value: Value, threads: &Threads, index: u32) -> Elem {
        let (node, steady) = (&self.graph[value], self.setup.steady[value]);
        let index = index & !steady;
        if let Held::Registers(tile) = &self.held[value]
            && tile
                .layout
                .threads
                .iter()
                .zip(threads)
                .all(|(own, wanted)| (own ^ wanted) & !steady == 0)
        {
            return tile.at(index);
        }
        let key = (value, *threads, index);
        if let Some(known) = self.memo.get(&key) {
            return *known;
        }
        let layout = Layout::new(node.bits, *threads);
        match self.held[value].clone() {
            Held::Registers(tile) => {
                let elems = self.gather(tile, node.ty, layout, ZERO);
                self.remember(value, threads, layout.indices().zip(elems));
            }
            Held::Shared(buffer) => {
                let elems = self.read_around(&buffer, node.ty, &layout, index, &[]);
                self.remember(value, threads, elems);
            }
            Held::Nowhere => {
                let elem = self.compute(value, threads, index);
                self.memo.insert(key, elem);
            }
        }
        *self.memo.get(&key).expect("it has just been found")
    }

    pub(super) fn remember(
        &mut self,
        value: Value,
        threads: &Threads,
        elems: impl IntoIterator<Item = (u32, Elem)>,
    ) {
        elems
            .into_iter()
            .for_each(|(index, elem)| self.memo.insert((value, *threads, index), elem));
    }

    /// The index bits of `index` whose steps are known, and what they add to an element.
    pub(super) fn stepped(&self, value: Value, index: u32, limit: u64) -> (u32, i64) {
        let steps =
            each_bit(index).filter_map(|bit| Some((bit, self.plan.kernel.facts[value].step(bit)?)));
        let short = steps.filter(|(_, step)| step.unsigned_abs() < limit);
        short.fold((0, 0), |(bits, sum), (bit, step)| (bits | bit, sum + step))
    }

    pub(super) fn compute(&mut self, value: Value, threads: &Threads, index: u32) -> Elem {
        let node = &self.graph[value];
        if node.ty == I32 && self.plan.kernel.uses.is_lazy[value] {
            let (bits, distance) = self.stepped(value, index, 1 << 32);
            if bits != 0 {
                let first = self.element(value, threads, index & !bits);
                return self.code.binary(Op::Add, first.word, distance as u32).into();
            }
        }
        match &node.kind {
            Kind::Constant(bits) => constant(node.ty, *bits),
            Kind::Parameter(number) => self.setup.parameters[*number],
            Kind::Table(elements) => self.look_up(value, elements, threads, index),
            Kind::Iota => {
                let first = self.code.linear(self.setup.thread, threads);
                self.code.binary(Op::Add, first, index).into()
            }
            Kind::BlockId(axis) => self.block[*axis].into(),
            Kind::BlockCount(axis) => self.setup.grid[*axis].into(),
            Kind::Global(number) => self.setup.globals[*number].into(),
            Kind::Alloca { bytes, alignment, .. } => {
                self.allocate(value, *bytes, *alignment).into()
            }
            Kind::Assume(_) => self.element(node.operands[0], threads, index),
            Kind::Spread(map) => self.element(
                node.operands[0],
                &threads.map(|column| map.apply(column)),
                map.apply(index),
            ),
            Kind::Map(_) if let Some(elem) = self.dequantised(value, threads, index) => elem,
            Kind::Map(function) => {
                let mut elems = [Elem::from(ZERO); MAX_OPERANDS];
                for (place, operand) in node.operands.iter().enumerate() {
                    // The side that is never chosen is not computed.
                    if let (Function::Select, 1, Word::Const(_, holds)) =
                        (function, place, elems[0].word)
                    {
                        return self.element(node.operands[2 - holds as usize], threads, index);
                    }
                    elems[place] = self.element(*operand, threads, index);
                }
                self.apply(value, *function, &elems[..node.operands.len()])
            }
            other => unreachable!("{other:?} is held before it is read"),
        }
    }

    fn look_up(
        &mut self,
        value: Value,
        elements: &Arc<[u64]>,
        threads: &Threads,
        index: u32,
    ) -> Elem {
        let ty = self.graph[value].ty;
        if *threads == [0; THREAD_BITS] {
            return constant(ty, elements[index as usize]);
        }
        let size = ty.bytes() as u32;
        let table = self.setup.table(self.code, value, ty, elements);
        let own = self.code.linear(self.setup.thread, &threads.map(|column| column * size));
        let own = self.code.resize(own, Scalar::U64);
        let base = self.code.binary(Op::Add, table, own);
        let address = self.code.address(base, index * size);
        let elems = self.load_vector("ld.global.nc", stored(ty), 1, address, (TRUE, &[]));
        self.restored(elems[0], ty)
    }

    /// An element in the form that memory holds.
    pub(super) fn storable(&mut self, elem: Elem, ty: ScalarType) -> Elem {
        if ty == I1 { self.code.extended(elem, ty, Sign::Unsigned).into() } else { elem }
    }

    pub(super) fn restored(&mut self, elem: Elem, ty: ScalarType) -> Elem {
        if ty == I1 { self.code.has_any(elem.word, 1 << elem.shift).into() } else { elem }
    }

    pub(super) fn extract(&mut self, value: Value, map: &Linear) {
        let (node, layout) = (&self.graph[value], self.role.layouts[value]);
        let (source, wanted) = (node.operands[0], layout.through(map));
        let elems = match (self.scalar(node.operands[1]).word, &self.held[source]) {
            (Word::Const(_, offset), Held::Shared(_)) => {
                let offset = offset as u32 & self.graph[source].mask();
                wanted
                    .indices()
                    .map(|index| self.element(source, &wanted.threads, index | offset))
                    .collect()
            }
            (offset, _) => {
                let tile = self.tile(source, self.role.sources[&(value, 0)]);
                self.gather(tile, node.ty, wanted, offset)
            }
        };
        self.hold(value, layout, elems);
    }

    /// Converts the tiles that a loop or a fold reads and does not change.
    pub(super) fn hoist(&mut self, owner: Value) {
        for hoisted in self.role.hoisted.get(&owner).into_iter().flatten() {
            match *hoisted {
                Hoisted::Layout(value, layout) => _ = self.tile(value, layout),
                Hoisted::Factor(product, place) => self.stage_early(owner, product, place),
            }
        }
    }
}

/// The type that stands for `ty` in memory.
pub(super) fn stored(ty: ScalarType) -> ScalarType {
    if ty == I1 { I8 } else { ty }
}
