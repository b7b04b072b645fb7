//! What the tuner takes for the same results, and what it refuses.

use warptile::prelude::*;
use warptile::{Outcome, Result, TensorSpec, Tuner};

use crate::assert_refused;

#[kernel]
fn copy<T: Element>(y: &mut OutTile<T>, x: &View<T>) {
    y.store(x.load_like(y));
}

/// What becomes of candidates that each give one of `results`.
fn judge<T: Element, const N: usize>(tuner: fn(Tuner) -> Tuner, results: &[[T; N]]) -> Vec<String> {
    let device = Device::interpreter();
    let inputs = Vec::from_iter(results.iter().map(|it| device.tensor([N], it).unwrap()));
    let mut y = device.zeros([N]).unwrap();
    let tuning = tuner(Tuner::new(&device))
        .tune(0..results.len(), |&nth| copy(y.partition([4]), &inputs[nth]))
        .unwrap();
    tuning.outcomes().map(|(_, outcome)| outcome.to_string()).collect()
}

#[test]
fn floats_may_differ_by_rounding_and_integers_not_at_all() {
    let (huge, inf) = (-1e30f32, f32::INFINITY);
    let results = [
        [100.0, 0.0, huge, inf],
        [100.001, -0.001, huge, inf],
        [100.1, 0.0, huge, inf],
        [100.0, 0.1, huge, inf],
        [100.0, 0.0, huge, f32::MAX],
    ];
    let expected = [
        "agreed",
        "agreed",
        "differed: `y`[0] is 100.1, where 0 gives 100.0",
        "differed: `y`[1] is 0.1, where 0 gives 0.0",
        "differed: `y`[3] is 3.4028235e38, where 0 gives inf",
    ];
    assert_eq!(judge(|it| it, &results), expected);
    assert_eq!(
        judge(|it| it.tolerance(0.0, 0.2), &results)[2..],
        ["agreed", "agreed", expected[4]]
    );
    assert_eq!(judge(|it| it.tolerance(0.01, 0.002), &results)[2..4], ["agreed", expected[3]]);
    assert_ne!(judge(|it| it.tolerance(0.0, 0.0), &results)[1], "agreed");

    let halves = [1.0, 1.0078125, 1.0625].map(|value| [bf16::from_f32(value)]);
    assert_eq!(
        judge(|it| it, &halves)[1..],
        ["agreed", "differed: `y`[0] is 1.0625, where 0 gives 1.0"]
    );
    assert_eq!(
        judge(|it| it.tolerance(1.0, 1.0), &[[1 << 30], [(1 << 30) + 1]])[1],
        "differed: `y`[0] is 0x40000001, where 0 gives 0x40000000"
    );
}

#[test]
fn nan_passes_only_where_it_is_allowed_and_the_reference_has_it() {
    let results = [[1.0, f32::NAN], [1.0, -f32::NAN], [1.0, 2.0], [f32::NAN, 2.0]];
    let refused = "differed: `y`[1] is NaN, which only `allow_nan` accepts";
    assert_eq!(
        judge(|it| it.tolerance(f64::INFINITY, f64::INFINITY), &results),
        [refused, refused, "agreed", "differed: `y`[0] is NaN, where 2 gives 1.0"]
    );
    assert_eq!(
        judge(Tuner::allow_nan, &results)[..3],
        ["agreed", "agreed", "differed: `y`[1] is 2.0, where 0 gives NaN"]
    );
}

