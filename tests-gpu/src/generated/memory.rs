//! Steps that use views, pointers, atomics and tokens.

use warptile::ir::ScalarType::*;
use warptile::ir::{
    AtomicMode, ElementType, GatherScatterViewType, Global, MemoryOrder, MemoryScope, Op, Padding,
    PartitionViewType, Predicate, ScalarType, StridedViewType, TensorViewType, Type, Value,
};

use super::Generated;
use super::writer::{ALL, Domain, Tile, Writer};

#[derive(Clone, Copy, PartialEq)]
enum Deed {
    Load,
    Store,
    Reduce(AtomicMode),
}

impl Writer {
    fn ordering(&mut self, strongest: MemoryOrder) -> (MemoryOrder, Option<MemoryScope>) {
        match self.chance(75) {
            true => (MemoryOrder::Weak, None),
            false => (
                self.one_of(&[MemoryOrder::Relaxed, strongest]),
                Some(self.one_of(MemoryScope::ALL)),
            ),
        }
    }

    fn atomic_type(&mut self, mode: AtomicMode) -> ScalarType {
        match mode {
            AtomicMode::AddF => self.one_of(&[F16, BF16, F32, F64]),
            AtomicMode::Exchange => self.one_of(&[I32, I64, F32, F64]),
            _ => self.one_of(&[I32, I64]),
        }
    }

    /// Sizes and strides for tiles of `shape`, with the axes in any order in memory.
    fn layout(&mut self, shape: &[usize], holds_a_tile: bool) -> (Vec<usize>, Vec<usize>) {
        let sizes = Vec::from_iter(
            shape
                .iter()
                .map(|size| self.rng.usize(if holds_a_tile { *size } else { 1 }..=2 * size + 1)),
        );
        let mut order = Vec::from_iter((0..shape.len()).rev());
        if self.chance(30) {
            self.rng.shuffle(&mut order);
        }
        let (mut strides, mut stride) = (vec![0; shape.len()], self.one_of(&[1, 1, 1, 2]));
        for axis in order {
            strides[axis] = stride;
            stride = (stride * sizes[axis]).next_multiple_of(self.one_of(&[1, 8]));
        }
        (sizes, strides)
    }

