//! Which types can exist.

use super::{Fault, Verdict, is_permutation};
use crate::{
    ElementType, Padding, PartitionViewType, ScalarType, TensorViewType, Type, check_tile_shape,
};

type Flaw = Option<&'static str>;

pub(super) fn check(ty: &Type) -> Verdict {
    if let Some((_, tile)) = ty.as_tiled_view() {
        check_tile_shape(tile).map_err(Fault::Shape)?;
    }
    let flaw = match ty {
        Type::Token => None,
        Type::Tile(tile) => {
            check_tile_shape(&tile.shape).map_err(Fault::Shape)?;
            match tile.element {
                ElementType::Scalar(element) => pairing_flaw(element, &tile.shape),
                ElementType::Pointer(pointer) => match pointer.pointee {
                    ScalarType::I4 => {
                        Some("a pointee other than i4: point at the bytes, and unpack them")
                    }
                    ScalarType::F4E2M1FN if !tile.shape.is_empty() => {
                        Some("rank 0: reach 4-bit floats through a view")
                    }
                    _ => None,
                },
            }
        }
        Type::TensorView(view) => tensor_flaw(view),
        Type::PartitionView(partition) => partition_flaw(partition),
        Type::StridedView(strided) => {
            let fit = strided.steps.iter().all(|step| (1..=i32::MAX as usize).contains(step));
            let steps = fit && strided.steps.len() == strided.partition.tile.len();
            partition_flaw(&strided.partition)
                .or((!steps).then_some("a step from 1 to 2^31 - 1 for each axis"))
        }
        Type::GatherScatterView(sparse) => {
            tiling_flaw(&sparse.view, &sparse.tile, sparse.padding)
                .or((sparse.sparse_axis >= sparse.tile.len())
                    .then_some("a sparse axis below its rank"))
        }
    };
    flaw.map_or(Ok(()), |needs| Err(Fault::MalformedType { ty: ty.to_string(), needs }.into()))
}

fn pairing_flaw(element: ScalarType, shape: &[usize]) -> Flaw {
    let is_lone = element == ScalarType::F4E2M1FN && shape.iter().all(|size| *size == 1);
    is_lone.then_some("at least two elements, to fill a byte")
}

fn tensor_flaw(view: &TensorViewType) -> Flaw {
    let mut known = view.shape.iter().chain(&view.strides).flatten();
    let pairs_up = |(size, stride): (&Option<u64>, &Option<u64>)| {
        stride.is_none_or(|stride| stride == 1) && size.is_none_or(|size| size % 2 == 0)
    };
    if view.shape.len() != view.strides.len() {
        Some("one stride for each size")
    } else if known.any(|extent| extent.cast_signed() <= 0) {
        Some("sizes and strides from 1 to 2^63 - 1")
    } else if view.element == ScalarType::I4 {
        Some("elements other than i4: view the bytes, and unpack them")
    } else if view.element.bits() == 4 && !view.shape.iter().zip(&view.strides).any(pairs_up) {
        Some("an axis of even size and stride 1, along which elements share bytes")
    } else {
        None
    }
}

fn tiling_flaw(view: &TensorViewType, tile: &[usize], padding: Option<Padding>) -> Flaw {
    if tile.is_empty() || tile.len() != view.shape.len() {
        Some("tiles of the view's rank, which is at least 1")
    } else if padding.is_some_and(|padding| padding.bits(view.element).is_none()) {
        Some("a padding that its element type can hold")
    } else {
        tensor_flaw(view).or(pairing_flaw(view.element, tile))
    }
}

fn partition_flaw(partition: &PartitionViewType) -> Flaw {
    let PartitionViewType { tile, view, dim_map, padding } = partition;
    let is_mapped = is_permutation(dim_map, tile.len());
    tiling_flaw(view, tile, *padding)
        .or((!is_mapped).then_some("a dim_map that names each axis once"))
}
