//! Where tensors live and kernels run.

mod cache;
mod completion;
mod cuda;
mod graph;
mod interpreter;
mod kernel_log;
mod precompile;
mod recent;
mod recording;
mod simulator;
mod staging;
mod tensor_maps;

use std::fmt;
use std::sync::Arc;

use warptile_driver::{Driver, Stream};
use warptile_lang::executor::Executor;
use warptile_target::{Arch, ArchSet, Backend, Located, Span};

pub use self::completion::Completion;
use self::cuda::{Cuda, Gpu, Kernels};
pub use self::graph::Graph;
use self::interpreter::Interpreter;
pub use self::precompile::CompiledKernel;
pub use self::recording::{Recording, RecordingError};
use crate::tensor::{Contents, Place};
use crate::{Bundle, Element, Error, Launch, Result, Selection, Tensor, TensorError};

/// A stream of a GPU, or the CPU interpreter. Clones are the same device.
///
/// Its launches and copies happen in the order in which they are made, from whatever thread.
#[derive(Clone)]
pub struct Device(Engine);

#[derive(Clone)]
enum Engine {
    Cuda(Arc<Cuda>),
    Interpreter(Arc<Interpreter>),
}

impl Device {
    /// The first GPU that can run tile kernels, or the interpreter if the machine has none.
    ///
    /// A driver that is present but broken is an error, and not a reason to run on the CPU.
    pub fn best() -> Result<Device> {
        let driver = match Driver::load() {
            Err(error) if error.is_absent() => return Ok(Device::interpreter()),
            loaded => loaded?,
        };
        for ordinal in 0..driver.device_count()? {
            if ArchSet::all().has(cuda::arch_of(&driver.device(ordinal)?)) {
                return Device::cuda(ordinal);
            }
        }
        Ok(Device::interpreter())
    }

    /// GPU number `ordinal`. It never falls back. The assembler is looked for at the first launch.
    pub fn cuda(ordinal: usize) -> Result<Device> {
        Ok(Device(Engine::Cuda(Cuda::open(ordinal)?)))
    }

    /// The GPU that `stream` belongs to, with its work going to that stream, which may be another
    /// library's.
    pub fn from_stream(stream: Stream) -> Device {
        Device(Engine::Cuda(Cuda::on(stream)))
    }

    /// The same GPU with a stream of its own, whose work may overlap this one's.
    ///
    /// They share kernels and tensors. A launch follows the earlier ones, on any stream, that wrote
    /// its tensors' allocations, or read those that it writes. The interpreter gives itself.
    pub fn new_stream(&self) -> Result<Device> {
        let Engine::Cuda(cuda) = &self.0 else { return Ok(self.clone()) };
        let stream = Stream::new(&cuda.gpu.context)?;
        Ok(Device(Engine::Cuda(Arc::new(Cuda { stream, ..Cuda::clone(cuda) }))))
    }

    /// The same stream, with its tile kernels compiled by `backend` alone.
    ///
    /// On the CPU, [`Backend::Native`] runs them on the [simulator](crate::sim) as Hopper's PTX.
    pub fn with_backend(&self, backend: Backend) -> Device {
        match &self.0 {
            Engine::Cuda(cuda) => {
                Device(Engine::Cuda(Arc::new(Cuda { backend: Some(backend), ..Cuda::clone(cuda) })))
            }
            Engine::Interpreter(cpu) => {
                let native =
                    (backend == Backend::Native).then_some(cpu.native.unwrap_or(Arch::SM_90));
                Device(Engine::Interpreter(Arc::new(Interpreter::new(
                    cpu.options.clone(),
                    cpu.hopper,
                    native,
                ))))
            }
        }
    }

    /// The same stream, with its tile kernels compiled by the native back end for `arch`. So a GPU,
    /// or the simulator, can test the code that an earlier GPU would get.
    pub fn with_native_target(&self, arch: Arch) -> Device {
        Device(match &self.0 {
            Engine::Cuda(cuda) => {
                let (kernels, backend) = (Kernels::new(arch), Some(Backend::Native));
                Engine::Cuda(Arc::new(Cuda { kernels, backend, ..Cuda::clone(cuda) }))
            }
            Engine::Interpreter(cpu) => Engine::Interpreter(Arc::new(Interpreter::new(
                cpu.options.clone(),
                cpu.hopper,
                Some(arch),
            ))),
        })
    }

