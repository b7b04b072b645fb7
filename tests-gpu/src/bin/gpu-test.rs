//! Runs the device suite on GPU 0. It takes the flags and filters of `cargo test`.

use std::process::{Command, ExitCode};
use std::sync::{Arc, LazyLock};

use libtest_mimic::{Arguments, Failed, Trial};
use warptile::Device;
use warptile::driver::Driver;
use warptile::target::TileTarget;
use warptile::toolchain::{Assembler, Nvrtc};
use warptile_tests_gpu::{
    CHILD, Case, EXPECTED_OUTPUT, Isolation, Need, Rig, cases, lack_of_run_iket,
};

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
    let target = Assembler::find(Some(arch))?.target(arch)?;
    let memory = driver.device(0)?.memory;
    println!("{device}, tileiras {}", target.assembler());
    let second_device = (driver.device_count()? > 1).then(|| Device::cuda(1)).transpose()?;
    let rig = Arc::new(Rig::new(device, second_device));

    let (mut together, mut alone, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases() {
        let lack = case.need.and_then(|need| lack(need, &rig, target, memory));
        skipped.extend(lack.iter().map(|lack| format!("{}: needs {lack}", case.name)));
        let group = if case.isolation == Isolation::Shared { &mut together } else { &mut alone };
        group.push(trial(case, rig.clone()).with_ignored_flag(lack.is_some()));
    }
    let serially = Arguments { test_threads: Some(1), ..args.clone() };
    let conclusions = [libtest_mimic::run(&args, together), libtest_mimic::run(&serially, alone)];
    if !skipped.is_empty() {
        println!("skipped for want of hardware or tools:\n    {}", skipped.join("\n    "));
    }
    Ok(ExitCode::from(u8::from(conclusions.iter().any(|conclusion| conclusion.has_failed()))))
}

/// What this machine lacks of `need`.
fn lack(need: Need, rig: &Rig, target: TileTarget, memory: u64) -> Option<String> {
    match need {
        Need::Feature(feature) => {
            (!target.allows(feature)).then(|| feature.archs(target.assembler()).to_string())
        }
        Need::Threads { archs, .. } if !archs.has(target.arch()) => Some(archs.to_string()),
        Need::Threads { through_nvrtc, .. } => {
            (through_nvrtc && !*HAS_NVRTC).then(|| "NVRTC".to_owned())
        }
        Need::RunIket { prebuilt } => lack_of_run_iket(target.arch(), prebuilt),
        Need::Memory(gib) => (memory >> 30 < gib).then(|| format!("{gib} GiB of GPU memory")),
        Need::Gpu(arch) => {
            (target.arch().number() < arch.number()).then(|| format!("{arch} or newer"))
        }
        Need::TwoDevices => rig.second_device.is_none().then(|| "a second GPU".to_owned()),
    }
}

fn trial(case: Case, rig: Arc<Rig>) -> Trial {
    Trial::test(case.name.clone(), move || match case.isolation {
        Isolation::Process => run_in_child(&case.name),
        _ => (case.run)(&rig).map_err(|error| format!("{error:?}").into()),
    })
}

fn run_in_child(name: &str) -> Result<(), Failed> {
    let output = Command::new(std::env::current_exe()?).env(CHILD, name).output()?;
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
