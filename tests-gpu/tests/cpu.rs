//! The device suite with no GPU: on the interpreter, and through the real assemblers.
//!
//! The assembler tests are ignored unless all four are installed, or `WARPTILE_REQUIRE_TOOLS=1`
//! makes that a failure. They take a sample of the cases, and give each kernel to one assembler.
//! `WARPTILE_TEST_FULL=1` gives every kernel to all four, and runs the cases that need gigabytes.
//! `WARPTILE_TEST_TARGET=sm_75` simulates the native back end's code for that GPU.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};
use warptile::sim::FailureKind;
use warptile::target::CudaVersion;
use warptile::toolchain::{Assembler, Nvrtc, RECOMMENDED};
use warptile::{Backend, Device, Error, RecordingError};
use warptile_probes::digest;
use warptile_tests_gpu::{Case, Isolation, Need, Rig, cases, retargeted};

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

/// Whether the assemblers get `case`. Its name alone decides, so that the sample stays the same.
fn is_sampled(case: &Case) -> bool {
    is_set("WARPTILE_TEST_FULL") || (digest(case.name.as_bytes()) >> 32).is_multiple_of(4)
}

fn trial(group: &str, case: Case, device: Device, assemblers: Option<Vec<Assembler>>) -> Trial {
    let is_full = is_set("WARPTILE_TEST_FULL");
    let cannot_run = match case.need {
        Some(
            Need::Gpu(_)
            | Need::Exactly(_)
            | Need::Tileiras
            | Need::RunIket { .. }
            | Need::TwoDevices,
        ) => true,
        // The simulator's record of accesses would take many times the tensors' gigabytes.
        Some(Need::Memory(_)) => !is_full || group == "native",
        Some(Need::Feature(_) | Need::Threads { .. }) | None => false,
    };
    let ignored = cannot_run || assemblers.is_none() && !is_set("WARPTILE_REQUIRE_TOOLS");
    let trial = Trial::ignorable_test(format!("{group}::{}", case.name), move || {
        let assemblers = assemblers.ok_or("`cargo xtask test` installs the assemblers")?;
        let rig = Rig::new(device, None).assembling(assemblers, !is_full);
        match (case.run)(&rig) {
            Ok(()) => Ok(Completion::Completed),
            Err(Error::Recording(RecordingError::NeedsGpu)) => {
                Ok(Completion::ignored_with("only a GPU records"))
            }
            Err(Error::Simulator(report))
                if matches!(report.cause().kind, FailureKind::Unsupported { .. })
                    && case.name.contains("::images::") =>
            {
                Ok(Completion::ignored_with(report.to_string()))
            }
            Err(error) => Err(format!("{error:?}").into()),
        }
    });
    trial.with_ignored_flag(ignored)
}

fn main() -> ExitCode {
    let assemblers: Option<Vec<_>> =
        CudaVersion::ASSEMBLERS.iter().copied().map(Assembler::installed).collect();
    let assemblers = assemblers.filter(|_| Nvrtc::installed(RECOMMENDED).is_some());
    // The simulator runs PTX, so the way through NVRTC is another case only where it is compiled.
    let is_cuda_cpp =
        |case: &Case| matches!(case.need, Some(Need::Threads { through_nvrtc: true, .. }));
    let interpreted = cases().into_iter().filter(|case| !is_cuda_cpp(case));
    let interpreted =
        interpreted.map(|case| trial("interpreter", case, Device::interpreter(), Some(Vec::new())));
    // These count traces, which assembling would add to, or take minutes on the interpreter.
    let assembled =
        cases().into_iter().filter(|case| case.isolation != Isolation::Serial && is_sampled(case));
    let assembled = assembled.map(|case| {
        // tileiras 13.2 and 13.3 take over five minutes on some of these kernels.
        let is_slow = case.name.replace('_', "-").contains("layer-norm");
        let mut assemblers = assemblers.clone();
        assemblers
            .iter_mut()
            .for_each(|all| all.retain(|it| !is_slow || it.version() >= CudaVersion::V13_4));
        trial("assemblers", case, Device::interpreter(), assemblers)
    });
    let simulator = || {
        retargeted(Device::interpreter().with_backend(Backend::Native))
            .expect("it is an architecture")
    };
    let native =
        cases().into_iter().filter(|case| !matches!(case.need, Some(Need::Threads { .. })));
    let native = native.map(|case| trial("native", case, simulator(), Some(Vec::new())));
    libtest_mimic::run(
        &Arguments::from_args(),
        interpreted.chain(assembled).chain(native).collect(),
    )
    .exit_code()
}
