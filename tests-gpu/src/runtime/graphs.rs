//! Capturing launches, and running them again.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warptile::driver::Error as DriverError;
use warptile::{Error, Result};

use super::{accumulate, block_on, passes, slow_increment};
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_graph_runs_only_when_launched_and_sees_new_inputs),
        case!(a_graph_keeps_its_tensors_and_zeroes_those_made_inside),
        case!(what_a_graph_cannot_hold_is_refused),
        case!(a_failed_capture_leaves_the_device_usable),
        case!(other_threads_go_on_during_a_capture),
    ]
}

fn a_graph_runs_only_when_launched_and_sees_new_inputs(rig: &Rig) -> Result<()> {
    let (device, other) = (&rig.device, rig.device.new_stream()?);
    let (mut x, mut total) = (device.tensor([2], &[1, 2])?, device.zeros([2])?);
    let graph = device.capture(|| {
        accumulate(total.partition([2]), &x).launch(device)?;
        slow_increment(total.partition([2]), passes(rig, 10)).launch(&other)
    })?;
    assert_eq!(total.to_vec()?, [0, 0]);
    graph.launch(device)?;
    x.copy_from(&[10, 20])?;
    graph.launch(&other)?;
    assert_eq!(total.to_vec()?, [13, 24]);
    Ok(())
}

fn a_graph_keeps_its_tensors_and_zeroes_those_made_inside(rig: &Rig) -> Result<()> {
    let (device, mut total) = (&rig.device, rig.device.zeros([64])?);
    let x = device.tensor([64], &[5; 64])?;
    let graph = device.capture(|| {
        let mut scratch = device.zeros([64])?;
        slow_increment(scratch.partition([64]), passes(rig, 10)).launch(device)?;
        accumulate(scratch.partition([64]), &x).launch(device)?;
        accumulate(total.partition([64]), &scratch).launch(device)
    })?;
    drop(x);
    // These would take the memory of `x` and `scratch`, had the graph not kept it.
    let squatters = [device.tensor([64], &[-1; 64])?, device.tensor([64], &[-1; 64])?];
    (0..3).try_for_each(|_| graph.launch(device))?;
    drop(graph);
    assert_eq!(total.to_vec()?, [18; 64]);
    assert_eq!([squatters[0].to_vec()?, squatters[1].to_vec()?], [[-1; 64]; 2]);
    Ok(())
}

fn what_a_graph_cannot_hold_is_refused(rig: &Rig) -> Result<()> {
    let (device, mut x) = (&rig.device, rig.device.zeros([1])?);
    let empty = device.capture(|| Ok(()))?;
    let graph = device.capture(|| {
        let refusals = [
            device.synchronize(),
            x.to_vec().map(drop),
            block_on(x.to_vec_async()).map(drop),
            x.copy_from(&[1]),
            device.tensor([1], &[1]).map(drop),
            slow_increment(x.partition([1]), 1).launch_async(device).wait(),
            empty.launch(device),
            device.capture(|| Ok(())).map(drop),
        ];
        for refusal in refusals {
            assert!(
                matches!(refusal, Err(Error::Driver(DriverError::Capturing { .. }))),
                "{refusal:?}"
            );
        }
        slow_increment(x.partition([1]), 1).launch(device)
    })?;
    empty.launch(device).and_then(|()| graph.launch(device))?;
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}

fn a_failed_capture_leaves_the_device_usable(rig: &Rig) -> Result<()> {
    let (device, mut x) = (&rig.device, rig.device.zeros([1])?);
    let mut record = |end: fn() -> Result<()>| {
        device.capture(|| slow_increment(x.partition([1]), 1).launch(device).and_then(|()| end()))
    };
    assert!(record(|| Err(DriverError::Overlap.into())).is_err());
    let unwind = || std::panic::resume_unwind(Box::new(()));
    assert!(catch_unwind(AssertUnwindSafe(|| record(unwind))).is_err());
    slow_increment(x.partition([1]), 1).launch(device)?;
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}

fn other_threads_go_on_during_a_capture(rig: &Rig) -> Result<()> {
    let (device, mut x) = (&rig.device, rig.device.zeros([1])?);
    let elsewhere = || {
        let mut y = device.tensor([8], &[1; 8])?;
        slow_increment(y.partition([8]), 1).launch(device)?;
        if device.arch().is_some() {
            // Unloading waits for the whole GPU, which a capture cannot survive.
            drop(super::ptx_kernel(rig, "sm_80", ".visible .entry k() { ret; }", "k", 0)?);
        }
        block_on(y.to_vec_async())
    };
    let graph = device.capture(|| {
        slow_increment(x.partition([1]), 1).launch(device)?;
        assert_eq!(std::thread::scope(|scope| scope.spawn(elsewhere).join()).unwrap()?, [2; 8]);
        slow_increment(x.partition([1]), 1).launch(device)
    })?;
    graph.launch(device)?;
    assert_eq!(x.to_vec()?, [2]);
    Ok(())
}
