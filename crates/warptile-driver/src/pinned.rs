//! Host memory that the GPU can copy with no help from the CPU.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use crate::{Context, Error, Status};

/// Page-locked bytes of host memory, aligned for any number.
///
/// An asynchronous copy takes the value and gives it back when done, so the bytes cannot be read,
/// changed or freed meanwhile:
///
/// ```compile_fail,E0382
/// # use warptile_driver::{Buffer, Pinned};
/// fn overwrite(buffer: &Buffer, mut bytes: Pinned) {
///     let copy = buffer.stream().write_async(buffer, 0, bytes);
///     bytes[0] = 1;
/// }
/// ```
pub struct Pinned {
    context: Context,
    start: Start,
    len: usize,
}

#[derive(Clone, Copy)]
struct Start(NonNull<u8>);

// SAFETY: the one `Pinned` that holds it owns the bytes, and the driver frees them on any thread.
unsafe impl Send for Start {}
// SAFETY: a shared `Pinned` only reads them.
unsafe impl Sync for Start {}

impl Pinned {
    /// Allocates `len` bytes of zero.
    pub fn zeroed(context: &Context, len: usize) -> Result<Pinned, Error> {
        let exhausted = Error::Call { call: "cuMemHostAlloc", status: Status::OUT_OF_MEMORY };
        let mut start = ptr::null_mut();
        if len == 0 {
            start = ptr::dangling_mut::<u128>().cast();
        } else if isize::try_from(len).is_ok() {
            // SAFETY: the pointer is to a local, which is written before the call returns.
            context.enter(|api| unsafe { api.cuMemHostAlloc(&mut start, len, 0) })?;
        }
        let start = NonNull::new(start.cast::<u8>()).ok_or(exhausted)?;
        // SAFETY: the driver gave `len` bytes here, and nobody else has them.
        unsafe { start.write_bytes(0, len) };
        Ok(Pinned { context: context.clone(), start: Start(start), len })
    }

    /// Allocates a copy of `bytes`.
    pub fn from_slice(context: &Context, bytes: &[u8]) -> Result<Pinned, Error> {
        let mut pinned = Pinned::zeroed(context, bytes.len())?;
        pinned.copy_from_slice(bytes);
        Ok(pinned)
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and no copy is running while anybody holds `self`.
        unsafe { slice::from_raw_parts(self.start.0.as_ptr(), self.len) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is the only way to the bytes.
        unsafe { slice::from_raw_parts_mut(self.start.0.as_ptr(), self.len) }
    }
}

impl fmt::Debug for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pinned({} bytes)", self.len)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let start = self.start;
        if self.len > 0 {
            self.context.release_outside_captures(move |api| {
                let Start(start) = { start };
                // SAFETY: this was the only owner, and a running copy would have been that owner.
                unsafe { api.cuMemFreeHost(start.as_ptr().cast()) }
            });
        }
    }
}
