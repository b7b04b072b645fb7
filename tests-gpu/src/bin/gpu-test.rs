//! Runs the device suite on GPU 0. It takes the flags and filters of `cargo test`.
//!
//! Tile kernels go to the back end that any program's would. `WARPTILE_TEST_TARGET=sm_80` runs the
//! native one's code for that earlier GPU. With `WARPTILE_TEST_DRIVER_ONLY=1` the host must have no
//! tileiras. `gpu-test sweep` compares any range of random kernels.

use std::process::{Command, ExitCode};
use std::sync::{Arc, LazyLock};

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use miette::ensure;
use warptile::driver::Driver;
use warptile::target::{Arch, TileTarget};
use warptile::toolchain::{Assembler, Nvrtc};
use warptile::{Backend, Device, Error};
use warptile_tests_gpu::sweep::Sweep;
use warptile_tests_gpu::{
    CHILD, Case, EXPECTED_OUTPUT, Isolation, Need, Rig, cases, lack_of_run_iket,
};

const TIMEOUT: &str = "WARPTILE_TOOL_TIMEOUT";

static HAS_NVRTC: LazyLock<bool> = LazyLock::new(|| Nvrtc::find().is_ok());

fn main() -> miette::Result<ExitCode> {
    if std::env::args_os().nth(1).is_some_and(|first| first == "sweep") {
        let agreed = Sweep::parse_from(std::env::args_os().skip(1)).run()?;
        return Ok(ExitCode::from(u8::from(!agreed)));
    }
    let (args, device) = (Arguments::from_args(), warptile_tests_gpu::gpu()?);
    if let Some(name) = std::env::var_os(CHILD) {
        let case =
            cases().into_iter().find(|case| name == *case.name).expect("the parent names a case");
        (case.run)(&Rig::new(device, None))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (driver, arch) = (Driver::load()?, device.arch().expect("a GPU has an architecture"));
    if std::env::var_os("WARPTILE_TEST_DRIVER_ONLY").is_some_and(|it| it == "1") {
        ensure!(Assembler::find(None).is_err(), "this host was to have no tileiras, and has one");
    }
    let selection = device.backend()?.expect("a GPU has a back end");
    let target = match selection.backend {
        Backend::Tileiras => Some(Assembler::find(Some(arch))?.target(arch)?),
        Backend::Native => None,
    };
    let memory = driver.device(0)?.memory;
    match target {
        Some(target) => println!("{device}, tileiras {}", target.assembler()),
        None => println!("{device}, native for {}", selection.arch),
    }
    let second_device = (driver.device_count()? > 1).then(|| Device::cuda(1)).transpose()?;
    let rig = Arc::new(Rig::new(device, second_device));

    let (mut together, mut alone, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases() {
        let lack = case.need.and_then(|need| lack(need, &rig, arch, target, memory));
        skipped.extend(lack.iter().map(|lack| format!("{}: needs {lack}", case.name)));
        let group = if case.isolation == Isolation::Shared { &mut together } else { &mut alone };
        group.push(trial(case, rig.clone(), target.is_none()).with_ignored_flag(lack.is_some()));
    }
    let serially = Arguments { test_threads: Some(1), ..args.clone() };
    let conclusions = [libtest_mimic::run(&args, together), libtest_mimic::run(&serially, alone)];
    if !skipped.is_empty() {
        println!("skipped for want of hardware or tools:\n    {}", skipped.join("\n    "));
    }
    Ok(ExitCode::from(u8::from(conclusions.iter().any(|conclusion| conclusion.has_failed()))))
}

/// What this machine lacks of `need`.
fn lack(
    need: Need,
    rig: &Rig,
    arch: Arch,
    target: Option<TileTarget>,
    memory: u64,
) -> Option<String> {
    match need {
        Need::Feature(feature) => target
            .filter(|target| !target.allows(feature))
            .map(|target| feature.archs(target.assembler()).to_string()),
        Need::Threads { archs, .. } if !archs.has(arch) => Some(archs.to_string()),
        Need::Threads { through_nvrtc, .. } => {
            (through_nvrtc && !*HAS_NVRTC).then(|| "NVRTC".to_owned())
        }
        Need::RunIket { prebuilt } => lack_of_run_iket(arch, prebuilt),
        Need::Memory(gib) => (memory >> 30 < gib).then(|| format!("{gib} GiB of GPU memory")),
        Need::Gpu(oldest) => (rig.device.target_arch().unwrap_or(arch).number() < oldest.number())
            .then(|| format!("{oldest} or newer")),
        Need::Exactly(wanted) => (arch != wanted).then(|| wanted.to_string()),
        Need::Tileiras => (arch != Arch::SM_90 || Assembler::find(Some(arch)).is_err())
            .then(|| "sm_90 and tileiras".to_owned()),
        Need::TwoDevices => rig.second_device.is_none().then(|| "a second GPU".to_owned()),
    }
}

fn trial(case: Case, rig: Arc<Rig>, is_driver_only: bool) -> Trial {
    Trial::ignorable_test(case.name.clone(), move || {
        if case.isolation == Isolation::Process {
            return run_in_child(&case.name).map(|()| Completion::Completed);
        }
        match (case.run)(&rig) {
            Ok(()) => Ok(Completion::Completed),
            // A case may ask for tileiras by name, or need ptxas for newer PTX.
            Err(Error::Toolchain(missing)) if is_driver_only && missing.is_unusable() => {
                Ok(Completion::ignored_with(missing))
            }
            Err(error) => Err(format!("{error:?}").into()),
        }
    })
}

fn run_in_child(name: &str) -> Result<(), Failed> {
    // A few random kernels would keep the assembler busy for minutes.
    let timeout = std::env::var_os(TIMEOUT).unwrap_or_else(|| "30".into());
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.env(CHILD, name).env(TIMEOUT, timeout).output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].join(&b'\n')).into_owned();
    let (expected, printed): (Vec<_>, Vec<_>) =
        text.lines().partition(|line| line.starts_with(EXPECTED_OUTPUT));
    let was_printed = |line: &&str| {
        printed.iter().any(|printed| printed.contains(&line[EXPECTED_OUTPUT.len()..]))
    };
    if output.status.success() && expected.iter().all(was_printed) {
        Ok(())
    } else {
        Err(text.into())
    }
}
