//! The tuner: what it chooses, what it drops, and that it leaves no trace.

use std::time::Duration;

use warptile::prelude::*;
use warptile::target::Arch;
use warptile::toolchain::DiskCache;
use warptile::{Outcome, Result, Tuner, Tuning};

use crate::kernels::gemm::gemm;
use crate::random::normal_bulk;
use crate::{Case, Isolation, Need, Rig, case};

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(an_in_place_kernel_is_left_unchanged),
        case!(wrong_and_refused_candidates_are_dropped),
        case!(the_quickest_gemm_is_chosen_and_stored).needs(Need::Gpu(Arch::SM_90)),
    ];
    cases.into_iter().map(|case| case.isolated(Isolation::Serial)).collect()
}

fn forgetful(rig: &Rig) -> Tuner {
    Tuner::new(&rig.device).quiet().records(DiskCache::new("", 0))
}

fn outcomes<C>(tuning: &Tuning<C>) -> Vec<&Outcome> {
    tuning.outcomes().map(|(_, outcome)| outcome).collect()
}

fn is_kept(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Agreed) || matches!(outcome, Outcome::Timed(time) if !time.is_zero())
}

fn an_in_place_kernel_is_left_unchanged(rig: &Rig) -> Result<()> {
    #[kernel]
    fn step(x: &mut OutTile<i32>) {
        x.store(x.load() * 3 + 1);
    }

    let whole = rig.tensor(&[70, 300], |at| at as i32)?;
    let mut band = whole.slice(0, 3..)?.slice(1, 5..290)?;
    // The tensor's own stream is not the one that is tuned on.
    let other = Rig::new(rig.device.new_stream()?, None);
    let tiles = [[1, 512], [16, 64], [64, 16]];
    let tuning = forgetful(&other).tune(tiles, |tile| step(band.partition(tile)))?;
    assert!(outcomes(&tuning).into_iter().all(is_kept), "{tuning}");
    assert_eq!(whole.to_vec()?, Vec::from_iter(0..70 * 300));
    Ok(())
}

fn wrong_and_refused_candidates_are_dropped(rig: &Rig) -> Result<()> {
    /// It is right only if one tile covers a row.
    #[kernel]
    fn row_sums(y: &mut OutTile<f32>, x: &View<f32>, width: usize) {
        let [row, _] = y.index();
        y.store(x.tiles([1, width]).load((row, 0)).sum(1));
    }

    let x = rig.tensor(&[40, 200], |at| 0.1 + (at % 200) as f32 / 7.0)?;
    let mut y = rig.tensor(&[40, 1], |_| -1.0f32)?;
    let tuning = forgetful(rig)
        .tune([200, 256, 128, 1024], |&width| row_sums(y.partition([1, 1]), &x, width))?;
    let [Outcome::Failed(refusal), first, Outcome::Differed(difference), last] =
        outcomes(&tuning)[..]
    else {
        panic!("{tuning}")
    };
    assert!(is_kept(first) && is_kept(last) && refusal.contains(file!()), "{tuning}");
    assert!(difference.starts_with("`y`[0, 0] is 117"), "{tuning}");
    assert_eq!(y.to_vec()?, [-1.0; 40]);
    Ok(())
}

fn the_quickest_gemm_is_chosen_and_stored(rig: &Rig) -> Result<()> {
    const SIZE: usize = 2048;
    let [a, b] =
        [1, 2].map(|seed| rig.device.tensor([SIZE; 2], &normal_bulk::<bf16>(seed, SIZE * SIZE)));
    let (a, b, mut c) = (a?, b?, rig.device.zeros::<bf16>([SIZE; 2])?);
    let folder = tempfile::tempdir().unwrap();
    let tuner = forgetful(rig).records(DiskCache::new(folder.path(), 1 << 20));
    let space = [([128, 256], 64, Some(4)), ([128, 256], 64, None), ([128, 128], 32, None)];
    let mut tune = || {
        tuner.tune(space, |&(tile, depth, warps)| {
            let launch = gemm(c.partition(tile).grouped(8), &a, &b, depth, |sums| sums);
            warps.into_iter().fold(launch, |launch, warps| launch.worker_warps(warps))
        })
    };
    let (tuning, again) = (tune()?, tune()?);
    assert_eq!((tuning.was_stored(), again.was_stored()), (false, true));
    assert_eq!(outcomes(&tuning), outcomes(&again));
    let time = |outcome: &Outcome| match outcome {
        Outcome::Timed(time) => *time,
        _ => panic!("{tuning}"),
    };
    let times: Vec<Duration> = outcomes(&tuning).into_iter().map(time).collect();
    let quickest = space.iter().zip(times).min_by_key(|(_, time)| *time).unwrap().0;
    assert_eq!((tuning.best(), again.best()), (quickest, quickest), "{tuning}");
    assert!(c.to_vec()?.iter().all(|sum| sum.to_bits() == 0));
    Ok(())
}
