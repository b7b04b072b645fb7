//! Safe tile kernels as a user would write them, each at the best of a few tile sizes.

use std::rc::Rc;

use miette::{Result, bail};
use warptile::Device;
use warptile_tests_gpu::plain::{Plain, Problem, Size, all};

use super::{Contender, Work};
use crate::timing::{Timer, median};

/// The family mixes kernels that arithmetic bounds with those that memory does.
const RATE: (f64, &str) = (1e-3, "runs/ms");

fn name(plain: &Plain) -> String {
    format!("plain-{}", plain.name)
}

pub fn works() -> Vec<Work> {
    let work = |plain: Plain| Work {
        family: Some("plain"),
        ..Work::new(name(&plain), RATE, move |device| {
            let problem = Rc::new((plain.problem)(device, Size::Large)?);
            Ok(vec![best("warptile-tile", device, &plain, &problem)?])
        })
    };
    all().into_iter().map(work).collect()
}

/// Compiles the chosen works' kernels on all the host's cores.
pub fn compile(device: &Device, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    let mut launches = Vec::new();
    for plain in all().iter().filter(|plain| is_chosen(&name(plain))) {
        let problem = (plain.problem)(device, Size::Large)?;
        launches.extend(plain.tilings.iter().map(|tiling| problem.launch(*tiling)));
    }
    // A kernel that fails does so again, when its work is prepared.
    device.compile_all(launches);
    Ok(())
}

/// The fastest tiling, with its results checked.
fn best(
    who: &'static str,
    device: &Device,
    plain: &Plain,
    problem: &Rc<Problem>,
) -> Result<Contender> {
    let (timer, mut timed) = (Timer::new(device)?, Vec::new());
    for &tiling in plain.tilings {
        let problem = problem.clone();
        let setting = format!("{tiling:?}");
        let mut contender =
            Contender::launching(who, setting, device, move || problem.launch(tiling));
        timed.push((median(&timer.time_work(&mut contender.run)?), contender));
    }
    let (_, mut best) = timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("it has some");
    problem.reset()?;
    (best.run)()?;
    if let Some(mismatch) = problem.mismatch()? {
        bail!("{} by {who} with tiles of {}: {mismatch}", name(plain), best.setting);
    }
    Ok(best)
}
