//! Tensors as a kernel sees them: views, output tiles, and their loads and stores.

mod access;
mod bounds;
mod broadcast;
mod elements;
mod grid;
mod handles;

pub use elements::Accumulator;
pub(crate) use grid::grid_of;
pub use handles::{OutTile, Tiles, View};
pub(crate) use handles::{TensorRef, sizes};