    /// The back end that the program chose for it.
    pub(crate) fn chosen_backend(&self) -> Option<Backend> {
        match &self.0 {
            Engine::Cuda(cuda) => cuda.backend,
            Engine::Interpreter(cpu) => cpu.native.map(|_| Backend::Native),
        }
    }

    /// The back end that its tile kernels go to, and why. The interpreter has none.
    pub fn backend(&self) -> Result<Option<Selection>> {
        match &self.0 {
            Engine::Cuda(cuda) => {
                Selection::given(cuda.backend, cuda.kernels.arch, &|| Ok(cuda.gpu.assembler()?))
                    .map(Some)
            }
            Engine::Interpreter(cpu) => {
                cpu.native.map(|arch| Selection::new(Some(Backend::Native), arch)).transpose()
            }
        }
    }

    /// A CPU interpreter, which reports whatever Tile IR leaves undefined. It runs a thread-level
    /// kernel on the [simulator](crate::sim), as Hopper's PTX.
    pub fn interpreter() -> Device {
        Device(Engine::Interpreter(Arc::default()))
    }

    /// A CPU interpreter with its own order of blocks and limits.
    pub fn interpreter_with(options: warptile_interp::Options) -> Device {
        Device(Engine::Interpreter(Arc::new(Interpreter::new(options, None, None))))
    }

    /// A CPU interpreter that stands for a Hopper GPU with this many multiprocessors, so that a
    /// library takes the thread-level kernels that it would take there.
    pub fn interpreter_as_hopper(
        multiprocessors: usize,
        options: warptile_interp::Options,
    ) -> Device {
        Device(Engine::Interpreter(Arc::new(Interpreter::new(
            options,
            Some(multiprocessors.max(1)),
            None,
        ))))
    }

    /// How many multiprocessors it has, if it is a Hopper GPU or stands for one.
    pub fn hopper_multiprocessors(&self) -> Option<usize> {
        match &self.0 {
            Engine::Cuda(cuda) => ([cuda.gpu.arch, cuda.kernels.arch] == [Arch::SM_90; 2])
                .then(|| cuda.gpu.context.device().multiprocessors as usize),
            Engine::Interpreter(interpreter) => interpreter.hopper,
        }
    }

    /// The GPU's name, or `CPU interpreter`.
    pub fn name(&self) -> &str {
        self.gpu().map_or("CPU interpreter", |gpu| &gpu.context.device().name)
    }

    /// The GPU's architecture. The interpreter has none.
    pub fn arch(&self) -> Option<Arch> {
        self.gpu().map(|gpu| gpu.arch)
    }

    /// The architecture that its tile kernels are compiled for. That is the GPU's, unless
    /// [`with_native_target`](Self::with_native_target) named another. The interpreter compiles none.
    pub fn target_arch(&self) -> Option<Arch> {
        match &self.0 {
            Engine::Cuda(cuda) => Some(cuda.kernels.arch),
            Engine::Interpreter(cpu) => cpu.native,
        }
    }

    /// The stream that its work goes to, for events and for other libraries. A
    /// [capture](Self::capture) does not record what is queued there directly.
    pub fn stream(&self) -> Option<&Stream> {
        match &self.0 {
            Engine::Cuda(cuda) => Some(&cuda.stream),
            Engine::Interpreter(_) => None,
        }
    }

    /// Makes launches on this GPU look in `bundle` before they look for an assembler, for as long as
    /// any device or tensor of the GPU lives. The interpreter needs neither.
    pub fn add_bundle(&self, bundle: &Bundle) {
        self.gpu().inspect(|gpu| gpu.add_bundle(bundle));
    }

    /// How many specialisations its kernel cache holds.
    pub fn cached_kernels(&self) -> usize {
        match &self.0 {
            Engine::Cuda(cuda) => cuda.cache(None).len(),
            Engine::Interpreter(interpreter) => interpreter.kernels.len(),
        }
    }

    /// Waits for all that was launched, and reports a kernel that failed.
    pub fn synchronize(&self) -> Result<()> {
        self.require_live("waiting")?;
        self.settle();
        Ok(self.stream().map_or(Ok(()), Stream::synchronize)?)
    }

