//! A loaded kernel, and what the driver knows of it.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::abi::*;
use crate::fault::Label;
use crate::ffi::Api;
use crate::{Context, Error, LaunchConfig, Module, Status};

/// A kernel's parameters come to at most 32,764 bytes, and each has one or more.
const MAX_PARAMS: usize = 32_764;

/// A kernel, which keeps its module loaded. It is cheap to clone.
#[derive(Clone)]
pub struct Function(pub(crate) Arc<Kernel>);

pub(crate) struct Kernel {
    pub raw: CUfunction,
    module: Module,
    name: Box<str>,
    label: Label,
    params: Result<Box<[Param]>, Error>,
    attributes: Result<Attributes, Error>,
    /// The dynamic shared memory that the driver has been told to allow.
    shared_allowed: AtomicU32,
    allows_large_clusters: AtomicBool,
}

/// Where one of a kernel's parameters lies. The driver does not know its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Param {
    /// Its first byte, among the kernel's parameters.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
}

/// What a kernel was compiled to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// Registers for each thread.
    pub registers: u32,
    /// Bytes of local memory for each thread: its stack, and registers that spilled.
    pub local_bytes: u32,
    /// Bytes of static shared memory for each block.
    pub shared_bytes: u32,
    /// Bytes of constant memory.
    pub constant_bytes: u32,
    /// The most threads that a block of it can have.
    pub max_threads: u32,
    /// The architecture that its source was compiled for: 90 for `sm_90`. For PTX that the driver
    /// compiled, this is its `.target`, and may be older than the GPU.
    pub target: u32,
}

