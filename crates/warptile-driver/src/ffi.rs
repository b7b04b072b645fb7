//! The driver's C interface: its types, and one table of its symbols.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::{ManuallyDrop, offset_of};
use std::{fmt, ptr};

use libloading::Library;

use crate::{Error, Status};

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub(crate) struct $name(*mut c_void);

        impl $name {
            pub(crate) const NULL: Self = Self(ptr::null_mut());
        }

        // SAFETY: only the driver looks behind a handle, and it may be called from any thread.
        unsafe impl Send for $name {}
        // SAFETY: the driver does its own locking around calls that share a handle.
        unsafe impl Sync for $name {}
    )*};
}

handles!(RawContext RawStream RawEvent RawModule RawFunction);

pub(crate) type RawDevice = c_int;

pub(crate) const STREAM_NON_BLOCKING: c_uint = 1;

/// The members of `CUdevice_attribute` that are asked for. The driver never returns one.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) enum Attribute {
    Multiprocessors = 16,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    MemoryPools = 115,
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(crate) struct RawLaunchConfig {
    pub(crate) grid: [c_uint; 3],
    pub(crate) block: [c_uint; 3],
    pub(crate) shared_bytes: c_uint,
    pub(crate) stream: RawStream,
    pub(crate) attributes: *mut c_void,
    pub(crate) attribute_count: c_uint,
}

#[cfg(target_pointer_width = "64")]
const _: () = assert!(
    size_of::<RawLaunchConfig>() == 56
        && offset_of!(RawLaunchConfig, stream) == 32
        && offset_of!(RawLaunchConfig, attribute_count) == 48
);

macro_rules! symbols {
    ($($name:ident($($arg:ident: $type:ty),* $(,)?);)*) => {
        /// The entry points of one library. One that it lacks fails only when it is called.
        #[expect(non_snake_case, reason = "the driver's own names")]
        pub(crate) struct Api {
            $($name: Option<unsafe extern "system" fn($($type),*) -> Status>,)*
        }

        #[expect(non_snake_case, reason = "the driver's own names")]
        impl Api {
            /// Looks up every symbol. The library stays loaded for the rest of the process, since
            /// the driver starts threads and registers exit handlers that run its code.
            ///
            /// # Safety
            ///
            /// Each symbol of the table that `library` exports has the signature given there.
            pub(crate) unsafe fn new(library: Library) -> Api {
                let library = ManuallyDrop::new(library);
                Api {$(
                    // SAFETY: the caller vouches for the type, and the library is never unloaded.
                    $name: unsafe { library.get(stringify!($name)) }.ok().map(|found| *found),
                )*}
            }

            $(
                /// # Safety
                ///
                /// Each handle came from this library and is not destroyed during the call. Each
                /// pointer is valid for all that the driver reads or writes through it, until the
                /// work that the call queues is done.
                #[inline]
                pub(crate) unsafe fn $name(&self, $($arg: $type),*) -> Result<(), Error> {
                    let call = stringify!($name);
                    let Some(function) = self.$name else {
                        return Err(Error::MissingSymbol { call });
                    };
                    // SAFETY: `new` fixed the signature, and the caller vouches for the arguments.
                    match unsafe { function($($arg),*) } {
                        Status::SUCCESS => Ok(()),
                        status => Err(Error::Call { call, status }),
                    }
                }
            )*
        }
    };
}

// Each name is the exact export that the CUDA 13.0 header binds. A bare name is the oldest ABI of
// its family and a later suffix may take other arguments, so no other spelling is ever tried.
symbols! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);

    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut RawDevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, capacity: c_int, device: RawDevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: Attribute, device: RawDevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: RawDevice);

    cuDevicePrimaryCtxRetain(context: *mut RawContext, device: RawDevice);
    cuDevicePrimaryCtxRelease_v2(device: RawDevice);
    cuCtxGetCurrent(context: *mut RawContext);
    cuCtxSetCurrent(context: RawContext);
    cuCtxSynchronize();

    cuStreamCreate(stream: *mut RawStream, flags: c_uint);
    cuStreamSynchronize(stream: RawStream);
    cuStreamDestroy_v2(stream: RawStream);

    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemAllocAsync(address: *mut u64, bytes: usize, stream: RawStream);
    cuMemFreeAsync(address: u64, stream: RawStream);
    cuMemsetD8Async(address: u64, byte: u8, bytes: usize, stream: RawStream);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: RawStream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: RawStream);

    cuModuleLoadData(module: *mut RawModule, image: *const c_void);
    cuModuleGetFunction(function: *mut RawFunction, module: RawModule, name: *const c_char);
    cuModuleUnload(module: RawModule);
    cuLaunchKernelEx(
        config: *const RawLaunchConfig,
        function: RawFunction,
        params: *mut *mut c_void,
        extra: *mut *mut c_void,
    );

    cuEventCreate(event: *mut RawEvent, flags: c_uint);
    cuEventRecord(event: RawEvent, stream: RawStream);
    cuEventSynchronize(event: RawEvent);
    cuEventElapsedTime_v2(milliseconds: *mut f32, start: RawEvent, end: RawEvent);
    cuEventDestroy_v2(event: RawEvent);
}

impl Api {
    /// Fails unless queued work can be waited for. Ask before lending host memory to the driver.
    pub(crate) fn require_wait(&self) -> Result<(), Error> {
        let missing = Error::MissingSymbol { call: "cuStreamSynchronize" };
        self.cuStreamSynchronize.map(drop).ok_or(missing)
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}
