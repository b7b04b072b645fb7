//! When a launch reuses a kernel, and when it must not.

use std::sync::atomic::{AtomicUsize, Ordering};

use warptile::Result;
use warptile::prelude::*;

use crate::{Case, Isolation, Rig, case};

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(a_launch_traces_only_for_a_new_specialisation),
        case!(closures_and_types_have_their_own_kernels),
        case!(threads_share_a_device),
    ];
    cases.into_iter().map(|case| case.isolated(Isolation::Serial)).collect()
}

fn a_launch_traces_only_for_a_new_specialisation(rig: &Rig) -> Result<()> {
    static TRACES: AtomicUsize = AtomicUsize::new(0);

    /// A plain function, since a kernel that names the static is traced at every launch.
    fn count_trace() {
        TRACES.fetch_add(1, Ordering::Relaxed);
    }

    #[kernel]
    fn affine(y: &mut OutTile<f32>, x: &View<f32>, slope: Scalar<f32>, intercept: f32) {
        count_trace();
        y.store(x.tiles(y.dims()).load(y.index::<1>()) * slope + intercept);
    }

    let x = rig.tensor(&[1024], |at| at as f32)?;
    let (traces, cached) = (TRACES.load(Ordering::Relaxed), rig.device.cached_kernels());
    // The input's range, the output's length, the tile, the two numbers, and the kernels so far.
    let launches = [
        (0..512, 512, 128, 2.0, 1.0, 1),
        (0..512, 512, 128, 3.0, 1.0, 1),
        (64..364, 300, 128, 2.0, 1.0, 1),
        (0..512, 512, 128, 2.0, 5.0, 2),
        (0..512, 512, 64, 2.0, 1.0, 3),
        (1..513, 512, 128, 2.0, 1.0, 4),
        (0..511, 511, 128, 2.0, 1.0, 5),
        (0..128, 512, 128, 2.0, 1.0, 6),
        (0..256, 1024, 128, 2.0, 1.0, 6),
        (0..512, 512, 128, 2.0, 1.0, 6),
    ];
    let checks_each_launch = cfg!(debug_assertions) || rig.device.arch().is_none();
    for (nth, (range, length, tile, slope, intercept, kernels)) in (1..).zip(launches) {
        let mut y = rig.device.zeros([length])?;
        // The last is a repeat, which takes the shortest way to its kernel.
        for slope in [0.0, 0.0, slope] {
            affine(y.partition([tile]), &x.slice(0, range.clone())?, slope, intercept)
                .launch(&rig.device)?;
        }
        let inputs = range.clone().map(|at| at as f32).chain(std::iter::repeat(0.0));
        assert!(
            y.to_vec()?.into_iter().eq(inputs.take(length).map(|x| x * slope + intercept)),
            "{range:?}"
        );
        let expected = if checks_each_launch { 3 * nth } else { kernels };
        assert_eq!(TRACES.load(Ordering::Relaxed) - traces, expected, "{range:?}");
        assert_eq!(rig.device.cached_kernels() - cached, kernels, "{range:?}");
    }
    Ok(())
}

#[kernel]
fn fill<Via: Int>(
    out: &mut OutTile<i32>,
    value: Scalar<i32>,
    then: impl Fn(Scalar<i32>) -> Scalar<i32>,
) {
    out.store(then(value.cast::<Via>().cast()));
}

fn closures_and_types_have_their_own_kernels(rig: &Rig) -> Result<()> {
    let mut out = rig.device.zeros([1])?;
    let (next, twice) = (|x| x + 1, |x| x * 2);
    fill::<i32>(out.partition([1]), 300, next).launch(&rig.device)?;
    assert_eq!(out.to_vec()?, [301]);
    fill::<i32>(out.partition([1]), 300, twice).launch(&rig.device)?;
    assert_eq!(out.to_vec()?, [600]);
    fill::<u8>(out.partition([1]), 300, twice).launch(&rig.device)?;
    assert_eq!(out.to_vec()?, [88]);
    Ok(())
}

fn threads_share_a_device(rig: &Rig) -> Result<()> {
    let (device, cached) = (&rig.device, rig.device.cached_kernels());
    let work = |value| -> Result<Vec<i32>> {
        let mut out = device.zeros([100])?;
        fill::<i64>(out.partition([32]), value, |x| -x).launch(device)?;
        out.to_vec()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..8).map(|value| (value, scope.spawn(move || work(value)))).collect();
        for (value, thread) in threads {
            assert_eq!(thread.join().unwrap()?, [-value; 100]);
        }
        assert_eq!(device.cached_kernels() - cached, 1);
        Ok(())
    })
}
