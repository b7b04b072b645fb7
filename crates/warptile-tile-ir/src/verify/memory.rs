//! Type rules for tokens and views, and for the accesses through views.

use super::{Site, Verdict, one_of, option};
use crate::MemoryOrder::{Acquire, Relaxed, Release, Weak};
use crate::ScalarType::{BF16, F16, F32, F64, I1, I32, I64};
use crate::{
    AtomicMode, MemoryOrder, MemoryScope, Op, PointerClass, Reduction, TensorViewType, Type, Value,
};

/// Checks the order of a load or a store, which may be as strong as `strongest`.
pub(super) fn ordering(
    order: MemoryOrder,
    scope: Option<MemoryScope>,
    strongest: MemoryOrder,
) -> Verdict {
    one_of("order", order, &[Weak, Relaxed, strongest])?;
    option(scope.is_none() == (order == Weak), "scope", "given unless the order is weak")
}

impl<'a> Site<'a> {
    pub(super) fn memory(self) -> Verdict {
        match &self.inst.op {
            Op::MakeToken {} => {
                self.need(*self.ty(self.result()?) == Type::Token, "a token result")
            }
            Op::JoinTokens { tokens } => {
                self.need(tokens.len() >= 2, "at least two tokens")?;
                let result = self.result()?;
                tokens.iter().try_for_each(|token| self.tokens(&[Some(*token), Some(result)]))
            }
            Op::MemoryFenceAliasTko { token } => self.tokens(&[Some(*token), Some(self.result()?)]),
            Op::GdcLaunchDependentsTko { token } | Op::GdcWaitTko { token } => {
                self.tokens(&[*token, Some(self.result()?)])
            }
            Op::MakeTensorView { base, shape, strides } => {
                let Type::TensorView(view) = self.ty(self.result()?) else {
                    return Err(self.mismatch("a tensor view as its result"));
                };
                let pointer = Type::scalar(crate::PointerType::new(view.element, view.class));
                self.need(
                    *self.ty(*base) == pointer,
                    "a pointer to the view's element type, of the view's class",
                )?;
                let dynamic = |extents: &[Option<u64>]| {
                    extents.iter().filter(|extent| extent.is_none()).count()
                };
                let filled =
                    (shape.len(), strides.len()) == (dynamic(&view.shape), dynamic(&view.strides));
                self.need(filled, "an operand for each dynamic size and stride")?;
                self.integer_scalars(shape.iter().chain(strides).copied())
            }
            Op::MakePartitionView { source }
            | Op::MakeStridedView { source }
            | Op::MakeGatherScatterView { source } => {
                let made = self.ty(self.result()?);
                let is_own_kind = matches!(
                    (&self.inst.op, made),
                    (Op::MakePartitionView { .. }, Type::PartitionView(_))
                        | (Op::MakeStridedView { .. }, Type::StridedView(_))
                        | (Op::MakeGatherScatterView { .. }, Type::GatherScatterView(_))
                );
                let cuts = matches!((self.ty(*source), made.as_tiled_view()), (Type::TensorView(view), Some((cut, _))) if cut == view);
                self.need(is_own_kind && cuts, "a tensor view, and a partition of it as its result")
            }
            Op::GetTensorShape { source } => match self.ty(*source) {
                Type::TensorView(view) => self.sizes(view),
                _ => Err(self.mismatch("a tensor view")),
            },
            Op::GetIndexSpaceShape { source } => self.sizes(self.tiled(*source)?.0),
            Op::LoadViewTko { order, scope, in_bounds, view, indices, token, .. } => {
                ordering(*order, *scope, Acquire)?;
                self.access(None, *view, indices, in_bounds, *token).map(drop)
            }
            Op::LoadViewMasked { view, indices, mask, token, .. } => {
                let is_scalar = *self.ty(*mask) == Type::scalar(I1);
                self.need(is_scalar, "a scalar of i1 as its mask")?;
                self.need(self.ty(*view).padding().is_some(), "a view that has padding")?;
                self.tokens(&[*token])?;
                self.tile_of(self.result()?, *view, indices).map(drop)
            }
            Op::StoreViewTko { order, scope, in_bounds, tile, view, indices, token, .. } => {
                ordering(*order, *scope, Release)?;
                self.access(Some(*tile), *view, indices, in_bounds, *token).map(drop)
            }
            Op::AtomicRedViewTko { order, scope, mode, in_bounds, view, indices, tile, token } => {
                one_of("order", *order, &[Relaxed])?;
                one_of("scope", *scope, &[MemoryScope::TileBlock, MemoryScope::Device])?;
                option(*mode != AtomicMode::Exchange, "mode", "other than xchg")?;
                let is_plain = match self.ty(*view) {
                    Type::PartitionView(partition) => partition.padding.is_none(),
                    Type::StridedView(strided) => strided.partition.padding.is_none(),
                    _ => false,
                };
                self.need(is_plain, "a partition view or a strided view, with no padding")?;
                let tensor = self.access(Some(*tile), *view, indices, in_bounds, *token)?;
                self.atomic(*mode, tensor.element)
            }
            Op::MultimemLoadReduceViewTko {
                order, scope, in_bounds, view, indices, token, ..
            } => {
                ordering(*order, *scope, Acquire)?;
                self.access(None, *view, indices, in_bounds, *token)?;
                self.multicast(*view)
            }
            Op::MultimemReduceViewTko { order, in_bounds, view, tile, indices, token, .. } => {
                one_of("order", *order, &[Relaxed, Release])?;
                self.access(Some(*tile), *view, indices, in_bounds, *token)?;
                self.multicast(*view)
            }
            Op::MultimemStoreViewTko { order, scope, in_bounds, view, tile, indices, token } => {
                ordering(*order, *scope, Release)?;
                self.access(Some(*tile), *view, indices, in_bounds, *token)?;
                self.multicast(*view)
            }
            _ => Ok(()),
        }
    }

