//! What `cuda.h` declares, under its own names. This file uses nothing else of the crate, so that
//! a test can turn it into C and hold it against the real header.

#![expect(non_camel_case_types, non_snake_case, reason = "the header's own names")]

pub(crate) use std::ffi::{c_char, c_float, c_int, c_uchar, c_uint, c_ulonglong, c_void};

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub(crate) struct $name(pub(crate) *mut c_void);

        impl $name {
            pub(crate) const NULL: Self = Self(std::ptr::null_mut());
        }

        // SAFETY: only the driver looks behind a handle, and it may be called from any thread.
        unsafe impl Send for $name {}
        // SAFETY: the driver does its own locking around calls that share a handle.
        unsafe impl Sync for $name {}
    )*};
}

handles!(CUcontext CUstream CUevent CUmodule CUfunction CUgraph CUgraphExec CUmemoryPool);

pub(crate) type size_t = usize;
pub(crate) type cuuint32_t = u32;
pub(crate) type cuuint64_t = u64;
pub(crate) type CUdevice = c_int;
pub(crate) type CUdeviceptr = u64;

// Enums are integers, since a newer driver may give a value that this crate has no name for.
pub(crate) type CUdevice_attribute = c_uint;
pub(crate) type CUfunction_attribute = c_uint;
pub(crate) type CUjit_option = c_uint;
pub(crate) type CUmemPool_attribute = c_uint;
pub(crate) type CUstreamCaptureMode = c_uint;
pub(crate) type CUstreamCaptureStatus = c_uint;
pub(crate) type CUtensorMapDataType = c_uint;
pub(crate) type CUtensorMapFloatOOBfill = c_uint;
pub(crate) type CUtensorMapInterleave = c_uint;
pub(crate) type CUtensorMapL2promotion = c_uint;
pub(crate) type CUtensorMapSwizzle = c_uint;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CUlaunchConfig {
    pub(crate) gridDimX: [c_uint; 3],
    pub(crate) blockDimX: [c_uint; 3],
    pub(crate) sharedMemBytes: c_uint,
    pub(crate) hStream: CUstream,
    pub(crate) attrs: *mut CUlaunchAttribute,
    pub(crate) numAttrs: c_uint,
}

#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(crate) struct CUlaunchAttribute {
    pub(crate) id: c_uint,
    pub(crate) pad: c_uint,
    pub(crate) value: [c_uint; 16],
}

#[derive(Clone, Copy, Debug)]
#[repr(C, align(128))]
pub(crate) struct CUtensorMap {
    pub(crate) opaque: [u8; 128],
}

