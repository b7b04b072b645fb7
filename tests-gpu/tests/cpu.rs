//! The device suite with no GPU: on the interpreter, and through the real assemblers.
//!
//! The assembler tests are ignored unless all four are installed, or `WARPTILE_REQUIRE_TOOLS=1`
//! makes that a failure. `WARPTILE_TEST_FULL=1` gives each kernel to every assembler and not to
//! one of them, and runs the cases that need gigabytes.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use warptile::target::CudaVersion;
use warptile::toolchain::{Assembler, Nvrtc, RECOMMENDED};
use warptile::{Device, Error, KernelError};
use warptile_tests_gpu::{Case, Isolation, Need, Rig, cases};

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

fn trial(group: &str, case: Case, assemblers: Option<Vec<Assembler>>) -> Trial {
    let is_full = is_set("WARPTILE_TEST_FULL");
    let cannot_run = match case.need {
        Some(Need::Threads { .. } | Need::Gpu(_) | Need::RunIket { .. } | Need::TwoDevices) => true,
        Some(Need::Memory(_)) => !is_full,
        Some(Need::Feature(_)) | None => false,
    };
    let ignored = cannot_run || assemblers.is_none() && !is_set("WARPTILE_REQUIRE_TOOLS");
    let trial = Trial::test(format!("{group}::{}", case.name), move || {
        let assemblers = assemblers.ok_or("`cargo xtask test` installs the assemblers")?;
        let rig = Rig::new(Device::interpreter(), None).assembling(assemblers, !is_full);
        (case.run)(&rig).map_err(|error| format!("{error:?}").into())
    });
    trial.with_ignored_flag(ignored)
}

/// The interpreter refuses a thread-level kernel, which by then the compilers have taken.
fn compiling(case: Case, has_tools: bool) -> Trial {
    let trial = Trial::test(format!("assemblers::{}", case.name), move || {
        match (case.run)(&Rig::new(Device::interpreter(), None)) {
            Err(Error::Kernel(errors)) if *errors.first().cause() == KernelError::NeedsGpu => {
                Ok(())
            }
            outcome => Err(format!("{outcome:?}").into()),
        }
    });
    trial.with_ignored_flag(!has_tools && !is_set("WARPTILE_REQUIRE_TOOLS"))
}

fn main() -> ExitCode {
    let assemblers: Option<Vec<_>> =
        CudaVersion::ASSEMBLERS.iter().copied().map(Assembler::installed).collect();
    let interpreted = cases().into_iter().map(|case| trial("interpreter", case, Some(Vec::new())));
    // These count traces, which assembling would add to, or take minutes on the interpreter.
    let assembled = cases().into_iter().filter(|case| case.isolation != Isolation::Serial);
    let has_tools = assemblers.is_some() && Nvrtc::installed(RECOMMENDED).is_some();
    let assembled = assembled.map(|case| match case.need {
        Some(Need::Threads { .. }) => compiling(case, has_tools),
        _ => trial("assemblers", case, assemblers.clone()),
    });
    libtest_mimic::run(&Arguments::from_args(), interpreted.chain(assembled).collect()).exit_code()
}
