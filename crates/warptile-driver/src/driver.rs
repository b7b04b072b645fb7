//! Loading the driver, and asking it about its GPUs.

use std::error::Error as _;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use libloading::Library;

use crate::Error;
use crate::abi::*;
use crate::ffi::Api;

// Never the bare `libcuda.so`, which is often missing, or is the toolkit's stub.
const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const WSL_LIBRARY: &str = "/usr/lib/wsl/lib/libcuda.so.1";

/// A CUDA driver that has started and sees at least one GPU. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Driver {
    pub(crate) api: Arc<Api>,
    version: (u32, u32),
}

/// What a GPU is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The product's name.
    pub name: String,
    /// The major and minor compute capability: `(9, 0)` for Hopper.
    pub compute_capability: (u32, u32),
    /// The number of streaming multiprocessors.
    pub multiprocessors: u32,
    /// The size of its memory, in bytes.
    pub memory: u64,
    /// Whether it can allocate and free in stream order. Some virtual GPUs cannot.
    pub memory_pools: bool,
    /// The most blocks in a grid, along x, y and z.
    pub max_grid: [u32; 3],
    /// The most threads in a block, along x, y and z.
    pub max_block: [u32; 3],
    /// The most threads in a block, in all.
    pub max_threads: u32,
    /// The most shared memory for a block, static and dynamic together, in bytes.
    pub max_shared_bytes: u32,
}

impl Driver {
    /// Loads and starts the system's driver. The first call's result stands for the process.
    pub fn load() -> Result<Driver, Error> {
        static SYSTEM: OnceLock<Result<Driver, Error>> = OnceLock::new();
        // SAFETY: these names are reserved for NVIDIA's driver and its stub.
        let load = || match unsafe { Driver::load_from(LIBRARY) } {
            Err(Error::NoLibrary { .. }) if Path::new(WSL_LIBRARY).exists() => {
                // SAFETY: as above.
                unsafe { Driver::load_from(WSL_LIBRARY) }
            }
            result => result,
        };
        SYSTEM.get_or_init(load).clone()
    }

    /// Loads and starts the driver at `path`. The library is never unloaded.
    ///
    /// # Safety
    ///
    /// Opening the library runs its initialisers, which must be sound to run now. Each driver API
    /// symbol that it exports must have the signature that `cuda.h` gives it, and keep that
    /// header's promises on thread safety and on the order of queued work.
    pub unsafe fn load_from(path: impl AsRef<Path>) -> Result<Driver, Error> {
        let path = path.as_ref();
        // SAFETY: the caller vouches for the initialisers.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            let reason = error.source().unwrap_or(&error).to_string();
            // Only Unix's loader names the file.
            let reason = if cfg!(unix) { reason } else { format!("{}: {reason}", path.display()) };
            Error::NoLibrary { reason }
        })?;
        // SAFETY: the caller vouches for the signatures.
        let api = Arc::new(unsafe { Api::new(library) });
        let mut version = 0;
        // SAFETY: the one pointer is to a local, which is written before the call returns.
        unsafe { api.cuInit(0).and_then(|()| api.cuDriverGetVersion(&mut version)) }
            .map_err(Error::at_start)?;
        let version = version.cast_unsigned();
        let driver = Driver { api, version: (version / 1000, version % 1000 / 10) };
        if driver.device_count()? == 0 { Err(Error::NoDevice) } else { Ok(driver) }
    }

    /// The newest CUDA release whose API the driver has: `(13, 0)` for driver 580.
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// The number of visible GPUs.
    pub fn device_count(&self) -> Result<usize, Error> {
        let mut count = 0;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        unsafe { self.api.cuDeviceGetCount(&mut count) }?;
        Ok(usize::try_from(count).unwrap_or(0))
    }

    /// Describes a GPU, without making a context on it. Ordinals count from 0.
    pub fn device(&self, ordinal: usize) -> Result<DeviceInfo, Error> {
        let device = self.raw_device(ordinal)?;
        let (mut name, mut memory) = ([0u8; 256], 0);
        // SAFETY: the pointers are to locals, and the driver is told the name's capacity.
        unsafe {
            self.api.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, device)?;
            self.api.cuDeviceTotalMem_v2(&mut memory, device)?;
        }
        let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
        let attribute = |which| self.attribute(device, which);
        Ok(DeviceInfo {
            name: String::from_utf8_lossy(name).into_owned(),
            compute_capability: (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory: memory as u64,
            memory_pools: attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            max_grid: [
                attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            max_block: [
                attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            max_threads: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        })
    }

    pub(crate) fn raw_device(&self, ordinal: usize) -> Result<CUdevice, Error> {
        let count = self.device_count()?;
        if ordinal >= count {
            return Err(Error::NoSuchDevice { ordinal, count });
        }
        let mut device = 0;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        unsafe { self.api.cuDeviceGet(&mut device, ordinal as c_int) }?;
        Ok(device)
    }

    fn attribute(&self, device: CUdevice, attribute: CUdevice_attribute) -> Result<u32, Error> {
        let mut value = 0;
        // SAFETY: the pointer is to a local, which is written before the call returns.
        unsafe { self.api.cuDeviceGetAttribute(&mut value, attribute, device) }?;
        Ok(value.cast_unsigned())
    }
}
