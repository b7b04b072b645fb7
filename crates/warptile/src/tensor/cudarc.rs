//! Sharing tensors with cudarc, and so with cuBLAS, candle and NCCL. Nothing here copies.

use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DeviceRepr};
use warptile_driver::{Buffer, Lent};

use super::Tensor;
use crate::{Element, Result};

impl<T: Element + Pod + DeviceRepr> Tensor<T> {
    /// Takes over cudarc's memory, as a row-major tensor whose device is the slice's stream.
    #[track_caller]
    pub fn from_cudarc(slice: CudaSlice<T>, shape: impl AsRef<[usize]>) -> Result<Self> {
        Tensor::from_buffer(&Buffer::from_cudarc(slice)?, shape)
    }

    /// Hands the tensor's whole allocation over to cudarc, for work on `stream`. It is refused if
    /// another view or a graph uses the allocation.
    #[track_caller]
    pub fn into_cudarc(self, stream: &Arc<CudaStream>) -> Result<CudaSlice<T>> {
        self.require_contiguous("into_cudarc")?;
        let (buffer, offset) = self.require_gpu("into_cudarc")?;
        if offset != 0 || self.spanned_bytes() != buffer.len() {
            let what = "handing over a part of an allocation";
            let reason = "lend it with `lend_to_cudarc`".to_owned();
            return Err(warptile_driver::Error::Unsupported { what, reason }.into());
        }
        let buffer = buffer.clone();
        drop(self);
        Ok(buffer.into_cudarc(stream)?)
    }

    /// Lends a contiguous tensor to cudarc, for work on `stream`. The loan keeps the memory alive.
    #[track_caller]
    pub fn lend_to_cudarc(&self, stream: &Arc<CudaStream>) -> Result<Lent<T>> {
        self.require_contiguous("lend_to_cudarc")?;
        let (buffer, offset) = self.require_gpu("lend_to_cudarc")?;
        Ok(buffer.lend_to_cudarc(offset..offset + self.spanned_bytes(), stream)?)
    }

    /// Borrows cudarc's memory as a row-major input while `work` runs. cudarc's later work follows
    /// whatever was launched on it, and a clone or a graph that is left over refuses further use.
    pub fn borrow_cudarc<R>(
        view: &CudaView<'_, T>,
        shape: impl AsRef<[usize]>,
        work: impl FnOnce(&Tensor<T>) -> Result<R>,
    ) -> Result<R> {
        Buffer::borrow_cudarc(view, |buffer| work(&Tensor::from_buffer(buffer, shape)?))?
    }

    /// Like [`borrow_cudarc`](Self::borrow_cudarc), for an output too.
    pub fn borrow_cudarc_mut<R>(
        view: &mut CudaViewMut<'_, T>,
        shape: impl AsRef<[usize]>,
        work: impl FnOnce(&mut Tensor<T>) -> Result<R>,
    ) -> Result<R> {
        Buffer::borrow_cudarc_mut(view, |buffer| work(&mut Tensor::from_buffer(buffer, shape)?))?
    }
}
