//! One allocation, on the host or on a GPU.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use warptile_driver::Buffer;
use warptile_lang::executor::TensorArg;

use super::{TensorError, refuse};
use crate::{Device, Result};

pub(crate) struct Storage {
    /// The bytes, unless they are on a GPU.
    host: RwLock<Vec<u8>>,
    gpu: Option<Buffer>,
    pub device: Device,
    pub bytes: usize,
    /// Whether it is a copy of host memory that was lent only for reading.
    is_read_only: bool,
}

/// What new memory holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contents {
    Zeros,
    Unspecified,
}

/// Where a tensor starts. Only this crate can make one, so it marks the tensors that were checked.
pub(crate) struct Place {
    pub storage: Arc<Storage>,
    /// In bytes.
    pub offset: usize,
}

impl Place {
    /// That of one of this crate's tensors.
    #[inline]
    pub fn of(tensor: &TensorArg) -> &Place {
        tensor.owner().downcast_ref().expect("the tensor is one of ours")
    }

    /// The buffer and offset of one of this crate's tensors that is on a GPU.
    #[inline]
    pub fn on_gpu(tensor: &TensorArg) -> (&Buffer, usize) {
        let Place { storage, offset } = Place::of(tensor);
        (storage.buffer().expect("the tensor is on a GPU"), *offset)
    }

    /// The allocation and offset that a launch checks. On a GPU they are those of its whole memory,
    /// since borrowed buffers may overlap and may have any alignment.
    pub fn for_launch(&self) -> (usize, usize) {
        match self.storage.buffer() {
            Some(buffer) => (0, buffer.address() as usize + self.offset),
            None => (Arc::as_ptr(&self.storage).addr(), self.offset),
        }
    }
}

/// Zeroed host memory, or an error in place of an abort.
#[track_caller]
pub(crate) fn host_bytes(bytes: usize) -> Result<Vec<u8>> {
    match bytemuck::try_zeroed_vec(bytes) {
        Ok(memory) => Ok(memory),
        Err(()) => refuse(TensorError::OutOfMemory { bytes }),
    }
}

impl Storage {
    #[track_caller]
    pub fn new(device: &Device, bytes: usize, contents: Contents) -> Result<Arc<Storage>> {
        let allocate = if contents == Contents::Zeros { Buffer::zeroed } else { Buffer::new };
        let gpu = device.stream().map(|stream| allocate(stream, bytes)).transpose()?;
        let host = RwLock::new(host_bytes(if gpu.is_some() { 0 } else { bytes })?);
        let storage =
            Arc::new(Storage { host, gpu, device: device.clone(), bytes, is_read_only: false });
        match contents {
            Contents::Zeros => device.record_zeroing(&storage)?,
            // On the CPU these bytes are NaNs and -1s, so an element that nothing wrote stands out.
            Contents::Unspecified => storage.host_mut().fill(0xff),
        }
        Ok(storage)
    }

    pub fn over(device: &Device, buffer: Buffer) -> Arc<Storage> {
        let (device, bytes) = (device.clone(), buffer.len());
        let (host, gpu) = (RwLock::default(), Some(buffer));
        Arc::new(Storage { host, gpu, device, bytes, is_read_only: false })
    }

    /// `device` is an interpreter.
    #[cfg(feature = "dlpack")]
    pub fn on_host(device: &Device, contents: Vec<u8>, is_read_only: bool) -> Arc<Storage> {
        let (device, bytes) = (device.clone(), contents.len());
        Arc::new(Storage { host: RwLock::new(contents), gpu: None, device, bytes, is_read_only })
    }

    /// Refuses a write to host memory as the driver would on a GPU.
    pub fn require_writable(&self) -> Result<()> {
        if self.is_read_only { Err(warptile_driver::Error::ReadOnly.into()) } else { Ok(()) }
    }

    /// Its memory, if that is on a GPU.
    #[inline]
    pub fn buffer(&self) -> Option<&Buffer> {
        self.gpu.as_ref()
    }

    pub fn host(&self) -> RwLockReadGuard<'_, Vec<u8>> {
        self.host.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn host_mut(&self) -> RwLockWriteGuard<'_, Vec<u8>> {
        self.host.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.device.require_live("a copy to the host")?;
        self.device.settle();
        match &self.gpu {
            Some(buffer) => buffer.read(offset, into)?,
            None => into.copy_from_slice(&self.host()[offset..][..into.len()]),
        }
        Ok(())
    }

    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.device.require_live("a copy from the host")?;
        self.require_writable()?;
        self.device.settle();
        match &self.gpu {
            Some(buffer) => buffer.write(offset, from)?,
            None => self.host_mut()[offset..][..from.len()].copy_from_slice(from),
        }
        Ok(())
    }
}
