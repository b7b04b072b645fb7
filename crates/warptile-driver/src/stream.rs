//! Queues of work.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::{fmt, ptr};

use crate::abi::*;
use crate::ffi::Api;
use crate::graph::Recording;
use crate::pending::Watcher;
use crate::{Context, Error, Event, Owner};

/// `CU_STREAM_LEGACY`, which a null handle stands for, and `CU_STREAM_PER_THREAD`.
const LEGACY: usize = 1;
const PER_THREAD: usize = 2;
/// The -1 by which a consumer of DLPack asks for no synchronisation.
const NO_STREAM: usize = usize::MAX;

/// A queue of work that runs in order, and independently of CUDA's legacy default stream.
///
/// Clones are the same queue. Dropping the last clone or [`Buffer`](crate::Buffer) of it waits for
/// the work that is left.
#[derive(Clone)]
pub struct Stream(pub(crate) Arc<Queue>);

pub(crate) struct Queue {
    pub raw: CUstream,
    /// Equal for two values just when they are one queue. It is never 0.
    pub id: usize,
    /// Tells its launches from other streams', among the suspects of a fault.
    pub tag: u32,
    /// For a capture's stream: what it has recorded, until the capture ends.
    pub recording: Option<Mutex<Option<Recording>>>,
    /// Whether another library's safe code can start a capture on it.
    pub is_shared: AtomicBool,
    /// Whether work may go into such a capture.
    pub joins_captures: AtomicBool,
    pub watcher: Watcher,
    /// What keeps a borrowed stream alive.
    owner: Option<Owner>,
    context: Context,
}

impl Stream {
    /// Makes an empty queue.
    pub fn new(context: &Context) -> Result<Stream, Error> {
        Stream::create(context, None)
    }

    pub(crate) fn create(context: &Context, recording: Option<Recording>) -> Result<Stream, Error> {
        let mut raw = CUstream::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        context.enter(|api| unsafe { api.cuStreamCreate(&mut raw, CU_STREAM_NON_BLOCKING) })?;
        Ok(Stream::wrap(context, raw, recording, None))
    }

    /// Borrows another library's `CUstream`. Null is the legacy default stream. `owner` is dropped
    /// after the last clone and the last buffer that used the stream, which is never destroyed here.
    ///
    /// The per-thread default stream is refused, since it is another queue on each thread. Work is
    /// refused while the other library is capturing the stream, unless it
    /// [joins such captures](Self::join_foreign_captures).
    ///
    /// # Safety
    ///
    /// `raw` is a stream of `context`, and is not destroyed until `owner` is dropped. No capture
    /// starts on it while another thread is queuing work on it through this crate.
    pub unsafe fn from_raw(
        context: &Context,
        raw: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<Stream, Error> {
        let raw = match raw.addr() {
            0 => ptr::without_provenance_mut(LEGACY),
            PER_THREAD => {
                let reason = "it is another queue on each thread; use a stream of its own".into();
                return Err(Error::Unsupported { what: "the per-thread default stream", reason });
            }
            NO_STREAM => {
                let reason = "it names no stream; use a stream of your own".into();
                return Err(Error::Unsupported { what: "the stream handle -1", reason });
            }
            _ => raw,
        };
        Ok(Stream::wrap(context, CUstream(raw), None, Some(Owner::new(owner))))
    }

    fn wrap(
        context: &Context,
        raw: CUstream,
        recording: Option<Recording>,
        owner: Option<Owner>,
    ) -> Stream {
        static TAGS: AtomicU32 = AtomicU32::new(1);
        Stream(Arc::new(Queue {
            raw,
            id: if raw.0.addr() == LEGACY { context.as_raw() } else { raw.0 }.addr(),
            tag: TAGS.fetch_add(1, Ordering::Relaxed),
            recording: recording.map(|recording| Mutex::new(Some(recording))),
            is_shared: AtomicBool::new(owner.is_some()),
            joins_captures: AtomicBool::new(false),
            watcher: Watcher::default(),
            owner,
            context: context.clone(),
        }))
    }

    /// The `CUstream`. It is valid while this value lives.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw.0
    }

    /// The context that the stream belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Waits for all the work queued so far. A kernel's fault is reported here.
    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: `self` keeps the stream alive.
        self.enter("waiting", |api, stream| unsafe { api.cuStreamSynchronize(stream) })?;
        self.context().suspects().acquit(self.0.tag);
        Ok(())
    }

    /// Makes later work on this stream wait for the mark that `event`, of any GPU, holds now.
    pub fn wait_for(&self, event: &Event) -> Result<(), Error> {
        // SAFETY: both handles are alive, and the driver itself keeps the mark.
        self.enter("an event", |api, stream| unsafe { api.cuStreamWaitEvent(stream, event.raw, 0) })
    }

    /// Makes later work on this stream wait for what is queued so far on `other`, of any GPU.
    pub fn follow(&self, other: &Stream) -> Result<(), Error> {
        if self == other {
            return Ok(());
        }
        let event = Event::with_flags(other.context(), CU_EVENT_DISABLE_TIMING)?;
        event.record(other).and_then(|()| self.wait_for(&event))
    }

    /// Runs `calls` in the stream's context. They do `what`, which a graph cannot hold.
    #[inline]
    pub(crate) fn enter<T>(
        &self,
        what: &'static str,
        calls: impl FnOnce(&Api, CUstream) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.context().enter(|api| {
            if self.0.recording.is_some() {
                return Err(Error::Capturing { what });
            }
            // Another library's graph would keep our addresses, and not their buffers.
            if self.0.is_shared.load(Ordering::Relaxed) && self.is_capturing(api)? {
                return Err(Error::ForeignCapture);
            }
            calls(api, self.0.raw)
        })
    }
}

impl PartialEq for Stream {
    #[inline]
    fn eq(&self, other: &Stream) -> bool {
        self.0.id == other.0.id && self.context() == other.context()
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:p} on cuda:{})", self.0.raw.0, self.context().ordinal())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return;
        }
        // SAFETY: this is the handle's only owner. The wait keeps the context, which may go next,
        // from being released under queued work.
        let _ = self.context.enter(|api| unsafe {
            if api.cuStreamSynchronize(self.raw).is_ok() {
                self.context.suspects().acquit(self.tag);
            }
            api.cuStreamDestroy_v2(self.raw)
        });
    }
}
