//! Memory and streams that pass to cudarc and through DLPack, and back, with no copy.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, result, sys};
use warptile::driver::{Error as DriverError, Stream};
use warptile::prelude::*;
use warptile::{DlPack, Error, Result};

use super::{ANY_GPU, accumulate, block_on, passes, slow_increment, stream};
use crate::{Case, Isolation, Rig, case};

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(a_tensor_goes_to_cudarc_and_back),
        case!(a_lent_tensor_is_ordered_both_ways),
        case!(cudarcs_memory_is_borrowed_only_for_a_while),
        case!(streams_are_shared_both_ways),
        case!(streams_that_we_lend_order_a_lent_tensor),
        case!(a_launch_runs_while_another_context_is_current),
        case!(a_future_does_not_spoil_a_global_capture),
        case!(a_view_goes_through_dlpack_and_back),
    ];
    // cudarc waits for the whole GPU when it makes a stream, which would spoil any capture.
    cases.into_iter().map(|case| case.needs(ANY_GPU).isolated(Isolation::Serial)).collect()
}

fn cudarc_stream() -> Arc<CudaStream> {
    CudaContext::new(0).unwrap().new_stream().unwrap()
}

fn address(tensor: &Tensor<i32>) -> u64 {
    let (buffer, offset) = tensor.buffer().expect("it is on a GPU");
    buffer.address() + offset as u64
}

fn a_tensor_goes_to_cudarc_and_back(rig: &Rig) -> Result<()> {
    let (theirs, mut x) = (cudarc_stream(), rig.device.zeros([4])?);
    let start = address(&x);
    slow_increment(x.partition([4]), passes(rig, 100)).launch(&rig.device)?;
    assert!(x.clone().into_cudarc(&theirs).is_err());
    let mut slice = x.into_cudarc(&theirs)?;
    assert_eq!(
        (slice.device_ptr(&theirs).0, theirs.clone_dtoh(&slice).unwrap()),
        (start, vec![1; 4])
    );
    theirs.memcpy_htod(&[5, 6], &mut slice.slice_mut(..2)).unwrap();
    let mut x = Tensor::from_cudarc(slice, [2, 2])?;
    slow_increment(x.partition([2, 2]), 1).launch(&rig.device)?;
    assert_eq!((address(&x), x.to_vec()?), (start, vec![6, 7, 2, 2]));
    Ok(())
}

fn a_lent_tensor_is_ordered_both_ways(rig: &Rig) -> Result<()> {
    let (theirs, mut x) = (cudarc_stream(), rig.device.zeros([8])?);
    let (another, half) = (theirs.fork().unwrap(), x.slice(0, 4..)?);
    let mut lent = half.lend_to_cudarc(&theirs)?;
    slow_increment(x.partition([8]), passes(rig, 100)).launch(&rig.device)?;
    assert_eq!(lent.view()?.device_ptr(&theirs).0, address(&half));
    assert_eq!(another.clone_dtoh(&lent.view()?).unwrap(), [1; 4]);
    // cudarc's stream is held up, so its write comes late.
    let busy = Device::from_stream(Stream::from_cudarc(&another)?);
    slow_increment(busy.zeros([1])?.partition([1]), passes(rig, 100)).launch(&busy)?;
    another.memset_zeros(&mut lent.view_mut()?).unwrap();
    drop(lent);
    assert_eq!(x.to_vec()?, [1, 1, 1, 1, 0, 0, 0, 0]);
    Ok(())
}

fn cudarcs_memory_is_borrowed_only_for_a_while(rig: &Rig) -> Result<()> {
    let (device, theirs) = (&rig.device, cudarc_stream());
    let (x, mut total) =
        (theirs.clone_htod(&[9, 1, 2, 3]).unwrap(), theirs.alloc_zeros(3).unwrap());
    let mut escaped = Tensor::borrow_cudarc(&x.slice(1..), [3], |x| {
        let refused = slow_increment(x.clone().partition([4]), 1).launch(device);
        assert!(matches!(refused, Err(Error::Driver(DriverError::ReadOnly))));
        Tensor::borrow_cudarc_mut(&mut total.as_view_mut(), [3], |total| {
            slow_increment(total.partition([4]), passes(rig, 100)).launch(device)?;
            accumulate(total.partition([4]), x).launch(device)?;
            Ok(total.clone())
        })
    })?;
    assert_eq!(theirs.clone_dtoh(&total).unwrap(), [2, 3, 4]);
    let refused = slow_increment(escaped.partition([4]), 1).launch(device);
    assert!(matches!(refused, Err(Error::Driver(DriverError::LoanEnded))));
    Ok(())
}

