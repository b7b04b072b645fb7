//! Accesses. One through a view becomes tiles of pointers and masks, and keeps its [`Window`].

use warptile_dtype::ScalarType::{self, I1, I8, I32, I64};
use warptile_tile_ir::{
    self as tile, Comparison, Inst, MemoryOrder, MemoryScope, Op, Rounding, TensorViewType, Type,
};

use super::{Importer, Meaning, axes};
use crate::Convention;
use crate::ir::{Access, Axis, Effect, Integer, Kind, Promise, Sign, Value, Window};
use crate::layout::each_bit;

/// A tensor's address, and its sizes and strides as `i64`s.
#[derive(Clone)]
pub struct View {
    pub base: Value,
    pub sizes: Vec<Value>,
    pub strides: Vec<Value>,
}

fn tensor_of(ty: &Type) -> &TensorViewType {
    match ty {
        Type::TensorView(tensor) => tensor,
        _ => ty.as_tiled_view().expect("the verifier required a view").0,
    }
}

/// The axis of the tensor that a tile's `axis` runs along, and the elements from one index to the next.
fn tiling(ty: &Type, axis: usize) -> (usize, u64) {
    match ty {
        Type::PartitionView(cut) => (cut.dim_map[axis], cut.tile[axis] as u64),
        Type::StridedView(cut) => (cut.partition.dim_map[axis], cut.steps[axis] as u64),
        _ => (axis, 1),
    }
}

/// An access through a view, as Tile IR gives it.
struct Request<'a> {
    effect: Effect,
    view: tile::Value,
    indices: &'a [tile::Value],
    in_bounds: &'a [bool],
    enabled: Option<tile::Value>,
    data: Option<tile::Value>,
}

/// How an access's elements lie in its bytes.
#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Whole,
    /// It moves bytes of two elements, which this index bit tells apart.
    Pairs(u32),
    /// Its pointers count half bytes.
    Nibbles,
}

impl<'a> Importer<'a> {
    pub(super) fn memory(&mut self, inst: &'a Inst) -> bool {
        let result = || inst.results.at(0);
        let meaning = match &inst.op {
            Op::Alloca { global, count, alignment } => {
                let size = self.pointee(result()).map_or(8, ScalarType::bytes);
                let (bytes, alignment) =
                    ((*count as u64).saturating_mul(size as u64), *alignment as u64);
                Meaning::Tile(self.ir.push(
                    Kind::Alloca { bytes, alignment, is_global: *global },
                    I64,
                    0,
                    Vec::new(),
                ))
            }
            Op::GetGlobal { name } => {
                let number = self.module.globals().iter().position(|global| global.name == *name);
                let kind = Kind::Global(number.expect("the verifier found the global"));
                Meaning::Tile(self.ir.pure(kind, I64, 0, Vec::new()))
            }
            Op::MakeTensorView { base, shape, strides } => {
                let tensor = tensor_of(self.ty(result()));
                let sizes = self.extents(&tensor.shape, shape);
                let strides = self.extents(&tensor.strides, strides);
                Meaning::View(View { base: self.get(*base), sizes, strides })
            }
            Op::MakePartitionView { source }
            | Op::MakeStridedView { source }
            | Op::MakeGatherScatterView { source } => Meaning::View(self.view(*source)),
            Op::Assume { predicate, source } if self.ty(*source).as_tile().is_none() => {
                let (view, promise) = (self.view(*source), self.promise(predicate, *source));
                Meaning::View(View { base: self.assume(view.base, promise), ..view })
            }
            Op::GetTensorShape { source } | Op::GetIndexSpaceShape { source } => {
                for (axis, result) in inst.results.iter().enumerate() {
                    let (along, step) = tiling(self.ty(*source), axis);
                    let count = self.count(self.view(*source).sizes[along], step);
                    let count = self.ir.resize(count, Sign::Unsigned, self.element(result));
                    self.define(result, count);
                }
                return true;
            }
            _ => return self.access(inst),
        };
        self.meanings[result().index()] = meaning;
        true
    }

    fn view(&self, value: tile::Value) -> View {
        match &self.meanings[value.index()] {
            Meaning::View(view) => view.clone(),
            _ => unreachable!("the verifier required a view in scope"),
        }
    }

