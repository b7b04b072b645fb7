//! Seeded random kernels in the safe language, run on the interpreter and on a GPU.
//!
//! They have random hints, element types, ragged and strided tensors, outputs that are updated in
//! place, and rearrangements inside loops. All their arithmetic is exact, so the two devices must
//! agree bit for bit on all the memory that a kernel could reach.

mod any;
mod arithmetic;
mod extras;
mod kernel;
pub mod products;
mod program;
mod shapes;
mod tensors;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use warptile::target::Arch;
use warptile::{Backend, Device, Error, Launch, Result, toolchain};

pub use self::program::Program;
use crate::{Case, Isolation, Need, Rig};

/// How many kernels each case compares, at least.
const PER_CASE: u64 = 500;

/// How many seeds each case has. A few crash the assembler.
const SEEDS_PER_CASE: u64 = 515;

/// How many seeds there are in all.
pub const SEEDS: u64 = 10 * SEEDS_PER_CASE;

/// What is done with a random kernel's launch.
pub type Run<'a> = &'a dyn Fn(Launch) -> Result<()>;

/// Makes a seed's tensors on a device, hands its launch over, and then reads all the memory that it
/// could write.
pub type Generator = fn(u64, &Device, Run) -> Result<Vec<Vec<u64>>>;

/// The [`Generator`] of [`Program`]s.
pub fn generate(seed: u64, device: &Device, run: Run) -> Result<Vec<Vec<u64>>> {
    Program::new(seed).run_with(device, run)
}

pub(crate) fn cases() -> Vec<Case> {
    let case = |first: u64| {
        let run = move |rig: &Rig| {
            let Tally { agreed, failures } =
                compare(generate, &rig.device, first..first + SEEDS_PER_CASE);
            assert!(failures.is_empty(), "{}", failures.join("\n"));
            assert!(agreed >= PER_CASE, "the assembler compiled only {agreed}");
            Ok(())
        };
        Case::new(format!("safe::kernels_from_{first}_match_the_interpreter"), run)
            .needs(Need::Gpu(Arch::SM_90))
            .isolated(Isolation::Process)
    };
    let products = Case::new("safe::products_match_the_interpreter", |rig| {
        let Tally { agreed, failures } = compare(products::generate, &rig.device, 0..200);
        assert!(failures.is_empty() && agreed >= 190, "{agreed} agreed\n{}", failures.join("\n"));
        Ok(())
    });
    let products = products.needs(Need::Gpu(Arch::SM_90)).isolated(Isolation::Process);
    // tileiras takes minutes over some of these.
    let oversize = Case::new("safe::oversize_products_match_the_interpreter", |rig| {
        let native = rig.device.with_backend(Backend::Native);
        let found = compare(products::generate_oversize, &native, 0..32);
        assert_eq!(found.agreed, 32, "{found}");
        Ok(())
    });
    let oversize = oversize.needs(Need::Gpu(Arch::SM_90)).isolated(Isolation::Process);
    (0..SEEDS).step_by(SEEDS_PER_CASE as usize).map(case).chain([products, oversize]).collect()
}

/// What a comparison found.
#[derive(Default)]
pub struct Tally {
    /// How many kernels gave the same results on both devices.
    pub agreed: u64,
    /// A line for each that did not.
    pub failures: Vec<String>,
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.failures.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        write!(f, "{} kernels agreed, {} failures", self.agreed, self.failures.len())
    }
}

/// Whether the assembler failed on a valid kernel, and the error says so.
pub fn is_assembler_crash(error: &Error) -> bool {
    use toolchain::Failure::{Backend, Crashed, TimedOut};
    matches!(
        error,
        Error::Toolchain(toolchain::Error::Assemble {
            failure: Backend | Crashed { .. } | TimedOut { .. },
            ..
        })
    )
}

/// Says where two results first differ, and in how many elements.
pub fn difference(cpu: &[Vec<u64>], gpu: &[Vec<u64>]) -> Option<String> {
    cpu.iter().zip(gpu).enumerate().find_map(|(output, (cpu, gpu))| {
        let mut wrong = (0..cpu.len()).filter(|at| cpu[*at] != gpu[*at]);
        let (at, count, all) = (wrong.next()?, wrong.count() + 1, cpu.len());
        let (cpu, gpu) = (cpu[at], gpu[at]);
        Some(format!(
            "{count} of {all} elements of output {output} differ; \
             number {at} is {cpu:#x} here and {gpu:#x} on the GPU"
        ))
    })
}

/// Runs the programs with these seeds on both devices. A fault of the GPU ends it.
pub fn compare(generate: Generator, gpu: &Device, seeds: Range<u64>) -> Tally {
    let (seeds, tally) = (Mutex::new(seeds), Mutex::new(Tally::default()));
    let run = |seed: u64| -> Result<()> {
        let cpu = Device::interpreter();
        let expected = generate(seed, &cpu, &|launch| launch.launch(&cpu))?;
        generate(seed, &cpu, &|launch| gpu.compile(launch).map(drop))?;
        // One kernel at a time is on the GPU, so that the first fault names the right one.
        let turn = gpu.stream().map(|_| tally.lock().unwrap());
        let found = generate(seed, gpu, &|launch| launch.launch(gpu));
        let mut tally = turn.unwrap_or_else(|| tally.lock().unwrap());
        match found.map(|found| difference(&expected, &found)) {
            Ok(None) => tally.agreed += 1,
            Ok(Some(difference)) => tally.failures.push(format!("seed {seed}: {difference}")),
            Err(error) => {
                gpu.stream().inspect(|_| *seeds.lock().unwrap() = 0..0);
                tally.failures.push(format!("seed {seed} faulted: {error}"));
            }
        }
        Ok(())
    };
    let next = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                for seed in std::iter::from_fn(next) {
                    let failure = match catch_unwind(AssertUnwindSafe(|| run(seed))) {
                        Ok(Err(error)) if !is_assembler_crash(&error) => error.to_string(),
                        Ok(_) => continue,
                        Err(_) => "it panicked".to_owned(),
                    };
                    tally.lock().unwrap().failures.push(format!("seed {seed}: {failure}"));
                }
            });
        }
    });
    tally.into_inner().unwrap()
}
