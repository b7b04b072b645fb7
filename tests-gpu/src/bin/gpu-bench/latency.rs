//! What a launch costs the host, and what a chain of small kernels costs the GPU. Lower is better.

use std::ffi::c_void;
use std::ptr;
use std::time::Instant;

use miette::{IntoDiagnostic, Result, ensure};
use warptile::driver::{Access, Arg, LaunchConfig};
use warptile::executor::Param;
use warptile::prelude::*;
use warptile::{Graph, Launch};
use warptile_tests_gpu::kernels::add::add;

use crate::Row;
use crate::peers::Peers;
use crate::timing::{Pace, Timer, median};

pub const OURS: &str = "warptile";
pub const UNIT: &str = "us";

pub struct Latency {
    pub name: &'static str,
    /// Checks each contender, and times it in so many rounds.
    pub measure: fn(&Device, Option<&mut Peers>, usize) -> Result<Vec<Row>>,
}

pub const LATENCIES: &[Latency] = &[
    Latency { name: "launch", measure: launch },
    Latency { name: "pdl-chain", measure: chain },
    Latency { name: "python-call", measure: python_call },
];

fn rows<'a>(names: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Row> {
    let row = |(who, setting): (&str, &str)| Row {
        who: who.into(),
        setting: setting.into(),
        rates: vec![],
    };
    names.into_iter().map(row).collect()
}

/// `CUlaunchConfig`, for the contender that has nothing of ours between it and the driver.
#[repr(C)]
struct BareConfig {
    shape: [u32; 7],
    stream: *mut c_void,
    attributes: *mut c_void,
    attribute_count: u32,
}

type BareLaunch =
    unsafe extern "system" fn(&BareConfig, *mut c_void, *const &u64, *const c_void) -> u32;

/// The host's time for one launch of a kernel of three tensors.
fn launch(device: &Device, _: Option<&mut Peers>, rounds: usize) -> Result<Vec<Row>> {
    /// Far fewer than fill the driver's queue, so the host never waits for the GPU.
    const BATCH: u32 = 200;
    const BATCHES: usize = 50;
    const LENGTH: usize = 1024;

    let inputs: Vec<f32> = (0..LENGTH).map(|at| at as f32).collect();
    let (x, y) = (device.tensor([LENGTH], &inputs)?, device.tensor([LENGTH], &inputs)?);
    let z = device.zeros::<f32>([LENGTH])?;
    let mut output = z.clone();
    let kernel = device.compile(add(output.partition([LENGTH]), &x, &y))?;
    let (function, stream) = kernel.function().zip(device.stream()).expect("it is a GPU");

    let plan = add(output.partition([LENGTH]), &x, &y).plan()?;
    let buffers = [&z, &x, &y].map(|tensor| tensor.buffer().expect("it is a GPU").0);
    let word_and_arg = |param| match param {
        Param::Scalar(bits) => (bits, Arg::bits(bits)),
        Param::Address(number) => {
            let access = if number == 0 { Access::Write } else { Access::Read };
            (buffers[number].address(), Arg::buffer(buffers[number], 0, access))
        }
        Param::Map(_) => unreachable!("a tile kernel has no tensor map"),
    };
    let (words, args): (Vec<u64>, Vec<Arg>) = plan.params().map(word_and_arg).unzip();
    let pointers: Vec<&u64> = words.iter().collect();
    let config = BareConfig {
        shape: [1, 1, 1, 1, 1, 1, 0],
        stream: stream.as_raw(),
        attributes: ptr::null_mut(),
        attribute_count: 0,
    };
    let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: This is the driver, which is already loaded.
    let library = unsafe { libloading::Library::new(name) }.into_diagnostic()?;
    // SAFETY: That is its signature in `cuda.h`.
    let bare = *unsafe { library.get::<BareLaunch>("cuLaunchKernelEx") }.into_diagnostic()?;
    let (raw, shape) = (function.as_raw(), LaunchConfig::new([1; 3], [1; 3]));

    let mut batch = |contender: usize| -> Result<f64> {
        let mut timed = || {
            let start = Instant::now();
            for _ in 0..BATCH {
                match contender {
                    0 => add(output.partition([LENGTH]), &x, &y).launch(device)?,
                    1 => {
                        // SAFETY: These are the typed launch's own arguments, which are alive.
                        let status = unsafe { bare(&config, raw, pointers.as_ptr(), ptr::null()) };
                        ensure!(status == 0, "a bare launch failed with status {status}");
                    }
                    // SAFETY: As above.
                    _ => unsafe { stream.launch(function, &shape, &args) }?,
                }
            }
            Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(BATCH))
        };
        // The bare call is spared any work to find its context.
        let each = if contender == 1 { stream.context().with_current(timed)? } else { timed() };
        device.synchronize()?;
        each
    };
    let mut rows = rows([
        (OURS, "typed and cached"),
        ("driver", "a bare cuLaunchKernelEx"),
        ("warptile-driver", "Stream::launch"),
    ]);
    for (contender, row) in rows.iter().enumerate() {
        z.clone().copy_from(&[f32::NAN; LENGTH])?;
        batch(contender)?;
        ensure!(z.to_vec()?.into_iter().eq(inputs.iter().map(|x| x + x)), "{} is wrong", row.who);
    }
    let (mut order, mut rng): (Vec<usize>, _) =
        ((0..rows.len()).collect(), fastrand::Rng::with_seed(1));
    for _ in 0..rounds {
        let mut samples = vec![Vec::new(); rows.len()];
        for _ in 0..BATCHES {
            rng.shuffle(&mut order);
            for turn in order.iter().copied() {
                samples[turn].push(batch(turn)?);
            }
        }
        rows.iter_mut().zip(samples).for_each(|(row, samples)| row.rates.push(median(&samples)));
    }
    Ok(rows)
}

