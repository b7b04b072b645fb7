//! Safe tile kernels as a user would write them, each at the best of a few tile sizes.

use std::cell::Cell;
use std::rc::Rc;

use miette::{Result, bail};
use warptile::Device;
use warptile_tests_gpu::plain::{Plain, Problem, Size, all};

use super::{Contender, Work};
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
        let launches = plain.tilings.iter().map(|tiling| problem.launch(*tiling)).collect();
        made.set(Some(problem));
        Ok(launches)
    };
    let prepare = move |device: &Device| {
        let problem = Rc::new(kept.take().expect("`ahead` ran first"));
        Ok(vec![best("warptile-tile", device, &plain, &problem)?])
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
    let (_, mut best) = timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("it has some");
    problem.reset()?;
    (best.run)()?;
    if let Some(mismatch) = problem.mismatch()? {
        bail!("{} by {who} with tiles of {}: {mismatch}", name(plain), best.setting);
    }
    Ok(best)
}
