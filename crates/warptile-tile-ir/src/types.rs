//! The types of values.

use std::fmt;

use crate::{Padding, ScalarType};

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

impl Type {
    /// A tile of `element`.
    pub fn tile(element: impl Into<ElementType>, shape: impl Into<Vec<usize>>) -> Type {
        Type::Tile(TileType { element: element.into(), shape: shape.into() })
    }

    /// A tile of rank 0.
    pub fn scalar(element: impl Into<ElementType>) -> Type {
        Type::tile(element, [])
    }

    /// The tile type, if this is one.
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
        ElementType::Pointer(PointerType { pointee })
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
        Self { element, shape, strides }
    }
}

impl PartitionViewType {
    /// `view` cut into tiles of shape `tile`, with the axes in the same order.
    pub fn new(view: TensorViewType, tile: Vec<usize>, padding: Option<Padding>) -> Self {
        Self { dim_map: (0..tile.len()).collect(), tile, view, padding }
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

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ElementType::Scalar(scalar) => scalar.fmt(f),
            ElementType::Pointer(pointer) => write!(f, "ptr<{}>", pointer.pointee),
        }
    }
}

impl fmt::Display for TensorViewType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: String = extents(&self.shape).into_iter().map(|size| size + "x").collect();
        let strides = extents(&self.strides).join(",");
        write!(f, "tensor_view<{sizes}{}, strides=[{strides}]>", self.element)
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
        }
    }
}
