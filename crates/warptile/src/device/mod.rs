//! Where tensors live and kernels run.

mod cache;
mod cuda;
mod interpreter;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use warptile_driver::{Driver, Stream};
use warptile_lang::backend::{Backend, Plan};
use warptile_target::{Arch, ArchSet, Located, Span};

use self::cuda::Cuda;
use self::interpreter::Interpreter;
use crate::tensor::{Storage, Strided};
use crate::{Element, Error, Launch, Result, Tensor, TensorError};

/// A GPU, or the CPU interpreter. Clones are the same device.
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

    /// A CPU interpreter, which reports whatever Tile IR leaves undefined.
    pub fn interpreter() -> Device {
        Device(Engine::Interpreter(Arc::default()))
    }

    /// The GPU's name, or `CPU interpreter`.
    pub fn name(&self) -> &str {
        self.gpu().map_or("CPU interpreter", |cuda| &cuda.name)
    }

    /// The GPU's architecture. The interpreter has none.
    pub fn arch(&self) -> Option<Arch> {
        self.gpu().map(|cuda| cuda.arch)
    }

    /// The stream that all of a GPU's work goes to, for timing it with events.
    pub fn stream(&self) -> Option<&Stream> {
        self.gpu().map(|cuda| &cuda.stream)
    }

    /// How many specialisations its kernel cache holds.
    pub fn cached_kernels(&self) -> usize {
        match &self.0 {
            Engine::Cuda(cuda) => cuda.kernels.len(),
            Engine::Interpreter(interpreter) => interpreter.kernels.len(),
        }
    }

    /// Waits for all that was launched, and reports a kernel that failed.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.stream().map_or(Ok(()), Stream::synchronize)?)
    }

    /// A new row-major tensor of zeros.
    #[track_caller]
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        Tensor::zeros(self, shape.as_ref())
    }

    /// A new row-major tensor that holds `elements`.
    #[track_caller]
    pub fn tensor<T: Element>(
        &self,
        shape: impl AsRef<[usize]>,
        elements: &[T],
    ) -> Result<Tensor<T>> {
        let mut tensor = self.zeros(shape)?;
        tensor.copy_from(elements)?;
        Ok(tensor)
    }

    fn gpu(&self) -> Option<&Arc<Cuda>> {
        match &self.0 {
            Engine::Cuda(cuda) => Some(cuda),
            Engine::Interpreter(_) => None,
        }
    }

    /// The launch's tensors, which must all be in memory that this device can reach.
    fn own_tensors(&self, plan: &Plan) -> Result<Vec<(Arc<Storage>, usize)>> {
        let tensors = plan.tensors().map(|(name, tensor, _)| {
            let ours = (&**tensor as &dyn Any).downcast_ref::<Strided>();
            let reachable = ours.filter(|ours| {
                ours.storage.device.gpu().map(Arc::as_ptr) == self.gpu().map(Arc::as_ptr)
            });
            reachable.map(|ours| (ours.storage.clone(), tensor.offset())).ok_or_else(|| {
                let error = TensorError::OtherDevice { name, device: self.to_string() };
                Error::from(Located::new(error, Span::from(plan.location())))
            })
        });
        tensors.collect()
    }
}

impl Backend for Device {
    type Error = Error;

    fn run(&self, launch: Launch) -> Result<()> {
        let plan = launch.plan()?;
        let tensors = self.own_tensors(&plan)?;
        tracing::trace!(kernel = plan.name(), grid = ?plan.grid(), "launch");
        match &self.0 {
            _ if plan.grid().contains(&0) => Ok(()),
            Engine::Cuda(cuda) => cuda.run(plan, &tensors),
            Engine::Interpreter(interpreter) => interpreter.run(plan, &tensors),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.gpu().map_or(Ok(()), |cuda| write!(f, " (cuda:{}, {})", cuda.ordinal, cuda.arch))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
