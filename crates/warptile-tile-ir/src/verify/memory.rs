//! Type rules for views, loads and stores.

use super::{Site, Verdict, one_of, option};
use crate::MemoryOrder::{Acquire, Relaxed, Release, Weak};
use crate::{Op, Type, Value};

impl Site<'_> {
    pub(super) fn memory(self) -> Verdict {
        match &self.inst.op {
            Op::MakeToken {} => {
                self.need(*self.ty(self.result()?) == Type::Token, "a token result")
            }
            Op::MakeTensorView { base, shape, strides } => {
                let Type::TensorView(view) = self.ty(self.result()?) else {
                    return Err(self.mismatch("a tensor view as its result"));
                };
                let pointer = Type::scalar(crate::PointerType::new(view.element, view.class));
                self.need(*self.ty(*base) == pointer, "a pointer to the view's element type")?;
                let dynamic = |extents: &[Option<u64>]| {
                    extents.iter().filter(|extent| extent.is_none()).count()
                };
                let filled =
                    (shape.len(), strides.len()) == (dynamic(&view.shape), dynamic(&view.strides));
                self.need(filled, "an operand for each dynamic size and stride")?;
                self.integer_scalars(shape.iter().chain(strides).copied())
            }
            Op::MakePartitionView { source } => {
                let types = (self.ty(*source), self.ty(self.result()?));
                let cuts = matches!(types, (Type::TensorView(view), Type::PartitionView(cut)) if cut.view == *view);
                self.need(cuts, "a tensor view, and a partition of it as its result")
            }
            Op::LoadViewTko { order, scope, in_bounds, view, indices, token, .. } => {
                one_of("order", *order, &[Weak, Relaxed, Acquire])?;
                option(
                    scope.is_none() == (*order == Weak),
                    "scope",
                    "given unless the order is weak",
                )?;
                let results = self.inst.results;
                self.need(results.iter().len() == 2, "a tile and a token as its results")?;
                self.access(results.at(0), *view, indices, in_bounds, [*token, Some(results.at(1))])
            }
            Op::StoreViewTko { order, scope, in_bounds, tile, view, indices, token, .. } => {
                one_of("order", *order, &[Weak, Relaxed, Release])?;
                option(
                    scope.is_none() == (*order == Weak),
                    "scope",
                    "given unless the order is weak",
                )?;
                self.access(*tile, *view, indices, in_bounds, [*token, Some(self.result()?)])
            }
            _ => Ok(()),
        }
    }

    fn access(
        self,
        tile: Value,
        view: Value,
        indices: &[Value],
        in_bounds: &[bool],
        tokens: [Option<Value>; 2],
    ) -> Verdict {
        let Type::PartitionView(cut) = self.ty(view) else { return Ok(()) };
        self.need(
            self.numbers(tile)? == (cut.view.element, &cut.tile),
            "a tile of the view's shape and element type",
        )?;
        self.need(indices.len() == cut.tile.len(), "an index for each axis")?;
        option(in_bounds.len() == indices.len(), "in_bounds", "one promise for each index")?;
        self.integer_scalars(indices.iter().copied())?;
        self.need(
            tokens.into_iter().flatten().all(|token| *self.ty(token) == Type::Token),
            "tokens to order it",
        )
    }
}