macro_rules! constants {
    ($($name:ident = $value:literal,)*) => {
        $(pub(crate) const $name: c_uint = $value;)*
        #[cfg(test)]
        #[allow(dead_code, reason = "only the test against the header reads it")]
        pub(crate) const CONSTANTS: &[(&str, c_uint)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y = 3,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z = 4,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y = 6,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z = 7,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    CU_EVENT_DEFAULT = 0,
    CU_EVENT_BLOCKING_SYNC = 1,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES = 2,
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CU_FUNC_ATTRIBUTE_PTX_VERSION = 5,
    CU_FUNC_ATTRIBUTE_BINARY_VERSION = 6,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
    CU_JIT_ERROR_LOG_BUFFER = 5,
    CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
    CU_JIT_GENERATE_LINE_INFO = 13,
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE = 2,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
    CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_STREAM_CAPTURE_STATUS_NONE = 0,
    CU_STREAM_NON_BLOCKING = 1,
}

/// Hands the table of entry points to `$with`.
///
/// Each name is the exact export that the CUDA 13.0 header binds. A bare name is the oldest ABI of
/// its family and a later suffix may take other arguments, so no other spelling is ever tried.
macro_rules! symbols {
    ($with:ident) => {
        $with! {
            cuInit(flags: c_uint);
            cuDriverGetVersion(version: *mut c_int);

            cuDeviceGetCount(count: *mut c_int);
            cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
            cuDeviceGetName(name: *mut c_char, capacity: c_int, device: CUdevice);
            cuDeviceGetAttribute(value: *mut c_int, which: CUdevice_attribute, device: CUdevice);
            cuDeviceTotalMem_v2(bytes: *mut size_t, device: CUdevice);

            cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
            cuDevicePrimaryCtxRelease_v2(device: CUdevice);
            cuCtxGetCurrent(context: *mut CUcontext);
            cuCtxSetCurrent(context: CUcontext);
            cuCtxSynchronize();

            cuStreamCreate(stream: *mut CUstream, flags: c_uint);
            cuStreamSynchronize(stream: CUstream);
            cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
            cuStreamDestroy_v2(stream: CUstream);

            cuEventCreate(event: *mut CUevent, flags: c_uint);
            cuEventRecord(event: CUevent, stream: CUstream);
            cuEventQuery(event: CUevent);
            cuEventSynchronize(event: CUevent);
            cuEventElapsedTime(milliseconds: *mut c_float, start: CUevent, end: CUevent);
            // From CUDA 12.8 on.
            cuEventElapsedTime_v2(milliseconds: *mut c_float, start: CUevent, end: CUevent);
            cuEventDestroy_v2(event: CUevent);

            cuMemGetInfo_v2(free: *mut size_t, total: *mut size_t);
            cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: size_t);
            cuMemFree_v2(address: CUdeviceptr);
            cuMemAllocAsync(address: *mut CUdeviceptr, bytes: size_t, stream: CUstream);
            cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);
            cuDeviceGetDefaultMemPool(pool: *mut CUmemoryPool, device: CUdevice);
            cuMemPoolGetAttribute(pool: CUmemoryPool, which: CUmemPool_attribute, to: *mut c_void);
            cuMemPoolSetAttribute(pool: CUmemoryPool, which: CUmemPool_attribute, to: *mut c_void);
            cuMemHostAlloc(pointer: *mut *mut c_void, bytes: size_t, flags: c_uint);
            cuMemFreeHost(pointer: *mut c_void);
            cuMemsetD8Async(to: CUdeviceptr, byte: c_uchar, bytes: size_t, stream: CUstream);
            cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: size_t, on: CUstream);
            cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: size_t, on: CUstream);
            cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: size_t, on: CUstream);

            cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
            cuModuleLoadDataEx(
                module: *mut CUmodule,
                image: *const c_void,
                count: c_uint,
                options: *mut CUjit_option,
                values: *mut *mut c_void,
            );
            cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
            cuModuleGetGlobal_v2(
                address: *mut CUdeviceptr,
                bytes: *mut size_t,
                module: CUmodule,
                name: *const c_char,
            );
            cuModuleUnload(module: CUmodule);

            cuFuncGetAttribute(value: *mut c_int, which: CUfunction_attribute, of: CUfunction);
            cuFuncSetAttribute(of: CUfunction, which: CUfunction_attribute, value: c_int);
            cuFuncGetParamInfo(of: CUfunction, index: size_t, at: *mut size_t, size: *mut size_t);
            // From CUDA 13.2 on.
            cuFuncGetParamCount(of: CUfunction, count: *mut size_t);
            cuOccupancyMaxActiveBlocksPerMultiprocessor(
                blocks: *mut c_int,
                of: CUfunction,
                threads: c_int,
                shared_bytes: size_t,
            );
            cuOccupancyMaxActiveClusters(
                clusters: *mut c_int,
                of: CUfunction,
                config: *const CUlaunchConfig,
            );

            cuLaunchKernel(
                function: CUfunction,
                grid_x: c_uint,
                grid_y: c_uint,
                grid_z: c_uint,
                block_x: c_uint,
                block_y: c_uint,
                block_z: c_uint,
                shared_bytes: c_uint,
                stream: CUstream,
                params: *mut *mut c_void,
                extra: *mut *mut c_void,
            );
            cuLaunchKernelEx(
                config: *const CUlaunchConfig,
                function: CUfunction,
                params: *mut *mut c_void,
                extra: *mut *mut c_void,
            );

            cuStreamBeginCapture_v2(stream: CUstream, mode: CUstreamCaptureMode);
            cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
            cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode);
            cuStreamIsCapturing(stream: CUstream, status: *mut CUstreamCaptureStatus);
            cuGraphInstantiateWithFlags(to: *mut CUgraphExec, graph: CUgraph, flags: c_ulonglong);
            cuGraphLaunch(graph: CUgraphExec, stream: CUstream);
            cuGraphDestroy(graph: CUgraph);
            cuGraphExecDestroy(graph: CUgraphExec);

            cuTensorMapEncodeTiled(
                map: *mut CUtensorMap,
                element: CUtensorMapDataType,
                rank: cuuint32_t,
                address: *mut c_void,
                sizes: *const cuuint64_t,
                strides: *const cuuint64_t,
                tile: *const cuuint32_t,
                steps: *const cuuint32_t,
                interleave: CUtensorMapInterleave,
                swizzle: CUtensorMapSwizzle,
                promotion: CUtensorMapL2promotion,
                fill: CUtensorMapFloatOOBfill,
            );
        }
    };
}
pub(crate) use symbols;
