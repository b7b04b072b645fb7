//! A tile kernel with ranges, and the events that it must give.

use warptile::prelude::*;
use warptile::profile::Trace;
use warptile::{Backend, Result};

#[kernel]
fn product(c: &mut OutTile<f32>, a: &View<f16>) {
    let (a, mut acc) = (a.tiles([64, 64]), Tile::<f32>::zeros([64, 64]));
    let all = iket::range_start("all");
    for k in 0..a.count(1) {
        iket::range_push_with("step", -k);
        acc = mma(a.load([scalar(0), k]), a.load([scalar(0), k]).transpose(), acc);
        iket::range_pop();
    }
    c.store(acc);
    iket::range_end(all);
}

pub fn run(device: &Device) -> Result<()> {
    let (a, mut c) = (device.tensor([64, 192], &[f16::ONE; 64 * 192])?, device.zeros([64, 64])?);
    product(c.partition([64, 64]), &a).backend(Backend::Native).launch(device)?;
    assert_eq!(c.to_vec()?, [192.0; 64 * 64]);
    Ok(())
}

/// Each warp that computes has the whole range and three steps.
pub fn check_trace(trace: &Trace) {
    let counts = trace.warps().map(|warp| warp.events.len()).filter(|count| *count > 0);
    assert_eq!(Vec::from_iter(counts), [4; 4], "{trace:?}");
}