    pub fn view_access(&mut self) {
        let mode = self.one_of(&AtomicMode::ALL[..9]);
        let deed =
            self.one_of(&[Deed::Load, Deed::Load, Deed::Store, Deed::Store, Deed::Reduce(mode)]);
        let ty = if deed == Deed::Reduce(mode) { self.atomic_type(mode) } else { self.one_of(ALL) };
        let (shape, kind) =
            (self.new_shape(1), self.rng.u8(..if deed == Deed::Reduce(mode) { 2 } else { 3 }));
        let (rank, mut dim_map) = (shape.len(), Vec::from_iter(0..shape.len()));
        if kind < 2 && self.chance(30) {
            self.rng.shuffle(&mut dim_map);
        }
        let mut mapped = shape.clone();
        dim_map.iter().zip(&shape).for_each(|(along, size)| mapped[*along] = *size);
        // The assembler pads tf32 wrongly, and fails on a padded load that is promised to be in bounds.
        let is_padded = deed == Deed::Load && ty != TF32 && self.chance(75);
        let is_whole = deed == Deed::Load && !is_padded;
        let (sizes, strides) = self.layout(&mapped, is_whole);
        let count =
            1 + sizes.iter().zip(&strides).map(|(size, stride)| (size - 1) * stride).sum::<usize>();
        let tile = (deed != Deed::Load).then(|| self.input(ty, &shape, Domain::Any).value);
        let mut base = match tile {
            None => self.input_memory(ty, count, &mut |writer| writer.bits(ty, Domain::Any)),
            Some(_) => {
                let offset = self.note(Op::MakeToken {}, ty, count);
                self.typed(self.outputs[1], offset, ty)
            }
        };
        // A promise of alignment lets TMA in, whose stores overrun a row that is not as aligned.
        let is_ragged =
            |(size, stride): (&usize, &usize)| *stride == 1 && size * ty.bytes() % 16 != 0;
        if self.rng.bool() && (deed == Deed::Load || !sizes.iter().zip(&strides).any(is_ragged)) {
            base = self.like(Op::Assume { predicate: Predicate::DivBy(16), source: base }, base);
        }

        let mut extents = |extents: &[usize]| {
            let known = Vec::from_iter(
                extents.iter().map(|extent| self.chance(60).then_some(*extent as u64)),
            );
            let dynamic = extents.iter().zip(&known).filter(|(_, known)| known.is_none());
            (dynamic.map(|(extent, _)| self.scalar(*extent as i64)).collect(), known)
        };
        let ((dynamic_sizes, known_sizes), (dynamic_strides, known_strides)) =
            (extents(&sizes), extents(&strides));
        let tensor = TensorViewType::new(ty, known_sizes, known_strides);
        let tensor_type = self.builder.intern(Type::TensorView(tensor.clone()));
        let make = Op::MakeTensorView { base, shape: dynamic_sizes, strides: dynamic_strides };
        let source = self.builder.push(make, &[tensor_type]).at(0);

        let paddings =
            Vec::from_iter(Padding::ALL.iter().copied().filter(|it| it.bits(ty).is_some()));
        let (padding, sparse_axis) =
            (is_padded.then(|| self.one_of(&paddings)), self.rng.usize(..rank));
        let mut cut = PartitionViewType::new(tensor.clone(), shape.clone(), padding);
        cut.dim_map = dim_map.clone();
        let steps = match kind {
            0 => shape.clone(),
            1 => shape.iter().map(|size| self.rng.usize(1..=size + 2)).collect(),
            _ => vec![1; rank],
        };
        let (op, view_type) = match kind {
            0 => (Op::MakePartitionView { source }, Type::PartitionView(cut)),
            1 => (
                Op::MakeStridedView { source },
                Type::StridedView(StridedViewType::new(cut, steps.clone())),
            ),
            _ => {
                let rows = GatherScatterViewType::new(tensor, shape.clone(), sparse_axis, padding);
                (Op::MakeGatherScatterView { source }, Type::GatherScatterView(rows))
            }
        };
        let view_type = self.builder.intern(view_type);
        let view = self.builder.push(op, &[view_type]).at(0);

        let (mut indices, mut in_bounds) = (Vec::new(), Vec::new());
        for axis in 0..rank {
            let (size, step) = (sizes[dim_map[axis]], steps[axis]);
            let is_sparse = kind == 2 && axis == sparse_axis;
            let is_inside =
                is_whole || !is_padded && !is_sparse && size >= shape[axis] && self.chance(25);
            in_bounds.push(is_inside && self.rng.bool());
            indices.push(if is_sparse {
                let mut rows =
                    Vec::from_iter(0..size.max(shape[axis]) as u64 + u64::from(!is_whole));
                self.rng.shuffle(&mut rows);
                self.push(
                    Op::Constant { elements: rows[..shape[axis]].into() },
                    I32,
                    &[shape[axis]],
                )
            } else {
                self.index(if is_inside {
                    (size - shape[axis]) / step + 1
                } else {
                    size.div_ceil(step)
                })
            });
        }
        let (indices, in_bounds, hints, token) = (indices.into(), in_bounds.into(), None, None);
        let (order, scope) =
            self.ordering(if tile.is_some() { MemoryOrder::Release } else { MemoryOrder::Acquire });
        if let Some(tile) = tile {
            let op = if deed == Deed::Store {
                Op::StoreViewTko { order, scope, hints, in_bounds, tile, view, indices, token }
            } else {
                // Bytecode has this operation's promises only from 13.5 on.
                let (order, scope, in_bounds) =
                    (MemoryOrder::Relaxed, MemoryScope::Device, vec![false; rank].into());
                Op::AtomicRedViewTko { order, scope, mode, in_bounds, view, indices, tile, token }
            };
            self.notes.last_mut().expect("room was made").op = op.clone();
            self.token(op);
        } else {
            let types = [self.tile_type(ty, &shape), self.token_type()];
            let load = Op::LoadViewTko { order, scope, hints, in_bounds, view, indices, token };
            let loaded = self.builder.push(load, &types).at(0);
            self.observe(loaded, 0);
        }
        if self.chance(30) {
            let is_tensor = kind == 2 || self.rng.bool();
            let op = if is_tensor {
                Op::GetTensorShape { source }
            } else {
                Op::GetIndexSpaceShape { source: view }
            };
            let (types, axis) = (vec![self.tile_type(I32, &[]); rank], self.rng.usize(..rank));
            let size = self.builder.push(op, &types).at(axis);
            self.observe(size, 0);
        }
    }

    /// A masked gather, from the input or from a global.
    pub fn gather(&mut self) {
        let x = self.pick(ALL, 0);
        let (ty, shape, pointer_type) = (x.ty, &x.shape, ElementType::pointer(x.ty));
        let base = if ![I1, TF32].contains(&ty) && self.chance(30) {
            let name = format!("table{}", self.builder.globals().len());
            let elements = Vec::from_iter((0..16).map(|_| self.bits(ty, Domain::Any)));
            let global = Global::new(name.as_str(), self.tile_type(ty, &[16]), elements);
            self.builder.add_global(global);
            self.push(Op::GetGlobal { name: name.into() }, pointer_type, &[])
        } else {
            self.input_memory(ty, 16, &mut |writer| writer.bits(ty, Domain::Any))
        };
        let (eight, offset_type) = (self.scalar(8), self.one_of(&[I8, I16, I32, I64]));
        let middle = self.like(Op::Offset { pointer: base, offset: eight }, base);
        let offsets = self.input(offset_type, shape, Domain::Whole(-8, 7)).value;
        let mut pointer = self.pointers(middle, ty, shape, Some(offsets));
        if self.chance(30) {
            let source = self.push(Op::PtrToInt { source: pointer }, I64, shape);
            pointer = self.like(Op::IntToPtr { source }, pointer);
        }
        let ((order, scope), mask) =
            (self.ordering(MemoryOrder::Acquire), Some(self.partner(I1, &x)));
        let load = Op::LoadPtrTko {
            order,
            scope,
            hints: None,
            pointer,
            mask,
            padding: Some(x.value),
            token: None,
        };
        let types = [self.tile_type(ty, shape), self.token_type()];
        let loaded = self.builder.push(load, &types).at(0);
        self.observe(loaded, 0);
    }

