//! Loading and running kernels on a GPU.

#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use smallvec::SmallVec;
use warptile_driver::{
    Access, Arg, Context, DeviceInfo, Driver, Function, LaunchConfig, Stream, launch_kernel_pdl,
};
use warptile_lang::backend::{Code, Param, Plan};
use warptile_target::{Arch, CudaVersion};
use warptile_tile_ir::Overlap;
use warptile_toolchain::Assembler;

use super::cache::Cache;
use super::staging::Staging;
use super::{graph, tensor_maps};
use crate::compile::{Compiled, Image, fingerprint_of};
use crate::tensor::Place;
use crate::{Bundle, BundleError, Result};

/// A GPU's kernels, which all its streams share.
pub(super) struct Gpu {
    pub context: Context,
    pub arch: Arch,
    pub kernels: Cache<Kernel>,
    pub staging: Staging,
    bundles: Mutex<Vec<Bundle>>,
    assembler: Mutex<Option<Assembler>>,
}

/// One stream of a GPU.
pub(super) struct Cuda {
    pub stream: Stream,
    pub gpu: Arc<Gpu>,
}

/// A loaded kernel.
pub(super) struct Kernel {
    pub function: Function,
    /// All but the grid.
    config: LaunchConfig,
    pub overlap: Overlap,
}

pub(super) fn arch_of(info: &DeviceInfo) -> Arch {
    Arch::from_compute_capability(info.compute_capability.0, info.compute_capability.1)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cuda {
    /// The GPU's usual stream, which is the same for everybody who has it open.
    pub fn open(ordinal: usize) -> Result<Arc<Cuda>> {
        static OPEN: Mutex<BTreeMap<usize, Weak<Cuda>>> = Mutex::new(BTreeMap::new());
        let mut open = lock(&OPEN);
        if let Some(cuda) = open.get(&ordinal).and_then(Weak::upgrade) {
            return Ok(cuda);
        }
        let cuda = Cuda::on(Stream::new(&Context::primary(&Driver::load()?, ordinal)?)?);
        open.insert(ordinal, Arc::downgrade(&cuda));
        Ok(cuda)
    }

    pub fn on(stream: Stream) -> Arc<Cuda> {
        static GPUS: Mutex<Vec<Weak<Gpu>>> = Mutex::new(Vec::new());
        let (mut gpus, context) = (lock(&GPUS), stream.context());
        gpus.retain(|gpu| gpu.strong_count() > 0);
        let known = gpus.iter().filter_map(Weak::upgrade).find(|gpu| gpu.context == *context);
        let gpu = known.unwrap_or_else(|| {
            let (kernels, staging, bundles, assembler) = Default::default();
            let (context, arch) = (context.clone(), arch_of(context.device()));
            let gpu = Arc::new(Gpu { context, arch, kernels, staging, bundles, assembler });
            gpus.push(Arc::downgrade(&gpu));
            gpu
        });
        Arc::new(Cuda { stream, gpu })
    }

    /// The plan's tensors must all be in this GPU's memory.
    #[inline]
    pub fn run(&self, plan: &mut Plan) -> Result<()> {
        let gpu = &*self.gpu;
        let kernel = gpu.kernels.get(plan, Some(gpu.arch), &|code| gpu.load(&code))?;
        plan.check_overlap(&kernel.overlap)?;
        let maps = if plan.maps().is_empty() { Vec::new() } else { tensor_maps::encode(plan)? };
        let access = |is_written| if is_written { Access::Write } else { Access::Read };
        let mut args = SmallVec::<[Arg; 32]>::new();
        plan.for_each_param(
            #[inline(always)]
            |param| {
                args.push(match param {
                    Param::Scalar(bits) => Arg::bits(bits),
                    Param::Address(number) => {
                        let (tensor, is_written) = plan.tensor(number);
                        let (buffer, offset) = Place::on_gpu(tensor);
                        Arg::buffer(buffer, offset, access(is_written))
                    }
                    Param::Map(number) => Arg::tensor_map(
                        &maps[number],
                        access(plan.tensor(plan.maps()[number].tensor).1),
                    ),
                });
            },
        );
        let mut config = kernel.config;
        config.grid = plan.grid();
        config.shared_bytes = config.shared_bytes.saturating_add(plan.extra_shared());
        let recorder = graph::recording_stream(&self.gpu);
        let stream = recorder.as_ref().unwrap_or(&self.stream);
        // SAFETY: The function was traced under this plan's key, which fixes the number and types
        // of its parameters and the alignment that it assumes, and the plan meets its conditions.
        // Outside the user's own `unsafe`, it reads only within each tensor's shape and writes only
        // its block's own tile. The plan found the outputs disjoint and unaliased, and every tensor
        // lies within its buffer. A dependent launch passed its check, and the user vouched for the
        // rest by opting in.
        Ok(unsafe {
            match plan.is_dependent() {
                true => launch_kernel_pdl(stream, &kernel.function, &config, &args),
                false => stream.launch(&kernel.function, &config, &args),
            }
        }?)
    }
}

impl Gpu {
    pub fn add_bundle(&self, bundle: &Bundle) {
        lock(&self.bundles).push(bundle.clone());
    }

    /// Finds the traced kernel in a bundle, or else compiles it, and loads it.
    pub fn load(&self, code: &Code) -> Result<Kernel> {
        let bundles = lock(&self.bundles).clone();
        if !bundles.is_empty() {
            let (_span, code) = (tracing::debug_span!("bundle").entered(), fingerprint_of(code));
            if let Some(compiled) = bundles.iter().find_map(|bundle| bundle.get(&code, self.arch)) {
                return self.load_compiled(compiled);
            }
        }
        let (major, minor) = self.context.driver_version();
        let assembler = || {
            self.assembler().map_err(|cause| match bundles.is_empty() {
                true => crate::Error::from(cause),
                false => BundleError::missing(code.symbol(), self.arch, &bundles, cause),
            })
        };
        let driver = Some(CudaVersion::new(major, minor));
        self.load_compiled(&Compiled::new(code, self.arch, &assembler, driver)?)
    }

    fn assembler(&self) -> Result<Assembler, warptile_toolchain::Error> {
        let mut known = lock(&self.assembler);
        match &*known {
            Some(assembler) => Ok(assembler.clone()),
            None => Ok(known.insert(Assembler::find(Some(self.arch))?).clone()),
        }
    }

    fn load_compiled(&self, compiled: &Compiled) -> Result<Kernel> {
        let _span = tracing::debug_span!("load").entered();
        let module = match &compiled.image {
            // SAFETY: The image is the whole output of an assembler that reported success. If it was
            // stored meanwhile, its checksum held.
            Image::Cubin(cubin) => unsafe { warptile_driver::Module::load(&self.context, cubin) }?,
            Image::Ptx(text) => warptile_driver::Module::from_ptx(&self.context, text)?,
        };
        // SAFETY: The arity was counted in the code that the image was compiled from.
        let function = unsafe { module.function_with_arity(&compiled.symbol, compiled.arity) }?;
        let mut config = LaunchConfig::new([1; 3], compiled.block);
        (config.shared_bytes, config.cluster) = (compiled.shared_bytes, compiled.cluster);
        Ok(Kernel { function, config, overlap: compiled.overlap.clone() })
    }
}
