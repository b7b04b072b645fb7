//! Queues of work.

use std::sync::Arc;

use crate::ffi::{Api, RawStream, STREAM_NON_BLOCKING};
use crate::{Context, Error};

/// A queue of work that runs in order, and independently of CUDA's legacy default stream.
///
/// Clones are the same queue. Dropping the last clone or [`Buffer`](crate::Buffer) of it waits for
/// the work that is left.
#[derive(Clone, Debug)]
pub struct Stream(Arc<Queue>);

#[derive(Debug)]
struct Queue {
    context: Context,
    raw: RawStream,
}

impl Stream {
    /// Makes an empty queue.
    pub fn new(context: &Context) -> Result<Stream, Error> {
        let mut raw = RawStream::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        context.enter(|api| unsafe { api.cuStreamCreate(&mut raw, STREAM_NON_BLOCKING) })?;
        Ok(Stream(Arc::new(Queue { context: context.clone(), raw })))
    }

    /// The context that the stream belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Waits for all the work queued so far. A kernel's fault is reported here.
    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: `self` keeps the stream alive.
        self.enter(|api, stream| unsafe { api.cuStreamSynchronize(stream) })
    }

    /// Runs `calls` in the stream's context, with a handle that outlives them.
    #[inline]
    pub(crate) fn enter<T>(
        &self,
        calls: impl FnOnce(&Api, RawStream) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.context().enter(|api| calls(api, self.0.raw))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner. The wait keeps the context, which may go next,
        // from being released under queued work.
        let _ = self.context.enter(|api| unsafe {
            let _ = api.cuStreamSynchronize(self.raw);
            api.cuStreamDestroy_v2(self.raw)
        });
    }
}
