//! Tensors as a kernel sees them: inputs, outputs, and their loads and stores.

mod access;
mod broadcast;
mod elements;
mod grid;
mod handles;
mod indices;
mod input;
mod output;
mod shared;

pub(crate) use grid::grid_of;
use handles::options;
pub(crate) use handles::{TensorRef, sizes};
pub use input::{Tiles, View};
pub use output::OutTile;
pub use shared::{Accumulator, Scatter};
