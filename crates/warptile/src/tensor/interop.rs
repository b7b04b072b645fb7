//! Tensors and the driver's buffers, which are the way to other libraries' memory.

use warptile_driver::Buffer;

use super::{Storage, Tensor, TensorError, refuse, row_major};
use crate::{Element, Result};

impl<T: Element> Tensor<T> {
    /// A row-major tensor over the start of `buffer`, with no copy. Its device is the buffer's stream.
    ///
    /// Any bytes will do: a `bool` that is not 0 is `true`.
    #[track_caller]
    pub fn from_buffer(buffer: &Buffer, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::over(buffer.clone(), shape.as_ref().to_vec(), row_major(shape.as_ref()))
    }

    /// The allocation that it lies in, and the offset of its first element in bytes. A tensor of
    /// the interpreter has none.
    pub fn buffer(&self) -> Option<(&Buffer, usize)> {
        Some((self.place().storage.buffer()?, self.place().offset))
    }

    #[track_caller]
    pub(super) fn over(buffer: Buffer, shape: Vec<usize>, strides: Vec<usize>) -> Result<Self> {
        let (address, bytes) = (buffer.address(), size_of::<T>());
        if !address.is_multiple_of(bytes as u64) {
            return refuse(TensorError::Misaligned { address, bytes });
        }
        Self::new(Storage::from_buffer(buffer), shape, strides, 0)
    }
}