    fn tiled(self, view: Value) -> Verdict<(&'a TensorViewType, &'a [usize])> {
        let needs = "a partition view, a strided view or a gather/scatter view";
        self.ty(view).as_tiled_view().ok_or_else(|| self.mismatch(needs))
    }

    fn sizes(self, view: &TensorViewType) -> Verdict {
        self.need(self.result_types().len() == view.shape.len(), "a result for each axis")?;
        self.inst.results.iter().try_for_each(|size| self.integer_scalars([size]))
    }

    fn multicast(self, view: Value) -> Verdict {
        let (tensor, shape) = self.tiled(view)?;
        let is_multicast = matches!(self.ty(view), Type::PartitionView(_))
            && tensor.class == Some(PointerClass::Multicast);
        self.need(is_multicast, "a partition view of multicast memory")?;
        let (floats, needs): (&[_], _) = match self.inst.op {
            Op::MultimemLoadReduceViewTko {
                reduction: Reduction::Min | Reduction::Max, ..
            } => (&[F16, BF16], "i32, i64, f16 or bf16"),
            Op::MultimemLoadReduceViewTko { reduction, .. }
            | Op::MultimemReduceViewTko { reduction, .. }
                if reduction != Reduction::Add =>
            {
                (&[], "i32 or i64")
            }
            _ => (&[F16, BF16, F32, F64], "i32, i64, f16, bf16, f32 or f64"),
        };
        self.need([I32, I64].iter().chain(floats).any(|ty| *ty == tensor.element), needs)?;
        let unit_strides = tensor.strides.iter().filter(|stride| **stride == Some(1)).count();
        let is_paired = unit_strides == 1 && shape.iter().any(|size| *size > 1);
        self.need(
            tensor.element.bits() > 16 || is_paired,
            "16-bit floats in pairs, along one axis of stride 1",
        )
    }

    /// Checks a store of `stored`, or with `None` a load, and gives the tensor that it touches.
    fn access(
        self,
        stored: Option<Value>,
        view: Value,
        indices: &[Value],
        in_bounds: &[bool],
        token: Option<Value>,
    ) -> Verdict<&'a TensorViewType> {
        let results = self.inst.results;
        let (tile, ordered) = match stored {
            Some(tile) => (tile, self.result()?),
            None => {
                self.need(results.iter().len() == 2, "a tile and a token as its results")?;
                (results.at(0), results.at(1))
            }
        };
        let tensor = self.tile_of(tile, view, indices)?;
        option(in_bounds.len() == indices.len(), "in_bounds", "one promise for each index")?;
        self.tokens(&[token, Some(ordered)]).map(|()| tensor)
    }

    /// Checks that `tile` can be the part of `view` at `indices`, and gives the tensor that is cut.
    fn tile_of(self, tile: Value, view: Value, indices: &[Value]) -> Verdict<&'a TensorViewType> {
        let (tensor, shape) = self.tiled(view)?;
        let is_multimem = matches!(
            self.inst.op,
            Op::MultimemLoadReduceViewTko { .. }
                | Op::MultimemReduceViewTko { .. }
                | Op::MultimemStoreViewTko { .. }
        );
        self.need(
            is_multimem || tensor.class != Some(PointerClass::Multicast),
            "memory that is not multicast, which only the multimem operations reach",
        )?;
        self.need(
            self.numbers(tile)? == (tensor.element, shape),
            "a tile of the view's shape and element type",
        )?;
        self.need(indices.len() == shape.len(), "an index for each axis")?;
        let mut sparse_axis = None;
        if let Type::GatherScatterView(sparse) = self.ty(view) {
            let axis = *sparse_axis.insert(sparse.sparse_axis);
            let (ty, rows) = self.numbers(indices[axis])?;
            self.need(
                !ty.is_float() && rows == [shape[axis]],
                "an integer index for each row of the sparse axis",
            )?;
        }
        let dense = indices.iter().enumerate().filter(|(axis, _)| Some(*axis) != sparse_axis);
        self.integer_scalars(dense.map(|(_, index)| *index)).map(|()| tensor)
    }
}
