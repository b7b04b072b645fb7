//! Kernels that go along the last axis of a tensor of any rank.
//!
//! A row that fits a tile is read once. A wider one is first [summarised](summary) by many blocks. On
//! a GPU, thread-level kernels take plain softmax and RMSNorm of aligned 16-bit rows of 512 to 32,768.

mod cross_entropy;
mod norm;
mod softmax;
mod summary;
mod threads;

pub use cross_entropy::{cross_entropy, cross_entropy_in_place};
pub use norm::{Norm, rms_norm};
pub use softmax::{Softmax, softmax, softmax_in_place};
use warptile::prelude::*;

use crate::Result;
use crate::error::Check;
use crate::views::ending_in;

/// The most columns of a tile, and the fewest elements.
const WIDEST: usize = 8192;
const SMALLEST: usize = 2048;

/// The length of the rows of `x`.
fn columns<T: Element>(check: Check, argument: &'static str, x: &Tensor<T>) -> Result<usize> {
    check.that(!x.shape().is_empty(), argument, "at least one axis", x.shape())?;
    Ok(x.shape()[x.shape().len() - 1])
}

/// `x` as a matrix, if its rows are evenly spaced.
fn as_matrix<T: Element>(x: &Tensor<T>) -> Option<Tensor<T>> {
    let (columns, outer) = x.shape().split_last()?;
    if outer.len() == 1 {
        Some(x.clone())
    } else {
        x.reshape([outer.iter().product(), *columns]).ok()
    }
}

fn is_flat<T: Element>(x: &Tensor<T>) -> bool {
    as_matrix(x).is_some()
}

/// How one call views its tensors: as matrices if all of them allow it, and otherwise as they are.
#[derive(Clone, Copy)]
struct Layout {
    is_flat: bool,
}

impl Layout {
    fn of(are_flat: &[bool]) -> Layout {
        Layout { is_flat: !are_flat.contains(&false) }
    }

    fn view<T: Element>(self, x: &Tensor<T>) -> Tensor<T> {
        as_matrix(x).filter(|_| self.is_flat).unwrap_or_else(|| x.clone())
    }
}

/// The tile for a tensor of `shape`, which has at least two axes.
fn tile_for(shape: &[usize]) -> Vec<usize> {
    let width = shape[shape.len() - 1].next_power_of_two().min(WIDEST);
    ending_in(&vec![1; shape.len()], [(SMALLEST / width).max(1), width])
}

fn is_wide(shape: &[usize]) -> bool {
    shape[shape.len() - 1] > WIDEST
}

/// This block's tile of `x`, or of `y` itself if there is no `x`.
fn load_input<T: Element>(y: &OutTile<T>, x: Option<View<T>>, padding: Padding) -> Tile<T> {
    match x {
        Some(x) => x.tiles(y.dims()).padding(padding).load(&y.indices()[..]),
        None => y.padding(padding).load(),
    }
}
