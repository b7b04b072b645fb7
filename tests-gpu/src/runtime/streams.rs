//! Work in flight on several streams, and futures of it.

use warptile::{Result, TensorSpec};

use super::{accumulate, block_on, passes, slow_increment};
use crate::{Case, Need, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(use_on_another_stream_is_ordered),
        case!(a_dropped_or_forgotten_future_frees_nothing_early),
        case!(threads_and_streams_take_turns_on_one_tensor),
        case!(kernels_compile_ahead_of_their_launch),
        case!(two_gpus_work_from_any_thread).needs(Need::TwoDevices),
    ]
}

fn use_on_another_stream_is_ordered(rig: &Rig) -> Result<()> {
    let (first, second) = (rig.device.new_stream()?, rig.device.new_stream()?);
    let (mut x, mut total) = (first.zeros([256])?, second.zeros([256])?);
    for _ in 0..10 {
        // Each read must follow a slow write, and each write a read that is held up.
        slow_increment(x.partition([256]), passes(rig, 10)).launch(&first)?;
        slow_increment(total.partition([256]), passes(rig, 30)).launch(&second)?;
        accumulate(total.partition([256]), &x).launch(&second)?;
    }
    drop(x);
    let squatter = first.tensor([256], &[-1; 256])?;
    assert_eq!(block_on(total.to_vec_async())?, [10 + 55; 256]);
    assert_eq!(squatter.to_vec()?, [-1; 256]);
    Ok(())
}

fn a_dropped_or_forgotten_future_frees_nothing_early(rig: &Rig) -> Result<()> {
    let (home, other) = (rig.device.new_stream()?, rig.device.new_stream()?);
    for end in [drop, std::mem::forget] {
        let mut x = home.zeros([256])?;
        end(slow_increment(x.partition([256]), passes(rig, 100)).launch_async(&other));
        drop(x.to_vec_async());
        drop(x);
        let squatter = home.tensor([256], &[-1; 256])?;
        block_on(other.completion())?;
        assert_eq!(squatter.to_vec()?, [-1; 256]);
    }
    Ok(())
}

fn threads_and_streams_take_turns_on_one_tensor(rig: &Rig) -> Result<()> {
    let x = rig.device.zeros([32])?;
    let work = || {
        let (device, mut x) = (rig.device.new_stream()?, x.clone());
        (0..50).try_for_each(|_| slow_increment(x.partition([32]), 100).launch(&device))
    };
    std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(work))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(x.to_vec()?, [200; 32]);
    Ok(())
}

fn kernels_compile_ahead_of_their_launch(rig: &Rig) -> Result<()> {
    let spec = TensorSpec::new([4096]);
    let launches = [512, 1024, 3, 512].map(|tile| accumulate(spec.partition([tile]), &spec));
    let kernels = rig.device.compile_all(launches);
    assert!(kernels.iter().map(Result::is_ok).eq([true, true, false, true]));
    if let Some(function) = kernels[0].as_ref().unwrap().function() {
        assert!(function.attributes()?.registers > 0 && function.name() == "accumulate_kernel");
    }
    Ok(())
}

fn two_gpus_work_from_any_thread(rig: &Rig) -> Result<()> {
    let devices = [&rig.device, rig.second_device.as_ref().expect("the case needs two")];
    let tensors = [devices[0].zeros([32])?, devices[1].zeros([32])?];
    let work = move || {
        for mut x in tensors {
            slow_increment(x.partition([32]), 100).launch(&x.device().clone())?;
            assert_eq!(x.to_vec()?, [1; 32]);
        }
        Ok(())
    };
    std::thread::spawn(work).join().unwrap()
}
