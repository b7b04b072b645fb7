//! The types of values.

use std::fmt;

use warptile_target::BytecodeVersion;

use crate::{Padding, PointerClass, ScalarType};

/// The most elements that a tile may have.
pub const MAX_TILE_ELEMENTS: usize = 1 << 24;

/// The type of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// Orders memory operations. It carries no data.
    Token,
    /// An array of static shape. A scalar is a tile of rank 0.
    Tile(TileType),
    /// A strided array in global memory.
    TensorView(TensorViewType),
    /// A tensor view cut into a grid of equal tiles.
    PartitionView(PartitionViewType),
    /// A tensor view cut into tiles that start a fixed step apart.
    StridedView(StridedViewType),
    /// A tensor view whose tiles are gathered and scattered along one axis.
    GatherScatterView(GatherScatterViewType),
}

/// What a tile holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ElementType {
    /// Numbers.
    Scalar(ScalarType),
    /// Addresses of numbers in global memory.
    Pointer(PointerType),
}

/// The type of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PointerType {
    /// What it points at.
    pub pointee: ScalarType,
    /// The kind of memory that it points into, if that is stated.
    pub class: Option<PointerClass>,
}

/// The type of a tile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TileType {
    /// What it holds.
    pub element: ElementType,
    /// Its sizes, each a power of two. Elements are in row-major order.
    pub shape: Vec<usize>,
}

/// The type of a tensor view. A size or stride that is `None` is given at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TensorViewType {
    /// What it holds.
    pub element: ScalarType,
    /// Its sizes, all positive.
    pub shape: Vec<Option<u64>>,
    /// Its strides in elements, all positive.
    pub strides: Vec<Option<u64>>,
    /// The kind of memory that it views, if that is stated.
    pub class: Option<PointerClass>,
}

/// The type of a partition view.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PartitionViewType {
    /// The shape of each tile.
    pub tile: Vec<usize>,
    /// The tensor view that is cut.
    pub view: TensorViewType,
    /// For each axis of the tile, the axis of the view that it runs along.
    pub dim_map: Vec<usize>,
    /// What a load gives beyond the view's edge. With none, those elements are undefined.
    pub padding: Option<Padding>,
}

/// The type of a strided view.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct StridedViewType {
    /// The tiles, as if they lay side by side.
    pub partition: PartitionViewType,
    /// For each axis of the tile, the elements from the start of one tile to that of the next.
    pub steps: Vec<usize>,
}

/// The type of a gather/scatter view. It is indexed by elements, not by tiles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct GatherScatterViewType {
    /// The shape of each tile.
    pub tile: Vec<usize>,
    /// The tensor view that is accessed.
    pub view: TensorViewType,
    /// The axis whose index is a tile, with an element for each row.
    pub sparse_axis: usize,
    /// What a load gives beyond the view's edge. With none, those elements are undefined.
    pub padding: Option<Padding>,
}

/// The first bytecode version that has `scalar`.
pub fn scalar_since(scalar: ScalarType) -> BytecodeVersion {
    match scalar {
        ScalarType::F8E8M0FNU => BytecodeVersion::V13_2,
        ScalarType::F4E2M1FN | ScalarType::I4 => BytecodeVersion::V13_3,
        ScalarType::F8E5M3FNU => BytecodeVersion::V13_4,
        _ => BytecodeVersion::V13_1,
    }
}

impl Type {
    /// The tensor view and the shape of the tiles, if this is a view that loads and stores take.
    pub fn as_tiled_view(&self) -> Option<(&TensorViewType, &[usize])> {
        match self {
            Type::PartitionView(partition)
            | Type::StridedView(StridedViewType { partition, .. }) => {
                Some((&partition.view, &partition.tile))
            }
            Type::GatherScatterView(sparse) => Some((&sparse.view, &sparse.tile)),
            _ => None,
        }
    }

    /// What a load gives beyond the edge, if this is a view of tiles that has padding.
    pub fn padding(&self) -> Option<Padding> {
        match self {
            Type::PartitionView(partition)
            | Type::StridedView(StridedViewType { partition, .. }) => partition.padding,
            Type::GatherScatterView(sparse) => sparse.padding,
            _ => None,
        }
    }

    /// A tile of `element`.
    pub fn tile(element: impl Into<ElementType>, shape: impl Into<Vec<usize>>) -> Type {
        Type::Tile(TileType { element: element.into(), shape: shape.into() })
    }

    /// A tile of rank 0.
    pub fn scalar(element: impl Into<ElementType>) -> Type {
        Type::tile(element, [])
    }

    /// The tile type, if this is one.
    #[inline]
    pub fn as_tile(&self) -> Option<&TileType> {
        match self {
            Type::Tile(tile) => Some(tile),
            _ => None,
        }
    }
}

impl ElementType {
    /// A pointer to `pointee`.
    pub fn pointer(pointee: ScalarType) -> ElementType {
        PointerType::new(pointee, None).into()
    }
}

impl PointerType {
    /// A pointer to `pointee`, in memory of this class.
    pub fn new(pointee: ScalarType, class: Option<PointerClass>) -> PointerType {
        PointerType { pointee, class }
    }
}