    /// A new row-major tensor of zeros.
    #[track_caller]
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        Tensor::allocate(self, shape.as_ref(), Contents::Zeros)
    }

    /// A new row-major tensor that is not zeroed, for a kernel that will write all of it.
    ///
    /// On a GPU it holds whatever was in that memory. The interpreter sets every bit, so an element
    /// that was never written shows as NaN or -1.
    #[track_caller]
    #[doc(alias = "uninit")]
    pub fn empty<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        Tensor::allocate(self, shape.as_ref(), Contents::Unspecified)
    }

    /// A new row-major tensor that holds `elements`.
    #[track_caller]
    pub fn tensor<T: Element>(
        &self,
        shape: impl AsRef<[usize]>,
        elements: &[T],
    ) -> Result<Tensor<T>> {
        self.require_live("a copy from the host")?;
        let mut tensor = self.empty(shape)?;
        tensor.copy_from(elements)?;
        Ok(tensor)
    }

    /// Tells the interpreter that no later launch can overlap those so far.
    pub(crate) fn settle(&self) {
        if let Engine::Interpreter(interpreter) = &self.0 {
            interpreter.settle();
        }
    }

    /// The releases that decide a kernel's speed, at tile level and at thread level as asked.
    #[cfg(feature = "tune")]
    pub(crate) fn compilers(&self, [tiles, threads]: [bool; 2]) -> Vec<String> {
        let Some(gpu) = self.gpu() else { return Vec::new() };
        let is_native =
            tiles && matches!(self.backend(), Ok(Some(Selection { backend: Backend::Native, .. })));
        let assembler = tiles.then(|| match is_native {
            true => format!("native {}", env!("CARGO_PKG_VERSION")),
            false => gpu
                .assembler()
                .map_or("no tileiras".to_owned(), |found| format!("tileiras {}", found.build())),
        });
        let (major, minor) = gpu.context.driver_version();
        assembler
            .into_iter()
            .chain((threads || is_native).then(|| format!("driver {major}.{minor}")))
            .collect()
    }

    /// A GPU's pinned memory. The interpreter has none.
    pub(crate) fn staging(&self) -> Option<&staging::Staging> {
        self.gpu().map(|gpu| &gpu.staging)
    }

    #[inline]
    fn gpu(&self) -> Option<&Arc<Gpu>> {
        match &self.0 {
            Engine::Cuda(cuda) => Some(&cuda.gpu),
            Engine::Interpreter(_) => None,
        }
    }

    #[inline(never)]
    fn run_on_cpu(&self, interpreter: &Interpreter, launch: Launch) -> Result<()> {
        let mut plan = launch.plan()?;
        self.require_own_tensors(plan.launch())?;
        tracing::trace!(kernel = plan.name(), grid = ?plan.grid(), "launch");
        if plan.grid().contains(&0) { Ok(()) } else { interpreter.run(&mut plan) }
    }

    /// Whether the two are streams of one GPU, or are both interpreters.
    pub(crate) fn shares_memory_with(&self, other: &Device) -> bool {
        self.gpu().map(Arc::as_ptr) == other.gpu().map(Arc::as_ptr)
    }

    /// Refuses a launch unless its tensors are all ours, and in memory that this device can reach.
    pub(crate) fn require_own_tensors(&self, launch: &Launch) -> Result<()> {
        for (name, tensor, _) in launch.tensors() {
            let place = tensor.owner().downcast_ref::<Place>();
            if place.is_none_or(|place| !self.shares_memory_with(&place.storage.device)) {
                let error = TensorError::OtherDevice { name, device: self.to_string() };
                return Err(Located::new(error, Span::from(launch.location())).into());
            }
        }
        Ok(())
    }
}

impl Executor for Device {
    type Error = Error;
    type Completion = Completion;

    fn run(&self, launch: Launch) -> Result<()> {
        match &self.0 {
            Engine::Cuda(cuda) => cuda.run(self, launch),
            Engine::Interpreter(interpreter) => self.run_on_cpu(interpreter, launch),
        }
    }

    #[inline]
    fn run_async(&self, launch: Launch) -> Completion {
        self.completion_of(|| self.run(launch))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        let Some(gpu) = self.gpu() else { return Ok(()) };
        write!(f, " (cuda:{}, {})", gpu.context.ordinal(), gpu.arch)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