impl Function {
    pub(crate) fn describe(
        module: &Module,
        raw: CUfunction,
        name: &str,
        arity: Option<usize>,
    ) -> Result<Function, Error> {
        let context = module.context();
        let params = unless_missing(context.enter(|api| params(api, raw, arity)))?;
        let attributes = unless_missing(context.enter(|api| attributes(api, raw)))?;
        Ok(Function(Arc::new(Kernel {
            raw,
            module: module.clone(),
            name: name.into(),
            label: context.suspects().label(name),
            params,
            attributes,
            shared_allowed: AtomicU32::new(0),
            allows_large_clusters: AtomicBool::new(false),
        })))
    }

    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The module that holds it.
    #[inline]
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// The `CUfunction`. It is valid while this value lives.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw.0
    }

    /// Its parameters, in order. Each launch is checked against them.
    pub fn params(&self) -> Result<&[Param], Error> {
        self.0.params.as_deref().map_err(Error::clone)
    }

    /// What it was compiled to use.
    pub fn attributes(&self) -> Result<Attributes, Error> {
        self.0.attributes.clone()
    }

    /// How many of its blocks fit on one multiprocessor at once, with this block and shared memory.
    pub fn occupancy(&self, config: &LaunchConfig) -> Result<u32, Error> {
        self.admit(config)?;
        let (threads, mut blocks) = (config.block.iter().product::<u32>().cast_signed(), 0);
        let shared = config.shared_bytes as usize;
        // SAFETY: `self` keeps the function loaded, and the pointer is to a local.
        self.context().enter(|api| unsafe {
            api.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.0.raw,
                threads,
                shared,
            )
        })?;
        Ok(blocks.cast_unsigned())
    }

    /// How many of its clusters fit on the whole GPU at once.
    pub fn cluster_occupancy(&self, config: &LaunchConfig) -> Result<u32, Error> {
        self.admit(config)?;
        let mut clusters = 0;
        self.context().enter(|api| {
            // SAFETY: `self` keeps the function loaded, and the pointers are to locals.
            config.with_raw(CUstream::NULL, false, |config| unsafe {
                api.cuOccupancyMaxActiveClusters(&mut clusters, self.0.raw, config)
            })
        })?;
        Ok(clusters.cast_unsigned())
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        self.0.module.context()
    }

    #[inline]
    pub(crate) fn label(&self) -> Label {
        self.0.label
    }

    /// `None` on a driver that cannot tell.
    #[inline]
    pub(crate) fn known_params(&self) -> Option<&[Param]> {
        self.0.params.as_deref().ok()
    }

    /// Checks `config` against the limits, and asks the driver for what it gives only on request.
    #[inline]
    pub(crate) fn admit(&self, config: &LaunchConfig) -> Result<(), Error> {
        let (device, LaunchConfig { grid, block, .. }) = (self.context().device(), *config);
        let within = |sizes: [u32; 3], most: [u32; 3]| {
            (0..3).all(|axis| sizes[axis].wrapping_sub(1) < most[axis])
        };
        if !within(grid, device.max_grid) {
            return self.refuse(format_args!(
                "its grid is {grid:?}, and each size must be from 1 to {:?}",
                device.max_grid
            ));
        }
        let threads = self.0.attributes.as_ref().map_or(device.max_threads, |it| it.max_threads);
        if !within(block, device.max_block) || block[0] * block[1] * block[2] > threads {
            return self.refuse(format_args!(
                "its block is {block:?}, and each size must be from 1 to {:?}, \
                 with at most {threads} threads in all",
                device.max_block
            ));
        }
        if config.shared_bytes > self.0.shared_allowed.load(Ordering::Acquire) {
            self.allow_shared(config.shared_bytes)?;
        }
        config.cluster.map_or(Ok(()), |cluster| self.allow_cluster(cluster, grid))
    }

    #[cold]
    fn allow_shared(&self, bytes: u32) -> Result<(), Error> {
        const WITHOUT_ASKING: u32 = 48 << 10;
        let (fixed, total) =
            (self.attributes()?.shared_bytes, self.context().device().max_shared_bytes);
        let mut allowed = WITHOUT_ASKING.saturating_sub(fixed);
        if bytes > allowed {
            allowed = total.saturating_sub(fixed);
            if bytes > allowed {
                return self.refuse(format_args!(
                    "it asks for {bytes} bytes of dynamic shared memory beside {fixed} of static, \
                     and a block has at most {total}"
                ));
            }
            // Always the most, so that no other handle to this kernel can lower it.
            self.set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, allowed)?;
        }
        self.0.shared_allowed.fetch_max(allowed, Ordering::Release);
        Ok(())
    }

    fn allow_cluster(&self, cluster: [u32; 3], grid: [u32; 3]) -> Result<(), Error> {
        const PORTABLE_BLOCKS: u32 = 8;
        const MAX_BLOCKS: u32 = 16;
        self.context().require_hopper("a launch with clusters")?;
        let blocks = cluster.into_iter().fold(1, u32::saturating_mul);
        if blocks > MAX_BLOCKS || !(0..3).all(|axis| grid[axis].is_multiple_of(cluster[axis])) {
            return self.refuse(format_args!(
                "its cluster is {cluster:?}, and must divide the grid {grid:?} \
                 and have at most {MAX_BLOCKS} blocks"
            ));
        }
        if blocks > PORTABLE_BLOCKS && !self.0.allows_large_clusters.load(Ordering::Acquire) {
            self.set(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
            self.0.allows_large_clusters.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// Refuses a dependent launch of code in which the wait is no instruction.
    pub(crate) fn require_wait(&self, what: &'static str) -> Result<(), Error> {
        match &self.0.attributes {
            Ok(Attributes { target: 90.., .. }) => self.context().require_hopper(what),
            Ok(Attributes { target, .. }) => Err(Error::Unsupported {
                what,
                reason: format!(
                    "`{}` was compiled for sm_{target}, where its wait does nothing; \
                     compile it for sm_90 or newer, or launch it in the ordinary way",
                    self.name()
                ),
            }),
            Err(unknown) => Err(Error::Unsupported { what, reason: unknown.to_string() }),
        }
    }

    fn set(&self, which: CUfunction_attribute, value: u32) -> Result<(), Error> {
        let value = value.cast_signed();
        // SAFETY: `self` keeps the function loaded.
        self.context().enter(|api| unsafe { api.cuFuncSetAttribute(self.0.raw, which, value) })
    }

    #[cold]
    fn refuse(&self, reason: fmt::Arguments<'_>) -> Result<(), Error> {
        Err(Error::Shape { kernel: self.0.name.clone(), reason: reason.to_string() })
    }
}

/// Keeps a missing symbol for the calls that need the answer, and fails now on anything else.
fn unless_missing<T>(asked: Result<T, Error>) -> Result<Result<T, Error>, Error> {
    match asked {
        Err(Error::MissingSymbol { .. }) | Ok(_) => Ok(asked),
        Err(error) => Err(error),
    }
}

fn params(api: &Api, raw: CUfunction, arity: Option<usize>) -> Result<Box<[Param]>, Error> {
    let mut counted = 0;
    // SAFETY: the caller keeps the function loaded, and the pointer is to a local.
    let count = match unsafe { api.cuFuncGetParamCount(raw, &mut counted) } {
        Err(Error::MissingSymbol { .. }) => arity,
        asked => Some(asked.map(|()| counted)?),
    };
    let mut params = Vec::new();
    while params.len() < count.unwrap_or(MAX_PARAMS) {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the caller keeps the function loaded, and the pointers are to locals.
        match unsafe { api.cuFuncGetParamInfo(raw, params.len(), &mut offset, &mut size) } {
            Err(error) if error.status() == Some(Status::INVALID_VALUE) => break,
            asked => params.push(asked.map(|()| Param { offset, size })?),
        }
    }
    Ok(params.into())
}

fn attributes(api: &Api, raw: CUfunction) -> Result<Attributes, Error> {
    let get = |which| {
        let mut value = 0;
        // SAFETY: the caller keeps the function loaded, and the pointer is to a local.
        unsafe { api.cuFuncGetAttribute(&mut value, which, raw) }.map(|()| value.cast_unsigned())
    };
    Ok(Attributes {
        registers: get(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
        local_bytes: get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
        shared_bytes: get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
        constant_bytes: get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?,
        max_threads: get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        target: get(CU_FUNC_ATTRIBUTE_PTX_VERSION)?.min(get(CU_FUNC_ATTRIBUTE_BINARY_VERSION)?),
    })
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({:?} on cuda:{})", self.name(), self.context().ordinal())
    }
}
