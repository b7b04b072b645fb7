//! Running kernels on a GPU. This file holds all of the crate's unsafe code.

#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use warptile_driver::{Arg, Context, DeviceInfo, Driver, Function, LaunchConfig, Stream};
use warptile_lang::backend::{Param, Plan};
use warptile_target::Arch;
use warptile_tile_ir::Module;
use warptile_toolchain::Assembler;

use super::cache::Cache;
use crate::Result;
use crate::tensor::Storage;

pub(super) struct Cuda {
    pub ordinal: usize,
    pub name: String,
    pub arch: Arch,
    pub stream: Stream,
    pub kernels: Cache<Function>,
    assembler: OnceLock<Assembler>,
}

pub(super) fn arch_of(info: &DeviceInfo) -> Arch {
    Arch::from_compute_capability(info.compute_capability.0, info.compute_capability.1)
}

impl Cuda {
    /// Each GPU is open once at a time, so that all its tensors share one stream.
    pub fn open(ordinal: usize) -> Result<Arc<Cuda>> {
        static OPEN: Mutex<BTreeMap<usize, Weak<Cuda>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cuda) = open.get(&ordinal).and_then(Weak::upgrade) {
            return Ok(cuda);
        }
        let driver = Driver::load()?;
        let info = driver.device(ordinal)?;
        let stream = Stream::new(&Context::primary(&driver, ordinal)?)?;
        let (arch, kernels, assembler) = (arch_of(&info), Cache::default(), OnceLock::new());
        let cuda = Arc::new(Cuda { ordinal, name: info.name, arch, stream, kernels, assembler });
        open.insert(ordinal, Arc::downgrade(&cuda));
        Ok(cuda)
    }

    /// `tensors` are the plan's, in this GPU's memory, each with its offset in bytes.
    pub fn run(&self, plan: Plan, tensors: &[(Arc<Storage>, usize)]) -> Result<()> {
        let params = plan.params().map(|param| match param {
            Param::Scalar(bits) => bits,
            Param::Address(number) => tensors[number].0.address() + tensors[number].1 as u64,
        });
        let params: Vec<Arg> = params.map(Arg::bits).collect();
        // The assembler fixes the real number of threads in the cubin.
        let config = LaunchConfig::new(plan.grid(), [1, 1, 1]);
        let function = self.kernels.get(plan, Some(self.arch), |module| self.load(&module))?;
        // SAFETY: The function was traced under this plan's key, which fixes the number and types
        // of its parameters and the alignment that it assumes, and the plan meets its conditions.
        // Outside the user's own `unsafe`, it reads only within each tensor's shape and writes only
        // its block's own tile. The plan found the outputs disjoint and unaliased, and every `Strided` lies
        // within its allocation. All use of those allocations, freeing too, is on this stream.
        Ok(unsafe { self.stream.launch(&function, &config, &params) }?)
    }

    fn load(&self, module: &Module) -> Result<Function> {
        let assembler = match self.assembler.get() {
            Some(assembler) => assembler,
            None => {
                let found = Assembler::find(Some(self.arch))?;
                self.assembler.get_or_init(|| found)
            }
        };
        let cubin = crate::compile(module, assembler, assembler.target(self.arch)?)?;
        // SAFETY: The image is the whole output of an assembler that reported success.
        let loaded = unsafe { warptile_driver::Module::load(self.stream.context(), &cubin) }?;
        let kernel = &module.kernels()[0];
        // SAFETY: The assembler gives a kernel one parameter for each argument of its body.
        Ok(unsafe { loaded.function_with_arity(kernel.name(), kernel.body().args.len()) }?)
    }
}