fn streams_are_shared_both_ways(rig: &Rig) -> Result<()> {
    let lent = stream(rig).to_cudarc()?;
    assert_eq!(Stream::from_cudarc(&lent)?, *stream(rig));
    for theirs in [lent, cudarc_stream(), CudaContext::new(0).unwrap().default_stream()] {
        let device = Device::from_stream(Stream::from_cudarc(&theirs)?);
        let mut x = device.zeros([4])?;
        slow_increment(x.partition([4]), passes(rig, 10)).launch(&device)?;
        assert_eq!(theirs.clone_dtoh(&x.into_cudarc(&theirs)?).unwrap(), [1; 4]);
    }
    Ok(())
}

fn streams_that_we_lend_order_a_lent_tensor(rig: &Rig) -> Result<()> {
    let lend = || -> Result<_> { Ok(Stream::new(stream(rig).context())?.to_cudarc()?) };
    for lender in [lend()?, CudaContext::new(0).unwrap().default_stream()] {
        let (reader, mut x) = (lend()?, rig.device.zeros([4])?);
        slow_increment(x.partition([4]), passes(rig, 100)).launch(&rig.device)?;
        assert_eq!(reader.clone_dtoh(&x.lend_to_cudarc(&lender)?.view()?).unwrap(), [1; 4]);
    }
    Ok(())
}

fn a_launch_runs_while_another_context_is_current(rig: &Rig) -> Result<()> {
    let mut x = rig.device.zeros([4])?;
    stream(rig).context().with_current(|| {
        let other = another_context();
        // The first launch loads the kernel, and the later ones take the short path.
        (0..3).try_for_each(|_| slow_increment(x.partition([4]), 1).launch(&rig.device))?;
        assert_eq!((x.to_vec()?, result::ctx::get_current().unwrap()), (vec![3; 4], Some(other)));
        // SAFETY: Nothing was made in it.
        unsafe { sys::cuCtxDestroy_v2(other) }.result().unwrap();
        Ok(())
    })?
}

/// Makes a context of GPU 0 that is not its primary one, and makes that current.
fn another_context() -> sys::CUcontext {
    let mut context = std::ptr::null_mut();
    // SAFETY: The pointer is to a local, and no parameters are given.
    unsafe { sys::cuCtxCreate_v4(&mut context, std::ptr::null_mut(), 0, 0) }.result().unwrap();
    context
}

fn a_future_does_not_spoil_a_global_capture(rig: &Rig) -> Result<()> {
    let (theirs, mut x) = (cudarc_stream(), rig.device.zeros([4])?);
    slow_increment(x.partition([4]), 1).launch(&rig.device)?;
    // The waiting thread starts its second wait only when the first kernel has ended.
    let mut start =
        || slow_increment(x.partition([4]), passes(rig, 1000)).launch_async(&rig.device);
    let futures = [start(), start()];
    theirs.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    let waited = futures.map(block_on);
    // SAFETY: The stream is capturing, and its graph is destroyed once.
    unsafe {
        let graph = result::stream::end_capture(theirs.cu_stream()).expect("the capture is valid");
        result::graph::destroy(graph).unwrap();
    }
    waited.into_iter().collect::<Result<()>>()?;
    assert_eq!(x.to_vec()?, [3; 4]);
    Ok(())
}

fn a_view_goes_through_dlpack_and_back(rig: &Rig) -> Result<()> {
    let (consumer, mut x) = (rig.device.new_stream()?, rig.tensor(&[3, 4], |at| at as i32)?);
    slow_increment(x.partition([4, 4]), passes(rig, 100)).launch(&rig.device)?;
    let view = x.slice(1, 1..3)?.transpose()?;
    let (start, raw) = (address(&view), view.to_dlpack(consumer.stream().unwrap())?.into_raw());
    drop(view);
    // SAFETY: It was just exported, for this device's stream.
    let mut back = Tensor::<i32>::from_dlpack(&consumer, unsafe { DlPack::from_raw(raw) })?;
    assert_eq!((address(&back), back.strides()), (start, &[1, 4][..]));
    slow_increment(back.partition([2, 4]), passes(rig, 100)).launch(&consumer)?;
    assert_eq!(x.to_vec()?, [1, 3, 4, 4, 5, 7, 8, 8, 9, 11, 12, 12]);
    Ok(())
}