impl From<PointerType> for ElementType {
    fn from(pointer: PointerType) -> ElementType {
        ElementType::Pointer(pointer)
    }
}

impl From<ScalarType> for ElementType {
    fn from(scalar: ScalarType) -> ElementType {
        ElementType::Scalar(scalar)
    }
}

impl TileType {
    /// The element type, unless it is a pointer.
    pub fn scalar(&self) -> Option<ScalarType> {
        match self.element {
            ElementType::Scalar(scalar) => Some(scalar),
            ElementType::Pointer(_) => None,
        }
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

impl TensorViewType {
    /// A view of `element` with these sizes and strides.
    pub fn new(element: ScalarType, shape: Vec<Option<u64>>, strides: Vec<Option<u64>>) -> Self {
        Self { element, shape, strides, class: None }
    }
}

impl PartitionViewType {
    /// `view` cut into tiles of shape `tile`, with the axes in the same order.
    pub fn new(view: TensorViewType, tile: Vec<usize>, padding: Option<Padding>) -> Self {
        Self { dim_map: (0..tile.len()).collect(), tile, view, padding }
    }
}

impl StridedViewType {
    /// The tiles of `partition`, `steps` apart.
    pub fn new(partition: PartitionViewType, steps: Vec<usize>) -> Self {
        Self { partition, steps }
    }
}

impl GatherScatterViewType {
    /// `view` as tiles of shape `tile`, gathered along `sparse_axis`.
    pub fn new(
        view: TensorViewType,
        tile: Vec<usize>,
        sparse_axis: usize,
        padding: Option<Padding>,
    ) -> Self {
        Self { tile, view, sparse_axis, padding }
    }
}

/// A shape that no tile can have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum ShapeError {
    /// Every size of a tile is a power of two.
    #[error("tile size {size} in shape {shape:?} is not a power of two")]
    #[diagnostic(help(
        "use {}: loads pad, and stores drop, whatever lies past a tensor's edge",
        size.checked_next_power_of_two().unwrap_or(MAX_TILE_ELEMENTS)
    ))]
    NotPowerOfTwo { size: usize, shape: Vec<usize> },

    /// A tile has at most [`MAX_TILE_ELEMENTS`] elements.
    #[error("a tile of shape {shape:?} has more than {MAX_TILE_ELEMENTS} elements")]
    #[diagnostic(help("use smaller tiles, and loop over them"))]
    TooLarge { shape: Vec<usize> },
}

/// Checks that a tile can have `shape`.
#[inline]
pub fn check_tile_shape(shape: &[usize]) -> Result<(), ShapeError> {
    if let Some(&size) = shape.iter().find(|size| !size.is_power_of_two()) {
        return Err(ShapeError::NotPowerOfTwo { size, shape: shape.to_vec() });
    }
    if shape.iter().fold(1, |total: usize, size| total.saturating_mul(*size)) > MAX_TILE_ELEMENTS {
        return Err(ShapeError::TooLarge { shape: shape.to_vec() });
    }
    Ok(())
}

/// Whether the shapes are `[M, K]`, `[K, N]` and `[M, N]`, with or without one batch axis in front.
pub fn is_matrix_product(shapes: [&[usize]; 3]) -> bool {
    match shapes {
        [[batch @ .., m, k], [rhs_batch @ .., inner, n], [acc_batch @ .., rows, columns]] => {
            let batched = batch.len() <= 1 && batch == rhs_batch && batch == acc_batch;
            batched && (m, k, n) == (rows, inner, columns)
        }
        _ => false,
    }
}

fn extents(extents: &[Option<u64>]) -> Vec<String> {
    extents.iter().map(|extent| extent.map_or("?".into(), |known| known.to_string())).collect()
}

fn class(class: Option<PointerClass>) -> String {
    class.map_or(String::new(), |class| format!(", {class}"))
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ElementType::Scalar(scalar) => scalar.fmt(f),
            ElementType::Pointer(pointer) => {
                write!(f, "ptr<{}{}>", pointer.pointee, class(pointer.class))
            }
        }
    }
}

impl fmt::Display for TensorViewType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: String = extents(&self.shape).into_iter().map(|size| size + "x").collect();
        let strides = extents(&self.strides).join(",");
        write!(f, "tensor_view<{sizes}{}, strides=[{strides}]{}>", self.element, class(self.class))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Token => f.write_str("token"),
            Type::Tile(tile) => {
                f.write_str("tile<")?;
                tile.shape.iter().try_for_each(|size| write!(f, "{size}x"))?;
                write!(f, "{}>", tile.element)
            }
            Type::TensorView(view) => view.fmt(f),
            Type::PartitionView(PartitionViewType { tile, view, .. }) => {
                write!(f, "partition_view<tile={tile:?}, {view}>")
            }
            Type::StridedView(StridedViewType { partition, steps }) => {
                let PartitionViewType { tile, view, .. } = partition;
                write!(f, "strided_view<tile={tile:?}, steps={steps:?}, {view}>")
            }
            Type::GatherScatterView(GatherScatterViewType { tile, view, sparse_axis, .. }) => {
                write!(f, "gather_scatter_view<tile={tile:?}, {view}, sparse_axis={sparse_axis}>")
            }
        }
    }
}
