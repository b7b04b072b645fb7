//! Filling and copying.

use std::ops::Range;

use crate::abi::CUstream;
use crate::ffi::Api;
use crate::{Access, Buffer, Error, Pending, Pinned, Stream};

const HOST_COPY: &str = "a copy to or from the host";

impl Stream {
    /// Queues setting every byte of `buffer` to `byte`, and does not wait.
    pub fn fill(&self, buffer: &Buffer, byte: u8) -> Result<(), Error> {
        self.submit([(buffer, Access::Write)].into_iter(), None, |api, stream| match buffer.len() {
            0 => Ok(()),
            // SAFETY: the range is the buffer, which `submit` keeps until the work is done.
            len => unsafe { api.cuMemsetD8Async(buffer.address(), byte, len, stream) },
        })
    }

    /// Queues a copy of the bytes `range` of `from` to `offset` of `to`, and does not wait.
    pub fn copy(
        &self,
        from: &Buffer,
        range: Range<usize>,
        to: &Buffer,
        offset: usize,
    ) -> Result<(), Error> {
        let bytes = range.len();
        let (source, destination) = (from.locate(range.start, bytes)?, to.locate(offset, bytes)?);
        if source.abs_diff(destination) < bytes as u64 {
            return Err(Error::Overlap);
        }
        let buffers = [(from, Access::Read), (to, Access::Write)];
        self.submit(buffers.into_iter(), None, |api, stream| match bytes {
            0 => Ok(()),
            // SAFETY: both ranges lie in buffers that `submit` keeps until the work is done.
            _ => unsafe { api.cuMemcpyDtoDAsync_v2(destination, source, bytes, stream) },
        })
    }

    /// Copies `from` to `offset` of `to`, after the work queued so far, and waits for the copy.
    pub fn write(&self, to: &Buffer, offset: usize, from: &[u8]) -> Result<(), Error> {
        // SAFETY: `blocking` waits while `from` is still borrowed.
        self.blocking(to, Access::Write, || unsafe { self.queue_write(to, offset, from) })
    }

    /// Fills `into` from `offset` of `from`, after the work queued so far, and waits for the copy.
    pub fn read(&self, from: &Buffer, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        // SAFETY: `blocking` waits while `into` is still borrowed.
        self.blocking(from, Access::Read, || unsafe { self.queue_read(from, offset, into) })
    }

    /// Queues a copy of `from` to `offset` of `to`. The copy owns `from` until it is done.
    pub fn write_async(&self, to: &Buffer, offset: usize, from: Pinned) -> Pending<Pinned> {
        // SAFETY: the bytes stay where they are, and `after` keeps them until the copy is done.
        let queued = unsafe { self.queue_write(to, offset, &from) };
        self.after(queued, from)
    }

    /// Queues filling `into` from `offset` of `from`. The copy owns `into` until it is done.
    pub fn read_async(&self, from: &Buffer, offset: usize, mut into: Pinned) -> Pending<Pinned> {
        // SAFETY: the bytes stay where they are, and `after` keeps them until the copy is done.
        let queued = unsafe { self.queue_read(from, offset, &mut into) };
        self.after(queued, into)
    }

    /// Queues a copy, and returns only when it can no longer run.
    fn blocking(
        &self,
        buffer: &Buffer,
        access: Access,
        queue: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        // The driver waits inside a copy of pageable memory, where the context's lock is held. Waiting
        // here first keeps a long kernel from holding up other threads' launches, and shows that
        // this driver can wait at all.
        self.host_copy((buffer, access), 0, 0, |_, _, _| Ok(()))?;
        self.synchronize()?;
        // An error may be an earlier call's, with this copy queued all the same: always wait.
        queue().and(self.synchronize())
    }

    /// # Safety
    ///
    /// `from` is neither changed nor freed until the stream has passed this point, even on an error.
    unsafe fn queue_write(&self, to: &Buffer, offset: usize, from: &[u8]) -> Result<(), Error> {
        // SAFETY: `host_copy` checks the device range, and the caller keeps the host's.
        self.host_copy((to, Access::Write), offset, from.len(), |api, address, stream| unsafe {
            api.cuMemcpyHtoDAsync_v2(address, from.as_ptr().cast(), from.len(), stream)
        })
    }

    /// # Safety
    ///
    /// `into` is neither used nor freed until the stream has passed this point, even on an error.
    unsafe fn queue_read(
        &self,
        from: &Buffer,
        offset: usize,
        into: &mut [u8],
    ) -> Result<(), Error> {
        // SAFETY: `host_copy` checks the device range, and the caller keeps the host's.
        self.host_copy((from, Access::Read), offset, into.len(), |api, address, stream| unsafe {
            api.cuMemcpyDtoHAsync_v2(into.as_mut_ptr().cast(), address, into.len(), stream)
        })
    }

    fn host_copy(
        &self,
        (buffer, access): (&Buffer, Access),
        offset: usize,
        bytes: usize,
        copy: impl FnOnce(&Api, u64, CUstream) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let address = buffer.locate(offset, bytes)?;
        self.run(HOST_COPY, [(buffer, access)].into_iter(), |api, stream| match bytes {
            0 => Ok(()),
            _ => copy(api, address, stream),
        })
    }
}