    /// An exchange through the output.
    pub fn exchange(&mut self) {
        let x = self.pick(ALL, 1);
        let offset = self.note(Op::MakeToken {}, x.ty, x.count());
        let base = self.typed(self.outputs[1], offset, x.ty);
        self.exchange_through(base, &x);
    }

    /// A kernel that is one exchange through an alloca. The assembler gets that wrong in a `for`,
    /// for tf32, and beside anything that uses shared memory.
    pub fn alloca_kernel(mut self) -> Generated {
        self.advance_output(self.block, 1);
        let types = Vec::from_iter(ALL.iter().copied().filter(|ty| *ty != TF32));
        let x = self.pick(&types, 1);
        let room = Op::Alloca { global: self.rng.bool(), count: x.count(), alignment: 16 };
        let base = self.push(room, ElementType::pointer(x.ty), &[]);
        self.exchange_through(base, &x);
        self.finish(1)
    }

    /// A store and a load in another order, with only tokens between them.
    fn exchange_through(&mut self, base: Value, x: &Tile) {
        let (ty, shape, count) = (x.ty, &x.shape, x.count());
        let mut places = Vec::from_iter(0..count as u64);
        self.rng.shuffle(&mut places);
        let places = self.push(Op::Constant { elements: places.into() }, I32, shape);
        let (to, from) =
            (self.pointers(base, ty, shape, Some(places)), self.pointers(base, ty, shape, None));
        let root = self.token(Op::MakeToken {});
        let stored = self.store(to, x.value, Some(root));
        let op = match self.rng.u8(..8) {
            0 => Op::MemoryFenceAliasTko { token: stored },
            1 => Op::GdcWaitTko { token: Some(stored) },
            2 => Op::GdcLaunchDependentsTko { token: Some(stored) },
            3 => Op::PrintTko { format: "".into(), values: [].into(), token: Some(stored) },
            _ => Op::JoinTokens { tokens: [root, stored].into() },
        };
        let token = self.token(op);
        let loaded = self.load(from, ty, shape, Some(token));
        self.observe(loaded.value, 0);
    }

    pub fn atomic(&mut self) {
        let (mode, shape) = (self.one_of(AtomicMode::ALL), &self.new_shape(0));
        let (ty, order) = (self.atomic_type(mode), self.one_of(&MemoryOrder::ALL[1..]));
        let is_swap = mode == AtomicMode::Exchange && self.chance(70);
        let domain = if is_swap { Domain::Whole(0, 2) } else { Domain::Any };
        let x = self.input(ty, shape, domain);
        let (tile, mask) = (x.value, self.rng.bool().then(|| self.partner(I1, &x)));
        let types = [self.tile_type(ty, shape), self.token_type()];
        if !ty.is_float() && mode != AtomicMode::Exchange && self.rng.bool() {
            // All blocks share four elements, whose last values do not depend on the order.
            let (scope, offsets) =
                (MemoryScope::Device, self.input(I32, shape, Domain::Whole(0, 3)).value);
            let offset = self.note(Op::MakeToken {}, ty, 4);
            let base = self.typed(self.outputs[0], offset, ty);
            let pointer = self.pointers(base, ty, shape, Some(offsets));
            let op = Op::AtomicRmwTko { order, scope, mode, pointer, tile, mask, token: None };
            self.notes.last_mut().expect("room was made").op = op.clone();
            self.builder.push(op, &types);
            return;
        }
        let (first, expected) = (
            self.input(ty, shape, domain).value,
            is_swap.then(|| self.input(ty, shape, domain).value),
        );
        let (offset, scope) =
            (self.note(Op::MakeToken {}, ty, x.count()), self.one_of(MemoryScope::ALL));
        let base = self.typed(self.outputs[1], offset, ty);
        let pointer = self.pointers(base, ty, shape, None);
        let token = Some(self.store(pointer, first, None));
        let op = match expected {
            Some(expected) => {
                Op::AtomicCasTko { order, scope, pointer, expected, new: tile, mask, token }
            }
            None => Op::AtomicRmwTko { order, scope, mode, pointer, tile, mask, token },
        };
        self.notes.last_mut().expect("room was made").op = op.clone();
        let mut old: Value = self.builder.push(op, &types).at(0);
        if let (Some(condition), false) = (mask, is_swap) {
            old = self.like(Op::Select { condition, if_true: old, if_false: tile }, old);
        }
        self.observe(old, 0);
    }
}
