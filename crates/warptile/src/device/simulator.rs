//! Running thread-level kernels on the CPU, as the PTX that a Hopper GPU would get.

use std::sync::{Arc, Mutex};

use warptile_interp::Options;
use warptile_lang::executor::{Param, Plan};
use warptile_sim::{self as sim, MapElement, Program, TensorMap};
use warptile_simt::{Module, Target};
use warptile_target::{Arch, Plain, Use};

use super::cuda::lock;
use super::tensor_maps::Geometry;
use crate::Result;

/// A kernel, with the shape that its launches have apart from the grid.
pub(super) struct Threads {
    program: Program,
    /// Its variables, and whether its warnings have been printed.
    state: Mutex<(sim::Globals, bool)>,
    block: [u32; 3],
    shared_bytes: u32,
}

impl Threads {
    pub fn new(module: &Module) -> Result<Threads> {
        let hopper = Target::specific(Arch::SM_90).expect("PTX has a target for Hopper");
        let kernel = &module.kernels()[0];
        Ok(Threads {
            program: Program::new(module.ptx(hopper)?.module(), kernel.name())?,
            state: Mutex::default(),
            block: kernel.bounds().threads.unwrap_or([1; 3]),
            shared_bytes: kernel.dynamic_shared_bytes().try_into().unwrap_or(u32::MAX),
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
        let arg = |(given, param): (Param, &sim::Param)| match given {
            Param::Scalar(bits) => bits.to_le_bytes()[..param.bytes as usize].to_vec(),
            Param::Address(tensor) => address(tensor).to_le_bytes().to_vec(),
            Param::Map(number) => {
                let boxes = &plan.maps()[number];
                let Geometry { element_bytes, sizes, strides, tile } = &Geometry::of(plan, boxes);
                let elements = [MapElement::U8, MapElement::U16, MapElement::U32, MapElement::U64];
                let (address, element) =
                    (address(boxes.tensor), elements[element_bytes.ilog2() as usize]);
                let (sizes, swizzle) = (
                    &Vec::from_iter(sizes.iter().map(|size| *size as u32)),
                    boxes.swizzle.bytes() as u32,
                );
                TensorMap { address, element, sizes, strides, tile, swizzle }.encode().to_vec()
            }
        };
        let args = plan.params().zip(kernel.program.params()).map(arg).collect();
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
