//! The device under test.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;

use warptile::target::{Arch, TileTarget};
use warptile::toolchain::Assembler;
use warptile::{Device, Element, Launch, Result, Tensor};

/// A device, and assemblers that must also accept whatever runs on it.
pub struct Rig {
    /// Where kernels run.
    pub device: Device,
    /// Another device, if there is one.
    pub second_device: Option<Device>,
    assemblers: Vec<(Assembler, TileTarget)>,
    /// Whether each kernel goes to one of the assemblers, and not to all.
    sampled: bool,
    assembled: Mutex<HashSet<Vec<u8>>>,
}

impl Rig {
    /// A rig that only runs kernels.
    pub fn new(device: Device, second_device: Option<Device>) -> Rig {
        Rig {
            device,
            second_device,
            assemblers: Vec::new(),
            sampled: false,
            assembled: Mutex::default(),
        }
    }

    /// Also compiles each kernel with `assemblers`, for Hopper if they can and otherwise Blackwell.
    pub fn assembling(self, assemblers: Vec<Assembler>, sampled: bool) -> Rig {
        let with_target = |assembler: Assembler| {
            let target = assembler.target(Arch::SM_90).or_else(|_| assembler.target(Arch::SM_120));
            (assembler, target.expect("every assembler knows sm_120"))
        };
        Rig { assemblers: assemblers.into_iter().map(with_target).collect(), sampled, ..self }
    }

    /// Runs the launch that `make` gives, and waits for it.
    pub fn run(&self, mut make: impl FnMut() -> Launch) -> Result<()> {
        self.assemble(&mut make)?;
        make().launch(&self.device)?;
        self.device.synchronize()
    }

    fn assemble(&self, make: &mut dyn FnMut() -> Launch) -> Result<()> {
        let Some((_, newest)) = self.assemblers.last() else { return Ok(()) };
        let bytes = warptile::bytecode::encode(&make().trace()?, newest.bytecode())?;
        let chosen = BuildHasherDefault::<DefaultHasher>::new().hash_one(&bytes) as usize
            % self.assemblers.len();
        if !self.assembled.lock().unwrap().insert(bytes) {
            return Ok(());
        }
        for (number, (assembler, target)) in self.assemblers.iter().enumerate() {
            let module = make().trace_for(target.arch())?;
            // What the gate refuses for an older assembler must still suit the newest.
            let is_gated = module.check(*target).is_err() && target != newest;
            if (!self.sampled || number == chosen) && !is_gated {
                warptile::compile(&module, assembler, *target)?;
            }
        }
        Ok(())
    }

    /// A tensor whose element number `i`, in row-major order, is `element(i)`.
    pub fn tensor<T: Element>(
        &self,
        shape: &[usize],
        element: impl FnMut(usize) -> T,
    ) -> Result<Tensor<T>> {
        self.device.tensor(shape, &(0..shape.iter().product()).map(element).collect::<Vec<T>>())
    }
}
