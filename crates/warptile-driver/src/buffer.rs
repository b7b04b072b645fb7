//! Device memory.

use crate::ffi::{Api, RawStream};
use crate::{Error, Stream};

/// Bytes of device memory that belong to one stream.
///
/// Every operation on the buffer, and its release, is ordered on that stream. So it may be dropped
/// while a kernel that was queued there still uses it.
#[derive(Debug)]
pub struct Buffer {
    stream: Stream,
    address: u64,
    len: usize,
}

impl Buffer {
    /// Allocates `bytes` bytes, which work queued later on `stream` finds to be zero.
    pub fn zeroed(stream: &Stream, bytes: usize) -> Result<Buffer, Error> {
        let mut address = 0;
        if bytes > 0 {
            let pooled = stream.context().has_pools();
            // SAFETY: the pointer is to a local, which is written before the call returns.
            stream.enter(|api, stream| unsafe {
                if pooled {
                    api.cuMemAllocAsync(&mut address, bytes, stream)
                } else {
                    api.cuMemAlloc_v2(&mut address, bytes)
                }
            })?;
        }
        let buffer = Buffer { stream: stream.clone(), address, len: bytes };
        buffer.fill(0)?;
        Ok(buffer)
    }

    /// The device address of the first byte: a multiple of 256, and 0 for an empty buffer.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the size is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The stream that the buffer belongs to.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Queues setting every byte to `byte`, and does not wait.
    pub fn fill(&self, byte: u8) -> Result<(), Error> {
        if self.is_empty() {
            return Ok(());
        }
        // SAFETY: the range is this buffer, whose release is ordered later on the same stream.
        self.stream.enter(|api, stream| unsafe {
            api.cuMemsetD8Async(self.address, byte, self.len, stream)
        })
    }

    /// Copies `from` to `offset`, after the work queued so far, and waits for the copy.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<(), Error> {
        // SAFETY: `copy` checks the device range, and waits while `from` is still borrowed.
        self.copy(offset, from.len(), |api, address, stream| unsafe {
            api.cuMemcpyHtoDAsync_v2(address, from.as_ptr().cast(), from.len(), stream)
        })
    }

    /// Fills `into` from `offset`, after the work queued so far, and waits for the copy.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        // SAFETY: `copy` checks the device range, and waits while `into` is still borrowed.
        self.copy(offset, into.len(), |api, address, stream| unsafe {
            api.cuMemcpyDtoHAsync_v2(into.as_mut_ptr().cast(), address, into.len(), stream)
        })
    }

    /// Queues a copy of `bytes` bytes at `offset`, and returns only when it can no longer run.
    fn copy(
        &self,
        offset: usize,
        bytes: usize,
        queue: impl FnOnce(&Api, u64, RawStream) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if offset.checked_add(bytes).is_none_or(|end| end > self.len) {
            return Err(Error::OutOfBounds { offset, bytes, len: self.len });
        }
        self.stream.enter(|api, stream| {
            api.require_wait()?;
            let address = self.address + offset as u64;
            let queued = if bytes == 0 { Ok(()) } else { queue(api, address, stream) };
            // An error may be an earlier call's, with this copy queued all the same: always wait.
            // SAFETY: `self` keeps the stream alive.
            let finished = unsafe { api.cuStreamSynchronize(stream) };
            queued.and(finished)
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.is_empty() {
            return;
        }
        let pooled = self.stream.context().has_pools();
        // SAFETY: this is the allocation's only owner, and either way of freeing it comes after
        // all the work queued on its stream.
        let _ = self.stream.enter(|api, stream| unsafe {
            if pooled {
                api.cuMemFreeAsync(self.address, stream)
            } else {
                api.cuStreamSynchronize(stream).and_then(|()| api.cuMemFree_v2(self.address))
            }
        });
    }
}
