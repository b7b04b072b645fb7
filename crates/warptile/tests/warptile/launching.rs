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
