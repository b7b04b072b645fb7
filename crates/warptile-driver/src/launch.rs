//! Launching a kernel.

use std::ffi::c_void;
use std::ptr;

use smallvec::SmallVec;

use crate::abi::*;
use crate::ffi::Api;
use crate::{Access, Arg, Buffer, Error, Function, Pending, Stream};

const DEPENDENT_LAUNCH: &str = "programmatic dependent launch";

/// A launch with no more parameters than this allocates nothing.
const INLINE_PARAMS: usize = 64;

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchConfig {
    /// The number of blocks along x, y and z. None may be 0.
    pub grid: [u32; 3],
    /// The number of threads in a block along x, y and z. A Tile IR kernel takes `[1, 1, 1]`.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each block. More than 48 KiB is asked for as needed.
    pub shared_bytes: u32,
    /// The number of blocks in a cluster along x, y and z, for a kernel that does not fix it.
    pub cluster: Option<[u32; 3]>,
    /// Whether all blocks must be on the GPU at once, so that they can wait for each other.
    pub cooperative: bool,
}

impl LaunchConfig {
    /// An ordinary launch of `grid` blocks, each of `block` threads.
    #[inline]
    pub const fn new(grid: [u32; 3], block: [u32; 3]) -> LaunchConfig {
        LaunchConfig { grid, block, shared_bytes: 0, cluster: None, cooperative: false }
    }

    /// The same, with dynamic shared memory.
    #[must_use]
    pub const fn shared_bytes(self, shared_bytes: u32) -> LaunchConfig {
        LaunchConfig { shared_bytes, ..self }
    }

    /// The same, in clusters. They must divide the grid, and need sm_90 or newer.
    #[must_use]
    pub const fn cluster(self, blocks: [u32; 3]) -> LaunchConfig {
        LaunchConfig { cluster: Some(blocks), ..self }
    }

    /// The same, with all blocks on the GPU at once.
    #[must_use]
    pub const fn cooperative(self) -> LaunchConfig {
        LaunchConfig { cooperative: true, ..self }
    }

    #[inline(always)]
    pub(crate) fn with_raw<T>(
        &self,
        stream: CUstream,
        is_dependent: bool,
        call: impl FnOnce(&CUlaunchConfig) -> T,
    ) -> T {
        let mut raw = CUlaunchConfig {
            gridDimX: self.grid,
            blockDimX: self.block,
            sharedMemBytes: self.shared_bytes,
            hStream: stream,
            attrs: ptr::null_mut(),
            numAttrs: 0,
        };
        let mut attributes;
        if is_dependent || self.cluster.is_some() || self.cooperative {
            attributes = self.attributes(is_dependent);
            (raw.numAttrs, raw.attrs) = (attributes.len() as c_uint, attributes.as_mut_ptr());
        }
        call(&raw)
    }

    #[inline(never)]
    fn attributes(&self, is_dependent: bool) -> SmallVec<[CUlaunchAttribute; 3]> {
        let mut attributes = SmallVec::new();
        let mut add = |id, words: [c_uint; 3]| {
            let mut value = [0; 16];
            value[..3].copy_from_slice(&words);
            attributes.push(CUlaunchAttribute { id, pad: 0, value });
        };
        if let Some(cluster) = self.cluster {
            add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, cluster);
        }
        if self.cooperative {
            add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1, 0, 0]);
        }
        if is_dependent {
            add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, [1, 0, 0]);
        }
        attributes
    }
}

