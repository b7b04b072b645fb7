//! Safe tile kernels as a user would write them, each at the best of a few tile sizes.

use std::cell::Cell;
use std::rc::Rc;

use miette::{Result, bail};
use warptile::Device;
use warptile_tests_gpu::plain::{Plain, Problem, Size, all};

use super::{Contender, Work, backends};
use crate::timing::{Pace, Timer, median};

/// The family mixes kernels that arithmetic bounds with those that memory does.
const RATE: (f64, &str) = (1e-3, "runs/ms");

fn name(plain: &Plain) -> String {
    format!("plain-{}", plain.name)
}

pub fn works() -> Vec<Work> {
    all().into_iter().map(work).collect()
}

fn work(plain: Plain) -> Work {
    // Making a large problem takes longer than timing it, so the one that was compiled for is kept.
    let made = Rc::new(Cell::new(None));
    let kept = made.clone();
    let ahead = move |device: &Device| {
        let problem = (plain.problem)(device, Size::Large)?;
        let with = |(_, backend)| plain.tilings.iter().map(move |tiling| (*tiling, backend));
        let launches = backends(device).into_iter().flat_map(with);
        let launches =
            launches.map(|(tiling, backend)| problem.launch(tiling).backend(backend)).collect();
        made.set(Some(problem));
        Ok(launches)
    };
    let prepare = move |device: &Device| {
        let problem = Rc::new(kept.take().expect("`ahead` ran first"));
        backends(device)
            .into_iter()
            .map(|(who, backend)| best(who, &device.with_backend(backend), &plain, &problem))
            .collect()
    };
    Work {
        family: Some("plain"),
        ahead: Box::new(ahead),
        pace: Pace::BRISK,
        ..Work::new(name(&plain), RATE, prepare)
    }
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
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (least, mut best) = timed.remove(0);
    for (time, other) in timed {
        best.setting += &format!("; {:.2}x with {}", least / time, other.setting);
    }
    problem.reset()?;
    (best.run)()?;
    if let Some(mismatch) = problem.mismatch()? {
        bail!("{} by {who} with tiles of {}: {mismatch}", name(plain), best.setting);
    }
    Ok(best)
}
