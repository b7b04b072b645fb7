//! Loads and stores of whole tiles, through views.

use warptile_tile_ir::{
    Hint, HintGroup, Hints, MemoryOrder, Op, Padding, PartitionViewType, ScalarType, Type, Value,
};

use crate::KernelError;
use crate::element::Num;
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
    pub fn fill(self, element: ScalarType) -> Result<u64, KernelError> {
        self.padding.bits(element).ok_or(KernelError::Padding { padding: self.padding, element })
    }
}

/// What a load does with an index that names no tile.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OutOfRange {
    /// It gives padding, which takes a guard unless the index is proved in range.
    Pad,
    /// It takes the nearest tile.
    Clamp,
}

impl Tracer {
    /// Loads the tile of an input at `index`.
    pub(super) fn load(
        &mut self,
        tensor: usize,
        tile: &[usize],
        (access, out_of_range): (Access, OutOfRange),
        index: &[AnyIndex],
    ) -> Traced {
        self.require_tiles("a load of a tile");
        let state = &self.memory.tensors[tensor];
        let (element, num) = (state.param.tensor.element(), state.index);
        let fill = access.fill(element)?;
        check_rank("indices", index.len(), tile.len())?;
        let index = self.scalar_indices(index)?;
        if self.memory.tensors[tensor].view.is_none() {
            return Ok(self.constant(element, fill, tile));
        }
        let ends =
            Vec::from_iter((0..tile.len()).map(|it| self.count_formula(tensor, it, tile[it])));
        let doubts = self.doubtful_axes(&index, &ends, out_of_range == OutOfRange::Pad);
        let (mut indices, mut mask) = (Vec::new(), None);
        for (axis, ((mut value, mut own), is_doubtful)) in index.into_iter().zip(doubts).enumerate()
        {
            if is_doubtful {
                let count = (self.raw_count(tensor, axis, tile[axis]), num);
                if out_of_range == OutOfRange::Clamp {
                    (value, own) = self.clamp_below((value, own), count);
                } else {
                    let is_below = self.is_below((value, own), count);
                    mask = Some(self.and(mask, is_below));
                }
            }
            indices.push(self.convert(value, own, num));
        }

        // The view has one element along an axis of stride 0, and the tile repeats it.
        let mut repeated = self.memory.tensors[tensor].repeated_axes();
        let (mut stored_tile, mut stored_index) = (tile.to_vec(), indices.clone());
        for axis in &repeated {
            (stored_tile[*axis], stored_index[*axis]) = (1, self.constant(num.ty, 0, &[]));
        }
        let loaded = match mask {
            None => self.load_in_range(tensor, &stored_tile, access, stored_index).0,
            Some(mask) => self.load_masked(tensor, &stored_tile, access, stored_index, mask),
        };
        repeated.retain(|axis| tile[*axis] > 1);
        if repeated.is_empty() {
            return Ok(loaded);
        }
        let (loaded, padding) = (self.expand(loaded, tile), self.constant(element, fill, tile));
        let is_inside = self.is_inside(tensor, tile, &indices, &repeated);
        Ok(self.select(is_inside, loaded, padding))
    }

    fn load_masked(
        &mut self,
        tensor: usize,
        tile: &[usize],
        access: Access,
        indices: Vec<Value>,
        mask: Value,
    ) -> Value {
        let element = self.memory.tensors[tensor].param.tensor.element();
        let (view, shape, indices) = self.partition(tensor, tile, Some(access.padding), indices);
        let (hints, token) = (self.access_hints(access), Some(self.memory.tokens[tensor]));
        let op = Op::LoadViewMasked { hints, view, indices, mask, token };
        let loaded = self.emit(op, Type::tile(element, shape));
        self.reshape(loaded, tile)
    }

    /// Gives the tile and the token.
    pub(super) fn load_in_range(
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
            hints: self.access_hints(access),
            in_bounds: vec![false; indices.len()].into(),
            view,
            indices,
            token: Some(self.memory.tokens[tensor]),
        };
        let types = [Type::tile(element, shape), Type::Token].map(|ty| self.tile_ir().intern(ty));
        let results = self.push(op, &types);
        (self.reshape(results[0], tile), results[1])
    }

    /// Gives the token.
    pub(super) fn store_in_range(
        &mut self,
        tensor: usize,
        tile: Value,
        access: Access,
        indices: Vec<Value>,
    ) -> Value {
        let shape = self.shape(tile).to_vec();
        let (view, shape, indices) = self.partition(tensor, &shape, None, indices);
        let op = Op::StoreViewTko {
            order: MemoryOrder::Weak,
            scope: None,
            hints: self.access_hints(access),
            in_bounds: vec![false; indices.len()].into(),
            tile: self.reshape(tile, &shape),
            view,
            indices,
            token: Some(self.memory.tokens[tensor]),
        };
        self.emit(op, Type::Token)
    }

    /// Cuts a tensor that is not empty, and gives the tile shape and indices that the view takes.
    fn partition(
        &mut self,
        tensor: usize,
        tile: &[usize],
        padding: Option<Padding>,
        mut indices: Vec<Value>,
    ) -> (Value, Vec<usize>, Box<[Value]>) {
        let state = &mut self.memory.tensors[tensor];
        let mut axes = state.strides.iter().zip(tile);
        state.needs_alignment |= axes.any(|(stride, size)| stride.is_none() && *size > 1);
        let (source, view) = state.view.clone().expect("the tensor is not empty");
        let mut tile = tile.to_vec();
        if tile.is_empty() {
            tile.push(1);
            indices.push(self.constant(Num::I32.ty, 0, &[]));
        }
        let ty = Type::PartitionView(PartitionViewType::new(view, tile.clone(), padding));
        (self.emit(Op::MakePartitionView { source }, ty), tile, indices.into())
    }

    fn access_hints(&self, access: Access) -> Option<Hints> {
        let hints = [access.tma.map(Hint::AllowTma), access.latency.map(Hint::Latency)];
        Some(self.hints(hints.into_iter().flatten().collect())).filter(|groups| !groups.is_empty())
    }

    pub(crate) fn hints(&self, hints: Vec<Hint>) -> Hints {
        (!hints.is_empty()).then(|| HintGroup::new(self.arch, hints)).into_iter().collect()
    }
}
