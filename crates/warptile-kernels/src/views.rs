//! Views and tile shapes that several calls use.

use warptile::prelude::*;

use crate::Result;

/// `tensor` with a new axis of size 1 at `axis`.
pub fn with_unit_axis<T: Element>(tensor: &Tensor<T>, axis: usize) -> Result<Tensor<T>> {
    let (mut shape, mut strides) = (tensor.shape().to_vec(), tensor.strides().to_vec());
    let stride = strides.get(axis).map_or(1, |stride| (stride * shape[axis]).max(1));
    shape.insert(axis, 1);
    strides.insert(axis, stride);
    Ok(tensor.as_strided(shape, strides)?)
}

/// A new tensor whose rows are lengthened to a multiple of 16 bytes, and a view of it with `shape`.
pub fn aligned<T: Element>(device: &Device, shape: &[usize]) -> Result<[Tensor<T>; 2]> {
    let (mut padded, last) = (shape.to_vec(), shape.len() - 1);
    padded[last] = shape[last].next_multiple_of(16 / T::TYPE.bytes());
    let whole = device.zeros(padded)?;
    let view = whole.slice(last, ..shape[last])?;
    Ok([whole, view])
}

/// A tile of about `elements` that is as wide as it can be.
pub fn widest_tile(shape: &[usize], elements: usize) -> Vec<usize> {
    let (mut tile, mut room) = (shape.to_vec(), elements);
    for size in tile.iter_mut().rev() {
        *size = size.next_power_of_two().min(room);
        room /= *size;
    }
    tile
}

/// `items`, with `last` in the place of its last ones.
pub fn ending_in<I: Copy, const N: usize>(items: &[I], last: [I; N]) -> Vec<I> {
    [&items[..items.len() - N], &last].concat()
}

/// The last `N` of `items`.
pub fn last<I: Copy, const N: usize>(items: &[I]) -> [I; N] {
    *items.last_chunk().expect("the rank was checked")
}

#[kernel]
fn copy_tiles<T: Element>(to: &mut OutTile<T>, from: &View<T>) {
    to.store(from.load_like(to));
}

/// Copies between two matrices, or batches of them, of one shape.
pub fn copy<T: Element>(to: &mut Tensor<T>, from: &Tensor<T>) -> Result<()> {
    let has_rows = |tensor: &Tensor<T>| tensor.strides().last() == Some(&1);
    let tile = match has_rows(to) && has_rows(from) {
        true => widest_tile(to.shape(), 2048),
        false => ending_in(&vec![1; to.shape().len()], [64, 64]),
    };
    Ok(copy_tiles(to.partition(tile), from).launch(from.device())?)
}