impl Stream {
    /// Queues a kernel, and does not wait.
    ///
    /// The number and sizes of the arguments are checked against the kernel's parameters, and the
    /// shape against its limits. The buffers among the arguments are ordered against other streams,
    /// and kept until the kernel, or the graph that records it, is done with them.
    ///
    /// # Safety
    ///
    /// - With this shape and these values, the kernel stays within its buffers and does no more to
    ///   each than its [`Access`](crate::Access) says.
    /// - Any other memory that it reaches, such as by an address passed as a number, stays
    ///   allocated and free of races until it ends; in a capture, for each launch of the graph.
    /// - Its threads do not race with each other.
    /// - If [`Function::params`] fails, as on drivers before CUDA 12.4, the arguments match the
    ///   parameters in number and size.
    #[inline]
    pub unsafe fn launch(
        &self,
        function: &Function,
        config: &LaunchConfig,
        args: &[Arg<'_>],
    ) -> Result<(), Error> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.launch_as(false, function, config, args) }
    }

    /// # Safety
    ///
    /// That of [`Stream::launch`], and if `is_dependent` that of [`launch_kernel_pdl`].
    unsafe fn launch_as(
        &self,
        is_dependent: bool,
        function: &Function,
        config: &LaunchConfig,
        args: &[Arg<'_>],
    ) -> Result<(), Error> {
        function.check_args(args)?;
        let params: SmallVec<[_; INLINE_PARAMS]> = args.iter().map(Arg::start).collect();
        let buffers: SmallVec<[_; INLINE_PARAMS]> = args.iter().filter_map(Arg::uses).collect();
        // SAFETY: each pointer is to an argument that fits its parameter, and the buffers are those
        // of the arguments. The caller vouches for the rest.
        unsafe { self.launch_unchecked(function, config, is_dependent, &params, &buffers) }
    }

    /// A launch for callers that have [checked](Function::check_args) this kind of arguments once.
    /// The shape is still checked, and `buffers` are still ordered and kept.
    ///
    /// # Safety
    ///
    /// - `params` has a pointer for each of the kernel's parameters, to a value of its size.
    /// - That of [`Stream::launch`], with `buffers` as those of the arguments.
    /// - If `is_dependent`, that of [`launch_kernel_pdl`].
    #[inline]
    pub unsafe fn launch_unchecked(
        &self,
        function: &Function,
        config: &LaunchConfig,
        is_dependent: bool,
        params: &[*const c_void],
        buffers: &[(&Buffer, Access)],
    ) -> Result<(), Error> {
        self.context().require_same(function.context(), "kernel")?;
        if self.context().api().cuLaunchKernelEx.is_none() {
            require_plain(config, is_dependent)?;
        }
        if is_dependent {
            function.require_wait(DEPENDENT_LAUNCH)?;
        }
        function.admit(config)?;
        let call = |api: &Api, stream| {
            // SAFETY: the module waits for this work before it unloads, and `require_plain` has
            // refused attributes that the driver cannot take. The caller vouches for the rest.
            config.with_raw(stream, is_dependent, |config| unsafe {
                call(api, config, function.0.raw, params.as_ptr().cast_mut().cast())
            })
        };
        self.submit(buffers.iter().copied(), Some(function), call)
    }
}

