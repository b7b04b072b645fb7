//! What warptile's own capture costs the Hopper GEMM, which has ranges in each main-loop step.

use miette::{IntoDiagnostic, Result, ensure};
use warptile::prelude::*;
use warptile::profile::Trace;
use warptile::profile::capture::Limits;
use warptile_tests_gpu::kernels::hopper_gemm::product;
use warptile_tests_gpu::random::normal;

use crate::Row;
use crate::timing::{Pace, Timer, median};

pub const WORK: (&str, &str) = ("gemm-profiled", "TFLOP/s");
pub const OURS: &str = "capture";
const SIZE: usize = 4096;

pub fn measure(device: &Device, rounds: usize) -> Result<Vec<Row>> {
    let [left, right] = [3, 4].map(|seed| normal::<bf16>(seed, SIZE * SIZE));
    let (a, b) = (device.tensor([SIZE; 2], &left)?, device.tensor([SIZE; 2], &right)?);
    let blocks = device.stream().expect("a GPU has a stream").context().device().multiprocessors;
    // SAFETY: Each `c` is a tensor of its own.
    let launch =
        |c: &mut Tensor<bf16>, on: &Device| unsafe { product(c, &a, &b, blocks) }.launch(on);

    let (mut c, mut plain) = (device.zeros([SIZE; 2])?, device.zeros([SIZE; 2])?);
    let file = tempfile::NamedTempFile::new().into_diagnostic()?;
    let recording = device.record(file.reopen().into_diagnostic()?, Limits::default())?;
    launch(&mut c, recording.device())?;
    launch(&mut plain, device)?;
    recording.finish()?;
    let found = c.to_vec()?;
    let is_close = |at: usize| {
        let term =
            |k: usize| left[at / SIZE * SIZE + k].to_f64() * right[at % SIZE * SIZE + k].to_f64();
        let exact: f64 = (0..SIZE).map(term).sum();
        (found[at].to_f64() - exact).abs() < exact.abs() / 256.0 + 0.01
    };
    ensure!(
        found == plain.to_vec()? && (0..SIZE * SIZE).step_by(16_411).all(is_close),
        "the product is wrong"
    );
    let trace = Trace::open([file.path()])?;
    let steps =
        trace.warps().flat_map(|warp| &warp.events).filter(|event| &*event.name == "multiply");
    let expected = 8 * (SIZE / 128) * (SIZE / 256) * (SIZE / 64);
    ensure!(
        steps.count() == expected && trace.summary().notes.is_empty(),
        "the trace lacks events"
    );

    let ranges: usize = trace.warps().map(|warp| warp.events.len()).sum();
    let (timer, recording) =
        (Timer::new(device)?, device.record(std::io::sink(), Limits::default())?);
    let row = |who: &str, setting| Row { who: who.to_owned(), setting, rates: Vec::new() };
    let mut rows =
        vec![row(OURS, format!("{ranges} ranges a launch")), row("plain", String::new())];
    for round in 0..rounds {
        for turn in [round % 2, 1 - round % 2] {
            std::thread::sleep(Pace::THOROUGH.rest);
            let samples =
                timer.time_work(&mut || Ok(launch(&mut c, [recording.device(), device][turn])?))?;
            rows[turn].rates.push(2e-12 * SIZE.pow(3) as f64 / (median(&samples) * 1e-3));
            recording.flush()?;
        }
    }
    Ok(rows)
}
