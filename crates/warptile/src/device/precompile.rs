//! Compiling kernels before their first launch.

use warptile_driver::Function;
use warptile_lang::executor::{Code, Plan};
use warptile_target::{Arch, Backend, Overlap};

use super::cache::Cache;
use super::{Device, Engine, interpreter};
use crate::compile::in_parallel;
use crate::{Launch, Result};

/// A kernel that a device has ready.
#[derive(Clone, Debug)]
pub struct CompiledKernel(Option<Function>);

impl CompiledKernel {
    /// The loaded code, which knows its registers and shared memory. The interpreter has none.
    pub fn function(&self) -> Option<&Function> {
        self.0.as_ref()
    }
}

impl Device {
    /// Compiles and loads the kernel that `launch` would run, and runs nothing. The arguments may be
    /// [`TensorSpec`](crate::TensorSpec)s.
    pub fn compile(&self, launch: Launch) -> Result<CompiledKernel> {
        self.compile_all([launch]).remove(0)
    }

    /// Like [`compile`](Self::compile) for each of `launches`, on all the host's cores.
    pub fn compile_all(
        &self,
        launches: impl IntoIterator<Item = Launch>,
    ) -> Vec<Result<CompiledKernel>> {
        self.compile_list(launches.into_iter().collect(), &|| {})
    }

    /// It calls `done` as each launch is ready or has failed.
    pub(crate) fn compile_list(
        &self,
        launches: Vec<Launch>,
        done: &(dyn Fn() + Sync),
    ) -> Vec<Result<CompiledKernel>> {
        match &self.0 {
            Engine::Cuda(cuda) => {
                let (cache, build) =
                    (|chosen| cuda.cache(chosen), |code, chosen| cuda.load(code, chosen));
                compile(&cache, Some(cuda.kernels.arch), launches, &build, done, |kernel| {
                    (Some(kernel.function.clone()), &kernel.overlap)
                })
            }
            Engine::Interpreter(cpu) => {
                let build = |code, _| interpreter::Kernel::new(code, cpu.native);
                compile(&|_| &cpu.kernels, None, launches, &build, done, |kernel| {
                    (None, &kernel.overlap)
                })
            }
        }
    }
}

/// `cache` and `build` take the back end that a launch has chosen.
fn compile<'a, K: Send + Sync + 'a>(
    cache: &dyn Fn(Option<Backend>) -> &'a Cache<K>,
    arch: Option<Arch>,
    launches: Vec<Launch>,
    build: &(dyn Fn(Code, Option<Backend>) -> Result<K> + Sync),
    done: &(dyn Fn() + Sync),
    parts: fn(&K) -> (Option<Function>, &Overlap),
) -> Vec<Result<CompiledKernel>> {
    let mut plans: Vec<Result<Plan>> = launches.into_iter().map(|it| Ok(it.plan()?)).collect();
    let mut kernels: Vec<Option<Result<&K>>> = plans.iter().map(|_| None).collect();
    let mut misses = Vec::new();
    for (plan, kernel) in plans.iter_mut().zip(&mut kernels) {
        let Ok(plan) = plan else { continue };
        let chosen = plan.launch().chosen_backend();
        let cache = cache(chosen);
        match cache.find(plan).ok_or_else(|| cache.trace(plan, arch)) {
            Ok(found) => *kernel = Some(Ok(found)),
            Err(Ok(miss)) => misses.push((miss, chosen, kernel)),
            Err(Err(refused)) => *kernel = Some(Err(refused)),
        }
    }
    (misses.len()..plans.len()).for_each(|_| done());
    in_parallel(misses, |(miss, chosen, kernel)| {
        *kernel = Some(miss.build(&|code| build(code, chosen)));
        done();
    });
    let finish = |(plan, kernel): (Result<Plan>, Option<Result<&K>>)| {
        let plan = plan?;
        let (function, overlap) = parts(kernel.expect("each plan was given a kernel")?);
        plan.check_overlap(overlap)?;
        Ok(CompiledKernel(function))
    };
    plans.into_iter().zip(kernels).map(finish).collect()
}
