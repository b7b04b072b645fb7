//! Points in a stream's work, and the time between them.

use std::ffi::{c_uint, c_void};
use std::time::Duration;

use crate::abi::{CU_EVENT_DEFAULT, CUevent};
use crate::{Context, Error, Status, Stream};

/// A mark that the GPU stamps with the time when a stream reaches it.
#[derive(Debug)]
pub struct Event {
    context: Context,
    pub(crate) raw: CUevent,
}

impl Event {
    /// Makes an event that is not yet in any stream.
    pub fn new(context: &Context) -> Result<Event, Error> {
        Event::with_flags(context, CU_EVENT_DEFAULT)
    }

    pub(crate) fn with_flags(context: &Context, flags: c_uint) -> Result<Event, Error> {
        let mut raw = CUevent::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        context.enter(|api| unsafe { api.cuEventCreate(&mut raw, flags) })?;
        Ok(Event { context: context.clone(), raw })
    }

    /// The `CUevent`. It is valid while this value lives.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw.0
    }

    /// Puts the mark after the work queued so far on `stream`, in place of any earlier one.
    pub fn record(&self, stream: &Stream) -> Result<(), Error> {
        stream.context().require_same(&self.context, "event")?;
        // SAFETY: both handles are alive, and of one context.
        stream.enter("an event", |api, stream| unsafe { api.cuEventRecord(self.raw, stream) })
    }

    /// Whether the stream has reached the mark, or there is none. It does not wait.
    pub fn is_done(&self) -> Result<bool, Error> {
        // SAFETY: `self` keeps the event alive.
        match self.context.enter(|api| unsafe { api.cuEventQuery(self.raw) }) {
            Err(error) if error.status() == Some(Status::NOT_READY) => Ok(false),
            asked => asked.map(|()| true),
        }
    }

    /// Waits until the stream reaches the mark.
    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: `self` keeps the event alive.
        self.context.enter(|api| unsafe { api.cuEventSynchronize(self.raw) })
    }

    /// Waits for both marks, which must have been recorded, and gives the GPU's time from `earlier`
    /// to this one. It is zero if `earlier` came later.
    pub fn elapsed_since(&self, earlier: &Event) -> Result<Duration, Error> {
        self.context.require_same(&earlier.context, "event")?;
        earlier.synchronize()?;
        self.synchronize()?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the pointer is to a local.
        self.context.enter(|api| unsafe {
            match api.cuEventElapsedTime_v2 {
                None if api.cuEventElapsedTime.is_some() => {
                    api.cuEventElapsedTime(&mut milliseconds, earlier.raw, self.raw)
                }
                _ => api.cuEventElapsedTime_v2(&mut milliseconds, earlier.raw, self.raw),
            }
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner, and the driver itself keeps a pending event.
        let _ = self.context.enter(|api| unsafe { api.cuEventDestroy_v2(self.raw) });
    }
}
