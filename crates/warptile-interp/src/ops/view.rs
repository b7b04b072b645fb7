//! Views, and the accesses through them.

use std::rc::Rc;

use warptile_tile_ir::{Inst, MemoryOrder, Op, Type, Value};

use super::atomic::Update;
use crate::access::Access;
use crate::code::Step;
use crate::machine::{Datum, Machine, Outcome};
use crate::memory::{Address, Run};
use crate::order::Action;
use crate::tile::{Tile, Words};
use crate::{FailureKind, Origin, undefined};

/// A tensor view with its sizes and strides filled in. The views of its tiles share it.
pub(crate) struct View {
    pub base: Address,
    shape: Vec<u64>,
    strides: Vec<u64>,
}

/// The axis of the tensor that a tile's `axis` runs along, and the elements from one index to the next.
fn tiling(ty: &Type, axis: usize) -> (usize, u64) {
    match ty {
        Type::PartitionView(cut) => (cut.dim_map[axis], cut.tile[axis] as u64),
        Type::StridedView(cut) => (cut.partition.dim_map[axis], cut.steps[axis] as u64),
        _ => (axis, 1),
    }
}

/// The part of a tile's axis that is inside the view.
struct Axis {
    /// In elements of the tile.
    tile_stride: usize,
    /// In bits of memory.
    stride: i128,
    inside: Inside,
}

enum Inside {
    /// This many elements, from the first.
    Prefix(usize),
    /// These elements, each at its own coordinate of the view.
    Chosen(Vec<(usize, u64)>),
}

/// A distance in bits. Beyond any memory, it stops growing so that sums cannot overflow.
fn distance(coordinate: u64, stride: i128) -> i128 {
    stride.saturating_mul(coordinate.into()).min(1 << 100)
}

/// Calls `visit` on each evenly spaced row: its place in the tile and in memory, its length and its stride.
fn rows(
    axes: &[Axis],
    first: usize,
    start: i128,
    visit: &mut dyn FnMut(usize, i128, usize, i128) -> Outcome,
) -> Outcome {
    let Some((Axis { tile_stride, stride, inside }, inner)) = axes.split_first() else {
        return visit(first, start, 1, 0);
    };
    match inside {
        Inside::Prefix(count) if inner.is_empty() => visit(first, start, *count, *stride),
        Inside::Prefix(count) => (0..*count).try_for_each(|nth| {
            rows(inner, first + nth * tile_stride, start + nth as i128 * stride, visit)
        }),
        Inside::Chosen(chosen) => chosen.iter().try_for_each(|(nth, coordinate)| {
            rows(inner, first + nth * tile_stride, start + distance(*coordinate, *stride), visit)
        }),
    }
}

impl<'a> Machine<'a> {
    fn view(&self, value: Value) -> &View {
        match self.datum(value) {
            Datum::View(view) => view,
            _ => unreachable!("the verifier required a view in scope"),
        }
    }

    #[inline(never)]
    pub(super) fn make_view(
        &mut self,
        inst: &Inst,
        base: Value,
        shape: &[Value],
        strides: &[Value],
    ) -> Outcome {
        let result = inst.results.at(0);
        let Type::TensorView(ty) = self.ty(result) else {
            unreachable!("the verifier required a tensor view")
        };
        let view = View {
            base: Address(self.defined(inst, base, "used as an address")?),
            shape: self.extents(inst, "size", &ty.shape, shape)?,
            strides: self.extents(inst, "stride", &ty.strides, strides)?,
        };
        self.set_datum(result, Datum::View(Rc::new(view)));
        Ok(())
    }

    fn extents(
        &self,
        inst: &Inst,
        what: &'static str,
        known: &[Option<u64>],
        dynamic: &[Value],
    ) -> Outcome<Vec<u64>> {
        let (mut dynamic, mut extents) = (dynamic.iter(), Vec::with_capacity(known.len()));
        for (axis, known) in known.iter().enumerate() {
            if let Some(known) = known {
                extents.push(*known);
                continue;
            }
            let operand = *dynamic.next().expect("the verifier counted the operands");
            let bits = self.defined(inst, operand, "used as a view's size or stride")?;
            match self.scalar_type(operand).sign_extend(bits) {
                value @ ..0 => {
                    return Err(self.fail(inst, FailureKind::ViewExtent { what, axis, value }));
                }
                _ => extents.push(bits),
            }
        }
        Ok(extents)
    }

