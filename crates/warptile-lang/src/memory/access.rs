//! Loads and stores.

use warptile_tile_ir::{
    Comparison, Hint, HintGroup, Hints, MemoryOrder, Op, Padding, PartitionViewType, ScalarType,
    Type, Value,
};

use crate::KernelError;
use crate::arguments::{Bound, Layout};
use crate::element::Num;
use crate::emit::Binary;
use crate::error::check_rank;
use crate::stage::{Traced, Tracer};
use crate::tile::AnyIndex;

/// How a load or store is carried out.
#[derive(Clone, Copy, Hash)]
pub(super) struct Access {
    pub padding: Padding,
    pub latency: Option<u32>,
    pub tma: Option<bool>,
}

impl Access {
    pub const DEFAULT: Access = Access { padding: Padding::Zero, latency: None, tma: None };

    /// The bits that a load gives outside a tensor of `element`.
    fn fill(self, element: ScalarType) -> Result<u64, KernelError> {
        self.padding.bits(element).ok_or(KernelError::Padding { padding: self.padding, element })
    }
}

impl Tracer {
    /// Loads the tile at `index`. One that is wholly outside the tensor is all padding.
    pub(super) fn load(
        &mut self,
        tensor: usize,
        tile: &[usize],
        access: Access,
        index: &[AnyIndex],
    ) -> Traced {
        self.require_tiles("a load of a tile");
        let state = &self.memory.tensors[tensor];
        let (element, num) = (state.param.tensor.element(), state.index);
        let fill = access.fill(element)?;
        check_rank("indices", index.len(), tile.len())?;
        let (mut indices, mut in_range) = (Vec::new(), None);
        for (axis, AnyIndex(handle, own)) in index.iter().enumerate() {
            let value = self.single(*handle, "a tile index")?;
            let count = Bound::Count { tensor, axis, tile: tile[axis] };
            if !self.bound_above(*own, value).is_some_and(|bound| self.at_most(bound, count)) {
                let below = self.is_below_count(value, *own, tensor, axis, tile[axis]);
                in_range = Some(
                    in_range
                        .map_or(below, |others| self.apply(Binary::And, Num::BOOL, others, below)),
                );
            }
            indices.push(self.convert(value, *own, num));
        }
        if self.memory.tensors[tensor].view.is_none() {
            return Ok(self.constant(element, fill, tile));
        }
        let Some(mask) = in_range else {
            return Ok(self.load_in_range(tensor, tile, access, indices).0);
        };
        let (view, shape, indices) = self.partition(tensor, tile, Some(access.padding), indices);
        let (hints, token) = (self.access_hints(tensor, access), Some(self.memory.tokens[tensor]));
        let op = Op::LoadViewMasked { hints, view, indices, mask, token };
        let loaded = self.emit(op, Type::tile(element, shape));
        Ok(self.reshape(loaded, tile))
    }

    /// Whether each element of `index` names a tile along `axis`.
    pub(super) fn is_below_count(
        &mut self,
        index: Value,
        num: Num,
        tensor: usize,
        axis: usize,
        tile: usize,
    ) -> Value {
        let counted_in = self.memory.tensors[tensor].index;
        // Read as unsigned, a negative index is beyond any count.
        let common =
            if num.ty.bits().max(counted_in.ty.bits()) == 64 { Num::U64 } else { Num::U32 };
        let count = self.raw_count(tensor, axis, tile);
        let (index, count) =
            (self.convert(index, num, common), self.convert(count, counted_in, common));
        let count = self.expand_like(count, index);
        self.compare(Comparison::LessThan, common, index, count)
    }

    /// Loads this block's tile of an output, after its earlier stores.
    pub(super) fn load_own(&mut self, tensor: usize, tile: &[usize], access: Access) -> Traced {
        let state = &self.memory.tensors[tensor];
        let element = state.param.tensor.element();
        let fill = access.fill(element)?;
        if state.view.is_none() {
            return Ok(self.constant(element, fill, tile));
        }
        let indices = self.own_index(tensor);
        let (loaded, token) = self.load_in_range(tensor, tile, access, indices);
        self.memory.tokens[tensor] = token;
        Ok(loaded)
    }

    /// Stores this block's tile of an output, after its earlier loads and stores.
    pub(super) fn store_own(
        &mut self,
        tensor: usize,
        shape: &[usize],
        access: Access,
        value: Value,
    ) -> Traced<()> {
        self.memory.may_write = true;
        let tile = self.broadcast("`store`", value, shape)?;
        if self.memory.tensors[tensor].view.is_none() {
            return Ok(());
        }
        let indices = self.own_index(tensor);
        let (view, shape, indices) = self.partition(tensor, shape, None, indices);
        let op = Op::StoreViewTko {
            order: MemoryOrder::Weak,
            scope: None,
            hints: self.access_hints(tensor, access),
            in_bounds: vec![false; indices.len()].into(),
            tile: self.reshape(tile, &shape),
            view,
            indices,
            token: Some(self.memory.tokens[tensor]),
        };
        self.memory.tokens[tensor] = self.emit(op, Type::Token);
        Ok(())
    }

    pub(super) fn own_index(&mut self, tensor: usize) -> Vec<Value> {
        let num = self.memory.tensors[tensor].index;
        self.memory
            .index
            .clone()
            .into_iter()
            .map(|index| self.convert(index, Num::I32, num))
            .collect()
    }

    fn load_in_range(
        &mut self,
        tensor: usize,
        tile: &[usize],
        access: Access,
        indices: Vec<Value>,
    ) -> (Value, Value) {
        let element = self.memory.tensors[tensor].param.tensor.element();
        let (view, shape, indices) = self.partition(tensor, tile, Some(access.padding), indices);
        let op = Op::LoadViewTko {
            order: MemoryOrder::Weak,
            scope: None,
            hints: self.access_hints(tensor, access),
            in_bounds: vec![false; indices.len()].into(),
            view,
            indices,
            token: Some(self.memory.tokens[tensor]),
        };
        let types = [Type::tile(element, shape), Type::Token].map(|ty| self.tile_ir().intern(ty));
        let results = self.push(op, &types);
        (self.reshape(results[0], tile), results[1])
    }

    /// Cuts a tensor that is not empty, and gives the tile shape and indices that the view takes.
    fn partition(
        &mut self,
        tensor: usize,
        tile: &[usize],
        padding: Option<Padding>,
        mut indices: Vec<Value>,
    ) -> (Value, Vec<usize>, Box<[Value]>) {
        let (source, view) =
            self.memory.tensors[tensor].view.clone().expect("the tensor is not empty");
        let mut tile = tile.to_vec();
        if tile.is_empty() {
            tile.push(1);
            indices.push(self.constant(Num::I32.ty, 0, &[]));
        }
        let ty = Type::PartitionView(PartitionViewType::new(view, tile.clone(), padding));
        (self.emit(Op::MakePartitionView { source }, ty), tile, indices.into())
    }

    fn access_hints(&self, tensor: usize, access: Access) -> Option<Hints> {
        let is_broadcast = Layout::of(&self.memory.tensors[tensor].param.tensor).is_broadcast();
        let tma = if is_broadcast { Some(false) } else { access.tma };
        let hints = [tma.map(Hint::AllowTma), access.latency.map(Hint::Latency)];
        Some(self.hints(hints.into_iter().flatten().collect())).filter(|groups| !groups.is_empty())
    }

    pub(crate) fn hints(&self, hints: Vec<Hint>) -> Hints {
        (!hints.is_empty()).then(|| HintGroup::new(self.arch, hints)).into_iter().collect()
    }
}
