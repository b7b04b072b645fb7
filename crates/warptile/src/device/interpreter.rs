//! Running kernels on the CPU.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLockReadGuard, RwLockWriteGuard};

use warptile_interp::{Arg, Buffer, Options};
use warptile_lang::backend::{Param, Plan};
use warptile_tile_ir::{Module, Overlap};

use super::cache::Cache;
use super::graph;
use crate::Result;
use crate::tensor::{Place, Storage};

#[derive(Default)]
pub(super) struct Interpreter {
    pub kernels: Cache<Kernel>,
}

pub(super) struct Kernel {
    module: Arc<Module>,
    pub overlap: Overlap,
}

impl Kernel {
    pub fn new(module: Module) -> Result<Kernel> {
        Ok(Kernel { overlap: module.overlap(&module.kernels()[0]), module: Arc::new(module) })
    }
}

/// Work for the CPU, which a graph can keep and run again.
pub(super) enum Step {
    Zero(Arc<Storage>),
    Launch {
        module: Arc<Module>,
        grid: [u32; 3],
        args: Vec<Arg>,
        /// Each with whether it is written. They are in order of address and each is there once,
        /// so launches that lock them in turn cannot deadlock.
        allocations: Vec<(Arc<Storage>, bool)>,
    },
}

enum Lock<'a> {
    Read(RwLockReadGuard<'a, Vec<u8>>),
    Write(RwLockWriteGuard<'a, Vec<u8>>),
}

impl Interpreter {
    /// The plan's tensors must all be in host memory.
    pub fn run(&self, plan: &mut Plan) -> Result<()> {
        let kernel = self.kernels.get(plan, None, &Kernel::new)?;
        plan.check_overlap(&kernel.overlap)?;
        let mut allocations = BTreeMap::new();
        for (_, tensor, is_output) in plan.tensors() {
            let storage = &Place::of(tensor).storage;
            allocations.entry(Arc::as_ptr(storage)).or_insert((storage.clone(), false)).1 |=
                is_output;
        }
        let args = plan.params().map(|param| match param {
            Param::Scalar(bits) => Arg::Scalar(bits),
            Param::Address(number) => {
                let Place { storage, offset } = Place::of(plan.tensor(number).0);
                let buffer = allocations.range(..Arc::as_ptr(storage)).count();
                Arg::Pointer { buffer, offset: *offset }
            }
        });
        let (module, grid, args) = (kernel.module.clone(), plan.grid(), args.collect());
        let step =
            Step::Launch { module, grid, args, allocations: allocations.into_values().collect() };
        graph::record_on_cpu(step).map_or(Ok(()), |step| step.run())
    }
}

impl Step {
    pub fn run(&self) -> Result<()> {
        let (module, grid, args, allocations) = match self {
            Step::Launch { module, grid, args, allocations } => (module, *grid, args, allocations),
            Step::Zero(storage) => {
                storage.host_mut().fill(0);
                return Ok(());
            }
        };
        let locks = allocations.iter().map(|(storage, is_output)| match is_output {
            true => Lock::Write(storage.host_mut()),
            false => Lock::Read(storage.host()),
        });
        let mut locks: Vec<Lock> = locks.collect();
        let buffers = locks.iter_mut().map(|lock| match lock {
            Lock::Read(bytes) => Buffer::ReadOnly(bytes),
            Lock::Write(bytes) => Buffer::Writable(bytes),
        });
        let (name, mut buffers) = (module.kernels()[0].name(), buffers.collect::<Vec<_>>());
        Ok(warptile_interp::run(module, name, grid, args, &mut buffers, &Options::default())?)
    }
}
