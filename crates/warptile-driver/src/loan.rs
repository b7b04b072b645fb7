//! Borrowing another library's memory, with no wait at either end.

use std::sync::Arc;

use crate::buffer::{Allocation, Origin};
use crate::order::Handover;
use crate::{Access, Buffer, Error, Stream};

/// Another library's memory, which is borrowed until this is dropped.
///
/// The drop does not wait. It makes the lender's stream follow all the work that was queued on the
/// memory. A clone of the buffer, or a graph, that is left over refuses further use.
#[derive(Debug)]
pub struct Loan(Buffer);

impl Loan {
    /// Borrows `len` bytes, with no copy. Work may do up to `allowed` to them.
    ///
    /// # Safety
    ///
    /// The range is memory of the stream's GPU. The other library's earlier work on it is ordered
    /// before `stream`'s next, and its later work, with the release, after what `stream` holds when
    /// the loan is dropped. So if the loan is forgotten, the memory is never released.
    pub unsafe fn new(
        stream: &Stream,
        address: u64,
        len: usize,
        allowed: Access,
    ) -> Result<Loan, Error> {
        if stream.0.recording.is_some() {
            return Err(Error::Capturing { what: "borrowed memory" });
        }
        Ok(Loan(Buffer::wrap(stream, address, len, allowed, Origin::Elsewhere)))
    }

    /// The memory.
    pub fn buffer(&self) -> &Buffer {
        &self.0
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // With no clone left, and no other stream to follow, there is nothing to hand over.
        if Arc::get_mut(&mut self.0.0).is_some_and(Allocation::has_stayed_home) {
            return;
        }
        let stream = self.0.stream();
        if Handover::to(stream).end_loan(&self.0).is_err() {
            // SAFETY: the call takes no argument.
            let _ = stream.context().enter(|api| unsafe { api.cuCtxSynchronize() });
        }
    }
}
