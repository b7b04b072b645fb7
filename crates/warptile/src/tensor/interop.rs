//! Tensors and the driver's buffers, which are the way to other libraries' memory.

use warptile_driver::Buffer;

use super::{Storage, Tensor, TensorError, refuse, row_major};
use crate::{Device, Element, Result};

impl<T: Element> Tensor<T> {
    /// A row-major tensor over the start of `buffer`, with no copy. Its device is the buffer's stream.
    ///
    /// Any bytes will do: a `bool` that is not 0 is `true`.
    #[track_caller]
    pub fn from_buffer(buffer: &Buffer, shape: impl AsRef<[usize]>) -> Result<Self> {
        let (device, shape) = (Device::from_stream(buffer.stream().clone()), shape.as_ref());
        Self::over(&device, buffer.clone(), shape, &row_major(shape), 0)
    }

    /// The allocation that it lies in, and the offset of its first element in bytes. A tensor of
    /// the interpreter has none.
    pub fn buffer(&self) -> Option<(&Buffer, usize)> {
        Some((self.place().storage.buffer()?, self.place().offset))
    }

    #[cfg(any(feature = "cudarc", feature = "dlpack"))]
    #[track_caller]
    pub(super) fn require_gpu(&self, operation: &'static str) -> Result<(&Buffer, usize)> {
        self.device().require_live("sharing a tensor")?;
        let Some(place) = self.buffer() else { return refuse(TensorError::NotOnGpu { operation }) };
        Ok(place)
    }

    /// A view of `buffer`, which is memory of `device`'s GPU, from element number `offset`.
    #[track_caller]
    pub(super) fn over(
        device: &Device,
        buffer: Buffer,
        shape: &[usize],
        strides: &[usize],
        offset: usize,
    ) -> Result<Self> {
        let (address, bytes) = (buffer.address(), size_of::<T>());
        if !address.is_multiple_of(bytes as u64) {
            return refuse(TensorError::Misaligned { address, bytes });
        }
        Self::new(Storage::over(device, buffer), shape, strides, offset)
    }
}
