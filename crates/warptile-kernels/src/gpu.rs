//! What the choice of a kernel depends on.

use warptile::Device;
use warptile::target::Arch;

/// The GPU that a launch is made for. It need not be present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// Its architecture.
    pub arch: Arch,
    /// How many multiprocessors it has, which sets the grid of a persistent kernel.
    pub multiprocessors: usize,
}

impl Gpu {
    /// The GPU that `device` is or stands for, or `None` for the plain interpreter.
    pub fn of(device: &Device) -> Option<Gpu> {
        if let Some(multiprocessors) = device.hopper_multiprocessors() {
            return Some(Gpu { arch: Arch::SM_90, multiprocessors });
        }
        let multiprocessors = device.stream()?.context().device().multiprocessors as usize;
        Some(Gpu { arch: device.target_arch()?, multiprocessors })
    }

    /// The multiprocessors, if the Hopper kernels can run on it. Their clusters have two blocks.
    pub(crate) fn hopper(self) -> Option<usize> {
        (self.arch == Arch::SM_90 && self.multiprocessors >= 2).then_some(self.multiprocessors)
    }
}
