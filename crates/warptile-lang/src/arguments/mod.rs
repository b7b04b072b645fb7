//! What is known of a launch's tensors. Tracing and launching both build on it, and it knows neither.

mod layout;
mod overlap;
mod tensor;
mod tiling;

use std::sync::Arc;

use warptile_tile_ir::check_tile_shape;

pub(crate) use self::layout::Layout;
pub use self::tensor::TensorArg;
pub(crate) use self::tiling::{Span, Tiling, count_tiles};
use crate::error::KernelError;

/// A tensor that a launch was given.
#[derive(Clone)]
pub(crate) struct TensorParam {
    pub name: &'static str,
    pub tensor: Arc<TensorArg>,
    pub role: Role,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Role {
    Input,
    Output(Tiling),
    /// An `Accumulator` or a `Scatter`.
    Shared,
    Raw,
}

impl TensorParam {
    /// How it is cut, if it is an output.
    #[inline]
    pub fn tiling(&self) -> Option<&Tiling> {
        if let Role::Output(tiling) = &self.role { Some(tiling) } else { None }
    }

    /// Refuses a shape of tile that cannot cut it.
    pub fn check_tile(&self, tile: &[usize]) -> Result<(), KernelError> {
        check_tile_shape(tile)?;
        let (name, shape) = (self.name, self.tensor.shape());
        match tile.len() == shape.len() {
            true => Ok(()),
            false => {
                Err(KernelError::TileRank { name, shape: shape.to_vec(), tile: tile.to_vec() })
            }
        }
    }
}
