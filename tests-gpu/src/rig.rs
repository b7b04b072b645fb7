//! The device under test.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;

use warptile::target::Arch;
use warptile::toolchain::Assembler;
use warptile::{Device, Element, Launch, Result, Tensor};

/// A device, and assemblers that must also accept whatever runs on it.
pub struct Rig {
    /// Where kernels run.
    pub device: Device,
    /// Another device, if there is one.
    pub second_device: Option<Device>,
    assemblers: Vec<Assembler>,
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

    /// Also compiles each kernel with `assemblers`, which are in order of age.
    pub fn assembling(self, assemblers: Vec<Assembler>, sampled: bool) -> Rig {
        Rig { assemblers, sampled, ..self }
    }

    /// Whether kernels go to NVIDIA's compilers as well as to the device.
    pub fn is_assembling(&self) -> bool {
        !self.assemblers.is_empty()
    }

    /// Runs the launch that `make` gives, and waits for it.
    pub fn run(&self, mut make: impl FnMut() -> Launch) -> Result<()> {
        self.assemble(&mut make)?;
        make().launch(&self.device)?;
        self.device.synchronize()
    }

    fn assemble(&self, make: &mut dyn FnMut() -> Launch) -> Result<()> {
        let Some(newest) = self.assemblers.last() else { return Ok(()) };
        let bytes =
            warptile::bytecode::encode(&make().trace()?, newest.target(Arch::SM_90)?.bytecode())?;
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&bytes) as usize;
        if self.assembled.lock().unwrap().contains(&bytes) {
            return Ok(());
        }
        // Each assembler takes it for the first of these groups that the gate allows.
        let mut jobs = Vec::new();
        for assembler in &self.assemblers {
            let before = jobs.len();
            for group in [&[Arch::SM_90][..], &[Arch::SM_100, Arch::SM_120], &[Arch::SM_107]] {
                for target in group.iter().flat_map(|arch| assembler.target(*arch)) {
                    let module = make().trace_for(target.arch())?;
                    if module.check(target).is_ok() {
                        jobs.push((module, assembler, target));
                    }
                }
                if jobs.len() > before {
                    break;
                }
            }
        }
        assert!(!jobs.is_empty(), "no target allows the kernel");
        let chosen = if self.sampled { &jobs[hash % jobs.len()..][..1] } else { &jobs };
        for (module, assembler, target) in chosen {
            warptile::compile(module, assembler, *target)?;
        }
        self.assembled.lock().unwrap().insert(bytes);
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
