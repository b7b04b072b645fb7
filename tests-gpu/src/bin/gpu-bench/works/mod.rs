//! What is timed, and our contenders for it. The peers' are in `peers/`, under the same names.

mod add;
mod attention;
mod decode;
mod defaults;
mod gemm;
mod generate;
mod guards;
mod plain;
mod rows;
mod sweep;
mod threads;

use miette::Result;
use warptile::toolchain::Assembler;
use warptile::{Backend, Device, Launch};

use crate::timing::Pace;

/// `seed` draws the shapes of the sweeps.
pub fn all(seed: u64) -> Vec<Work> {
    let has_tileiras = Assembler::find(None).is_ok();
    let of_tileiras = [defaults::works, guards::works].into_iter().filter(|_| has_tileiras);
    [
        add::works,
        gemm::works,
        attention::works,
        rows::works,
        decode::works,
        generate::works,
        threads::works,
        plain::works,
    ]
    .into_iter()
    .chain(of_tileiras)
    .flat_map(|works| works())
    .chain(sweep::works(seed))
    .collect()
}

type Prepare = Box<dyn Fn(&Device) -> Result<Vec<Contender>>>;
type Ahead = Box<dyn Fn(&Device) -> Result<Vec<Launch>>>;

pub struct Work {
    pub name: String,
    pub unit: &'static str,
    /// How much of the unit's quantity one run does.
    pub amount: f64,
    /// The name under which it counts toward a geometric mean.
    pub family: Option<&'static str>,
    /// Makes our contenders, and checks each one's result. Ratios are to the first one's `who`.
    pub prepare: Prepare,
    /// Launches whose kernels are compiled beforehand, beside those of the other works.
    pub ahead: Ahead,
    pub pace: Pace,
}

impl Work {
    pub fn new(
        name: impl Into<String>,
        (amount, unit): (f64, &'static str),
        prepare: impl Fn(&Device) -> Result<Vec<Contender>> + 'static,
    ) -> Work {
        Work {
            name: name.into(),
            unit,
            amount,
            family: None,
            prepare: Box::new(prepare),
            ahead: Box::new(|_| Ok(Vec::new())),
            pace: Pace::THOROUGH,
        }
    }
}

/// Each back end that this machine has, with its name as a contender.
pub fn backends(device: &Device) -> Vec<(&'static str, Backend)> {
    let tileiras =
        Assembler::find(device.arch()).ok().map(|_| ("warptile-tile", Backend::Tileiras));
    [("warptile-native", Backend::Native)].into_iter().chain(tileiras).collect()
}

/// The device for a library's own choice of kernel, and then one for its tile kernel on each back end.
/// A library call runs on its output's device.
pub fn versions(device: &Device) -> Vec<(&'static str, Device)> {
    let tiles =
        backends(device).into_iter().map(|(who, backend)| (who, device.with_backend(backend)));
    [("warptile", device.clone())].into_iter().chain(tiles).collect()
}

pub fn bytes(count: usize) -> (f64, &'static str) {
    (count as f64 * 1e-9, "GB/s")
}

pub fn flops(count: usize) -> (f64, &'static str) {
    (count as f64 * 1e-12, "TFLOP/s")
}

pub struct Contender {
    pub who: &'static str,
    pub setting: String,
    /// Queues one run on the device's stream.
    pub run: Box<dyn FnMut() -> Result<()>>,
    /// Its result, if the peers have the same inputs, so that it must agree with PyTorch's.
    pub result: Option<Vec<f32>>,
}

impl Contender {
    pub fn new(
        who: &'static str,
        setting: impl Into<String>,
        mut run: impl FnMut() -> warptile_kernels::Result<()> + 'static,
    ) -> Contender {
        Contender { who, setting: setting.into(), run: Box::new(move || Ok(run()?)), result: None }
    }

    pub fn launching(
        who: &'static str,
        setting: impl Into<String>,
        device: &Device,
        mut make: impl FnMut() -> Launch + 'static,
    ) -> Contender {
        let device = device.clone();
        Contender::new(who, setting, move || Ok(make().launch(&device)?))
    }
}
