//! What a launch checks, and what its arguments can be.

use warptile::prelude::*;
use warptile::{Error, Result, TensorSpec};

use crate::assert_refused;

#[kernel]
fn quotient(out: &mut OutTile<i32>, x: &View<i32>, by: Scalar<i32>) {
    out.store(x.load_like(out) / by);
}

#[test]
fn outputs_must_be_disjoint_and_unaliased() -> Result<()> {
    let device = Device::interpreter();
    let (x, mut y) = (device.zeros([2, 4])?, device.zeros([2, 4])?);
    let mut windows = y.as_strided([2, 4], [3, 1])?;
    let message =
        "the output `out` has shape [2, 4] and strides [3, 1], so its elements may overlap";
    assert_refused(quotient(windows.partition([1, 4]), &x, 1).launch(&device), message);
    let message = "the output `out` shares memory with `x`";
    assert_refused(quotient(y.partition([1, 4]), &windows, 1).launch(&device), message);
    assert_refused(quotient(y.clone().partition([1, 4]), &y, 1).launch(&device), message);
    quotient(y.slice(0, ..1)?.partition([1, 4]), &y.slice(0, 1..)?, 1).launch(&device)
}

#[test]
fn a_tensor_with_no_memory_cannot_run() -> Result<()> {
    let device = Device::interpreter();
    let launch = quotient(device.zeros([4])?.partition([4]), &TensorSpec::new([4]), 1);
    assert_refused(launch.launch(&device), "`x` is not in the memory of CPU interpreter");
    Ok(())
}

#[test]
fn a_panic_on_the_interpreter_shows_its_line() -> Result<()> {
    let device = Device::interpreter();
    let (x, mut y) = (device.zeros([4])?, device.zeros([4])?);
    let error = quotient(y.partition([4]), &x, 0).launch(&device).unwrap_err();
    let report = format!("{error:?}");
    assert!(report.contains("attempt to divide by zero"), "{report}");
    assert!(report.contains("out.store(x.load_like(out) / by);"), "{report}");
    Ok(())
}

#[test]
fn an_error_that_main_returns_reads_like_rustcs() {
    #[kernel]
    fn faulty(out: &mut OutTile<f32>) {
        let [_é, _] = out.shape();
        out.store(out.load().sum(1));
    }
    let line = line!() - 3;
    let error = Error::from(faulty(TensorSpec::new([4]).partition([4])).trace().unwrap_err());
    let (file, next) = (file!(), line + 1);
    let expected = format!(
        "the tile has rank 1, but this takes it for rank 2
    --> {file}:{line}:27
{line:4} | let [_é, _] = out.shape();
     |                   ^^^^^
     = help: give the pattern a name for each axis; `dims` works at any rank
error: there is no axis 1: the rank is 1
    --> {file}:{next}:30
{next:4} | out.store(out.load().sum(1));
     |                      ^^^
     = help: axes count from 0, and must be less than the rank"
    );
    assert_eq!(format!("{error:?}"), expected);
}

#[test]
fn an_accumulator_shares_memory_with_nothing() -> Result<()> {
    #[kernel]
    fn total(sum: &mut Accumulator<i32>, x: &View<i32>) {
        sum.add([0], x.tiles([4]).load([0]));
    }
    let device = Device::interpreter();
    let (x, mut sum) = (device.tensor([4], &[1, 2, 3, 4])?, device.zeros([4])?);
    total(&mut sum, &x).grid([2, 1, 1]).launch(&device)?;
    assert_eq!(sum.to_vec()?, [20, 0, 0, 0]);
    let aliased = || total(&mut x.clone(), &x).grid([2, 1, 1]);
    assert_refused(aliased().launch(&device), "the output `sum` shares memory with `x`");

    // A GPU skips the checks of a launch that it has seen before, but not that one.
    let mut seen = warptile::executor::Signature::default();
    let mut plan = total(&mut sum, &x).grid([2, 1, 1]).plan()?;
    let (_, conditions) = plan.trace(None)?;
    plan.write_signature(&conditions, &mut seen);
    assert!(total(&mut sum, &x).grid([2, 1, 1]).matches(&seen).is_some());
    assert!(aliased().matches(&seen).is_none());
    Ok(())
}

#[test]
fn clamp_panics_if_its_bounds_are_out_of_order() -> Result<()> {
    #[kernel]
    fn limit(out: &mut OutTile<i32>, high: Scalar<i32>) {
        out.store(out.load().clamp(1, high));
    }
    let device = Device::interpreter();
    let error = limit(device.zeros([4])?.partition([4]), 0).launch(&device).unwrap_err();
    assert!(error.to_string().starts_with("the bounds of `clamp` are out of order"), "{error}");
    Ok(())
}

#[test]
fn asking_for_a_gpu_never_falls_back() {
    match (warptile::driver::Driver::load(), Device::cuda(0)) {
        (Ok(_), device) => assert!(device.unwrap().arch().is_some()),
        (Err(cause), device) => {
            assert!(matches!(device, Err(Error::Driver(error)) if error == cause));
            assert_eq!(
                Device::best().is_ok_and(|device| device.arch().is_none()),
                cause.is_absent()
            );
        }
    }
}

#[test]
fn an_epilogue_gets_what_it_needs_from_another_argument() -> Result<()> {
    #[kernel]
    fn finish<E, F>(out: &mut OutTile<f32>, extra: E, epilogue: F)
    where
        F: Fn(&OutTile<f32>, &E) -> Tile<f32>,
    {
        out.store(epilogue(out, &extra));
    }
    let device = Device::interpreter();
    let (bias, mut y) = (device.tensor([2], &[10.0, 20.0])?, device.tensor([2], &[1.0, 2.0])?);
    for scale in [2.0f32, 3.0] {
        let affine = |out: &OutTile<f32>, (bias, scale): &(View<f32>, Scalar<f32>)| {
            out.load() * *scale + bias.load_like(out)
        };
        finish(y.partition([2]), (&bias, scale), affine).launch(&device)?;
    }
    assert_eq!((y.to_vec()?, device.cached_kernels()), (vec![46.0, 92.0], 1));
    Ok(())
}

#[test]
fn host_arguments_of_any_shape_are_specialised_on() -> Result<()> {
    #[derive(Staged)]
    enum Step {
        Add(i32),
        Negate,
    }
    #[kernel]
    fn steps<const N: usize>(out: &mut OutTile<i32>, steps: [Step; N], inputs: Vec<View<i32>>) {
        let mut x = inputs.iter().fold(scalar(0), |sum, x| sum + x.load_like(out));
        for step in &steps {
            x = match step {
                Step::Add(n) => x + *n,
                Step::Negate => -x,
            };
        }
        out.store(x);
    }
    let device = Device::interpreter();
    let (x, mut y) = (device.tensor([1], &[100])?, device.zeros([1])?);
    for (list, inputs, expected) in [
        ([Step::Add(1), Step::Negate], vec![&x], -101),
        ([Step::Negate, Step::Add(1)], vec![&x], -99),
        ([Step::Negate, Step::Add(2)], vec![&x], -98),
        ([Step::Negate, Step::Add(2)], vec![&x, &x], -198),
    ] {
        steps(y.partition([1]), list, inputs).launch(&device)?;
        assert_eq!(y.to_vec()?, [expected]);
    }
    Ok(())
}