#[kernel]
fn step(y: &mut OutTile<f32>, x: &View<f32>) {
    pdl::launch_dependents();
    pdl::wait();
    y.store(x.load_like(y) + 1.0);
}

/// The GPU's time for each kernel of a graph, in which each reads what the last one wrote.
fn chain(device: &Device, mut peers: Option<&mut Peers>, rounds: usize) -> Result<Vec<Row>> {
    const STEPS: usize = 200;
    const LENGTH: usize = 1 << 16;

    let inputs: Vec<f32> = (0..LENGTH).map(|at| (at % 16) as f32).collect();
    let start = device.tensor([LENGTH], &inputs)?;
    let (mut x, mut y) = (device.zeros([LENGTH])?, device.zeros([LENGTH])?);
    // SAFETY: Every block waits, and no kernel needs another to be running.
    let overlapping = |launch: Launch| unsafe { launch.programmatic_dependent_launch() };
    let mut graphs: Vec<Graph> = Vec::new();
    for option in [overlapping, |launch| launch] {
        let graph = device.capture(|| {
            for pair in 0..STEPS / 2 {
                option(step(y.partition([1024]), if pair == 0 { &start } else { &x }))
                    .launch(device)?;
                option(step(x.partition([1024]), &y)).launch(device)?;
            }
            Ok(())
        })?;
        x.copy_from(&vec![f32::NAN; LENGTH])?;
        graph.launch(device)?;
        let expected = inputs.iter().map(|first| first + STEPS as f32);
        ensure!(x.to_vec()?.into_iter().eq(expected), "the chain's result is wrong");
        graphs.push(graph);
    }

    let theirs =
        peers.as_mut().map(|peers| peers.prepare("pdl-chain")).transpose()?.unwrap_or_default();
    let theirs = theirs.iter().map(|(who, setting)| (&**who, &**setting));
    let mut rows = rows([(OURS, ""), ("warptile-no-pdl", "")].into_iter().chain(theirs));
    let (mut order, mut rng): (Vec<usize>, _) =
        ((0..rows.len()).collect(), fastrand::Rng::with_seed(1));
    let timer = Timer::new(device)?;
    for _ in 0..rounds {
        rng.shuffle(&mut order);
        for turn in order.iter().copied() {
            std::thread::sleep(Pace::THOROUGH.rest);
            let samples = match (turn.checked_sub(graphs.len()), &mut peers) {
                (Some(number), Some(peers)) => peers.time(number)?,
                _ => timer.time_work(&mut || Ok(graphs[turn].launch(device)?))?,
            };
            rows[turn].rates.push(median(&samples) * 1e3 / STEPS as f64);
        }
    }
    Ok(rows)
}

/// The host's time for one call from Python with three of PyTorch's tensors. The peers' process times
/// both sides.
fn python_call(_: &Device, peers: Option<&mut Peers>, rounds: usize) -> Result<Vec<Row>> {
    let Some(peers) = peers.filter(|_| crate::peers::extension().is_some()) else {
        println!(
            "\npython-call is skipped: it needs the peers, and what `cargo xtask gpu-bench` builds"
        );
        return Ok(Vec::new());
    };
    let row = |(who, rates)| Row { who, setting: String::new(), rates };
    Ok(peers.time_calls(rounds)?.into_iter().map(row).collect())
}
