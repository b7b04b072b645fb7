//! Queuing work on a stream that another library is capturing.

use std::sync::atomic::Ordering;
use std::sync::{LazyLock, Mutex};

use crate::abi::{CU_STREAM_CAPTURE_STATUS_NONE, CUstream};
use crate::ffi::Api;
use crate::graph::Recording;
use crate::{Access, Buffer, Error, Function, Stream, lock};

/// What other libraries' graphs use of ours. They do not say when they are done with it.
static CAPTURED: LazyLock<Mutex<Recording>> = LazyLock::new(Mutex::default);

impl Stream {
    /// Lets launches, fills and copies between buffers go into a graph that another library is
    /// capturing on this stream, as under `torch.cuda.graph`. It holds for this value's clones too.
    ///
    /// The kernels and the buffers that such a graph uses are kept until the process ends. Memory
    /// that is on [loan](crate::Loan) is the exception, since its owner keeps it. Allocations, waits
    /// and copies to or from the host are still refused with [`Error::ForeignCapture`].
    ///
    /// # Safety
    ///
    /// At each launch of such a graph, the memory that was on loan is still allocated. That launch
    /// does not race with other work on any of the graph's buffers, since nothing here orders it.
    pub unsafe fn join_foreign_captures(&self) {
        self.0.joins_captures.store(true, Ordering::Relaxed);
    }

    /// Whether a capture is in progress on the stream. Its context must be current.
    pub(crate) fn is_capturing(&self, api: &Api) -> Result<bool, Error> {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: `self` keeps the stream alive, and the pointer is to a local.
        unsafe { api.cuStreamIsCapturing(self.0.raw, &mut status) }?;
        Ok(status != CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Records work that was refused with [`Error::ForeignCapture`], if this stream may.
    #[cold]
    pub(crate) fn submit_to_foreign_capture(
        &self,
        buffers: &mut dyn Iterator<Item = (&Buffer, Access)>,
        kernel: Option<&Function>,
        call: &dyn Fn(&Api, CUstream) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.context().enter(|api| {
            // The refusal may have come from another stream, which last used one of the buffers.
            if !self.0.joins_captures.load(Ordering::Relaxed) || !self.is_capturing(api)? {
                return Err(Error::ForeignCapture);
            }
            let mut captured = lock(&CAPTURED);
            for (buffer, access) in buffers {
                buffer.require_usable(self.context(), access)?;
                if !buffer.is_on_loan() && !buffer.is_empty() {
                    captured.keep_buffer(buffer, access);
                }
            }
            kernel.inspect(|kernel| captured.keep_kernel(kernel));
            call(api, self.0.raw)
        })
    }
}