    #[inline(never)]
    pub(super) fn give_sizes(&mut self, inst: &Inst, view: Value) -> Outcome {
        for (axis, result) in inst.results.iter().enumerate() {
            let (along, step) = tiling(self.ty(view), axis);
            let (size, ty) =
                (self.view(view).shape[along].div_ceil(step), self.scalar_type(result));
            if size > ty.mask() {
                return Err(self.fail(inst, FailureKind::NarrowSize { size, ty }));
            }
            self.set(result, Tile::scalar(size));
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn through_view(&mut self, step: &'a Step<'a>) -> Outcome {
        let inst = step.inst;
        match inst.op {
            Op::LoadViewTko { order, scope, ref in_bounds, view, ref indices, token, .. } => {
                let result = inst.results.at(0);
                let access = self.access(step, (Action::Load, order, scope), result, token);
                let runs = self.footprint(&access, view, indices, in_bounds)?;
                let token = self.admit(&access, &runs)?;
                self.give_token(inst, token);
                self.load_view(&access, &runs, view, indices);
                Ok(())
            }
            Op::LoadViewMasked { view, ref indices, mask, token, .. } => {
                let manner = (Action::Load, MemoryOrder::Weak, None);
                let access = self.access(step, manner, inst.results.at(0), token);
                let mut runs = Vec::new();
                if self.defined(inst, mask, "used as a mask")? != 0 {
                    runs = self.footprint(&access, view, indices, &[])?;
                    self.admit(&access, &runs)?;
                }
                self.load_view(&access, &runs, view, indices);
                Ok(())
            }
            Op::StoreViewTko {
                order,
                scope,
                ref in_bounds,
                tile,
                view,
                ref indices,
                token,
                ..
            } => {
                let access = self.access(step, (Action::Store, order, scope), tile, token);
                let runs = self.footprint(&access, view, indices, in_bounds)?;
                self.store(&access, &runs, &self.tile(tile).clone())
            }
            Op::AtomicRedViewTko {
                order,
                scope,
                mode,
                ref in_bounds,
                view,
                ref indices,
                tile,
                token,
            } => {
                let access = self.access(step, (Action::Update, order, Some(scope)), tile, token);
                let runs = self.footprint(&access, view, indices, in_bounds)?;
                let tile = self.tile(tile).clone();
                self.update(&access, &runs, Update::Combine(mode), &tile, tile.clone()).map(drop)
            }
            _ => unreachable!("only accesses through views come here"),
        }
    }

    /// Gives a load its tile: `runs` from memory, and the view's padding elsewhere.
    fn load_view(&mut self, access: &Access, runs: &[Run], view: Value, indices: &[Value]) {
        let (inst, count) = (access.inst(), access.shape.iter().product());
        let is_whole = runs.iter().map(|run| run.count).sum::<usize>() == count;
        let fill = self.ty(view).padding().and_then(|padding| padding.bits(access.ty));
        let fill = if is_whole { Some(0) } else { fill };
        let edge = Tile {
            words: Words::splat(fill.unwrap_or_else(|| undefined::garbage(access.ty)), count),
            marks: fill
                .is_none()
                .then(|| Words::splat(undefined::mark(inst, Origin::Padding), count)),
        };
        let tile = self.read(access, runs, edge);
        self.set(inst.results.at(0), self.with_unknown_rows(tile, view, indices));
    }

    /// Checks an access's indices, and gives the elements that are inside the view.
    fn footprint(
        &self,
        access: &Access,
        view: Value,
        indices: &[Value],
        in_bounds: &[bool],
    ) -> Outcome<Vec<Run>> {
        let (inst, shape, width) = (access.inst(), access.shape, i128::from(access.width()));
        let (ty, view) = (self.ty(view), self.view(view));
        let (mut start, mut tile_stride) =
            (i128::from(view.base.offset()) * 8, shape.iter().product());
        let mut axes = Vec::with_capacity(shape.len());
        for (axis, index) in indices.iter().enumerate() {
            let (along, step) = tiling(ty, axis);
            let (size, stride) = (view.shape[along], i128::from(view.strides[along]) * width);
            tile_stride /= shape[axis];
            let (inside, outside) = if matches!(ty, Type::GatherScatterView(it) if it.sparse_axis == axis)
            {
                let chosen = self.chosen(access, *index, tile_stride)?;
                let outside = chosen.iter().position(|coordinate| *coordinate >= size);
                let inside = chosen.iter().copied().enumerate().filter(|(_, at)| *at < size);
                (Inside::Chosen(inside.collect()), outside)
            } else {
                let (index, count) =
                    (self.defined(inst, *index, "used as an index")?, size.div_ceil(step));
                if index >= count {
                    return Err(self.fail(inst, FailureKind::TileIndex { axis, index, count }));
                }
                start += distance(index * step, stride);
                let extent = (size - index * step).min(shape[axis] as u64) as usize;
                (Inside::Prefix(extent), (extent < shape[axis]).then_some(extent))
            };
            if let Some(nth) = outside.filter(|_| in_bounds.get(axis) == Some(&true)) {
                return Err(self.fail_at(
                    inst,
                    FailureKind::FalseInBounds { axis },
                    shape,
                    nth * tile_stride,
                ));
            }
            axes.push(Axis { tile_stride, stride, inside });
        }

        let memory =
            self.reach(access, view.base).map_err(|kind| self.fail_at(inst, kind, shape, 0))?;
        let (allocation, length) = (view.base.allocation(), memory.bytes().len());
        let last_start = length as i128 * 8 - width;
        let mut runs = Vec::with_capacity(shape[..shape.len() - 1].iter().product());
        rows(&axes, 0, start, &mut |first, start, count, stride| {
            if start < 0 || start + (count as i128 - 1) * stride > last_start {
                let is_inside = (0..=last_start).contains(&start);
                let nth = if is_inside { (last_start - start) / stride + 1 } else { 0 };
                let (memory, offset) = (memory.name.clone(), (start + nth * stride) >> 3);
                let kind = FailureKind::OutOfBounds { memory, offset, length };
                return Err(self.fail_at(inst, kind, shape, first + nth as usize));
            }
            let stride = if count == 1 { width } else { stride } as u64;
            runs.push(Run { first, count, allocation, start: start as u64, stride });
            Ok(())
        })?;
        Ok(runs)
    }

    /// A gathered tile, with each row undefined whose index is.
    fn with_unknown_rows(&self, tile: Tile, view: Value, indices: &[Value]) -> Tile {
        let Type::GatherScatterView(cut) = self.ty(view) else { return tile };
        let Some(rows) = &self.tile(indices[cut.sparse_axis]).marks else { return tile };
        let stride: usize = cut.tile[cut.sparse_axis + 1..].iter().product();
        let marks =
            Words::from_fn(tile.len(), &|at| tile.mark(at).max(rows[at / stride % rows.len()]));
        Tile::new(tile.words, Some(marks))
    }

    /// The coordinates that a tile of indices chooses along a sparse axis.
    fn chosen(&self, access: &Access, index: Value, tile_stride: usize) -> Outcome<Vec<u64>> {
        let (rows, ty) = (self.tile(index), self.scalar_type(index));
        let mut coordinates = Vec::with_capacity(rows.len());
        for (nth, bits) in rows.words.iter().enumerate() {
            coordinates.push(match rows.mark(nth) {
                0 => ty.sign_extend(*bits).cast_unsigned(),
                _ if access.manner.action == Action::Load => u64::MAX,
                mark => {
                    let (usage, at) = ("used as an index", nth * tile_stride);
                    return Err(self.undefined(access.inst(), mark, usage, access.shape, at));
                }
            });
        }
        Ok(coordinates)
    }
}
