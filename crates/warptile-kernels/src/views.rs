//! Views and tile shapes that several calls use.

use warptile::prelude::*;

use crate::Result;

/// A view with `shape` of a new tensor whose rows are lengthened to a multiple of 16 bytes.
pub fn aligned<T: Element>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let (mut padded, last) = (shape.to_vec(), shape.len() - 1);
    padded[last] = shape[last].next_multiple_of(16 / T::TYPE.bytes());
    Ok(device.empty(padded)?.slice(last, ..shape[last])?)
}

/// Whether the rows of `tensor` are contiguous, and start at multiples of 16 bytes.
pub fn has_vector_rows<T: Element>(tensor: &Tensor<T>) -> bool {
    // A tensor map asks the same of a layout.
    tensor.boxes(ending_in(&vec![1; tensor.shape().len()], [16 / T::TYPE.bytes()])).is_possible()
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
