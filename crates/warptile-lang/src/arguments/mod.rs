//! What is known of a launch's tensors. Tracing and launching both build on it, and it knows neither.

mod bound;
mod layout;
mod tensor;

use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;
use warptile_tile_ir::check_tile_shape;

pub(crate) use self::bound::{Bound, Condition, count_tiles};
pub(crate) use self::layout::Layout;
pub use self::tensor::TensorArg;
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
    Accumulator,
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

/// How an output is cut.
#[derive(Clone)]
pub(crate) struct Tiling {
    pub tile: SmallVec<[usize; 4]>,
    pub group: usize,
    pub at: &'static Location<'static>,
}

/// Two are equal wherever they were asked for.
impl PartialEq for Tiling {
    #[inline]
    fn eq(&self, other: &Tiling) -> bool {
        (self.group, &self.tile[..]) == (other.group, &other.tile[..])
    }
}
