//! Launching a kernel.

use std::ffi::c_void;
use std::ptr;

use crate::ffi::RawLaunchConfig;
use crate::{Error, Function, Stream};

/// A launch with no more parameters than this allocates nothing.
const INLINE_PARAMS: usize = 64;

/// The shape of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchConfig {
    /// The number of blocks along x, y and z. The driver refuses 0.
    pub grid: [u32; 3],
    /// The number of threads in a block along x, y and z. A Tile IR kernel takes `[1, 1, 1]`.
    pub block: [u32; 3],
}

impl LaunchConfig {
    /// An ordinary launch of `grid` blocks, each of `block` threads.
    pub const fn new(grid: [u32; 3], block: [u32; 3]) -> LaunchConfig {
        LaunchConfig { grid, block }
    }
}

impl Stream {
    /// Queues a kernel, and does not wait. Each parameter sits in the low bytes of its `u64`.
    ///
    /// # Safety
    ///
    /// - `params` has an entry for each of the kernel's parameters, and none of those is wider than
    ///   8 bytes. The driver is told neither count nor sizes, and reads what the kernel declares.
    /// - With this shape and these values, the kernel touches only memory that stays allocated
    ///   until it ends. A [`Buffer`](crate::Buffer) of this stream that is alive now does.
    /// - The kernel's threads do not race with each other, or with work on another stream or on
    ///   the host.
    pub unsafe fn launch(
        &self,
        function: &Function,
        config: &LaunchConfig,
        params: &[u64],
    ) -> Result<(), Error> {
        self.context().require_same(function.context(), "kernel")?;
        let (mut inline, mut spilled);
        let pointers: &mut [*mut c_void] = if params.len() <= INLINE_PARAMS {
            inline = [ptr::null_mut(); INLINE_PARAMS];
            &mut inline
        } else {
            spilled = vec![ptr::null_mut(); params.len()];
            &mut spilled
        };
        // CUDA's hosts are little-endian, so a value's low bytes come first.
        for (pointer, param) in pointers.iter_mut().zip(params) {
            *pointer = ptr::from_ref(param).cast_mut().cast();
        }
        self.enter(|api, stream| {
            let config = RawLaunchConfig {
                grid: config.grid,
                block: config.block,
                shared_bytes: 0,
                stream,
                attributes: ptr::null_mut(),
                attribute_count: 0,
            };
            // SAFETY: the driver only reads the parameters, and copies them before it returns. The
            // module waits for this work before it unloads. The caller vouches for the rest.
            unsafe {
                api.cuLaunchKernelEx(&config, function.raw, pointers.as_mut_ptr(), ptr::null_mut())
            }
        })
    }
}
