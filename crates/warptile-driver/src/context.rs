//! A GPU's primary context, and making it current for the length of a call.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, RwLock, Weak};
use std::{fmt, ptr};

use crate::abi::*;
use crate::fault::Suspects;
use crate::ffi::Api;
use crate::{DeviceInfo, Driver, Error, lock};

/// A share in a GPU's primary context: the one that every CUDA library in the process uses.
/// It is cheap to clone.
#[derive(Clone)]
pub struct Context(Arc<Retained>);

struct Retained {
    api: Arc<Api>,
    ordinal: usize,
    device: CUdevice,
    raw: CUcontext,
    info: DeviceInfo,
    driver_version: (u32, u32),
    suspects: Suspects,
    order: RwLock<()>,
    captures: Mutex<Captures>,
}

type Release = Box<dyn FnOnce(&Api) -> Result<(), Error> + Send>;

/// How many graphs are being captured, and what must wait until none is.
#[derive(Default)]
struct Captures {
    open: usize,
    waiting: Vec<Release>,
}

impl Context {
    /// The CUDA release of its driver, as [`Driver::version`] gives it.
    pub fn driver_version(&self) -> (u32, u32) {
        self.0.driver_version
    }

    /// Takes a share in the primary context of GPU `ordinal`, starting it if there is none.
    pub fn primary(driver: &Driver, ordinal: usize) -> Result<Context, Error> {
        // Shares in one context must have the same locks.
        static RETAINED: Mutex<Vec<Weak<Retained>>> = Mutex::new(Vec::new());
        let (device, info) = (driver.raw_device(ordinal)?, driver.device(ordinal)?);
        let mut retained = lock(&RETAINED);
        retained.retain(|known| known.strong_count() > 0);
        let mut raw = CUcontext::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        unsafe { driver.api.cuDevicePrimaryCtxRetain(&mut raw, device) }?;
        let fresh = Arc::new(Retained {
            api: driver.api.clone(),
            ordinal,
            device,
            raw,
            info,
            driver_version: driver.version(),
            suspects: Suspects::new(),
            order: RwLock::default(),
            captures: Mutex::default(),
        });
        let library = |of: &Retained| of.api.cuDevicePrimaryCtxRetain.map(|entry| entry as usize);
        let mut known = retained.iter().filter_map(Weak::upgrade);
        if let Some(same) = known.find(|it| it.raw == raw && library(it) == library(&fresh)) {
            return Ok(Context(same));
        }
        retained.push(Arc::downgrade(&fresh));
        Ok(Context(fresh))
    }

    /// The number of its GPU.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// What its GPU is.
    #[inline]
    pub fn device(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The `CUcontext`. It is valid while this value, or anything made from it, lives.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw.0
    }

    /// Runs `calls`, such as another library's, with this context current on this thread. The
    /// thread's own is put back afterwards, after a panic too.
    pub fn with_current<T>(&self, calls: impl FnOnce() -> T) -> Result<T, Error> {
        self.enter(|_| Ok(calls()))
    }

