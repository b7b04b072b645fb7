//! Deliberate faults, races and refused driver calls, all of which a sanitizer would report.

use warptile::driver::{Arg, Buffer, Error as DriverError, LaunchConfig, Module, Pinned, Status};
use warptile::prelude::*;
use warptile::raw::{Access, Memory, Ptr};
use warptile::{Error, Result};

use super::dependent::{LENGTH, RUNS, TOTAL, producer};
use super::{A_WHILE, ANY_GPU, HOPPER, block_on, passes, slow_increment, stream};
use crate::{Case, Isolation, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_fault_names_its_kernel_and_ends_every_future)
            .needs(ANY_GPU)
            .isolated(Isolation::Process),
        case!(a_read_before_the_wait_sees_stale_data).needs(HOPPER).isolated(Isolation::Serial),
        case!(refused_ptx_comes_with_the_compilers_log).needs(ANY_GPU),
        case!(parameters_are_found_and_checked).needs(ANY_GPU),
    ]
}

fn a_fault_names_its_kernel_and_ends_every_future(rig: &Rig) -> Result<()> {
    #[kernel]
    unsafe fn wild(_unused: &Memory<i32>, address: Scalar<u64>) {
        // SAFETY: It is not: the fault is what is tested, in a process of its own.
        unsafe { Ptr::<i32>::from_addr(address).store(1, Access::unordered()) };
    }
    let (device, mut x) = (&rig.device, rig.device.zeros([4])?);
    // SAFETY: As above.
    let fault = |x: &mut Tensor<i32>| unsafe { wild(x, 16) }.grid([1, 1, 1]);
    device.compile(fault(&mut x))?;
    let graph = device.capture(|| slow_increment(x.partition([4]), 1).launch(device))?;
    let (pinned, other) = (Pinned::zeroed(stream(rig).context(), 16)?, device.new_stream()?);
    slow_increment(x.partition([4]), passes(rig, 1)).launch(device)?;
    device.synchronize()?;

    let (ended, copied) = (fault(&mut x).launch_async(device), x.to_vec_async());
    let errors =
        [block_on(ended), block_on(copied).map(drop), other.synchronize(), graph.launch(device)];
    for error in errors.map(Result::unwrap_err) {
        let Error::Driver(DriverError::Fault { status, kernels, .. }) = &error else {
            panic!("{error}")
        };
        assert_eq!(
            (*status, &**kernels),
            (Status::ILLEGAL_ADDRESS, &["wild_kernel".to_owned()][..])
        );
    }
    drop((x, graph, pinned, other));
    Ok(())
}

/// The control for the tests of dependent launches: without the wait, they would fail.
fn a_read_before_the_wait_sees_stale_data(rig: &Rig) -> Result<()> {
    #[kernel]
    fn hasty(total: &mut OutTile<i32>, x: &View<i32>) {
        total.store(total.load() + x.load_like(total));
        pdl::wait();
    }
    let device = &rig.device;
    for in_graph in [false, true] {
        let (mut x, mut total) = (device.zeros([LENGTH])?, device.zeros([LENGTH])?);
        let sums = total.clone();
        let mut pair = || {
            producer(x.partition([256]), A_WHILE).launch(device)?;
            let launch = hasty(total.partition([256]), &x);
            // SAFETY: It is not: `x` races, on plain integers that are only summed.
            let launch = unsafe {
                launch.programmatic_dependent_launch().independent("x").independent("total")
            };
            launch.launch(device)
        };
        if in_graph {
            let graph = device.capture(pair)?;
            (0..RUNS).try_for_each(|_| graph.launch(device))?;
        } else {
            (0..RUNS).try_for_each(|_| pair())?;
        }
        let sum = sums.to_vec()?[0];
        assert!(sum < TOTAL - RUNS / 2, "only {} runs overlapped", TOTAL - sum);
    }
    Ok(())
}

fn refused_ptx_comes_with_the_compilers_log(rig: &Rig) -> Result<()> {
    let text =
        ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { frob.u32 %r; }";
    let Err(DriverError::Jit { status, log }) = Module::from_ptx(stream(rig).context(), text)
    else {
        panic!("it is not refused by the compiler")
    };
    assert!(status == Status::INVALID_PTX && log.contains("line 4"), "{status}: {log}");
    // Text that starts like a cubin is still text.
    assert!(Module::from_ptx(stream(rig).context(), "\x7fELF\x02\x01\x01").is_err());
    Ok(())
}

fn parameters_are_found_and_checked(rig: &Rig) -> Result<()> {
    let text = ".version 8.0\n.target sm_80\n.address_size 64
        .visible .entry k(.param .u8 a, .param .u64 b, .param .align 64 .b8 c[128]) { ret; }";
    let function = Module::from_ptx(stream(rig).context(), text)?.function("k")?;
    assert!(function.params()?.iter().map(|param| param.size).eq([1, 8, 128]));
    let buffer = Buffer::zeroed(stream(rig), 1)?;
    // SAFETY: The kernel does nothing.
    let launch = |args: &[Arg]| unsafe {
        stream(rig).launch(&function, &LaunchConfig::new([1; 3], [1; 3]), args)
    };
    let (a, b, c) = (Arg::from(1u8), Arg::read(&buffer), Arg::bytes(&[0; 128]));
    assert!(matches!(launch(&[a, b]), Err(DriverError::ArgumentCount { expected: 3, .. })));
    assert!(matches!(launch(&[a, b, b]), Err(DriverError::ArgumentSize { index: 2, .. })));
    launch(&[a, b, c])?;
    rig.device.synchronize()
}
