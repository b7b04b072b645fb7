//! Copying operands into rows that TMA can read.

use warptile::prelude::*;
use warptile::{Backend, Launch};

use crate::Result;
use crate::views::{aligned_length, ending_in, last, widest_tile};

/// The elements that a block copies.
const ELEMENTS: usize = 2048;

/// Copies each matrix below the last, from a new tile on.
#[kernel]
fn stack<T: Element>(to: &mut OutTile<T>, from: Vec<View<T>>) {
    pdl::launch_dependents();
    let (mut index, down) = (to.indices(), to.dims().len() - 2);
    for matrix in from {
        let tiles = matrix.tiles(to.dims()).tma(false);
        if (index[down] >= 0) & (index[down] < tiles.count(down)) {
            to.tma(false).store(tiles.load(&index[..]));
        }
        index[down] -= tiles.count(down);
    }
}

/// Whether one launch can copy both.
pub fn can_stack<T: Element>([a, b]: [&Tensor<T>; 2]) -> bool {
    let [rows, _] = last(a.shape());
    a.shape() == ending_in(b.shape(), [rows, last::<_, 1>(b.shape())[0]])
}

/// Room for a copy of each of `matrices`, and the launch that makes them.
pub fn copies<T: Element>(
    device: &Device,
    matrices: &[Tensor<T>],
) -> Result<(Vec<Tensor<T>>, Launch)> {
    let shape = matrices[0].shape();
    let ([down, across], [length]) = ([2, 1].map(|back| shape.len() - back), last(shape));
    let pitch = aligned_length::<T>(length);
    // A tile is long where the source is contiguous, but a very long one would waste the end of a row.
    let [rows, columns] = match last(matrices[0].strides()) {
        [1, across] if across > 1 => [ELEMENTS / 64, 64],
        _ => last(&widest_tile(&[ELEMENTS, pitch.min(ELEMENTS / 8)], ELEMENTS)),
    };
    let heights = matrices.iter().map(|matrix| matrix.shape()[down].next_multiple_of(rows));
    let mut all = device.empty::<T>(ending_in(shape, [heights.sum(), pitch]))?;
    let (mut views, mut top) = (Vec::new(), 0);
    for height in matrices.iter().map(|matrix| matrix.shape()[down]) {
        views.push(all.slice(down, top..top + height)?.slice(across, ..length)?);
        top += height.next_multiple_of(rows);
    }
    let tiles = all.partition(ending_in(&vec![1; shape.len()], [rows, columns]));
    // Not every release of tileiras has dependent launches.
    Ok((views, stack(tiles, Vec::from_iter(matrices)).backend(Backend::Native)))
}
