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

/// The elements from one row to the next, if that is the same throughout.
fn row_stride<T: Element>(x: &Tensor<T>) -> Option<usize> {
    let mut outer = x.shape().iter().zip(x.strides()).rev().skip(1).filter(|(size, _)| **size > 1);
    let Some((size, stride)) = outer.next() else {
        return Some(x.len().next_multiple_of(16).max(1));
    };
    let span =
        |span: usize, (size, stride): (&usize, &usize)| (*stride == span).then(|| span * size);
    outer.try_fold(size * stride, span).map(|_| *stride)
}

/// How one call views its tensors: as matrices if all of them allow it, and otherwise as they are.
#[derive(Clone, Copy)]
struct Layout {
    is_flat: bool,
}

impl Layout {
    fn of(row_strides: &[Option<usize>]) -> Layout {
        Layout { is_flat: row_strides.iter().all(Option::is_some) }
    }

    fn view<T: Element>(self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let last = x.shape().len() - 1;
        let Some(stride) = row_stride(x).filter(|_| self.is_flat && last != 1) else {
            return Ok(x.clone());
        };
        let shape = [x.shape()[..last].iter().product(), x.shape()[last]];
        Ok(x.as_strided(shape, [stride, x.strides()[last]])?)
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