    /// Lets the calling thread, from now on, wait for the GPU while another thread captures a graph
    /// in the global mode, as PyTorch does. By default such a wait fails, and spoils the capture.
    ///
    /// Call it on a thread of your own that waits in the background.
    pub fn relax_capture_mode(&self) -> Result<(), Error> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local, which is read and written before the call returns.
        self.enter(|api| unsafe { api.cuThreadExchangeStreamCaptureMode(&mut mode) })
    }

    /// The bytes of the GPU's memory that no process holds.
    pub fn free_memory(&self) -> Result<u64, Error> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals, which are written before the call returns.
        self.enter(|api| unsafe { api.cuMemGetInfo_v2(&mut free, &mut total) })?;
        Ok(free as u64)
    }

    /// The bytes in use from the GPU's default pool, which [`Buffer`](crate::Buffer)s come from.
    pub fn pooled_memory(&self) -> Result<u64, Error> {
        let (pool, mut bytes) = (self.pool()?, 0u64);
        let (which, to) = (CU_MEMPOOL_ATTR_USED_MEM_CURRENT, ptr::from_mut(&mut bytes).cast());
        // SAFETY: a default pool is never destroyed, and this attribute is 64 bits, as `bytes` is.
        self.enter(|api| unsafe { api.cuMemPoolGetAttribute(pool, which, to) })?;
        Ok(bytes)
    }

    /// Lets the default pool keep `bytes` for later buffers. It starts at 0, so that each wait gives
    /// freed memory back to the system, and the next allocation is slow.
    pub fn keep_pooled_memory(&self, mut bytes: u64) -> Result<(), Error> {
        let pool = self.pool()?;
        let (which, to) = (CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, ptr::from_mut(&mut bytes).cast());
        // SAFETY: a default pool is never destroyed, and this attribute is 64 bits, as `bytes` is.
        self.enter(|api| unsafe { api.cuMemPoolSetAttribute(pool, which, to) })
    }

    fn pool(&self) -> Result<CUmemoryPool, Error> {
        let mut pool = CUmemoryPool::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        self.enter(|api| unsafe { api.cuDeviceGetDefaultMemPool(&mut pool, self.0.device) })?;
        Ok(pool)
    }

    /// Runs `calls` with this context current, then puts back the thread's own.
    #[inline]
    pub(crate) fn enter<T>(
        &self,
        calls: impl FnOnce(&Api) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let entered = self.make_current().and_then(|_restore| calls(&self.0.api));
        entered.map_err(|error| self.0.suspects.explain(error))
    }

    #[inline]
    fn make_current(&self) -> Result<Option<Restore<'_>>, Error> {
        let Retained { api, raw, .. } = &*self.0;
        let mut previous = CUcontext::NULL;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        unsafe { api.cuCtxGetCurrent(&mut previous) }?;
        if previous == *raw {
            return Ok(None);
        }
        let restore = Restore { api, previous };
        // SAFETY: `self` retains the context until after `restore` has replaced it.
        unsafe { api.cuCtxSetCurrent(*raw) }?;
        Ok(Some(restore))
    }

    /// Refuses `what`, which belongs to `other`, unless that is this context.
    #[inline]
    pub(crate) fn require_same(&self, other: &Context, what: &'static str) -> Result<(), Error> {
        if self == other { Ok(()) } else { Err(Error::WrongContext { what }) }
    }

    /// Refuses `what` on a GPU older than Hopper.
    pub(crate) fn require_hopper(&self, what: &'static str) -> Result<(), Error> {
        match self.device().compute_capability {
            (9.., _) => Ok(()),
            (major, minor) => Err(Error::Unsupported {
                what,
                reason: format!("it needs sm_90 or newer, and this GPU is sm_{major}{minor}"),
            }),
        }
    }

    #[inline]
    pub(crate) fn api(&self) -> &Api {
        &self.0.api
    }

    #[inline]
    pub(crate) fn suspects(&self) -> &Suspects {
        &self.0.suspects
    }

    /// Shared while work on buffers is queued, and exclusive while a buffer changes streams.
    #[inline]
    pub(crate) fn order(&self) -> &RwLock<()> {
        &self.0.order
    }

    /// Runs `release` as soon as no graph is being captured. It may wait for the whole GPU, which
    /// would spoil a capture on any thread.
    pub(crate) fn release_outside_captures(
        &self,
        release: impl FnOnce(&Api) -> Result<(), Error> + Send + 'static,
    ) {
        self.with_captures(|captures| captures.waiting.push(Box::new(release)));
    }

    pub(crate) fn capture_opened(&self) {
        self.with_captures(|captures| captures.open += 1);
    }

    pub(crate) fn capture_closed(&self) {
        self.with_captures(|captures| captures.open -= 1);
    }

    fn with_captures(&self, change: impl FnOnce(&mut Captures)) {
        let mut captures = lock(&self.0.captures);
        change(&mut captures);
        if captures.open == 0 {
            captures.waiting.drain(..).for_each(|release| _ = self.enter(release));
        }
    }
}

impl PartialEq for Context {
    #[inline]
    fn eq(&self, other: &Context) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context(cuda:{})", self.0.ordinal)
    }
}

struct Restore<'a> {
    api: &'a Api,
    previous: CUcontext,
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
