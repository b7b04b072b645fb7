//! Conversions to and from the handle types of `cuda-driver-sys`.

use cuda_driver_sys as sys;

use crate::{Buffer, Context, Error, Event, Function, Graph, Module, Status, Stream, abi};

macro_rules! same_layout {
    ($($ours:ty = $theirs:ty,)*) => {$(
        const _: () = assert!(
            size_of::<$ours>() == size_of::<$theirs>() && align_of::<$ours>() == align_of::<$theirs>()
        );
    )*};
}

same_layout! {
    Status = sys::CUresult,
    abi::CUdevice = sys::CUdevice,
    abi::CUdeviceptr = sys::CUdeviceptr,
    abi::CUcontext = sys::CUcontext,
    abi::CUstream = sys::CUstream,
    abi::CUevent = sys::CUevent,
    abi::CUmodule = sys::CUmodule,
    abi::CUfunction = sys::CUfunction,
    abi::CUgraph = sys::CUgraph,
    abi::CUgraphExec = sys::CUgraphExec,
    abi::CUdevice_attribute = sys::CUdevice_attribute,
    abi::CUfunction_attribute = sys::CUfunction_attribute,
    abi::CUjit_option = sys::CUjit_option,
    abi::CUstreamCaptureMode = sys::CUstreamCaptureMode,
    abi::CUstreamCaptureStatus = sys::CUstreamCaptureStatus,
}

macro_rules! handles {
    ($($ours:ident $theirs:ident)*) => {$(
        /// The handle, which is valid while the value lives.
        impl From<&$ours> for sys::$theirs {
            fn from(value: &$ours) -> Self {
                value.as_raw().cast()
            }
        }
    )*};
}

handles! {
    Context CUcontext
    Stream CUstream
    Event CUevent
    Module CUmodule
    Function CUfunction
    Graph CUgraphExec
}

/// The address, which is valid while the buffer lives.
impl From<&Buffer> for sys::CUdeviceptr {
    fn from(buffer: &Buffer) -> Self {
        buffer.address()
    }
}

/// There is no way back, since that enum lacks many current codes.
impl From<sys::CUresult> for Status {
    fn from(result: sys::CUresult) -> Status {
        Status::from_code(result as u32)
    }
}

impl Stream {
    /// [`Stream::from_raw`], for a handle of `cuda-driver-sys`.
    ///
    /// # Safety
    ///
    /// That of [`Stream::from_raw`].
    pub unsafe fn from_sys(
        context: &Context,
        stream: sys::CUstream,
        owner: impl Send + Sync + 'static,
    ) -> Result<Stream, Error> {
        // SAFETY: the caller's contract is the same.
        unsafe { Stream::from_raw(context, stream.cast(), owner) }
    }
}
