//! Rules for loads and stores through views.

use super::rewriter::Rewriter;
use super::survey::{MOST_WORKERS, Survey};
use crate::{
    Hint, HintGroup, Hints, Inst, MAX_RANK, MemoryOrder, Op, Padding, PointerType, Predicate,
    Rounding, ScalarType, TensorViewType, Type, Value,
};

/// TMA moves whole vectors of this many bytes.
const VECTOR_BYTES: usize = 16;

/// Tile IR has no masked load from a view, so it becomes an `if` around a plain one.
pub fn masked_load(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::LoadViewMasked { ref hints, view, ref indices, mask, token } = inst.op else {
        return None;
    };
    let (hints, indices) = (hints.clone(), indices.clone());
    let (result, view_type) = (inst.results.at(0), rewriter.ty(view).clone());
    let padding = view_type.padding()?.bits(rewriter.element(result)?)?;
    let then_block = rewriter.region(|rewriter| {
        // tileiras 13.2 needs the view to be made in the block that uses it.
        let made_by = rewriter.facts(view).view.clone();
        let view = made_by.map_or(view, |op| rewriter.emit(*op, view_type));
        let (order, in_bounds) = (MemoryOrder::Weak, vec![false; indices.len()].into());
        let load = Op::LoadViewTko { order, scope: None, hints, in_bounds, view, indices, token };
        let [tile, _] = rewriter.push(load, [rewriter.ty(result).clone(), Type::Token]);
        Op::Yield { values: [tile].into() }
    });
    let padded = rewriter.constant_like(result, padding);
    let else_block = rewriter.region(|_| Op::Yield { values: [padded].into() });
    inst.op = Op::If { condition: mask, then_block, else_block };
    Some(())
}

/// A store through TMA writes past the end of a row, up to the next multiple of 16 bytes. So a
/// store may use TMA only if its rows are known to be whole vectors.
pub fn ragged_tma_store(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::StoreViewTko { hints, view, .. } = &mut inst.op else { return None };
    let (tensor, _) = rewriter.ty(*view).as_tiled_view()?;
    let mut dynamic_sizes = match tensor_view_op(rewriter, *view) {
        Some(Op::MakeTensorView { shape, .. }) => &shape[..],
        _ => &[],
    }
    .iter();
    let vector = (VECTOR_BYTES * 8 / tensor.element.bits() as usize).ilog2();
    let mut is_ragged = false;
    for (size, stride) in tensor.shape.iter().zip(&tensor.strides) {
        let alignment = match size {
            Some(size) => size.trailing_zeros(),
            None => dynamic_sizes.next().map_or(0, |size| rewriter.facts(*size).alignment),
        };
        is_ragged |= *stride == Some(1) && alignment < vector;
    }
    is_ragged.then(|| forbid_tma(rewriter, hints))
}

/// tileiras may give stores through TMA a second group of helper warps, and then forget those when
/// it shares out the registers that an occupancy leaves. The workers wait for theirs for ever. Only
/// the one store of a large product is known to stay with the workers.
pub fn starved_registers(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::StoreViewTko { hints, tile, .. } = &mut inst.op else { return None };
    let Survey { occupancy, stores, large_product, .. } = &rewriter.survey;
    let ends_gemm = *stores == 1 && *large_product == Some(rewriter.shape(*tile));
    (*occupancy > 1 && !ends_gemm).then(|| forbid_tma(rewriter, hints))
}

/// A store through TMA counts as done once it has read its tile, which is before it has written it.
/// So a store that another access follows may not use TMA.
pub fn unfinished_tma_store(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::StoreViewTko { hints, .. } = &mut inst.op else { return None };
    rewriter.survey.is_used.get(inst.results.at(0).index())?.then(|| forbid_tma(rewriter, hints))
}

/// Where TMA does not fit a load in a loop, tileiras copies it ahead with `cp.async`, on any GPU. That
/// pads with zeros whatever the view asks for. The hint that forbids TMA forbids such copies too.
pub fn pipelined_padding(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::LoadViewTko { hints, view, .. } = &mut inst.op else { return None };
    let is_lost = rewriter.ty(*view).padding()? != Padding::Zero;
    (rewriter.is_in_loop && is_lost).then(|| forbid_tma(rewriter, hints))
}

