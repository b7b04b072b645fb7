//! warptile's own capture, from inside the program.

use warptile::Result;
use warptile::prelude::*;
use warptile::profile::capture::Limits;
use warptile::profile::{Payload, Trace};
use warptile::simt::Instrumentation;
use warptile::target::Arch;
use warptile::thread::*;
use warptile::toolchain::{Options, Ptxas, RECOMMENDED};

use super::probe;
use crate::kernels::add::add;
use crate::kernels::hopper_gemm;
use crate::threads::{ANY, HOPPER};
use crate::{Case, Isolation, Need, Rig, case};

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(overflow_keeps_the_first_events_and_counts_the_rest),
        case!(lanes_that_diverge_lose_nothing),
        case!(unbalanced_ranges_give_a_valid_trace),
        case!(tile_kernels_are_whole_launches_on_the_same_clock),
        case!(a_tile_kernel_records_its_ranges_on_the_native_back_end),
        case!(graphs_and_other_streams_are_recorded),
        case!(plain_and_recorded_launches_share_no_kernel).isolated(Isolation::Serial),
    ];
    let through_nvrtc =
        case!(cuda_cpp_records_the_same).needs(Need::Threads { archs: ANY, through_nvrtc: true });
    let gemm = case!(the_gemm_records_with_no_spill_and_no_serialised_wgmma);
    let gemm = gemm.needs(Need::Threads { archs: HOPPER, through_nvrtc: false });
    cases
        .into_iter()
        .map(|case| case.needs(Need::Gpu(Arch::SM_80)))
        .chain([through_nvrtc, gemm])
        .collect()
}

fn record(
    rig: &Rig,
    events_per_warp: u64,
    work: impl FnOnce(&Device) -> Result<()>,
) -> Result<Trace> {
    let (file, mut limits) = (tempfile::NamedTempFile::new().unwrap(), Limits::default());
    limits.events_per_warp = events_per_warp;
    let recording = rig.device.record(file.reopen().unwrap(), limits)?;
    work(recording.device())?;
    recording.finish()?;
    Ok(Trace::open([file.path()]).unwrap())
}

/// # Safety
/// It has no condition.
#[kernel(threads = [5, 3, 3])]
unsafe fn counting(marks: Scalar<u32>, first_lane: Scalar<u32>) {
    if lane_id_u32() < first_lane {
        return;
    }
    for number in 0..marks + warp_id_u32() {
        iket::mark_with("number", number);
    }
}

fn overflow_keeps_the_first_events_and_counts_the_rest(rig: &Rig) -> Result<()> {
    for (first_lane, kept) in [(0, 10), (3, 10), (0, 0), (3, 0), (0, 1000), (3, 1000)] {
        // SAFETY: It touches no memory.
        let launch = unsafe { counting(1000, first_lane) }.grid([2, 3, 2]);
        let trace = record(rig, kept, |device| launch.launch(device))?;
        assert_eq!(trace.warps().count(), 24);
        for warp in trace.warps() {
            let payloads = warp.events.iter().map(|event| event.payload.unwrap());
            assert!(payloads.eq((0..kept as u32).map(Payload::from)), "{warp:?}");
            assert_eq!(warp.dropped, 1000 + u64::from(warp.index) - kept);
        }
    }
    Ok(())
}

/// # Safety
/// It has no condition.
#[kernel(threads = 64)]
unsafe fn diverging() {
    for lane in (0..32u32).no_unroll() {
        if lane_id_u32() == lane {
            iket::mark_with("lane", lane_id_u32());
            return;
        }
    }
}

fn lanes_that_diverge_lose_nothing(rig: &Rig) -> Result<()> {
    // SAFETY: It touches no memory.
    let trace = record(rig, 100, |device| unsafe { diverging() }.grid([200, 1, 1]).launch(device))?;
    assert_eq!(trace.warps().count(), 400);
    for warp in trace.warps() {
        let mut lanes: Vec<u64> =
            warp.events.iter().map(|event| event.payload.unwrap().bits()).collect();
        lanes.sort_unstable();
        // Lanes that the assembler brings together again record once, as the first of them.
        assert!(
            lanes[0] == 0 && lanes.is_sorted_by(|a, b| a < b) && warp.dropped == 0,
            "{lanes:?}"
        );
    }
    Ok(())
}

/// # Safety
/// It has no condition.
#[kernel(threads = 32)]
unsafe fn unbalanced() {
    iket::range_pop();
    iket::range_push("never popped");
    if lane_id() == 9 {
        iket::range_push("one lane");
    }
    sync_warp();
    iket::range_pop();
    let token = iket::range_start("ended twice");
    iket::range_end(token);
    iket::range_end(token);
}

