//! Loading and running kernels on a GPU.

#![expect(unsafe_code)]

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use smallvec::SmallVec;
use warptile_driver::{
    Access, Arg, Buffer, Context, DeviceInfo, Driver, Function, LaunchConfig, Stream,
};
use warptile_iket::Schema;
use warptile_lang::executor::{Code, Param, Plan};
use warptile_simt::Instrumentation;
use warptile_target::{Arch, Backend, CudaVersion, Overlap};
use warptile_toolchain::Assembler;

use super::cache::Cache;
use super::recent::Slot;
use super::recording::{Recorder, instrumentation_of_process, recorder_of_process};
use super::staging::Staging;
use super::{Device, graph, tensor_maps};
use crate::compile::{Compiled, Host, Image, Selection, native};
use crate::tensor::Place;
use crate::{Bundle, BundleError, Launch, Result};

/// A GPU's kernels, which all its streams share.
pub(super) struct Gpu {
    pub context: Context,
    pub arch: Arch,
    /// The kernels for its own architecture.
    kernels: Arc<Kernels>,
    /// The kernel that times a recorded launch.
    pub stamp: OnceLock<Function>,
    pub staging: Staging,
    bundles: Mutex<Vec<Bundle>>,
    assembler: Mutex<Option<Assembler>>,
}

/// Kernels for one architecture.
pub(super) struct Kernels {
    pub arch: Arch,
    /// For each back end that a program may choose, and for no choice: those for plain launches, and
    /// for recorded ones.
    pub caches: [[Cache<Kernel>; 2]; 3],
}

impl Kernels {
    pub fn new(arch: Arch) -> Arc<Kernels> {
        Arc::new(Kernels { arch, caches: Default::default() })
    }
}

/// One stream of a GPU.
#[derive(Clone)]
pub(super) struct Cuda {
    pub stream: Stream,
    pub gpu: Arc<Gpu>,
    pub recorder: Option<Arc<Recorder>>,
    pub kernels: Arc<Kernels>,
    /// The back end that the program chose for it.
    pub backend: Option<Backend>,
}

/// A loaded kernel.
pub(super) struct Kernel {
    pub function: Function,
    /// All but the grid.
    config: LaunchConfig,
    pub overlap: Overlap,
    /// What it records, if it takes a capture buffer.
    pub events: Option<Arc<Schema>>,
    /// If its blocks are persistent, how many fill the GPU.
    resident: Option<u32>,
    maps: Vec<warptile_codegen::TensorMap>,
    /// Whether a launch has found that its arguments fit the parameters.
    fits: AtomicBool,
}

