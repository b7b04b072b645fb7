use std::pin::pin;
use std::task::{Context, Poll, Waker};

use warptile::driver::{Buffer, Error as DriverError};
use warptile::prelude::*;
use warptile::{Error, Launch, Result, TensorError};

use crate::machine::{Machine, dependent, fill, layer, prefetching};

tests![
    each_launch_opts_in_for_itself_and_is_checked_each_time,
    a_dependent_launch_below_sm_90_is_unsupported,
    a_cached_launch_allocates_only_its_body,
    streams_share_kernels_and_tensors_but_gpus_do_not,
    a_repeated_launch_is_still_refused_or_specialised_when_anything_differs,
    each_kind_of_output_is_refused_an_alias_cold_and_warm,
    two_tensors_over_one_memory_are_aliased,
    async_reads_reuse_their_pinned_memory,
    a_fault_names_the_kernel_and_drops_are_quiet,
];

fn each_launch_opts_in_for_itself_and_is_checked_each_time(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let (x, mut y) = (device.zeros([8])?, device.zeros([8])?);
    let mut launch = || layer(y.partition([8]), &x, &x);
    let cold = dependent(launch()).launch(&device).unwrap_err();
    assert_eq!(machine.runs(), 0);
    prefetching(launch()).launch(&device).and_then(|()| launch().launch(&device))?;
    let cached = dependent(launch()).launch_async(&device).wait().unwrap_err();
    for error in [cold, cached, device.compile(dependent(launch())).unwrap_err()] {
        assert!(format!("{error:?}").contains("let weights = weights.load_like(y);"), "{error:?}");
    }
    prefetching(launch()).launch_async(&device).wait()?;
    let graph =
        device.capture(|| launch().launch(&device).and(prefetching(launch()).launch(&device)))?;
    graph.launch(&device)?;
    assert_eq!(machine.launched(&device), ["layer!", "layer", "layer!", "layer", "layer!"]);
    assert_eq!((machine.runs(), device.cached_kernels()), (1, 1));
    Ok(())
}

fn a_dependent_launch_below_sm_90_is_unsupported(machine: &Machine) -> Result<()> {
    let device = machine.device(1);
    let (x, mut y) = (device.zeros([8])?, device.zeros([8])?);
    let refused = prefetching(layer(y.partition([8]), &x, &x)).launch(&device);
    assert!(matches!(refused, Err(Error::Driver(DriverError::Unsupported { .. }))), "{refused:?}");
    layer(y.partition([8]), &x, &x).launch(&device)?;
    assert_eq!(machine.launched(&device), ["layer"]);
    Ok(())
}

fn a_cached_launch_allocates_only_its_body(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let (x, mut y) = (device.zeros([8, 8])?, device.zeros([8, 8])?);
    let mut launch = || prefetching(layer(y.partition([4, 4]), &x, &x)).launch(&device).unwrap();
    (0..2).for_each(|_| launch());
    let allocations = allocation_counter::measure(launch);
    assert_eq!((allocations.count_total, allocations.count_current), (1, 0));
    assert_eq!(machine.mock.events_made(), 0);
    Ok(())
}

fn streams_share_kernels_and_tensors_but_gpus_do_not(machine: &Machine) -> Result<()> {
    let (first, other_gpu) = (machine.device(0), machine.device(1));
    let mut y = first.zeros([8])?;
    for device in [first.new_stream()?, machine.device(0)] {
        fill(y.partition([8]), 1.0).launch(&device)?;
    }
    y.to_vec()?;
    assert_eq!((machine.launched(&first).len(), machine.runs()), (2, 1));
    let refused = fill(y.partition([8]), 1.0).launch(&other_gpu).unwrap_err();
    assert_eq!(refused.to_string(), "`y` is not in the memory of Mock Ampère (cuda:1, sm_86)");
    drop((first, other_gpu, y));
    assert_eq!(machine.mock.live_handles(), 0);
    Ok(())
}

