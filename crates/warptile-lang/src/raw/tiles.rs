//! Operations on whole tiles, and the block's place in the grid.

use warptile_tile_ir::{Op, Predicate, Type};

use crate::element::Num;
use crate::stage::{Fact, attempt, refused};
use crate::{Element, Indices, MmaInto, Number, Scalar, Tile};

#[track_caller]
fn triple(op: Op) -> [Scalar<i32>; 3] {
    let is_id = matches!(op, Op::GetTileBlockId {});
    let handles = attempt(|tracer| {
        let int = tracer.tile_ir().intern(Type::scalar(Num::I32.ty));
        let values = tracer.push(op, &[int; 3]);
        Ok([0, 1, 2].map(|axis| {
            let blocks = tracer.blocks_formula(axis);
            let value = match is_id {
                true => tracer.known_below(values[axis], blocks),
                false => tracer.with_fact(values[axis], Fact::Range(blocks)),
            };
            tracer.handle(Some(value))
        }))
    });
    handles.unwrap_or([refused(); 3]).map(Tile::new)
}

/// This block's place in the [grid](crate::Launch::grid), as x, y and z.
#[track_caller]
pub fn block_id() -> [Scalar<i32>; 3] {
    triple(Op::GetTileBlockId {})
}

/// The size of the grid, as x, y and z.
#[track_caller]
pub fn grid_size() -> [Scalar<i32>; 3] {
    triple(Op::GetNumTileBlocks {})
}

/// `destination` with one of its `source`-shaped parts replaced: the reverse of [`Tile::extract`].
///
/// An index out of range is a panic. It needs Tile IR 13.4.
#[track_caller]
pub fn insert<T: Element>(source: Tile<T>, destination: Tile<T>, index: impl Indices) -> Tile<T> {
    let index = index.list();
    destination.map(|tracer, destination| {
        let source = tracer.value(source.handle)?;
        let part = tracer.shape(source).to_vec();
        let indices = tracer.part_indices("`insert`", destination, &part, &index)?;
        Ok(tracer.emit_like(Op::Insert { source, destination, indices }, destination))
    })
}

/// The bytes of a tile of one axis. Of two 4-bit elements, the first is the low half of their byte.
/// It needs Tile IR 13.3.
#[track_caller]
pub fn pack<T: Element>(tile: Tile<T>) -> Tile<u8> {
    tile.map(|tracer, source| {
        let bits = tracer.shape(source).iter().product::<usize>() * T::TYPE.bits() as usize;
        Ok(tracer.emit(Op::Pack { source }, Type::tile(Num::of::<u8>().ty, [bits.div_ceil(8)])))
    })
}

/// The elements that a tile of bytes holds: the reverse of [`pack`].
#[track_caller]
pub fn unpack<T: Element>(bytes: Tile<u8>) -> Tile<T> {
    bytes.map(|tracer, source| {
        let bits = tracer.shape(source).iter().product::<usize>() * 8;
        Ok(tracer.emit(
            Op::Unpack { source },
            Type::tile(T::TYPE, [bits.div_ceil(T::TYPE.bits() as usize)]),
        ))
    })
}

/// [`mma`](crate::mma) on floats. With `fast_acc`, which needs Tile IR 13.3, sums of 8-bit products
/// may keep fewer bits than the accumulator has.
#[track_caller]
pub fn mmaf<T: MmaInto<A>, A: Number>(
    lhs: Tile<T>,
    rhs: Tile<T>,
    acc: Tile<A>,
    fast_acc: bool,
) -> Tile<A> {
    Tile::record(|tracer| {
        let [lhs, rhs, acc] = tracer.product_operands([lhs.handle, rhs.handle, acc.handle])?;
        Ok(tracer.emit_like(Op::MmaF { fast_acc, lhs, rhs, acc }, acc))
    })
}

/// A matrix product in which each block of elements along K has its own scale.
///
/// For blocks of `B`, the scales have shapes `[M, K / B]` and `[K / B, N]`. It needs Tile IR 13.3
/// and sm_100 or later; `f8e5m3fnu` scales need 13.4 and sm_107.
#[track_caller]
pub fn mmaf_scaled<T: Element, S: Element>(
    lhs: Tile<T>,
    rhs: Tile<T>,
    acc: Tile<f32>,
    lhs_scale: Tile<S>,
    rhs_scale: Tile<S>,
) -> Tile<f32> {
    Tile::record(|tracer| {
        let [lhs, rhs, acc] = tracer.product_operands([lhs.handle, rhs.handle, acc.handle])?;
        let (lhs_scale, rhs_scale) =
            (tracer.value(lhs_scale.handle)?, tracer.value(rhs_scale.handle)?);
        Ok(tracer.emit_like(Op::MmaFScaled { lhs, rhs, acc, lhs_scale, rhs_scale }, acc))
    })
}

/// `tile`, with a promise that the assembler may optimise on.
///
/// # Safety
/// `predicate` must hold of every element, each time that this runs.
#[track_caller]
pub unsafe fn assume<T: Element>(tile: Tile<T>, predicate: Predicate) -> Tile<T> {
    tile.map(|tracer, source| Ok(tracer.emit_like(Op::Assume { predicate, source }, source)))
}
