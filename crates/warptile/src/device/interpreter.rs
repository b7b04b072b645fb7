//! Running kernels on the CPU.

use std::mem;
use std::sync::{Arc, Mutex, RwLockReadGuard, RwLockWriteGuard, Weak};

use warptile_interp::{Arg, Buffer, Globals, Options, Summary, Use};
use warptile_lang::executor::{Code, Param, Plan};
use warptile_target::{Arch, Overlap};
use warptile_tile_ir::Module;

use super::cache::Cache;
use super::cuda::lock;
use super::graph;
use super::simulator::{self, Threads};
use crate::Result;
use crate::tensor::{Place, Storage};

#[derive(Default)]
pub(super) struct Interpreter {
    pub kernels: Cache<Kernel>,
    pub options: Options,
    /// If tile kernels run on the simulator: the architecture that they are compiled for.
    pub native: Option<Arch>,
    /// If it stands for a Hopper GPU: how many multiprocessors that has.
    pub hopper: Option<usize>,
    /// What the launches use that, on a GPU, a dependent launch could still overlap.
    in_flight: Mutex<Vec<(Weak<Storage>, Use)>>,
}

pub(super) struct Kernel {
    loaded: Loaded,
    pub overlap: Overlap,
}

enum Loaded {
    Tiles(Arc<Tiles>),
    Threads(Arc<Threads>),
}

type Tiles = (Arc<Module>, Mutex<Globals>);

impl Kernel {
    pub fn new(code: Code, native: Option<Arch>) -> Result<Kernel> {
        let overlap = code.overlap();
        let mut simulated = native;
        if let Code::Tiles(module) = &code {
            crate::compile::native::check_annotations(module)?;
            if module.kernels()[0].has(|op| matches!(op, warptile_tile_ir::Op::Ptx { .. })) {
                simulated.get_or_insert(Arch::SM_90);
            }
        }
        let loaded = match code {
            Code::Tiles(module) if let Some(arch) = simulated => {
                Loaded::Threads(Arc::new(Threads::of_tiles(&module, arch)?))
            }
            Code::Tiles(module) => Loaded::Tiles(Arc::new((module, Mutex::default()))),
            Code::Threads { module, .. } => Loaded::Threads(Arc::new(Threads::new(&module)?)),
        };
        Ok(Kernel { overlap, loaded })
    }
}

/// Work for the CPU, which a graph can keep and run again.
pub(super) enum Step {
    Zero(Arc<Storage>),
    Launch(Launch),
}

pub(super) struct Launch {
    call: Call,
    grid: [u32; 3],
    /// Each is there once, with whether it is written.
    allocations: Vec<(Arc<Storage>, bool)>,
    /// What reports call each allocation.
    names: Vec<String>,
    is_dependent: bool,
}

/// A kernel with its arguments.
enum Call {
    Tiles(Arc<Tiles>, Vec<Arg>),
    Threads(simulator::Call),
}

