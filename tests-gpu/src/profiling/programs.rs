//! Whole programs under each profiler. The program is this one, told to run one case.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use warptile::Result;
use warptile::driver::{LaunchConfig, Module};
use warptile::profile::{Kind, Payload, Profiler, Release, Trace};
use warptile::simt::{self, Instrumentation, Lines, Target};
use warptile::target::Arch;
use warptile::toolchain::{Nvrtc, Options};

use super::{probe, tiles};
use crate::{CHILD, Case, Need, Rig, case};

/// Lists the `run-iket`s to try, as `PATH` lists folders. By default it is the one on `PATH`.
const TOOLS: &str = "WARPTILE_TEST_RUN_IKET";
/// Names the cubin of `prebuilt.simt`, for a runner that lacks NVRTC 13.2.
const CUBIN: &str = "WARPTILE_TEST_IKET_CUBIN";

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (mode, more_names) in probe::MODES {
        let name = move |what: &str| format!("profiling::programs::{what}::{mode}");
        let plain = Case::new(name("annotations_change_no_result"), move |rig| {
            let mut out = probe::output(&rig.device)?;
            (0..2).try_for_each(|_| probe::launch(&mut out, more_names).launch(&rig.device))?;
            probe::check_output(&out)
        });
        let under = |what, tools: fn() -> Vec<Option<PathBuf>>| {
            Case::new(name(what), move |_| {
                for tool in tools() {
                    probe::check_trace(
                        &profile(&name("annotations_change_no_result"), tool),
                        2,
                        more_names,
                    );
                }
                Ok(())
            })
        };
        cases.push(plain.needs(Need::Gpu(Arch::SM_80)));
        cases.push(
            under("our_capture_sees_every_event", || vec![None]).needs(Need::Gpu(Arch::SM_80)),
        );
        let official =
            under("run_iket_sees_every_event", || tools().into_iter().map(Some).collect());
        cases.push(official.needs(Need::RunIket { prebuilt: false }));
    }
    cases.push(case!(an_annotated_tile_kernel_runs).needs(Need::Gpu(Arch::SM_80)));
    cases.push(case!(run_iket_traces_a_tile_kernel).needs(Need::RunIket { prebuilt: false }));
    cases.push(case!(a_prebuilt_cubin_runs).needs(Need::RunIket { prebuilt: true }));
    cases.push(
        case!(run_iket_traces_a_cubin_from_nvrtc_13_2).needs(Need::RunIket { prebuilt: true }),
    );
    cases
}

fn tools() -> Vec<PathBuf> {
    let on_path = || {
        let folders = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&folders).map(|folder| folder.join("run-iket")).find(|tool| tool.is_file())
    };
    env::var_os(TOOLS)
        .map_or_else(|| Vec::from_iter(on_path()), |list| env::split_paths(&list).collect())
}

fn nvrtc() -> Option<Nvrtc> {
    Nvrtc::find_preferring(Release::NVRTC).ok().filter(|nvrtc| nvrtc.version() == Release::NVRTC)
}

/// What this machine lacks for a case that runs `run-iket`.
pub fn lack_of_run_iket(arch: Arch, prebuilt: bool) -> Option<String> {
    match () {
        _ if arch.number() < 90 => Some("sm_90 or later".to_owned()),
        _ if tools().is_empty() => Some(format!("run-iket on PATH, or in {TOOLS}")),
        _ if prebuilt && env::var_os(CUBIN).is_none() && nvrtc().is_none() => {
            Some(format!("NVRTC 13.2, or {CUBIN}"))
        }
        _ => None,
    }
}

fn profile(case: &str, run_iket: Option<PathBuf>) -> Trace {
    let (folder, mut command) =
        (tempfile::tempdir().unwrap(), Command::new(env::current_exe().unwrap()));
    command.env(CHILD, case);
    let mut profiler = Profiler::new(folder.path().join("à part"));
    profiler.run_iket = run_iket;
    profiler.run(command).unwrap().trace
}

fn an_annotated_tile_kernel_runs(rig: &Rig) -> Result<()> {
    tiles::run(&rig.device)
}

fn run_iket_traces_a_tile_kernel(_: &Rig) -> Result<()> {
    for tool in tools() {
        tiles::check_trace(&profile(
            "profiling::programs::an_annotated_tile_kernel_runs",
            Some(tool),
        ));
    }
    Ok(())
}

fn a_prebuilt_cubin_runs(rig: &Rig) -> Result<()> {
    let stream = rig.device.stream().unwrap();
    let cubin = match env::var_os(CUBIN) {
        Some(file) => std::fs::read(file).unwrap(),
        None => {
            let module = simt::Module::parse("prebuilt.simt", include_str!("prebuilt.simt"))?;
            let target = Target::specific(rig.device.arch().unwrap()).unwrap();
            let source =
                module.instrumented(Instrumentation::RunIket).cuda(target, Lines::Comments)?;
            nvrtc().unwrap().cubin(&source, &target.to_string(), &Options::default())?
        }
    };
    // SAFETY: NVRTC made the cubin, whose kernel has no parameter and touches no memory.
    unsafe {
        let kernel = Module::load(stream.context(), &cubin)?.function_with_arity("prebuilt", 0)?;
        stream.launch(&kernel, &LaunchConfig::new([1; 3], [64, 1, 1]), &[])?;
    }
    Ok(stream.synchronize()?)
}

fn run_iket_traces_a_cubin_from_nvrtc_13_2(_: &Rig) -> Result<()> {
    for tool in tools() {
        let trace = profile("profiling::programs::a_prebuilt_cubin_runs", Some(tool));
        let events = trace.warps().flat_map(|warp| &warp.events);
        let found: Vec<_> = events.map(|event| (&*event.name, event.kind, event.payload)).collect();
        let warp = |first: u32| {
            [
                ("outer", Kind::Stack, Some(first.into())),
                ("inside", Kind::Mark, Some(Payload::from(-7i64))),
            ]
        };
        assert_eq!(found, [warp(0), warp(32)].concat());
    }
    Ok(())
}