fn unbalanced_ranges_give_a_valid_trace(rig: &Rig) -> Result<()> {
    // SAFETY: It touches no memory.
    let trace = record(rig, 100, |device| unsafe { unbalanced() }.grid([1; 3]).launch(device))?;
    let warp = trace.warps().next().unwrap();
    let events: Vec<_> = warp.events.iter().map(|event| (&*event.name, event.is_open)).collect();
    assert_eq!(
        (events, warp.unmatched),
        (vec![("never popped", true), ("one lane", false), ("ended twice", false)], 2)
    );
    assert_eq!(warp.events[0].end, warp.end);
    Ok(())
}

fn tile_kernels_are_whole_launches_on_the_same_clock(rig: &Rig) -> Result<()> {
    let (x, mut z) = (rig.tensor(&[1 << 20], |at| at as f32)?, rig.device.zeros::<f32>([1 << 20])?);
    let mut out = probe::output(&rig.device)?;
    let trace = record(rig, 100, |device| {
        probe::launch(&mut out, 0).launch(device)?;
        add(z.partition([1024]), &x, &x).launch(device)?;
        probe::launch(&mut out, 0).launch(device)
    })?;
    probe::check_trace(&trace, 2, 0);
    let [before, tiles, after] = &trace.launches[..] else { panic!("{trace:?}") };
    assert!(tiles.kernel.contains("add") && tiles.warps.is_empty() && tiles.grid == [1024, 1, 1]);
    assert!(before.end <= tiles.start && tiles.start < tiles.end && tiles.end <= after.start);
    assert_eq!(z.to_vec()?[1000], 2000.0);
    Ok(())
}

fn a_tile_kernel_records_its_ranges_on_the_native_back_end(rig: &Rig) -> Result<()> {
    super::tiles::run(&rig.device)?;
    super::tiles::check_trace(&record(rig, 100, super::tiles::run)?);
    Ok(())
}

fn graphs_and_other_streams_are_recorded(rig: &Rig) -> Result<()> {
    let (mut out, mut kept) = (probe::output(&rig.device)?, None);
    let trace = record(rig, 100, |device| {
        let graph = device.capture(|| probe::launch(&mut out, 0).launch(device))?;
        (0..3).try_for_each(|_| graph.launch(device))?;
        kept = Some(graph);
        probe::launch(&mut out, 0).launch(&device.new_stream()?)
    })?;
    probe::check_trace(&trace, 4, 0);
    assert!(trace.launches.is_sorted_by(|a, b| a.end <= b.start));
    kept.unwrap().launch(&rig.device)?;
    probe::check_output(&out)
}

fn plain_and_recorded_launches_share_no_kernel(rig: &Rig) -> Result<()> {
    let (mut out, mut stopped) = (probe::output(&rig.device)?, None);
    let trace = record(rig, 100, |device| {
        stopped = Some(device.clone());
        [&rig.device, device, &rig.device]
            .into_iter()
            .try_for_each(|on| probe::launch(&mut out, 1).launch(on))
    })?;
    probe::check_trace(&trace, 1, 1);
    probe::launch(&mut out, 1).launch(&stopped.unwrap())?;
    probe::check_output(&out)
}

fn cuda_cpp_records_the_same(rig: &Rig) -> Result<()> {
    let mut out = probe::output(&rig.device)?;
    probe::launch(&mut out, 0).through_nvrtc().launch(&rig.device)?;
    let trace =
        record(rig, 100, |device| probe::launch(&mut out, 0).through_nvrtc().launch(device))?;
    probe::check_trace(&trace, 1, 0);
    probe::check_output(&out)
}

fn the_gemm_records_with_no_spill_and_no_serialised_wgmma(rig: &Rig) -> Result<()> {
    let (a, mut c) = (rig.tensor(&[256, 320], |_| bf16::ONE)?, rig.device.zeros([256, 256])?);
    // SAFETY: `c` is a tensor of its own.
    let mut launch = || unsafe { hopper_gemm::product(&mut c, &a, &a, 2) };
    if rig.is_assembling() {
        for how in [Instrumentation::Capture, Instrumentation::RunIket] {
            let module = launch().trace_threads()?.instrumented(how);
            let ptx = module.ptx("sm_90a".parse().unwrap())?;
            let assembled =
                Ptxas::find(RECOMMENDED)?.assemble(ptx.text(), "sm_90a", &Options::default())?;
            assert_eq!((assembled.warnings, assembled.kernels[0].stack), (Vec::new(), 0));
            assert_eq!(module.vanished(&assembled.cubin), Ok(Vec::new()));
        }
    }
    launch().launch(&rig.device)?;
    let summary = record(rig, 100, |device| launch().launch(device))?.summary();
    let count = |name: &str| {
        summary
            .rows
            .iter()
            .find(|row| row.event.as_ref().is_some_and(|(its, _)| its == name))
            .map(|row| row.count)
    };
    assert_eq!(["load", "multiply", "store"].map(count), [Some(10), Some(80), Some(16)]);
    assert!(summary.notes.is_empty() && c.to_vec()?.iter().all(|sum| sum.to_f32() == 320.0));
    Ok(())
}
