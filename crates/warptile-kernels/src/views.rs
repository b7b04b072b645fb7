//! Views and tile shapes that several calls use.

use warptile::prelude::*;

use crate::Result;

/// How far apart rows of `length` are best put. TMA needs multiples of 16 bytes, and is fastest on whole
/// cache lines.
pub fn aligned_length<T: Element>(length: usize) -> usize {
    let bytes = (length * T::TYPE.bytes()).next_power_of_two().clamp(16, 128);
    length.next_multiple_of(bytes / T::TYPE.bytes())
}

/// A view with `shape` of a new tensor whose rows are [that far](aligned_length) apart.
pub fn aligned<T: Element>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let [length] = last(shape);
    let whole = device.empty(ending_in(shape, [aligned_length::<T>(length)]))?;
    Ok(whole.slice(shape.len() - 1, ..length)?)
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
