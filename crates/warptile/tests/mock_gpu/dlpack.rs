//! DLPack from the other side, as words at the offsets that `dlpack.h` gives.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use warptile::driver::{Access, Error as DriverError};
use warptile::prelude::*;
use warptile::{DlPack, Error, Result};

use crate::machine::{Machine, fill};

tests![
    an_export_describes_its_view_and_keeps_its_memory,
    an_import_is_given_back_once_after_its_work,
    an_import_that_does_not_fit_is_refused_and_given_back,
    a_borrow_never_waits_and_ends_every_view,
    both_structs_pass_both_ways,
    a_consumers_stream_follows_the_tensor_by_the_array_apis_numbers,
];

/// The version, the context, the deleter, the flags, the data, the device, the rank with the type,
/// the shape, the strides and the offset.
type Managed = [u64; 10];

const F32_OF_RANK_2: u64 = 2 | 2 << 32 | 32 << 40 | 1 << 48;

static DELETED: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count_deletion(_: *mut Managed) {
    DELETED.fetch_add(1, Ordering::Relaxed);
}

fn import(device: &Device, managed: &mut Managed) -> Result<Tensor<f32>> {
    // SAFETY: Each test keeps the struct and its memory until the tensor is gone.
    Tensor::from_dlpack(device, unsafe { DlPack::from_raw(NonNull::from(managed).cast()) })
}

fn foreign(tensor: &Tensor<f32>, shape: &[i64; 2], strides: Option<&[i64; 2]>) -> Managed {
    let (deleter, data) =
        (count_deletion as *const () as u64, tensor.buffer().unwrap().0.address());
    let (shape, strides) = (shape.as_ptr() as u64, strides.map_or(0, |it| it.as_ptr() as u64));
    [1 | 7 << 32, 0, deleter, 0, data, 2, F32_OF_RANK_2, shape, strides, 4]
}

fn an_export_describes_its_view_and_keeps_its_memory(machine: &Machine) -> Result<()> {
    let (device, consumer) = (machine.device(0), machine.mock.stream(0));
    let mut x = device.zeros::<f32>([3, 4])?;
    fill(x.partition([4, 4]), 1.0).launch(&device)?;
    let start = x.buffer().unwrap().0.address();
    let raw = x.slice(1, 1..3)?.transpose()?.to_dlpack(&consumer)?.into_raw();
    drop(x);
    consumer.synchronize()?;
    assert_eq!(machine.mock.log(), ["allocate 48", "fill 48 with 0", "fill_kernel"]);
    // SAFETY: The export lives until it is dropped, and each list has two numbers.
    unsafe {
        let words = raw.cast::<Managed>().read();
        assert_eq!(
            [0, 3, 4, 5, 6, 9].map(|at| words[at]),
            [1 | 1 << 32, 0, start + 4, 2, F32_OF_RANK_2, 0]
        );
        assert_eq!([7, 8].map(|at| *(words[at] as *const [i64; 2])), [[2, 3], [1, 4]]);
        drop(DlPack::from_raw(raw));
    }
    consumer.synchronize()?;
    assert_eq!(machine.mock.log(), ["free"]);
    assert!(Device::interpreter().zeros::<f32>([1])?.to_dlpack(&consumer).is_err());
    Ok(())
}

fn an_import_is_given_back_once_after_its_work(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let (theirs, before) =
        (device.tensor([7], &[0., 1., 2., 3., 4., 5., 6.])?, DELETED.load(Ordering::Relaxed));
    assert_eq!(import(&device, &mut foreign(&theirs, &[2, 2], None))?.to_vec()?, [1., 2., 3., 4.]);
    assert_eq!(
        import(&device, &mut foreign(&theirs, &[1, 2], Some(&[-9, 5])))?.to_vec()?,
        [1., 6.]
    );

    let mut managed = foreign(&theirs, &[2, 2], None);
    fill(import(&device, &mut managed)?.partition([2, 2]), 1.0).launch(&device.new_stream()?)?;
    assert_eq!(machine.mock.log().last().unwrap(), "fill_kernel");
    managed[3] = 1;
    let refused = fill(import(&device, &mut managed)?.partition([2, 2]), 1.0).launch(&device);
    assert!(matches!(refused, Err(Error::Driver(DriverError::ReadOnly))));
    assert_eq!(DELETED.load(Ordering::Relaxed) - before, 4);
    Ok(())
}