    /// A view whose parts are all made by `variable`.
    pub(super) fn variable_view(
        &mut self,
        ty: &Type,
        variable: &mut impl FnMut(&mut Self, ScalarType, u32) -> Value,
    ) -> View {
        let (base, tensor) = (variable(self, I64, 0), tensor_of(ty));
        let [sizes, strides] = [&tensor.shape, &tensor.strides]
            .map(|extents| extents.iter().map(|_| variable(self, I64, 0)).collect());
        View { base, sizes, strides }
    }

    fn extents(&mut self, known: &[Option<u64>], dynamic: &[tile::Value]) -> Vec<Value> {
        let mut dynamic = dynamic.iter();
        let extent = |known: &Option<u64>| match known {
            Some(known) => self.ir.constant(I64, 0, *known),
            None => {
                let operand = self.get(*dynamic.next().expect("the verifier counted the operands"));
                let operand = self.assume(operand, Some(Promise::Within(0, i64::MAX)));
                self.ir.resize(operand, Sign::Unsigned, I64)
            }
        };
        known.iter().map(extent).collect()
    }

    /// An extent as the `i32` that it was made from, if it was.
    fn narrowed(&mut self, extent: Value) -> Option<Value> {
        let node = &self.ir.graph[extent];
        match node.kind {
            Kind::Constant(known) if known < 1 << 31 => Some(self.ir.constant(I32, 0, known)),
            Kind::Map(function) if function == Integer::Resize(Sign::Unsigned).into() => {
                Some(self.ir.resize(node.operands[0], Sign::Unsigned, I32))
            }
            _ => None,
        }
    }

    /// How many steps start inside `size`.
    fn count(&mut self, size: Value, step: u64) -> Value {
        let size = self.narrowed(size).filter(|_| step < 1 << 31).unwrap_or(size);
        match self.ir.graph.constant(size) {
            Some(known) => self.ir.like(size, known.div_ceil(step)),
            None => {
                let padded = self.ir.with_constant(Integer::Add, size, step - 1);
                let step = self.ir.like(size, step);
                self.quotient(padded, step, Sign::Unsigned, Rounding::Zero)
            }
        }
    }

    fn access(&mut self, inst: &'a Inst) -> bool {
        let through = |effect, view: &tile::Value, indices: &'a [tile::Value], in_bounds| Request {
            effect,
            view: *view,
            indices,
            in_bounds,
            enabled: None,
            data: None,
        };
        let pointed = |effect, pointer: &tile::Value, tiles: [Option<tile::Value>; 3]| {
            let [mask, data, expected] = tiles.map(|tile| tile.map(|tile| self.get(tile)));
            let access = Access::new(effect, axes(self.shape(*pointer)), self.get(*pointer));
            let ty = self.pointee(*pointer).expect("the verifier required pointers");
            (Access { mask, data, expected, ..access }, ty, Packing::Whole)
        };
        let ((access, ty, packing), semantics, scope, token): (_, _, Option<MemoryScope>, _) =
            match &inst.op {
                Op::LoadPtrTko { order, scope, pointer, mask, padding, token, .. } => {
                    (pointed(Effect::Load, pointer, [*mask, *padding, None]), *order, *scope, token)
                }
                Op::StorePtrTko { order, scope, pointer, tile, mask, token, .. } => (
                    pointed(Effect::Store, pointer, [*mask, Some(*tile), None]),
                    *order,
                    *scope,
                    token,
                ),
                Op::AtomicRmwTko { order, scope, mode, pointer, tile, mask, token } => {
                    let access =
                        pointed(Effect::Update(*mode), pointer, [*mask, Some(*tile), None]);
                    (access, *order, Some(*scope), token)
                }
                Op::AtomicCasTko { order, scope, pointer, expected, new, mask, token } => {
                    let tiles = [*mask, Some(*new), Some(*expected)];
                    (pointed(Effect::CompareAndSwap, pointer, tiles), *order, Some(*scope), token)
                }
                Op::LoadViewTko { order, scope, in_bounds, view, indices, token, .. } => {
                    let request = through(Effect::Load, view, indices, &**in_bounds);
                    (self.through_view(request), *order, *scope, token)
                }
                Op::LoadViewMasked { view, indices, mask, token, .. } => {
                    let request = through(Effect::Load, view, indices, &[]);
                    let request = Request { enabled: Some(*mask), ..request };
                    (self.through_view(request), MemoryOrder::Weak, None, token)
                }
                Op::StoreViewTko {
                    order, scope, in_bounds, tile, view, indices, token, ..
                } => {
                    let request = through(Effect::Store, view, indices, in_bounds);
                    (
                        self.through_view(Request { data: Some(*tile), ..request }),
                        *order,
                        *scope,
                        token,
                    )
                }
                Op::AtomicRedViewTko {
                    order,
                    scope,
                    mode,
                    in_bounds,
                    view,
                    indices,
                    tile,
                    token,
                } => {
                    let request = through(Effect::Update(*mode), view, indices, in_bounds);
                    let access = self.through_view(Request { data: Some(*tile), ..request });
                    (access, *order, Some(*scope), token)
                }
                _ => return false,
            };

