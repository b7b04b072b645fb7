//! The interpreter's checks and options, as a device has them.

use warptile::interp::{FailureKind, Options};
use warptile::prelude::*;
use warptile::raw::{self, Access, AtomicMode, Global, Memory};
use warptile::{Error, Result, pdl};

#[kernel]
fn layer(y: &mut OutTile<f32>, x: &View<f32>, weights: &View<f32>, signals_first: bool) {
    if signals_first {
        pdl::launch_dependents();
    }
    let weights = weights.load_like(y);
    pdl::wait();
    y.store(x.load_like(y) * weights);
}

fn kind(outcome: Result<()>) -> FailureKind {
    let Err(Error::Interpreter(report)) = outcome else { panic!("{outcome:?}") };
    report.cause().kind.clone()
}

#[test]
fn an_argument_that_is_falsely_called_independent_is_reported() -> Result<()> {
    let device = Device::interpreter();
    let ones = device.tensor([8], &[1.0f32; 8])?;
    let launch = |y: &mut Tensor<f32>, weights: &Tensor<f32>, signals_first| {
        let launch = layer(y.partition([4]), &ones, weights, signals_first);
        // SAFETY: The interpreter runs one launch at a time, and reports what would have raced.
        unsafe { launch.programmatic_dependent_launch().independent("weights") }.launch(&device)
    };
    let (mut a, mut b, mut c) = (device.zeros([8])?, device.zeros([8])?, device.zeros([8])?);

    launch(&mut a, &ones, false)?;
    let Err(Error::Interpreter(report)) = launch(&mut b, &a, false) else { panic!("no report") };
    let message = "race with the previous kernel on byte 0 of the allocation of `weights`: this \
                   load is not ordered after the wait (block [0, 0, 0], element [0])";
    assert_eq!(report.to_string(), message);
    let lines = [report.span().unwrap().line(), report.notes().next().unwrap().0.line()];
    assert_eq!(lines, [13, 15]);

    // A wait by the host parts the two, and so does a kernel between them that waits and then signals.
    launch(&mut a, &ones, false)?;
    device.synchronize()?;
    launch(&mut b, &a, false)?;
    let mut chain = |signals_first| {
        device.synchronize()?;
        launch(&mut a, &ones, false)?;
        launch(&mut b, &ones, signals_first)?;
        launch(&mut c, &a, false)
    };
    chain(false)?;
    assert!(matches!(kind(chain(true)), FailureKind::BeforeWait { .. }));
    Ok(())
}

#[test]
fn options_reach_the_interpreter_and_globals_last() -> Result<()> {
    static TICKETS: Global<i32> = Global::new("tickets", &[0]);

    #[kernel]
    unsafe fn queue(order: &Memory<i32>, passes: Scalar<i32>) {
        for _ in 0..passes {
            // SAFETY: Tickets are distinct, and the launches draw no more than `order` holds.
            unsafe {
                let (ticket, _) = TICKETS.ptr().atomic_rmw(AtomicMode::Add, 1, Access::unordered());
                order.ptr().offset(ticket).store(raw::block_id()[0], Access::unordered());
            }
        }
    }
    let order = |seed, step_budget| {
        let mut options = Options::default();
        (options.seed, options.step_budget) = (seed, step_budget);
        let device = Device::interpreter_with(options);
        let mut order = device.zeros([16])?;
        for _ in 0..2 {
            // SAFETY: Two launches of 8 blocks draw 16 tickets.
            unsafe { queue(&mut order, 1) }.grid([8, 1, 1]).launch(&device)?;
        }
        order.to_vec()
    };
    assert!(order(None, 1000)?.into_iter().eq((0..8).chain(0..8)));
    assert_ne!(order(Some(1), 1000)?, order(None, 1000)?);
    assert_eq!(kind(order(None, 10).map(drop)), FailureKind::StepBudget { budget: 10 });
    Ok(())
}