fn an_import_that_does_not_fit_is_refused_and_given_back(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let theirs = device.zeros([7])?;
    let at = |list: &'static [i64; 2]| list.as_ptr() as u64;
    for (word, value, words) in [
        (0, 2, "its version is 2.0"),
        (5, 1, "it is on cpu, not"),
        (5, 2 | 1 << 32, "it is on cuda:1, not"),
        (5, 8, "device 0 of type 8"),
        (4, 0, "it has no memory"),
        (6, F32_OF_RANK_2 ^ 2 << 32, "not `f32`"),
        (6, F32_OF_RANK_2 | 0xffff_ffff, "its rank is -1"),
        (7, 0, "its shape is []"),
        (7, at(&[2, -1]), "its shape is [2, -1]"),
        (7, at(&[i64::MAX, 4]), "too large"),
        (8, at(&[-2, 1]), "strides [-2, 1] is negative"),
        (9, 2, "not a multiple of the element's 4 bytes"),
    ] {
        let (mut managed, before) =
            (foreign(&theirs, &[2, 2], None), DELETED.load(Ordering::Relaxed));
        managed[word] = value;
        let error = import(&device, &mut managed).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(DELETED.load(Ordering::Relaxed) - before, 1);
    }
    Ok(())
}

fn a_borrow_never_waits_and_ends_every_view(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let theirs = device.tensor([5], &[0., 1., 2., 3., 4.])?;
    let (mut broadcast, mut plain) =
        (foreign(&theirs, &[2, 2], Some(&[0, 1])), foreign(&theirs, &[2, 2], None));
    // SAFETY: The structs outlive the borrows, and their memory belongs to the device's own stream.
    unsafe {
        let packed = DlPack::from_raw(NonNull::from(&mut broadcast).cast());
        let (x, _borrow) = Tensor::<f32>::borrow_dlpack(&device, &packed, Access::Read)?;
        assert_eq!(x.to_vec()?, [1., 2., 1., 2.]);
        machine.mock.log();

        let packed = DlPack::from_raw(NonNull::from(&mut plain).cast());
        let (mut y, borrow) = Tensor::borrow_dlpack(&device, &packed, Access::Write)?;
        fill(y.partition([2, 2]), 1.0).launch(&device)?;
        drop(borrow);
        // The mock runs work only when something waits for it.
        assert!(machine.mock.log().iter().all(|line| line != "fill_kernel"));
        assert!(matches!(y.to_vec(), Err(Error::Driver(DriverError::LoanEnded))));
    }
    assert_eq!(machine.launched(&device), ["fill"]);
    Ok(())
}

fn both_structs_pass_both_ways(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let x = device.tensor([2], &[3f32, 4.])?;
    let old = x.to_dlpack(device.stream().unwrap())?.into_raw_unversioned()?;
    // SAFETY: The struct was just made. Its first words are the data, the device, and the rank with the type.
    let back = unsafe {
        let address = x.buffer().unwrap().0.address();
        assert_eq!(old.cast::<[u64; 3]>().read(), [address, 2, F32_OF_RANK_2 - 1]);
        DlPack::from_raw(DlPack::from_raw_unversioned(old).into_raw())
    };
    drop(x);
    assert_eq!(Tensor::<f32>::from_dlpack(&device, back)?.to_vec()?, [3., 4.]);
    device.synchronize()?;
    assert_eq!(machine.mock.log().last().unwrap(), "free");
    Ok(())
}

fn a_consumers_stream_follows_the_tensor_by_the_array_apis_numbers(
    machine: &Machine,
) -> Result<()> {
    let (device, consumer) = (machine.device(0), machine.mock.stream(0));
    let mut x = device.zeros::<f32>([4])?;
    fill(x.partition([4]), 1.0).launch(&device)?;
    let has_run = || machine.mock.log().iter().any(|line| line == "fill_kernel");
    // SAFETY: The one handle is alive, and no consumer does any work.
    let export = |stream| unsafe { x.to_dlpack_for(stream) };
    assert!(export(Some(0)).is_err());
    for stream in [None, Some(-1), Some(1), Some(2)] {
        export(stream)?;
    }
    consumer.synchronize()?;
    assert!(!has_run());
    export(Some(consumer.as_raw().addr().cast_signed()))?;
    consumer.synchronize()?;
    assert!(has_run());
    Ok(())
}
