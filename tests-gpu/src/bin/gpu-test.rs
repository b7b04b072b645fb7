//! Runs the device suite on GPU 0. It takes the flags and filters of `cargo test`.
//!
//! With `WARPTILE_TEST_DRIVER_ONLY=1` the host must have no tileiras, and tile cases are skipped.

use std::process::{Command, ExitCode};
use std::sync::{Arc, LazyLock};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use miette::ensure;
use warptile::driver::Driver;
use warptile::target::{Arch, TileTarget};
use warptile::toolchain::{Assembler, Nvrtc};
use warptile::{Device, Error};
use warptile_tests_gpu::{
    CHILD, Case, EXPECTED_OUTPUT, Isolation, Need, Rig, cases, lack_of_run_iket,
};

/// The groups, besides the thread-level cases, that are worth starting with no tileiras.
const MOSTLY_WITHOUT_TILES: [&str; 2] = ["runtime::driver::", "profiling::"];

const TIMEOUT: &str = "WARPTILE_TOOL_TIMEOUT";

static HAS_NVRTC: LazyLock<bool> = LazyLock::new(|| Nvrtc::find().is_ok());

fn main() -> miette::Result<ExitCode> {
    let args = Arguments::from_args();
    let device = Device::cuda(0)?;
    if let Some(name) = std::env::var_os(CHILD) {
        let case =
            cases().into_iter().find(|case| name == *case.name).expect("the parent names a case");
        (case.run)(&Rig::new(device, None))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (driver, arch) = (Driver::load()?, device.arch().expect("a GPU has an architecture"));
    let target = if std::env::var_os("WARPTILE_TEST_DRIVER_ONLY").is_some_and(|it| it == "1") {
        ensure!(Assembler::find(None).is_err(), "this host was to have no tileiras, and has one");
        None
    } else {
        Some(Assembler::find(Some(arch))?.target(arch)?)
    };
    let memory = driver.device(0)?.memory;
    match target {
        Some(target) => println!("{device}, tileiras {}", target.assembler()),
        None => println!("{device}, no tileiras"),
    }
    let second_device = (driver.device_count()? > 1).then(|| Device::cuda(1)).transpose()?;
    let rig = Arc::new(Rig::new(device, second_device));

    let (mut together, mut alone, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases() {
        let lack = match target.is_none() && uses_tiles(&case) {
            true => Some("tileiras".to_owned()),
            false => case.need.and_then(|need| lack(need, &rig, arch, target, memory)),
        };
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

fn uses_tiles(case: &Case) -> bool {
    !matches!(case.need, Some(Need::Threads { .. }))
        && !MOSTLY_WITHOUT_TILES.iter().any(|group| case.name.starts_with(group))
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
        Need::Gpu(oldest) => {
            (arch.number() < oldest.number()).then(|| format!("{oldest} or newer"))
        }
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
            // A thread-level case may launch a tile kernel too, or need ptxas for newer PTX.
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