/// The same copies take an i1 for a bit, though it is stored as a byte.
pub fn pipelined_booleans(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::LoadViewTko { hints, .. } = &mut inst.op else { return None };
    let is_boolean = rewriter.element(inst.results.at(0))? == ScalarType::I1;
    (rewriter.is_in_loop && is_boolean).then(|| forbid_tma(rewriter, hints))
}

fn forbid_tma(rewriter: &Rewriter<'_>, hints: &mut Option<Hints>) {
    let groups = hints.as_deref().unwrap_or_default();
    *hints = Some(HintGroup::overriding(groups, Hint::AllowTma(false), rewriter.arch));
}

/// tileiras repeats a load of no more elements than there are threads in each layout that it wants,
/// and the copies are not ordered before the accesses that follow the load. So such a load gets a
/// leading axis that makes it large, of which only the first slice is inside the view.
pub fn repeated_small_load(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::LoadViewTko { order, scope, ref hints, view, ref indices, token, .. } = inst.op else {
        return None;
    };
    let Survey { mixes_elements, stores, is_used, .. } = &rewriter.survey;
    let is_followed = *is_used.get(inst.results.at(1).index())?;
    let Type::PartitionView(mut cut) = rewriter.ty(view).clone() else { return None };
    let (elements, element) = (cut.tile.iter().product::<usize>(), cut.view.element);
    // With one layout there is one copy, and the only store needs its value.
    let has_one_layout = !mixes_elements && *stores <= 1;
    if !is_followed || has_one_layout || elements > MOST_WORKERS || cut.tile.len() == MAX_RANK {
        return None;
    }
    let make_tensor = tensor_view_op(rewriter, view)?.clone();
    let slice = Type::tile(element, [&[1], &cut.tile[..]].concat());
    cut.view.shape.insert(0, Some(1));
    cut.view.strides.insert(0, Some(2 * VECTOR_BYTES as u64));
    cut.tile.insert(0, 2 * MOST_WORKERS / elements);
    cut.dim_map = [0].into_iter().chain(cut.dim_map.iter().map(|axis| axis + 1)).collect();
    let (rank, types) = (cut.tile.len(), [Type::tile(element, &cut.tile[..]), Type::Token]);

    let source = rewriter.emit(make_tensor, Type::TensorView(cut.view.clone()));
    let view = rewriter.emit(Op::MakePartitionView { source }, Type::PartitionView(cut));
    let indices = [&[rewriter.constant_like(indices[0], 0)], &indices[..]].concat().into();
    let (mut hints, in_bounds) = (hints.clone(), vec![false; rank].into());
    forbid_tma(rewriter, &mut hints);
    let load = Op::LoadViewTko { order, scope, hints, in_bounds, view, indices, token };
    let [source, token] = rewriter.push(load, types);
    let zero = rewriter.emit(Op::Constant { elements: [0].into() }, Type::scalar(ScalarType::I32));
    let source = rewriter.emit(Op::Extract { source, indices: vec![zero; rank].into() }, slice);
    replace_load(rewriter, inst, Op::Reshape { source }, token);
    Some(())
}

/// Removes a load, whose tile is then what `tile` gives, and whose token is `token`.
fn replace_load(rewriter: &mut Rewriter<'_>, load: &Inst, tile: Op, token: Value) {
    rewriter.define(load.results.at(0).into(), tile);
    rewriter.define(load.results.at(1).into(), Op::JoinTokens { tokens: [token; 2].into() });
    rewriter.remove();
}