        // A `bool` takes a byte of memory.
        let stored = if ty == I1 || packing != Packing::Whole { I8 } else { ty };
        let data = access.data.map(|data| match ty {
            I1 => self.ir.resize(data, Sign::Unsigned, I8),
            _ => data,
        });
        let data = data.filter(|data| {
            access.effect != Effect::Load || self.ir.graph.constant(*data) != Some(0)
        });
        let mask = access.mask.filter(|mask| self.ir.graph.constant(*mask) != Some(1));
        let access = Access { semantics, scope, data, mask, ..access };
        let [node, mut tile] = match (packing, access.effect) {
            (Packing::Nibbles, Effect::Load) => self.load_nibbles(access, ty),
            (Packing::Nibbles, _) => [self.store_nibbles(access, *token); 2],
            _ => [self.ir.access(access, stored); 2],
        };
        if let Some(result) = inst.results.iter().find(|it| self.ty(*it).as_tile().is_some()) {
            if let Packing::Pairs(bit) = packing {
                tile = self.regroup(tile, ty, bit);
            } else if ty == I1 {
                tile = self.ir.is_nonzero(tile);
            }
            self.define(result, tile);
        }
        let given = inst.results.iter().find(|result| *self.ty(*result) == Type::Token);
        self.tokens.thread(node, *token, given);
        true
    }

    /// The access and its element type.
    fn through_view(&mut self, request: Request) -> (Access, ScalarType, Packing) {
        let (view_type, view) = (self.ty(request.view), self.view(request.view));
        let (tensor, shape) = view_type.as_tiled_view().expect("the verifier required tiles");
        let (ty, mut shape) = (tensor.element, shape.to_vec());
        let sparse = match view_type {
            Type::GatherScatterView(cut) => Some(cut.sparse_axis),
            _ => None,
        };
        let mut data = request.data.map(|data| self.get(data));
        let mut padding = view_type.padding().and_then(|padding| padding.bits(ty)).unwrap_or(0);

        let (mut paired, mut packing, mut start) = (None, Packing::Whole, view.base);
        if ty.bits() == 4 {
            paired = (0..shape.len()).find(|axis| {
                let (along, step) = tiling(view_type, *axis);
                let mut others = (0..shape.len()).filter(|other| *other != along);
                let is_dense = tensor.strides[along] == Some(1) && shape[*axis] > 1;
                is_dense && step % 2 == 0 && others.all(|other| self.is_even(view.strides[other]))
            });
            padding *= 0x11;
            if let Some(axis) = paired {
                let bit = each_bit(axes(&shape)[axis]).next().unwrap_or(1);
                (shape[axis], packing) = (shape[axis] / 2, Packing::Pairs(bit));
                data = data.map(|data| self.regroup(data, I8, bit));
            } else {
                (start, packing) =
                    (self.ir.with_constant(Integer::Mul, start, 2), Packing::Nibbles);
            }
        }

        let own = axes(&shape);
        let bits = shape.iter().map(|size| size.ilog2()).sum();
        let enabled = request.enabled.map(|enabled| self.get(enabled));
        let mut window = Window { base: view.base, axes: Vec::new(), enabled };
        let mut interior = enabled.unwrap_or_else(|| self.ir.constant(I1, 0, 1));
        let (mut mask, mut steps) = (self.ir.splat(interior, bits), Vec::new());
        for (axis, index) in request.indices.iter().enumerate() {
            let ((along, step), index) = (tiling(view_type, axis), self.get(*index));
            let (mut size, mut stride) = (view.sizes[along], view.strides[along]);
            let is_checked = request.in_bounds.get(axis) != Some(&true);
            let halve = |this: &mut Self, value| {
                this.ir.with_constant(Integer::Shr(Sign::Unsigned), value, 1)
            };
            if paired.is_some_and(|paired| paired != axis) {
                stride = halve(self, stride);
            }
            let bytes = self.ir.with_constant(Integer::Mul, stride, ty.bytes() as u64);

            let (place, inside) = if sparse == Some(axis) {
                let place = self.ir.resize(index, Sign::Signed, I64);
                interior = self.ir.like(interior, 0);
                (place, self.ir.compare(Comparison::LessThan, Sign::Unsigned, place, size))
            } else {
                let index = self.ir.resize(index, Sign::Unsigned, I64);
                let mut origin = self.ir.with_constant(Integer::Mul, index, step);
                if paired == Some(axis) {
                    [origin, size] = [origin, size].map(|value| halve(self, value));
                }
                if is_checked && self.convention == Convention::Standard {
                    // Tile IR leaves an index past the edge undefined, but programs count on its being masked.
                    let exists =
                        self.ir.compare(Comparison::LessThan, Sign::Unsigned, origin, size);
                    interior = self.ir.integer(Integer::And, interior, exists);
                    mask = self.ir.integer(Integer::And, mask, exists);
                }
                window.axes.push(Axis { bits: own[axis], size, stride, origin });
                let distance = self.ir.integer(Integer::Mul, origin, bytes);
                start = self.ir.integer(Integer::Add, start, distance);
                if shape[axis] == 1 {
                    continue;
                }
                let length = shape[axis] as u64;
                let is_tiled = self.ir.graph.constant(size).is_some_and(|size| size % length == 0);
                let left = match is_checked && !(is_tiled && step % length == 0) {
                    true => self.remaining(size, origin, length),
                    false => self.ir.constant(I32, 0, length),
                };
                let place = self.ir.place(shape[axis] as u32 - 1, shape[axis].ilog2());
                let mut inside = self.ir.constant(I1, self.ir.bits(place), 1);
                if self.ir.graph.constant(left).is_none_or(|left| left < length) {
                    inside = self.ir.compare(Comparison::LessThan, Sign::Unsigned, place, left);
                    let length = self.ir.like(left, length);
                    let is_whole = self.ir.compare(
                        Comparison::GreaterThanOrEqual,
                        Sign::Unsigned,
                        left,
                        length,
                    );
                    interior = self.ir.integer(Integer::And, interior, is_whole);
                }
                (self.ir.resize(place, Sign::Unsigned, I64), inside)
            };
            let distance = self.ir.integer(Integer::Mul, place, bytes);
            steps.push((
                self.ir.graph.constant(bytes).is_none(),
                self.ir.along(distance, own[axis], bits),
            ));
            let inside = self.ir.along(inside, own[axis], bits);
            mask = self.ir.integer(Integer::And, mask, inside);
        }
        // A thread's rows then share the sum of the start and its column.
        steps.sort_by_key(|(is_dynamic, _)| *is_dynamic);
        let start = self.ir.splat(start, bits);
        let pointer =
            steps.iter().fold(start, |sum, (_, step)| self.ir.integer(Integer::Add, sum, *step));

        let stored = if packing == Packing::Whole { ty } else { I8 };
        let access = Access {
            mask: Some(mask),
            data: data.or_else(|| Some(self.ir.constant(stored, bits, padding))),
            interior: Some(interior).filter(|interior| self.ir.graph.constant(*interior).is_none()),
            window: Some(window).filter(|_| sparse.is_none() && packing == Packing::Whole),
            ..Access::new(request.effect, own, pointer)
        };
        (access, ty, packing)
    }

    /// An `i32` that is the elements from `origin` to `size`, or else at least `length`.
    fn remaining(&mut self, size: Value, origin: Value, length: u64) -> Value {
        if let Some(size) = self.narrowed(size) {
            let origin = self.ir.resize(origin, Sign::Unsigned, I32);
            return self.ir.integer(Integer::Sub, size, origin);
        }
        let left = self.ir.integer(Integer::Sub, size, origin);
        let left = self.ir.with_constant(Integer::Min(Sign::Unsigned), left, length);
        self.ir.resize(left, Sign::Unsigned, I32)
    }
}