fn a_repeated_launch_is_still_refused_or_specialised_when_anything_differs(
    machine: &Machine,
) -> Result<()> {
    let [device, other_gpu] = [0, 1].map(|ordinal| machine.device(ordinal));
    let (x, y) = (device.zeros([64])?, device.zeros([64])?);
    let usual = |x: &Tensor<f32>| layer(y.clone().partition([8]), x, x);
    let (one, shifted) = (x.slice(0, ..1)?, device.zeros([65])?.slice(0, 1..)?);
    let variants: [&dyn Fn() -> Launch; 9] = [
        &|| usual(&x),
        &|| usual(&x).occupancy(2),
        &|| usual(&one),
        &|| usual(&shifted),
        &|| layer(y.clone().partition([16]), &x, &x),
        &|| layer(y.clone().partition([8]).grouped(2), &x, &x),
        &|| layer(y.slice(0, ..63).unwrap().partition([8]), &x, &x),
        &|| fill(y.clone().partition([8]), 1.0),
        &|| fill(y.clone().partition([8]), 2.0),
    ];
    for (before, launch) in variants.iter().enumerate() {
        // The second launch of a kind is remembered, and the third recalled.
        (0..3).try_for_each(|_| usual(&x).launch(&device))?;
        (0..3).try_for_each(|_| launch().launch(&device))?;
        assert_eq!(device.cached_kernels(), before + 1);
    }
    let foreign = other_gpu.zeros([64])?;
    // SAFETY: It is refused.
    let misnamed = unsafe { usual(&x).independent("absent") };
    for (launch, on, words) in [
        (usual(&y), &device, "shares memory"),
        (usual(&x.slice(0, ..8)?), &device, "`load_like` cannot fill `y`"),
        (usual(&foreign), &device, "`x` is not in the memory"),
        (usual(&x), &other_gpu, "`y` is not in the memory"),
        (usual(&x).grid([1; 3]), &device, "grid"),
        (usual(&x).occupancy(0), &device, "occupancy"),
        (dependent(usual(&x)), &device, "not ordered after the wait"),
        (misnamed, &device, "no tensor parameter"),
    ] {
        (0..3).try_for_each(|_| usual(&x).launch(&device))?;
        let error = launch.launch(on).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    Ok(())
}

fn each_kind_of_output_is_refused_an_alias_cold_and_warm(machine: &Machine) -> Result<()> {
    #[kernel]
    fn count(sums: &mut Accumulator<f32>, (_, [first, ..]): (i32, [View<f32>; 2])) {
        sums.add([0], first.gather([0]));
    }

    /// # Safety
    /// It touches no memory.
    #[kernel(threads = 32)]
    unsafe fn idle(_to: &warptile::raw::Memory<f32>, _from: &View<f32>) {}

    /// The mock reads the sizes of its parameters from its name.
    ///
    /// # Safety
    /// It touches no memory.
    #[kernel(threads = 32)]
    unsafe fn sized_8_4_8_4_128_128(_to: &thread::TensorMap<f32>, _from: &thread::TensorMap<f32>) {}

    let device = machine.device(0);
    let (all, apart) = (device.zeros::<f32>([96])?, device.zeros::<f32>([64])?);
    let (low, high) = (all.slice(0, ..64)?, all.slice(0, 32..)?);
    let exclusive = |launch: Launch| launch.grid([1; 3]).exclusive_outputs();
    type Make<'a> = &'a dyn Fn(&mut Tensor<f32>, &Tensor<f32>) -> Launch;
    // SAFETY: The thread-level kernels touch no memory.
    let kinds: [(Make, [&str; 2]); 4] = unsafe {
        [
            (&|to, from| layer(to.partition([8]), from, from), ["y", "x"]),
            (&|to, from| count(to, (0, [from, from])).grid([1; 3]), ["sums", "first"]),
            (&|to, from| exclusive(idle(to, from)), ["_to", "_from"]),
            (
                &|to, from| exclusive(sized_8_4_8_4_128_128(to.boxes_mut([8]), from.boxes([8]))),
                ["_to", "_from"],
            ),
        ]
    };
    for (make, [output, other]) in kinds {
        // The second launch of a kind is remembered, and later ones are recalled.
        for _ in 0..4 {
            for from in [&low, &high] {
                let error = make(&mut low.clone(), from).launch(&device).unwrap_err().to_string();
                assert_eq!(error, format!("the output `{output}` shares memory with `{other}`"));
            }
            make(&mut low.clone(), &apart).launch(&device)?;
        }
    }
    Ok(())
}

fn two_tensors_over_one_memory_are_aliased(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let buffer = Buffer::zeroed(device.stream().unwrap(), 32)?;
    let (x, mut y) = (Tensor::from_buffer(&buffer, [8])?, Tensor::from_buffer(&buffer, [8])?);
    let refused = layer(y.partition([8]), &x, &x).launch(&device).unwrap_err();
    assert_eq!(refused.to_string(), "the output `y` shares memory with `x`");
    let Err(Error::Tensor(error)) = Tensor::<f32>::from_buffer(&buffer, [9]) else { panic!() };
    assert!(matches!(error.cause(), TensorError::OutOfBounds { .. }));
    Ok(())
}

fn async_reads_reuse_their_pinned_memory(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let x = device.tensor([2, 2], &[1, 2, 3, 4])?;
    let read = |tensor: Tensor<i32>| {
        let future = pin!(tensor.to_vec_async());
        device.completion().wait()?;
        let Poll::Ready(elements) = future.poll(&mut Context::from_waker(Waker::noop())) else {
            panic!("futures end in the stream's order")
        };
        Ok::<_, Error>((elements?, machine.mock.live_handles()))
    };
    let (first, handles) = read(x.clone())?;
    assert_eq!((first, read(x.transpose()?)?), (vec![1, 2, 3, 4], (vec![1, 3, 2, 4], handles)));
    assert!(!machine.mock.log().contains(&"free pinned".to_owned()));
    Ok(())
}

fn a_fault_names_the_kernel_and_drops_are_quiet(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let mut y = device.zeros([8])?;
    fill(y.partition([8]), 1.0).launch(&device)?;
    machine.mock.fail("*", 700);
    for error in [y.to_vec().map(drop), device.completion().wait()].map(Result::unwrap_err) {
        assert!(
            error.to_string().starts_with("the GPU faulted, likely in `fill_kernel`: "),
            "{error}"
        );
    }
    Ok(())
}
