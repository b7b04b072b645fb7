//! One suite for both devices: `gpu-test` runs it on a GPU, and `cargo test` on the interpreter.

mod cache;
mod detours;
mod differential;
mod indexed;
mod language;
mod probes;
mod profiling;
mod raw;
mod references;
mod rig;
mod runtime;
mod shortcuts;
mod strips;
mod tensors;
mod threads;
mod tiles;
mod tuning;

pub mod generated;
pub mod helpers;
pub mod plain;
pub mod random;
pub mod safe;
pub mod sweep;
pub mod tuned;

pub use profiling::lack_of_run_iket;
pub use rig::Rig;
use warptile::target::Feature;
pub use warptile_examples::{generate, kernels, layer};

/// GPU 0. With `WARPTILE_TEST_TARGET=sm_80`, it runs the native back end's code for that earlier GPU.
pub fn gpu() -> miette::Result<warptile::Device> {
    retargeted(warptile::Device::cuda(0)?)
}

/// `device`, with the native back end's code for the architecture in `WARPTILE_TEST_TARGET` if that is set.
pub fn retargeted(device: warptile::Device) -> miette::Result<warptile::Device> {
    let Ok(arch) = std::env::var("WARPTILE_TEST_TARGET") else { return Ok(device) };
    Ok(device.with_native_target(miette::IntoDiagnostic::into_diagnostic(arch.parse())?))
}

/// How a case must be kept apart from the others on a GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// It can run beside others.
    Shared,
    /// It looks at the kernel cache or at the clock, or takes much memory, so it runs alone.
    Serial,
    /// It leaves the GPU's context unusable, or makes the GPU print, so it has a process of its own.
    Process,
}

/// What a case needs beyond one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// An architecture that has this feature.
    Feature(Feature),
    /// A GPU that can run its thread-level kernel.
    Threads {
        /// The architectures that can.
        archs: warptile::target::ArchSet,
        /// Whether it needs NVRTC too.
        through_nvrtc: bool,
    },
    /// NVIDIA's `run-iket`, and a GPU that it can trace.
    RunIket {
        /// Whether it needs a cubin from NVRTC 13.2 too.
        prebuilt: bool,
    },
    /// This many GiB of memory. On the interpreter such a case is also slow.
    Memory(u64),
    /// A GPU of this architecture or a later one. The interpreter will not do.
    Gpu(warptile::target::Arch),
    /// A GPU of this very architecture.
    Exactly(warptile::target::Arch),
    /// A Hopper, and a tileiras.
    Tileiras,
    /// A second device.
    TwoDevices,
}

type Test = Box<dyn FnOnce(&Rig) -> warptile::Result<()> + Send>;

/// A test that runs on any device.
pub struct Case {
    /// Its path.
    pub name: String,
    /// How it must be run.
    pub isolation: Isolation,
    /// What it needs.
    pub need: Option<Need>,
    /// The test, which panics if it fails.
    pub run: Test,
}

impl Case {
    fn new(
        name: impl Into<String>,
        run: impl FnOnce(&Rig) -> warptile::Result<()> + Send + 'static,
    ) -> Case {
        Case { name: name.into(), isolation: Isolation::Shared, need: None, run: Box::new(run) }
    }

    fn isolated(self, isolation: Isolation) -> Case {
        Case { isolation, ..self }
    }

    fn needs(self, need: Need) -> Case {
        Case { need: Some(need), ..self }
    }
}

/// A case named after its function, under this module's name.
macro_rules! case {
    ($function:expr) => {{
        let module = module_path!().split_once("::").map_or("", |(_, module)| module);
        $crate::Case::new(
            format!("{module}::{}", stringify!($function).replace(' ', "")),
            $function,
        )
    }};
}
use case;

/// Every case.
pub fn cases() -> Vec<Case> {
    [
        differential::cases,
        references::cases,
        shortcuts::cases,
        strips::cases,
        tensors::cases,
        tiles::cases,
        detours::cases,
        indexed::cases,
        language::cases,
        cache::cases,
        raw::cases,
        threads::cases,
        probes::cases,
        profiling::cases,
        plain::cases,
        tuned::cases,
        tuning::cases,
        runtime::cases,
        generated::cases,
        safe::cases,
    ]
    .iter()
    .flat_map(|cases| cases())
    .collect()
}

/// Names the one case that a child process runs.
pub const CHILD: &str = "WARPTILE_GPU_TEST_CHILD";

/// Starts a line by which a case in its own process says what the GPU must have printed.
pub const EXPECTED_OUTPUT: &str = "the GPU should have printed: ";
