//! One allocation, on the host or on a GPU.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use warptile_driver::Buffer;

use super::{TensorError, refuse};
use crate::{Device, Result};

pub(crate) struct Storage {
    /// The bytes, unless they are on a GPU.
    host: RwLock<Vec<u8>>,
    gpu: Option<Buffer>,
    pub device: Device,
    pub bytes: usize,
}

/// Zeroed host memory, or an error in place of an abort.
#[track_caller]
pub(super) fn host_bytes(bytes: usize) -> Result<Vec<u8>> {
    match bytemuck::try_zeroed_vec(bytes) {
        Ok(memory) => Ok(memory),
        Err(()) => refuse(TensorError::OutOfMemory { bytes }),
    }
}

impl Storage {
    #[track_caller]
    pub fn zeroed(device: &Device, bytes: usize) -> Result<Storage> {
        let gpu = device.stream().map(|stream| Buffer::zeroed(stream, bytes)).transpose()?;
        let host = RwLock::new(host_bytes(if gpu.is_some() { 0 } else { bytes })?);
        Ok(Storage { host, gpu, device: device.clone(), bytes })
    }

    /// Where it starts in a GPU's memory.
    pub fn address(&self) -> u64 {
        self.gpu.as_ref().map_or(0, Buffer::address)
    }

    pub fn host(&self) -> RwLockReadGuard<'_, Vec<u8>> {
        self.host.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn host_mut(&self) -> RwLockWriteGuard<'_, Vec<u8>> {
        self.host.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        match &self.gpu {
            Some(buffer) => buffer.read(offset, into)?,
            None => into.copy_from_slice(&self.host()[offset..][..into.len()]),
        }
        Ok(())
    }

    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        match &self.gpu {
            Some(buffer) => buffer.write(offset, from)?,
            None => self.host_mut()[offset..][..from.len()].copy_from_slice(from),
        }
        Ok(())
    }
}