#[test]
fn a_candidate_that_panics_half_way_is_dropped_and_undone() -> Result<()> {
    #[kernel]
    fn bump(x: &mut OutTile<i32>, blocks: Scalar<i32>) {
        x.store(x.load() + 1);
        assert!(x.index::<1>()[0] < blocks, "too many blocks");
    }

    let device = Device::interpreter();
    let mut x = device.tensor([8], &[7; 8])?;
    let tuning = Tuner::new(&device).tune([1, 4, 8], |&tile| bump(x.partition([tile]), 2))?;
    let (_, Outcome::Failed(reason)) = tuning.outcomes().next().unwrap() else {
        panic!("{tuning}")
    };
    assert!(reason.contains("too many blocks") && reason.contains(file!()), "{reason}");
    assert_eq!((tuning.best(), tuning.was_stored(), x.to_vec()?), (&4, false, vec![7; 8]));

    let error = Tuner::new(&device).tune([1, 3], |&tile| bump(x.partition([tile]), 2)).unwrap_err();
    let lines = Vec::from_iter(error.to_string().lines().map(|line| line[..9].to_owned()));
    assert_eq!(lines, ["every can", "1 failed:", "3 failed:"]);
    assert_eq!((error.span().unwrap().file(), x.to_vec()?), (file!(), vec![7; 8]));
    Ok(())
}

#[test]
fn outputs_may_be_new_or_other_views_and_scratch_is_left_out() -> Result<()> {
    #[kernel]
    fn both(y: &mut OutTile<i32>, work: &mut OutTile<i32>, x: &View<i32>, mark: i32) {
        work.store(mark);
        y.store(x.tiles(y.dims()).load(y.index::<2>()));
    }

    let device = Device::interpreter();
    let x = device.tensor([2, 3], &[1, 2, 3, 4, 5, 6])?;
    let (y, mut work) = (device.zeros::<i32>([2, 3])?, device.zeros([2, 2])?);
    let mut launch = |&nth: &i32| {
        let (mut y, x) = match nth {
            0 => (y.clone(), x.clone()),
            1 => (y.transpose().unwrap(), x.transpose().unwrap()),
            2 => (device.zeros([2, 3]).unwrap(), x.clone()),
            3 => (device.zeros([2, 3]).unwrap(), x.slice(1, ..2).unwrap()),
            _ => (device.zeros([2, 2]).unwrap(), x.clone()),
        };
        both(y.partition([4, 4]), work.partition([4, 4]), &x, nth)
    };
    let mut outcomes = |tuner: Tuner| {
        let tuning = tuner.tune(0..5, &mut launch).unwrap();
        Vec::from_iter(tuning.outcomes().map(|(_, outcome)| outcome.to_string()))
    };
    assert_eq!(
        outcomes(Tuner::new(&device))[1],
        "differed: `work`[0, 0] is 0x1, where 0 gives 0x0"
    );
    assert_eq!(
        outcomes(Tuner::new(&device).scratch("work"))[1..],
        [
            "agreed",
            "agreed",
            "differed: `y`[0, 2] is 0x0, where 0 gives 0x3",
            "differed: its outputs differ in number, type or size from those of 0; `scratch` leaves one out",
        ]
    );
    assert_eq!((y.to_vec()?, work.to_vec()?), (vec![0; 6], vec![0; 4]));
    Ok(())
}

#[test]
fn scratch_must_name_an_output() -> Result<()> {
    let device = Device::interpreter();
    let (x, mut y) = (device.zeros::<f32>([8])?, device.zeros([8])?);
    for name in ["yy", "x", ""] {
        let tuned = Tuner::new(&device).scratch(name).tune([8], |&n| copy(y.partition([n]), &x));
        assert_refused(
            tuned,
            &format!("`scratch` names `{name}`, and no candidate writes a parameter of that name"),
        );
    }
    Ok(())
}

#[test]
fn there_must_be_a_candidate_and_real_tensors() -> Result<()> {
    let (device, spec) = (Device::interpreter(), TensorSpec::<f32>::new([8]));
    let (tuner, launch) =
        (Tuner::new(&device), |&tile: &usize| copy(spec.partition([tile]), &spec));
    assert_refused(tuner.tune([], launch), "the space to tune is empty");
    assert!(matches!(tuner.tune([8], launch), Err(warptile::Error::Tensor(_))));

    let mut empty = device.zeros::<f32>([0, 4])?;
    let x = empty.clone();
    assert_eq!(tuner.tune([2, 4], |&tile| copy(empty.partition([tile; 2]), &x))?.best(), &2);
    Ok(())
}
