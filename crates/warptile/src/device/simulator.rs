//! Running kernels on the CPU as PTX: thread-level ones, and what the native back end makes.

use std::sync::{Arc, Mutex};

use warptile_codegen as codegen;
use warptile_interp::Options;
use warptile_lang::executor::{Param, Plan};
use warptile_sim::{self as sim, MapElement, Program, TensorMap};
use warptile_simt::{Module, Target};
use warptile_target::{Arch, Plain, Use};

use super::cuda::lock;
use super::tensor_maps::{Geometry, persistent_grid};
use crate::Result;
use crate::compile::{Dump, native};

/// So few that even a small grid gives each block several tiles.
const PERSISTENT_BLOCKS: u32 = 2;

/// A kernel, with the shape that its launches have apart from the grid.
pub(super) struct Threads {
    program: Program,
    /// Its variables, and whether its warnings have been printed.
    state: Mutex<(sim::Globals, bool)>,
    block: [u32; 3],
    shared_bytes: u32,
    /// What the native back end asks of the launch.
    planned: codegen::Launch,
}

impl Threads {
    pub fn new(module: &Module) -> Result<Threads> {
        let hopper = Target::specific(Arch::SM_90).expect("PTX has a target for Hopper");
        Threads::for_target(module, hopper, codegen::Launch::default())
    }

    pub fn of_tiles(module: &warptile_tile_ir::Module, arch: Arch) -> Result<Threads> {
        let target = native::target(module, arch)?;
        let lowered = native::lower(module, target, Default::default())?;
        Threads::for_target(&lowered.module, target, lowered.kernel.launch)
    }

    fn for_target(module: &Module, target: Target, planned: codegen::Launch) -> Result<Threads> {
        let (kernel, ptx) = (&module.kernels()[0], module.ptx(target)?);
        Dump::of_threads(module, target, false).write("ptx", || ptx.text());
        Ok(Threads {
            program: Program::new(ptx.module(), kernel.name())?,
            state: Mutex::default(),
            block: kernel.bounds().threads.unwrap_or([1; 3]),
            shared_bytes: kernel.dynamic_shared_bytes().try_into().unwrap_or(u32::MAX),
            planned,
        })
    }
}

/// A kernel with its arguments.
pub(super) struct Call {
    kernel: Arc<Threads>,
    args: Vec<Vec<u8>>,
    shared_bytes: u32,
}

impl Call {
    /// `pointers` has the buffer and the offset of each of the plan's tensors.
    pub fn new(kernel: &Arc<Threads>, plan: &Plan, pointers: &[(usize, usize)]) -> Call {
        let address = |tensor: usize| sim::address(pointers[tensor].0, pointers[tensor].1);
        let words = plan.params().map_while(|param| match param {
            Param::Scalar(bits) => Some(bits),
            Param::Address(tensor) => Some(address(tensor)),
            Param::Map(_) => None,
        });
        let grid = kernel.planned.persistent.iter().flat_map(|_| plan.grid().map(u64::from));
        let words: Vec<u64> = words.chain(grid).collect();
        let own =
            plan.maps().iter().map(|boxes| (address(boxes.tensor), Geometry::of(plan, boxes)));
        let maps =
            own.chain(kernel.planned.tensor_maps.iter().map(|map| Geometry::planned(map, &words)));
        let maps =
            maps.map(|(address, Geometry { element_bytes, sizes, strides, tile, swizzle })| {
                let elements = [MapElement::U8, MapElement::U16, MapElement::U32, MapElement::U64];
                let (element, strides, tile) =
                    (elements[element_bytes.ilog2() as usize], &strides, &tile);
                let sizes = &Vec::from_iter(sizes.iter().map(|size| *size as u32));
                TensorMap { address, element, sizes, strides, tile, swizzle }.encode().to_vec()
            });
        let scalars = words.iter().zip(kernel.program.params());
        let scalars =
            scalars.map(|(bits, param)| bits.to_le_bytes()[..param.bytes as usize].to_vec());
        let args = scalars.chain(maps).collect();
        Call {
            kernel: kernel.clone(),
            args,
            shared_bytes: kernel.shared_bytes.saturating_add(plan.extra_shared()),
        }
    }

    pub fn run(
        &self,
        grid: [u32; 3],
        given: &Options,
        names: &[String],
        producer: &[Use],
        buffers: &mut [sim::Buffer<'_>],
    ) -> Result<sim::Summary> {
        let mut options = sim::Options::default();
        (options.seed, options.step_budget) = (given.seed, given.step_budget);
        (options.memory_limit, options.resident_blocks) =
            (given.memory_limit, given.resident_blocks);
        let grid = self
            .kernel
            .planned
            .persistent
            .map_or(grid, |_| persistent_grid(grid, PERSISTENT_BLOCKS));
        let launch = sim::Launch::new(&self.kernel.program, grid, self.kernel.block, &self.args);
        let (globals, has_warned) = &mut *lock(&self.kernel.state);
        let launch = launch.shared_bytes(self.shared_bytes).options(options).names(names);
        let summary = launch.globals(globals).overlapping(producer).examine(buffers)?;
        if !*has_warned {
            summary.warnings.iter().for_each(|it| eprintln!("warptile: warning: {}", Plain(it)));
            *has_warned = !summary.warnings.is_empty();
        }
        Ok(summary)
    }
}
