//! Which types can exist.

use super::{Fault, Verdict, is_permutation};
use crate::{PartitionViewType, TensorViewType, Type, check_tile_shape};

pub(super) fn check(ty: &Type) -> Verdict {
    let flaw = match ty {
        Type::Token => None,
        Type::Tile(tile) => return Ok(check_tile_shape(&tile.shape)?),
        Type::TensorView(view) => tensor_flaw(view),
        Type::GatherScatterView(sparse) => tensor_flaw(&sparse.view),
        Type::PartitionView(partition)
        | Type::StridedView(crate::StridedViewType { partition, .. }) => {
            check_tile_shape(&partition.tile)?;
            tensor_flaw(&partition.view).or(partition_flaw(partition))
        }
    };
    flaw.map_or(Ok(()), |needs| Err(Fault::MalformedType { ty: ty.to_string(), needs }))
}

fn tensor_flaw(view: &TensorViewType) -> Option<&'static str> {
    let mut known = view.shape.iter().chain(&view.strides).flatten();
    if view.shape.len() != view.strides.len() {
        Some("one stride for each size")
    } else if known.any(|extent| extent.cast_signed() <= 0) {
        Some("sizes and strides from 1 to 2^63 - 1")
    } else {
        None
    }
}

fn partition_flaw(partition: &PartitionViewType) -> Option<&'static str> {
    let PartitionViewType { tile, view, dim_map, padding } = partition;
    if tile.is_empty() || tile.len() != view.shape.len() {
        Some("tiles of the view's rank, which is at least 1")
    } else if !is_permutation(dim_map, tile.len()) {
        Some("a dim_map that names each axis once")
    } else if padding.is_some_and(|padding| padding.bits(view.element).is_none()) {
        Some("a padding that its element type can hold")
    } else {
        None
    }
}
