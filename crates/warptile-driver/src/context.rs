//! A GPU's primary context, and making it current for the length of a call.

use std::sync::Arc;

use crate::ffi::{Api, Attribute, RawContext, RawDevice};
use crate::{Driver, Error};

/// A share in a GPU's primary context: the one that every CUDA library in the process uses.
/// It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Context(Arc<Retained>);

#[derive(Debug)]
struct Retained {
    api: Arc<Api>,
    device: RawDevice,
    raw: RawContext,
    has_pools: bool,
}

impl Context {
    /// Takes a share in the primary context of GPU `ordinal`, starting it if there is none.
    pub fn primary(driver: &Driver, ordinal: usize) -> Result<Context, Error> {
        let device = driver.raw_device(ordinal)?;
        let has_pools = driver.attribute(device, Attribute::MemoryPools)? != 0;
        let mut raw = RawContext::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        unsafe { driver.api.cuDevicePrimaryCtxRetain(&mut raw, device) }?;
        Ok(Context(Arc::new(Retained { api: driver.api.clone(), device, raw, has_pools })))
    }

    /// Runs `calls` with this context current, then puts back the thread's own.
    #[inline]
    pub(crate) fn enter<T>(
        &self,
        calls: impl FnOnce(&Api) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Retained { api, raw, .. } = &*self.0;
        let mut previous = RawContext::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        unsafe { api.cuCtxGetCurrent(&mut previous) }?;
        if previous == *raw {
            return calls(api);
        }
        let _restore = Restore { api, previous };
        // SAFETY: `self` retains the context until after `_restore` has replaced it.
        unsafe { api.cuCtxSetCurrent(*raw) }?;
        calls(api)
    }

    /// Refuses `what`, which belongs to `other`, unless that is this context.
    #[inline]
    pub(crate) fn require_same(&self, other: &Context, what: &'static str) -> Result<(), Error> {
        if self.0.raw == other.0.raw { Ok(()) } else { Err(Error::WrongContext { what }) }
    }

    /// Whether the GPU can allocate and free in stream order. Some virtual ones cannot.
    pub(crate) fn has_pools(&self) -> bool {
        self.0.has_pools
    }
}

struct Restore<'a> {
    api: &'a Api,
    previous: RawContext,
}

impl Drop for Restore<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is null, or what this thread's own caller made current and still holds.
        let _ = unsafe { self.api.cuCtxSetCurrent(self.previous) };
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        // SAFETY: this gives back one retain, and every handle made under it holds this value.
        let _ = unsafe { self.api.cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}