enum Lock<'a> {
    Read(RwLockReadGuard<'a, Vec<u8>>),
    Write(RwLockWriteGuard<'a, Vec<u8>>),
}

impl Interpreter {
    pub fn new(options: Options, hopper: Option<usize>, native: Option<Arch>) -> Interpreter {
        Interpreter { options, hopper, native, ..Interpreter::default() }
    }

    /// The plan's tensors must all be in host memory.
    pub fn run(&self, plan: &mut Plan) -> Result<()> {
        let kernel = self.kernels.get(plan, None, &|code| Kernel::new(code, self.native))?;
        plan.check_overlap(&kernel.overlap)?;
        let (mut allocations, mut names) = (Vec::<(Arc<Storage>, bool)>::new(), Vec::new());
        let mut pointers = Vec::new();
        for (name, tensor, is_output) in plan.launch().tensors() {
            let Place { storage, offset } = Place::of(tensor);
            if is_output {
                storage.require_writable()?;
            }
            let known = allocations.iter().position(|(known, _)| Arc::ptr_eq(known, storage));
            let buffer = known.unwrap_or_else(|| {
                allocations.push((storage.clone(), false));
                names.push(format!("the allocation of `{name}`"));
                names.len() - 1
            });
            allocations[buffer].1 |= is_output;
            pointers.push((buffer, *offset));
        }
        let arg = |param| match param {
            Param::Scalar(bits) => Arg::Scalar(bits),
            Param::Address(nth) => {
                Arg::Pointer { buffer: pointers[nth].0, offset: pointers[nth].1 }
            }
            Param::Map(_) => unreachable!("only a thread-level kernel has tensor maps"),
        };
        let call = match &kernel.loaded {
            Loaded::Tiles(tiles) => Call::Tiles(tiles.clone(), plan.params().map(arg).collect()),
            Loaded::Threads(threads) => {
                Call::Threads(simulator::Call::new(threads, plan, &pointers))
            }
        };
        let (grid, is_dependent) = (plan.grid(), plan.is_dependent());
        let step = Step::Launch(Launch { call, grid, allocations, names, is_dependent });
        graph::record_on_cpu(step).map_or(Ok(()), |step| self.take(&step))
    }

    /// Notes that whatever has been launched would have finished on a GPU too.
    pub fn settle(&self) {
        lock(&self.in_flight).clear();
    }

    pub fn take(&self, step: &Step) -> Result<()> {
        let launch = match step {
            Step::Launch(launch) => launch,
            Step::Zero(storage) => {
                storage.host_mut().fill(0);
                return Ok(());
            }
        };
        let mut in_flight = mem::take(&mut *lock(&self.in_flight));
        in_flight.retain(|(storage, _)| launch.is_dependent && storage.strong_count() > 0);
        let producer = in_flight.iter().filter_map(|(storage, used)| {
            let is_same = |(own, _): &(Arc<Storage>, bool)| Arc::as_ptr(own) == storage.as_ptr();
            let mut used = used.clone();
            used.buffer = launch.allocations.iter().position(is_same)?;
            Some(used)
        });
        let summary = launch.run(&self.options, &Vec::from_iter(producer))?;
        in_flight.retain(|_| !summary.waited_first);
        for used in summary.uses {
            let storage = Arc::downgrade(&launch.allocations[used.buffer].0);
            in_flight.retain(|(other, old)| !other.ptr_eq(&storage) || *old != used);
            in_flight.push((storage, used));
        }
        *lock(&self.in_flight) = in_flight;
        Ok(())
    }
}

impl Launch {
    fn run(&self, options: &Options, producer: &[Use]) -> Result<Summary> {
        // Locking in order of address keeps launches from deadlocking each other.
        let mut order = Vec::from_iter(self.allocations.iter().enumerate());
        order.sort_unstable_by_key(|(_, (storage, _))| Arc::as_ptr(storage));
        let mut locks = Vec::from_iter(self.allocations.iter().map(|_| None));
        for (nth, (storage, is_output)) in order {
            locks[nth] = Some(match is_output {
                true => Lock::Write(storage.host_mut()),
                false => Lock::Read(storage.host()),
            });
        }
        let ((module, globals), args) = match &self.call {
            Call::Tiles(tiles, args) => (&**tiles, args),
            Call::Threads(call) => {
                let mut buffers =
                    Vec::from_iter(locks.iter_mut().flatten().map(|lock| match lock {
                        Lock::Read(bytes) => warptile_sim::Buffer::ReadOnly(bytes),
                        Lock::Write(bytes) => warptile_sim::Buffer::Writable(bytes),
                    }));
                let own = call.run(self.grid, options, &self.names, producer, &mut buffers)?;
                let mut summary = Summary::default();
                (summary.uses, summary.waited_first) = (own.uses, own.waited_first);
                return Ok(summary);
            }
        };
        let mut buffers = Vec::from_iter(locks.iter_mut().flatten().map(|lock| match lock {
            Lock::Read(bytes) => Buffer::ReadOnly(bytes),
            Lock::Write(bytes) => Buffer::Writable(bytes),
        }));
        let mut globals = (!module.globals().is_empty()).then(|| lock(globals));
        let name = module.kernels()[0].name();
        let mut launch = warptile_interp::Launch::new(module, name, self.grid, args);
        if let Some(globals) = &mut globals {
            launch = launch.globals(globals);
        }
        launch = launch.options(options.clone()).names(&self.names).overlapping(producer);
        Ok(launch.run(&mut buffers)?)
    }
}