impl Function {
    /// Checks the number and sizes of `args` against the kernel's parameters, and that each pointer
    /// lies in its buffer.
    pub fn check_args(&self, args: &[Arg<'_>]) -> Result<(), Error> {
        args.iter().try_for_each(Arg::require_in_bounds)?;
        let Some(params) = self.known_params() else { return Ok(()) };
        let kernel = || self.name().into();
        if params.len() != args.len() {
            return Err(Error::ArgumentCount {
                kernel: kernel(),
                expected: params.len(),
                given: args.len(),
            });
        }
        let sizes = args.iter().zip(params).map(|(arg, param)| (param.size, arg.size(param.size)));
        match sizes.enumerate().find(|(_, (expected, given))| expected != given) {
            Some((index, (expected, given))) => {
                Err(Error::ArgumentSize { kernel: kernel(), index, expected, given })
            }
            None => Ok(()),
        }
    }
}

/// Queues a kernel that may start before the kernel ahead of it in `stream` has finished: once each
/// block of that one has signalled, or has ended. In a capture, this becomes a programmatic edge.
///
/// It returns [`Error::Unsupported`] and launches nothing if the driver has no `cuLaunchKernelEx`,
/// or if the kernel was compiled for a target below sm_90, where its wait is no instruction.
///
/// # Safety
///
/// That of [`Stream::launch`], and since the stream no longer orders the two kernels:
///
/// - The kernel waits (`griddepcontrol.wait`, or `gdc_wait_tko` by way of tokens) before it reads
///   what an earlier kernel writes, and before it writes what one reads or writes. That includes
///   memory that was freed and allocated again, and it holds for all earlier kernels back to the
///   last ordinary launch.
/// - Some block waits on every path, or later work is not ordered after the earlier kernel.
/// - Neither kernel needs the other to be running. They may overlap, and may not.
#[inline]
pub unsafe fn launch_kernel_pdl(
    stream: &Stream,
    function: &Function,
    config: &LaunchConfig,
    args: &[Arg<'_>],
) -> Result<(), Error> {
    // SAFETY: the caller's contract is the same.
    unsafe { stream.launch_as(true, function, config, args) }
}

/// Refuses what only the extended entry point can ask for.
#[cold]
fn require_plain(config: &LaunchConfig, is_dependent: bool) -> Result<(), Error> {
    let what = match config {
        _ if is_dependent => DEPENDENT_LAUNCH,
        LaunchConfig { cluster: Some(_), .. } => "a launch with clusters",
        LaunchConfig { cooperative: true, .. } => "a cooperative launch",
        _ => return Ok(()),
    };
    let reason = "the driver has no `cuLaunchKernelEx`; install release 580 or newer".to_owned();
    Err(Error::Unsupported { what, reason })
}

/// # Safety
///
/// `params` has a pointer for each of the function's parameters, to a value of its size. `config`
/// has no attribute unless the driver has the extended entry point. The kernel may run so.
#[inline(always)]
unsafe fn call(
    api: &Api,
    config: &CUlaunchConfig,
    function: CUfunction,
    params: *mut *mut c_void,
) -> Result<(), Error> {
    let CUlaunchConfig { gridDimX: [x, y, z], blockDimX: [i, j, k], .. } = *config;
    let (shared, stream, extra) = (config.sharedMemBytes, config.hStream, ptr::null_mut());
    // SAFETY: the driver only reads the parameters, and copies them before it returns.
    unsafe {
        match api.cuLaunchKernelEx {
            Some(_) => api.cuLaunchKernelEx(config, function, params, extra),
            None => api.cuLaunchKernel(function, x, y, z, i, j, k, shared, stream, params, extra),
        }
    }
}

/// A launch that is built an argument at a time, and gives a future.
#[derive(Clone, Debug)]
#[must_use = "nothing runs until `launch` or `launch_async` is called"]
pub struct AsyncKernelLaunch<'a> {
    function: &'a Function,
    config: LaunchConfig,
    args: Vec<Arg<'a>>,
    is_dependent: bool,
}

impl<'a> AsyncKernelLaunch<'a> {
    /// An ordinary launch of `function`, with no arguments yet.
    pub fn new(function: &'a Function, config: LaunchConfig) -> Self {
        AsyncKernelLaunch { function, config, args: Vec::new(), is_dependent: false }
    }

    /// Adds the next argument.
    pub fn arg(mut self, arg: impl Into<Arg<'a>>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Lets this launch start before the kernel ahead of it has finished.
    ///
    /// # Safety
    ///
    /// The duties that [`launch_kernel_pdl`] adds hold wherever this launch is queued.
    pub unsafe fn programmatic_dependent_launch(self) -> Self {
        AsyncKernelLaunch { is_dependent: true, ..self }
    }

    /// Queues the kernel with no future. Use this for all but the last of a chain of dependent
    /// launches: a future puts an event between two kernels, and then they do not overlap.
    ///
    /// # Safety
    ///
    /// That of [`Stream::launch`].
    pub unsafe fn launch(&self, stream: &Stream) -> Result<(), Error> {
        // SAFETY: the caller vouches for the launch, and whoever opted in vouched for the wait.
        unsafe { stream.launch_as(self.is_dependent, self.function, &self.config, &self.args) }
    }

    /// Queues the kernel now, and gives a future of its end, which borrows nothing.
    ///
    /// # Safety
    ///
    /// That of [`Stream::launch`].
    #[inline]
    pub unsafe fn launch_async(&self, stream: &Stream) -> Pending {
        // SAFETY: the caller's contract is the same.
        match stream.enter("a future", |_, _| Ok(())).and_then(|()| unsafe { self.launch(stream) })
        {
            Ok(()) => stream.completion(),
            refused => Pending::ready(refused),
        }
    }
}