pub(super) fn arch_of(info: &DeviceInfo) -> Arch {
    Arch::from_compute_capability(info.compute_capability.0, info.compute_capability.1)
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cuda {
    /// The GPU's usual stream, which is the same for everybody who has it open.
    pub fn open(ordinal: usize) -> Result<Arc<Cuda>> {
        static OPEN: Mutex<Vec<Weak<Cuda>>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        if let Some(cuda) = open.get(ordinal).and_then(Weak::upgrade) {
            return Ok(cuda);
        }
        let cuda = Cuda::on(Stream::new(&Context::primary(&Driver::load()?, ordinal)?)?);
        let count = open.len().max(ordinal + 1);
        open.resize(count, Weak::new());
        open[ordinal] = Arc::downgrade(&cuda);
        Ok(cuda)
    }

    pub fn on(stream: Stream) -> Arc<Cuda> {
        static GPUS: Mutex<Vec<Weak<Gpu>>> = Mutex::new(Vec::new());
        let (mut gpus, context) = (lock(&GPUS), stream.context());
        gpus.retain(|gpu| gpu.strong_count() > 0);
        let known = gpus.iter().filter_map(Weak::upgrade).find(|gpu| gpu.context == *context);
        let gpu = known.unwrap_or_else(|| {
            let (stamp, staging, bundles, assembler) = Default::default();
            let (context, arch) = (context.clone(), arch_of(context.device()));
            let kernels = Kernels::new(arch);
            let gpu = Arc::new(Gpu { context, arch, kernels, stamp, staging, bundles, assembler });
            gpus.push(Arc::downgrade(&gpu));
            gpu
        });
        let (kernels, recorder) = (gpu.kernels.clone(), recorder_of_process());
        Arc::new(Cuda { stream, gpu, recorder, kernels, backend: None })
    }

    /// The cache for launches that have `chosen` a back end, or have not.
    #[inline]
    pub fn cache(&self, chosen: Option<Backend>) -> &Cache<Kernel> {
        let choice = chosen.or(self.backend).map_or(Backend::ALL.len(), |backend| backend as usize);
        &self.kernels.caches[choice][usize::from(self.recorder().is_some())]
    }

    /// Loads a kernel for that cache.
    pub fn load(&self, code: Code, chosen: Option<Backend>) -> Result<Kernel> {
        self.gpu.load(code, (self.kernels.arch, chosen.or(self.backend)), self.recorder().is_some())
    }

    #[inline]
    pub fn recorder(&self) -> Option<&Arc<Recorder>> {
        self.recorder.as_ref().filter(|recorder| recorder.is_live())
    }

    /// Queues a launch. `device` is the one whose stream this is.
    #[inline]
    pub fn run(&self, device: &Device, launch: Launch) -> Result<()> {
        let recorder = self.recorder();
        let kernels = self.cache(launch.chosen_backend());
        let slot = Slot::of(&launch, kernels.id);
        let recalled = slot.recall(&launch, kernels.id);
        match recalled.and_then(|(found, ticket)| Some((found, ticket, kernels.redeem(ticket)?))) {
            Some((found, ticket, kernel)) => {
                let mut plan = found.plan(launch);
                kernels.recheck(ticket, &mut plan, Some(self.kernels.arch))?;
                self.queue(device, &plan, kernel, recorder)
            }
            None => self.run_unfamiliar(device, launch, slot, recorder),
        }
    }

    #[inline(never)]
    fn run_unfamiliar(
        &self,
        device: &Device,
        launch: Launch,
        slot: Slot,
        recorder: Option<&Arc<Recorder>>,
    ) -> Result<()> {
        let (chosen, mut plan) = (launch.chosen_backend(), launch.plan()?);
        device.require_own_tensors(plan.launch())?;
        if plan.grid().contains(&0) {
            return Ok(());
        }
        let (kernels, build) = (self.cache(chosen), |code| self.load(code, chosen));
        let ticket = kernels.ticket(&plan);
        let kernel = kernels.get(&mut plan, Some(self.kernels.arch), &build)?;
        if !kernel.fits.load(Ordering::Relaxed) {
            let args = plan.params().map(|param| match param {
                Param::Scalar(bits) => Arg::bits(bits),
                Param::Address(_) => Arg::from(0u64),
                Param::Map(_) => Arg::bytes(&[0; 128]),
            });
            let added = kernel.events.iter().flat_map(|_| [0u64.into(), 0u32.into(), 0u32.into()]);
            let grid = kernel.resident.iter().flat_map(|_| [0u32; 3].map(Arg::from));
            let args = args.chain(grid).chain(kernel.maps.iter().map(|_| Arg::bytes(&[0; 128])));
            kernel.function.check_args(&args.chain(added).collect::<Vec<_>>())?;
            kernel.fits.store(true, Ordering::Relaxed);
        }
        if let Some((ticket, conditions)) =
            ticket.and_then(|it| Some((it, kernels.conditions(it)?)))
        {
            slot.remember(&plan, conditions, ticket);
        }
        self.queue(device, &plan, kernel, recorder)
    }

    /// `kernel` is the plan's, and its parameters are known to fit.
    #[inline(always)]
    fn queue(
        &self,
        device: &Device,
        plan: &Plan,
        kernel: &Kernel,
        recorder: Option<&Arc<Recorder>>,
    ) -> Result<()> {
        tracing::trace!(kernel = plan.name(), grid = ?plan.grid(), "launch");
        plan.check_overlap(&kernel.overlap)?;
        let mut params = SmallVec::<[*const c_void; 32]>::new();
        let mut buffers = SmallVec::<[(&Buffer, Access); 8]>::new();
        plan.scalars().for_each(|bits| params.push(ptr::from_ref(bits).cast()));
        for (_, tensor, is_written) in plan.launch().tensors() {
            let place = tensor.owner().downcast_ref::<Place>();
            let buffer = place.and_then(|place| place.storage.buffer());
            let Some(buffer) = buffer.filter(|it| *it.stream().context() == self.gpu.context)
            else {
                return device.require_own_tensors(plan.launch());
            };
            buffers.push((buffer, if is_written { Access::Write } else { Access::Read }));
            // On a GPU a tensor's offset is its address.
            tensor.params().iter().for_each(|word| params.push(ptr::from_ref(word).cast()));
        }
        let maps;
        if !plan.maps().is_empty() {
            maps = tensor_maps::encode(plan)?;
            params.extend(maps.iter().map(|map| map.as_bytes().as_ptr().cast()));
        }
        let (mut config, grid, planned);
        (config, grid) = (kernel.config, plan.grid());
        config.grid = grid;
        if let Some(resident) = kernel.resident {
            config.grid = tensor_maps::persistent_grid(grid, resident);
            params.extend(grid.iter().map(|blocks| ptr::from_ref(blocks).cast()));
        }
        if !kernel.maps.is_empty() {
            planned = tensor_maps::encode_planned(&self.gpu.context, plan, &kernel.maps)?;
            params.extend(planned.iter().map(|map| map.as_ptr().cast()));
        }
        config.shared_bytes = config.shared_bytes.saturating_add(plan.extra_shared());
        let graph = graph::recording_stream(&self.gpu);
        let stream = graph.as_ref().unwrap_or(&self.stream);
        let (function, is_dependent) = (&kernel.function, plan.is_dependent());
        // SAFETY: The function was traced under this plan's key, which fixes the number and types
        // of its parameters, as its first launch checked, and the alignment that it assumes. The
        // plan meets its conditions. Outside the user's own `unsafe`, it reads only within each
        // tensor's shape and writes only its block's own tile. The plan found the outputs disjoint
        // and unaliased, and every tensor lies within its buffer. A dependent launch passed its
        // check, and the user vouched for the rest by opting in. A recorder adds the parameters
        // that recording code takes, and a buffer of the shape that they describe. The native back
        // end's maps describe the views that the kernel itself makes of its parameters.
        let launch = |params: &[_], buffers: &[(&Buffer, Access)]| unsafe {
            Ok(stream.launch_unchecked(function, &config, is_dependent, params, buffers)?)
        };
        let Some(recorder) = recorder else { return launch(&params, &buffers) };
        recorder.launch((self, graph.as_ref()), (kernel, &config), (&params, &buffers), &launch)
    }
}

impl Gpu {
    pub fn add_bundle(&self, bundle: &Bundle) {
        lock(&self.bundles).push(bundle.clone());
    }

    /// Loads the traced kernel, with its annotations as the profiler needs them, if there is one.
    fn load(
        &self,
        code: Code,
        choice: (Arch, Option<Backend>),
        is_recorded: bool,
    ) -> Result<Kernel> {
        let usual = instrumentation_of_process()?;
        let instrumentation = if is_recorded { Instrumentation::Capture } else { usual };
        let (module, through_nvrtc) = match code {
            Code::Threads { module, through_nvrtc } => {
                (module.instrumented(instrumentation), through_nvrtc)
            }
            Code::Tiles(module)
                if instrumentation != Instrumentation::Stripped
                    && native::is_annotated(&module)
                    && Selection::new(choice.1, choice.0)?.backend == Backend::Native =>
            {
                let (compiled, events) =
                    native::compile(&module, choice.0, self.host(), instrumentation)?;
                let events =
                    (instrumentation == Instrumentation::Capture).then(|| Arc::new(events));
                return Ok(Kernel { events, ..self.load_compiled(&compiled)? });
            }
            tiles => return self.find_or_compile(&tiles, choice),
        };
        let events = (module.instrumentation() == Instrumentation::Capture)
            .then(|| Arc::new(module.events()));
        Ok(Kernel {
            events,
            ..self.find_or_compile(&Code::Threads { module, through_nvrtc }, choice)?
        })
    }

    fn host(&self) -> Option<Host> {
        let (major, minor) = self.context.driver_version();
        Some(Host { arch: self.arch, driver: CudaVersion::new(major, minor) })
    }

    /// A bundle holds only plain kernels, and an instrumented one has another fingerprint.
    fn find_or_compile(
        &self,
        code: &Code,
        (arch, chosen): (Arch, Option<Backend>),
    ) -> Result<Kernel> {
        let bundles = lock(&self.bundles).clone();
        let arch = if matches!(code, Code::Tiles(_)) { arch } else { self.arch };
        if !bundles.is_empty() {
            let _span = tracing::debug_span!("bundle").entered();
            let named = Selection::named(chosen)?.map(|(backend, _)| backend);
            for (compiled, target) in Bundle::find(&bundles, code, arch, named) {
                match self.load_compiled(compiled) {
                    // An earlier architecture's kernel may need more shared memory than this GPU has.
                    loaded
                        if target != self.arch
                            && !loaded.as_ref().is_ok_and(|it| self.fits(it)) => {}
                    loaded => return loaded,
                }
            }
        }
        match Compiled::new(code, arch, chosen, &|| Ok(self.assembler()?), self.host()) {
            Ok(compiled) => self.load_compiled(&compiled),
            Err(crate::Error::Toolchain(cause))
                if !bundles.is_empty()
                    && matches!(code, Code::Tiles(_))
                    && self.assembler().is_err() =>
            {
                Err(BundleError::missing(code.symbol(), arch, &bundles, cause))
            }
            Err(error) => Err(error),
        }
    }

    fn fits(&self, kernel: &Kernel) -> bool {
        let fixed = kernel.function.attributes().map_or(0, |it| it.shared_bytes);
        fixed.saturating_add(kernel.config.shared_bytes) <= self.context.device().max_shared_bytes
    }

    pub fn assembler(&self) -> Result<Assembler, warptile_toolchain::Error> {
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
        Ok(Kernel {
            function,
            config,
            overlap: compiled.overlap.clone(),
            events: None,
            resident: compiled
                .persistent
                .map(|blocks| blocks * self.context.device().multiprocessors),
            maps: compiled.maps.clone(),
            fits: false.into(),
        })
    }
}
