//! Programmatic dependent launch, behind a producer that signals, sleeps and then writes.

use warptile::driver::{Arg, AsyncKernelLaunch, Buffer, Error as DriverError, LaunchConfig};
use warptile::prelude::*;
use warptile::{Launch, Result};

use super::{A_WHILE, HOPPER, block_on, one_after, ptx_kernel, stream, words};
use crate::{Case, Rig, case};

pub const RUNS: i32 = 1000;
/// The sum of the producer's values over all the runs.
pub const TOTAL: i32 = RUNS * (RUNS + 1) / 2;
pub const LENGTH: usize = 4096;

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(a_consumer_gets_the_data_in_a_stream),
        case!(a_consumer_gets_the_data_in_a_graph),
        case!(independent_weights_are_fetched_early),
        case!(a_ptx_consumer_gets_the_data),
        case!(code_for_an_older_target_is_refused),
    ];
    cases.into_iter().map(|case| case.needs(HOPPER)).collect()
}

#[kernel]
pub fn producer(x: &mut OutTile<i32>, passes: Scalar<i32>) {
    pdl::launch_dependents();
    let one = one_after(passes);
    x.store(x.load() + one);
}

#[kernel]
fn consumer(total: &mut OutTile<i32>, x: &View<i32>) {
    pdl::wait();
    total.store(total.load() + x.load_like(total));
}

fn dependent(launch: Launch) -> Launch {
    // SAFETY: Every block of these kernels waits, and none needs another kernel to be running.
    unsafe { launch.programmatic_dependent_launch() }
}

fn pair(device: &Device, x: &mut Tensor<i32>, total: &mut Tensor<i32>) -> Result<()> {
    producer(x.partition([256]), A_WHILE).launch(device)?;
    dependent(consumer(total.partition([256]), &*x)).launch(device)
}

fn a_consumer_gets_the_data_in_a_stream(rig: &Rig) -> Result<()> {
    let device = rig.device.new_stream()?;
    let (mut x, mut total) = (device.zeros([LENGTH])?, device.zeros([LENGTH])?);
    (0..RUNS).try_for_each(|_| pair(&device, &mut x, &mut total))?;
    assert_eq!(total.to_vec()?, [TOTAL; LENGTH]);
    Ok(())
}

fn a_consumer_gets_the_data_in_a_graph(rig: &Rig) -> Result<()> {
    let device = &rig.device;
    let (mut x, mut total) = (device.zeros([LENGTH])?, device.zeros([LENGTH])?);
    let graph = device.capture(|| pair(device, &mut x, &mut total))?;
    (0..RUNS).try_for_each(|_| graph.launch(device))?;
    assert_eq!(total.to_vec()?, [TOTAL; LENGTH]);
    Ok(())
}

fn independent_weights_are_fetched_early(rig: &Rig) -> Result<()> {
    #[kernel]
    fn layer(y: &mut OutTile<i32>, x: &View<i32>, weights: &View<i32>) {
        pdl::launch_dependents();
        let weights = weights.load_like(y);
        pdl::wait();
        y.store(x.load_like(y) + weights);
    }
    let (device, weights) = (rig.device.new_stream()?, rig.tensor(&[LENGTH], |at| at as i32)?);
    let (mut x, mut y) = (device.zeros([LENGTH])?, device.zeros([LENGTH])?);
    let refused = dependent(layer(y.partition([256]), &x, &weights)).launch(&device).unwrap_err();
    assert_eq!(
        refused.to_string(),
        "this `load_view_tko` of `weights` is not ordered after the wait"
    );
    for _ in 0..RUNS {
        let launch = dependent(layer(y.partition([256]), &x, &weights));
        // SAFETY: No kernel writes the weights.
        unsafe { launch.independent("weights") }.launch(&device)?;
        (x, y) = (y, x);
    }
    assert!(x.to_vec()?.into_iter().eq((0..).map(|at| at * RUNS).take(LENGTH)));
    Ok(())
}

const PRODUCER: &str = "
.visible .entry produce(.param .u64 x) {
    .reg .b64 %x; .reg .b32 %value;
    griddepcontrol.launch_dependents;
    nanosleep.u32 50000;
    ld.param.u64 %x, [x];
    ld.global.u32 %value, [%x];
    add.u32 %value, %value, 1;
    st.global.u32 [%x], %value;
}";

const CONSUMER: &str = "
.visible .entry consume(.param .u64 total, .param .u64 x) {
    .reg .b64 %total, %x; .reg .b32 %value;
    ld.param.u64 %total, [total];
    ld.param.u64 %x, [x];
    griddepcontrol.wait;
    ld.volatile.global.u32 %value, [%x];
    red.global.add.u32 [%total], %value;
}";

const ONE_THREAD: LaunchConfig = LaunchConfig::new([1; 3], [1; 3]);

fn a_ptx_consumer_gets_the_data(rig: &Rig) -> Result<()> {
    let produce = ptx_kernel(rig, "sm_90", PRODUCER, "produce", 1)?;
    let consume = ptx_kernel(rig, "sm_90", CONSUMER, "consume", 2)?;
    let device = rig.device.new_stream()?;
    let stream = device.stream().expect("it is a GPU");
    let (x, total) = (Buffer::zeroed(stream, 4)?, Buffer::zeroed(stream, 4)?);
    let launch =
        AsyncKernelLaunch::new(&consume, ONE_THREAD).arg(Arg::write(&total)).arg(Arg::read(&x));
    for _ in 0..RUNS {
        // SAFETY: Each kernel uses one word of its buffers, and the consumer waits first.
        block_on(unsafe {
            stream.launch(&produce, &ONE_THREAD, &[Arg::write(&x)])?;
            launch.clone().programmatic_dependent_launch().launch_async(stream)
        })?;
    }
    assert_eq!(words(&total)?, [TOTAL as u32]);
    Ok(())
}

fn code_for_an_older_target_is_refused(rig: &Rig) -> Result<()> {
    let text = CONSUMER.replace("griddepcontrol.wait;", "");
    let consume = ptx_kernel(rig, "sm_80", &text, "consume", 2)?;
    let (x, total) = (rig.device.tensor([1], &[7u32])?, Buffer::zeroed(stream(rig), 4)?);
    let args = [Arg::write(&total), Arg::read(x.buffer().expect("it is a GPU").0)];
    // SAFETY: It is refused, which is what is tested. Were it not, it would race on one word.
    let refused =
        unsafe { warptile::driver::launch_kernel_pdl(stream(rig), &consume, &ONE_THREAD, &args) };
    assert!(
        matches!(&refused, Err(DriverError::Unsupported { reason, .. }) if reason.contains("sm_80"))
    );
    assert_eq!(words(&total)?, [0]);
    Ok(())
}