/// An access to no more elements than there are threads adopts the layout of the tiles around it.
/// If a `reshape` made that layout, tileiras may take elements for neighbours that are not, and
/// access them as one vector. So in such a kernel it is not told that these addresses are aligned.
pub fn misaligned_small_tile(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    if rewriter.survey.regrouped.is_empty() {
        return None;
    }
    let is_small = |shape: &[usize]| (2..=MOST_WORKERS).contains(&shape.iter().product());
    let unaligned = |rewriter: &mut Rewriter<'_>, pointer| {
        let offset = rewriter.hidden_zeros(ScalarType::I32, pointer);
        rewriter.emit_like(Op::Offset { pointer, offset }, pointer)
    };
    match &mut inst.op {
        Op::LoadViewTko { view, .. } | Op::StoreViewTko { view, .. } => {
            let (tensor, shape) = rewriter.ty(*view).as_tiled_view()?;
            // Two elements of 4 bits share a byte, so tileiras needs to know that they start at one.
            let element = Some(tensor.element).filter(|it| is_small(shape) && it.bits() != 4)?;
            *view = rebased(rewriter, *view, element, unaligned)?;
        }
        Op::LoadPtrTko { pointer, .. } | Op::StorePtrTko { pointer, .. }
            if is_small(&rewriter.shape(*pointer)) =>
        {
            *pointer = unaligned(rewriter, *pointer);
        }
        _ => return None,
    }
    Some(())
}

/// A view of tf32 is padded with the wrong bits. Each tf32 is an f32 too, so it is loaded as one.
pub fn tf32_padding(rewriter: &mut Rewriter<'_>, inst: &mut Inst) -> Option<()> {
    let Op::LoadViewTko { view, .. } = inst.op else { return None };
    let (result, ty) = (inst.results.at(0), rewriter.ty(view));
    if rewriter.element(result)? != ScalarType::TF32 || ty.padding().is_none() {
        return None;
    }
    let class = ty.as_tiled_view()?.0.class;
    let floats = rebased(rewriter, view, ScalarType::F32, |rewriter, base| {
        let predicate = Predicate::DivBy(1 << rewriter.facts(base).alignment);
        let pointer = PointerType::new(ScalarType::F32, class);
        let source = rewriter.emit_as(Op::PtrToPtr { source: base }, base, pointer);
        rewriter.emit_like(Op::Assume { predicate, source }, source)
    })?;
    let mut load = inst.op.clone();
    if let Op::LoadViewTko { view, .. } = &mut load {
        *view = floats;
    }
    let types = [Type::tile(ScalarType::F32, rewriter.shape(result)), Type::Token];
    let [source, token] = rewriter.push(load, types);
    replace_load(rewriter, inst, Op::FToF { rounding: Rounding::NearestEven, source }, token);
    Some(())
}

/// Makes the view `tiled` again, of `element`s, at the pointer that `change` makes of its own.
fn rebased(
    rewriter: &mut Rewriter<'_>,
    tiled: Value,
    element: ScalarType,
    change: impl FnOnce(&mut Rewriter<'_>, Value) -> Value,
) -> Option<Value> {
    let (mut ty, mut cut) = (rewriter.ty(tiled).clone(), *rewriter.facts(tiled).view.clone()?);
    let Op::MakeTensorView { base, shape, strides } = tensor_view_op(rewriter, tiled)?.clone()
    else {
        return None;
    };
    let tensor = tensor_view_type(&mut ty)?;
    tensor.element = element;
    let op = Op::MakeTensorView { base: change(rewriter, base), shape, strides };
    let source = rewriter.emit(op, Type::TensorView(tensor.clone()));
    cut.for_each_operand_mut(&mut |operand| *operand = source);
    Some(rewriter.emit(cut, ty))
}

/// The operation that made the tensor view which `tiled` cuts, unless control flow hides it.
fn tensor_view_op<'a>(rewriter: &'a Rewriter<'_>, tiled: Value) -> Option<&'a Op> {
    let mut tensor = None;
    rewriter.facts(tiled).view.as_ref()?.for_each_operand(|source| tensor = Some(source));
    rewriter.facts(tensor?).view.as_deref()
}

fn tensor_view_type(tiled: &mut Type) -> Option<&mut TensorViewType> {
    match tiled {
        Type::PartitionView(cut) => Some(&mut cut.view),
        Type::StridedView(cut) => Some(&mut cut.partition.view),
        Type::GatherScatterView(cut) => Some(&mut cut.view),
        _ => None,
    }
}
