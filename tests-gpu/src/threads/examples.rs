//! The kernels of the examples, on ragged shapes.

use warptile::Result;
use warptile::prelude::*;

use super::{Route, on};
use crate::Case;
use crate::kernels::{chain, hopper_gemm, reduce, transpose};

pub fn cases() -> Vec<Case> {
    on! {
        ANY: sum::<3>, sum::<1_000_003>, transposed::<u8>, transposed::<f32>;
        CLUSTERS: tile_kernel_feeds_threads;
        HOPPER: product::<8, 8, 8>, product::<500, 600, 328>;
    }
}

fn sum<const LENGTH: usize>(route: &Route) -> Result<()> {
    let x = route.rig.tensor(&[LENGTH], |at| (at % 5) as f32)?;
    let mut total = route.rig.tensor(&[1], |_| 7.0)?;
    // SAFETY: Both tensors are new.
    route.run(&mut || unsafe { reduce::reduce(&mut total, &x) }.grid([9, 1, 1]))?;
    assert_eq!(total.to_vec()?, [7.0 + x.to_vec()?.iter().sum::<f32>()]);
    Ok(())
}

fn transposed<T: Element>(route: &Route) -> Result<()> {
    let x = route.rig.tensor(&[70, 45], |at| T::from_raw(at as u64 & T::TYPE.mask()))?;
    let mut y = route.rig.device.zeros([45, 70])?;
    // SAFETY: Both tensors are row-major, their shapes agree, and the grid covers them.
    route.run(&mut || unsafe { transpose::transpose::<T>(&mut y, &x) }.grid([2, 3, 1]))?;
    assert_eq!(y.to_vec()?, x.transpose()?.to_vec()?);
    Ok(())
}

fn product<const M: usize, const N: usize, const K: usize>(route: &Route) -> Result<()> {
    let value = |at: usize| (at * 7919 % 13) as f32 - 6.0;
    let [a, b] =
        [M, N].map(|rows| route.rig.tensor(&[rows, K], |at| bf16::from_f32(value(at + rows))));
    let (a, b, mut c) = (a?, b?, route.rig.tensor(&[M, N], |_| bf16::NAN)?);
    // SAFETY: `c` is a new tensor.
    route.run(&mut || unsafe { hopper_gemm::product(&mut c, &a, &b, 5) })?;
    for (at, found) in c.to_vec()?.into_iter().enumerate() {
        let sum: f32 = (0..K).map(|k| value(at / N * K + k + M) * value(at % N * K + k + N)).sum();
        assert_eq!(found, bf16::from_f32(sum), "at {at}");
    }
    Ok(())
}

fn tile_kernel_feeds_threads(route: &Route) -> Result<()> {
    const LENGTH: usize = 1 << 20;
    let (rig, device) = (route.rig, &route.rig.device);
    let weights = rig.tensor(&[LENGTH], |at| (at % 3) as f32)?;
    let (mut y, mut z) = (device.zeros([LENGTH])?, device.zeros([LENGTH])?);
    let weigh = |z: &mut Tensor<f32>, y: &Tensor<f32>| {
        // SAFETY: The tensors are of one length, the grid covers them, every thread waits, and no
        // kernel writes the weights.
        let launch = unsafe {
            chain::weigh(z, y, &weights).programmatic_dependent_launch().independent("weights")
        };
        launch.grid([LENGTH as u32 / 256, 1, 1])
    };
    route.run(&mut || weigh(&mut z, &y))?;
    for round in 1..10 {
        let x = rig.tensor(&[LENGTH], |at| (at % 7 + round) as f32)?;
        chain::square(y.partition([1024]), &x).launch(device)?;
        route.launch(weigh(&mut z, &y))?;
        let expected = (0..LENGTH).map(|at| ((at % 7 + round).pow(2) * (at % 3)) as f32);
        assert!(z.to_vec()?.into_iter().eq(expected), "in round {round}");
    }
    Ok(())
}
