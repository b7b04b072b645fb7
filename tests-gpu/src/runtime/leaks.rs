//! Long runs. They measure the process, so a sanitizer's own records would fail them.

use warptile::Result;

use super::{ANY_GPU, accumulate, slow_increment, stream};
use crate::{Case, Isolation, Rig, case};

pub fn cases() -> Vec<Case> {
    let case = case!(a_million_launches_leak_nothing).needs(ANY_GPU).isolated(Isolation::Process);
    if cfg!(target_os = "linux") { vec![case] } else { Vec::new() }
}

fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, rest) = status.split_once("VmRSS:").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

fn a_million_launches_leak_nothing(rig: &Rig) -> Result<()> {
    let (device, other, context) = (&rig.device, rig.device.new_stream()?, stream(rig).context());
    let (one, mut total) = (device.tensor([32], &[1; 32])?, device.zeros([32])?);
    // Each hundredth launch has a new tensor, another stream and a future.
    let mut run = |hundreds: usize| -> Result<(u64, u64)> {
        for _ in 0..hundreds {
            (0..99).try_for_each(|_| accumulate(total.partition([32]), &one).launch(device))?;
            drop(slow_increment(device.zeros([32])?.partition([32]), 1).launch_async(&other));
        }
        other.completion().wait().and_then(|()| device.synchronize())?;
        Ok((resident_kib(), context.pooled_memory()?))
    };
    let (before, after) = (run(1000)?, run(10_000)?);
    // The least that an allocator hands out, for each launch, would be 31 MiB.
    assert!(after.0 < before.0 + 1024, "{before:?} grew to {after:?}");
    assert_eq!((after.1, device.cached_kernels()), (before.1, 2));
    assert_eq!(total.to_vec()?, [11_000 * 99; 32]);
    Ok(())
}
