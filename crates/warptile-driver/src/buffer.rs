//! Device memory.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, mem};

use crate::order::Users;
use crate::{Access, Context, Error, Loan, Owner, Stream};

/// Bytes of device memory. Clones are the same memory.
///
/// Any stream of its GPU may use it: a use follows the writes queued before it, and a write follows
/// the reads too. It is freed after the last clone and after all such work, so it may be dropped
/// while a kernel still uses it.
#[derive(Clone)]
pub struct Buffer(pub(crate) Arc<Allocation>);

pub(crate) struct Allocation {
    address: u64,
    len: usize,
    /// The id of the stream that may do anything to it with no more ordering, or 0. It changes only
    /// in a [`Handover`](crate::order::Handover).
    pub sole_user: AtomicUsize,
    pub users: Mutex<Users>,
    pub origin: Origin,
    home: Stream,
}

impl Allocation {
    /// Whether all the work that may still use it is on the stream that it was made on.
    pub fn has_stayed_home(&mut self) -> bool {
        self.users.get_mut().unwrap_or_else(PoisonError::into_inner).are_only(&self.home)
    }
}

pub(crate) enum Origin {
    /// This value frees it.
    Own,
    /// Dropping the owner frees it.
    Foreign(Owner),
    /// Somebody else frees it.
    Elsewhere,
}

impl Buffer {
    /// Allocates `bytes` bytes, which hold whatever was there before.
    pub fn new(stream: &Stream, bytes: usize) -> Result<Buffer, Error> {
        let (mut address, pooled) = (0, stream.context().device().memory_pools);
        // SAFETY: the pointer is to a local, which is written before the call returns.
        stream.enter("an allocation", |api, stream| unsafe {
            match bytes {
                0 => Ok(()),
                _ if pooled => api.cuMemAllocAsync(&mut address, bytes, stream),
                _ => api.cuMemAlloc_v2(&mut address, bytes),
            }
        })?;
        let origin = if bytes == 0 { Origin::Elsewhere } else { Origin::Own };
        Ok(Buffer::wrap(stream, address, bytes, Access::Write, origin))
    }

    /// Allocates `bytes` bytes, which all later work finds to be zero.
    pub fn zeroed(stream: &Stream, bytes: usize) -> Result<Buffer, Error> {
        let buffer = Buffer::new(stream, bytes)?;
        buffer.fill(0)?;
        Ok(buffer)
    }

    /// Takes in `len` bytes of another library's memory, with no copy. Work may do up to `allowed`
    /// to them. The last clone's drop waits for that work, and then drops `owner`.
    ///
    /// # Safety
    ///
    /// The range is memory of the stream's GPU, and stays allocated until `owner` is dropped. The
    /// other library's work on it so far is ordered before `stream`'s next. Its later work does not
    /// race with this buffer's: [`Stream::prepare`] orders it.
    pub unsafe fn from_raw(
        stream: &Stream,
        address: u64,
        len: usize,
        allowed: Access,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer, Error> {
        stream.enter("borrowed memory", |_, _| Ok(()))?;
        Ok(Buffer::wrap(stream, address, len, allowed, Origin::Foreign(Owner::new(owner))))
    }

    /// Borrows `len` bytes of another library's memory while `work` runs, with no copy.
    ///
    /// Afterwards, and after a panic, `stream` follows all the work that was queued on them. A clone
    /// or a graph that is left over refuses further use.
    ///
    /// # Safety
    ///
    /// The range is memory of the stream's GPU. The other library's earlier work on it is ordered
    /// before `stream`'s next, and its later work, with the release, after what `stream` holds when
    /// this returns.
    pub unsafe fn borrow_raw<T>(
        stream: &Stream,
        address: u64,
        len: usize,
        allowed: Access,
        work: impl FnOnce(&Buffer) -> T,
    ) -> Result<T, Error> {
        // SAFETY: the caller's contract is the same, and the loan ends before this returns.
        let loan = unsafe { Loan::new(stream, address, len, allowed) }?;
        Ok(work(loan.buffer()))
    }

    pub(crate) fn wrap(
        stream: &Stream,
        address: u64,
        len: usize,
        allowed: Access,
        origin: Origin,
    ) -> Buffer {
        Buffer(Arc::new(Allocation {
            address,
            len,
            sole_user: AtomicUsize::new(if allowed == Access::Write { stream.0.id } else { 0 }),
            users: Mutex::new(Users::new(stream, allowed)),
            origin,
            home: stream.clone(),
        }))
    }

    /// The device address of the first byte. For a buffer that this crate allocated it is a
    /// multiple of 256, and 0 if the buffer is empty.
    #[inline]
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether the size is 0.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Whether work may write to it. Borrowed memory may be only for reading.
    pub fn is_writable(&self) -> bool {
        crate::lock(&self.0.users).permit(Access::Write).is_ok()
    }

    /// Whether it was borrowed for a while, so that holding it does not keep the memory alive.
    pub fn is_on_loan(&self) -> bool {
        matches!(self.0.origin, Origin::Elsewhere) && !self.is_empty()
    }

    /// The stream that it was made on, which its own methods use.
    #[inline]
    pub fn stream(&self) -> &Stream {
        &self.0.home
    }

    /// [`Stream::fill`], on its own stream.
    pub fn fill(&self, byte: u8) -> Result<(), Error> {
        self.stream().fill(self, byte)
    }

    /// [`Stream::write`], on its own stream.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<(), Error> {
        self.stream().write(self, offset, from)
    }

    /// [`Stream::read`], on its own stream.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        self.stream().read(self, offset, into)
    }

    /// Refuses work in `context` that would do `access` to it, unless that is allowed.
    pub(crate) fn require_usable(&self, context: &Context, access: Access) -> Result<(), Error> {
        context.require_same(self.stream().context(), "buffer")?;
        crate::lock(&self.0.users).permit(access)
    }

    /// The address at `offset`, if `bytes` bytes follow it.
    #[inline]
    pub(crate) fn locate(&self, offset: usize, bytes: usize) -> Result<u64, Error> {
        match offset.checked_add(bytes) {
            Some(end) if end <= self.len() => Ok(self.address() + offset as u64),
            _ => Err(Error::OutOfBounds { offset, bytes, len: self.len() }),
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes at {:#x}, {:?})", self.len(), self.address(), self.stream())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let users = self.users.get_mut().unwrap_or_else(PoisonError::into_inner);
        let (address, context) = (self.address, self.home.context());
        let finished = || users.gather().and_then(Stream::synchronize);
        // Whatever may still be in use is leaked.
        match mem::replace(&mut self.origin, Origin::Elsewhere) {
            Origin::Own if context.device().memory_pools => {
                // SAFETY: this is the allocation's only owner, and the stream follows every use.
                let free = |api: &crate::ffi::Api, on| unsafe { api.cuMemFreeAsync(address, on) };
                let _ = users.gather().and_then(|stream| stream.enter("a release", free));
            }
            Origin::Own if finished().is_ok() => {
                // SAFETY: this is the allocation's only owner, and every use has finished.
                context.release_outside_captures(move |api| unsafe { api.cuMemFree_v2(address) });
            }
            Origin::Foreign(owner) if !Error::is_over(&finished()) => mem::forget(owner),
            _ => {}
        }
    }
}
