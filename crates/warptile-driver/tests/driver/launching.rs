use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use miette::Diagnostic;
use warptile_driver::{Arg, Error, Event, Function, LaunchConfig, Module, Status, Stream};
use warptile_mock_driver::{Mock, kernel, module};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got the pointer from the system, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub const SHAPE: LaunchConfig = LaunchConfig::new([1, 2, 3], [4, 5, 6]);

pub fn launch(stream: &Stream, function: &Function, args: &[Arg]) -> Result<(), Error> {
    // SAFETY: the mock's kernels touch only the first byte of their buffers.
    unsafe { stream.launch(function, &SHAPE, args) }
}

#[test]
fn the_shape_and_every_parameter_reach_the_driver() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    for arity in [0, 1, 64, 65, 500] {
        let params: Vec<u64> = (0..arity as u64).map(|index| u64::MAX - index).collect();
        let args: Vec<Arg> = params.iter().copied().map(Arg::from).collect();
        launch(&stream, &kernel(&stream, arity), &args).unwrap();
        assert_eq!(mock.log()[0], format!("run [1, 2, 3, 4, 5, 6, 0] {params:?}"));
    }
}

#[test]
fn a_launch_of_64_parameters_allocates_nothing() {
    let stream = Mock::new().stream(0);
    let function = kernel(&stream, 64);
    let before = ALLOCATIONS.get();
    launch(&stream, &function, &[Arg::bits(0); 64]).unwrap();
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn a_missing_kernel_is_named() {
    let module = module(Mock::new().stream(0).context());
    for name in ["absent", "takes_1\0", ""] {
        assert_eq!(module.function(name).unwrap_err(), Error::NoSuchFunction { name: name.into() });
    }
}

#[test]
fn a_refused_image_says_which_driver_it_needs() {
    // SAFETY: the mock reads an image up to its NUL.
    let error = unsafe { Module::load(Mock::new().stream(0).context(), b"") }.unwrap_err();
    assert_eq!(error.status(), Some(Status::INVALID_IMAGE));
    assert!(error.help().unwrap().to_string().contains("driver 580"));
}

#[test]
fn handles_of_another_gpu_are_refused() {
    let mock = Mock::new();
    let [here, there] = [0, 1].map(|ordinal| mock.stream(ordinal));
    let refused = launch(&here, &kernel(&there, 0), &[]);
    assert_eq!(refused, Err(Error::WrongContext { what: "kernel" }));
    let [ours, theirs] = [&here, &there].map(|stream| Event::new(stream.context()).unwrap());
    assert_eq!(theirs.record(&here), Err(Error::WrongContext { what: "event" }));
    assert_eq!(ours.elapsed_since(&theirs), Err(Error::WrongContext { what: "event" }));

    // Two shares in one primary context are the same context.
    launch(&here, &kernel(&mock.stream(0), 0), &[]).unwrap();
}

#[test]
fn events_time_the_work_between_them() {
    let stream = Mock::new().stream(0);
    let function = kernel(&stream, 0);
    let [start, end] = [(); 2].map(|()| Event::new(stream.context()).unwrap());
    assert_eq!(end.elapsed_since(&start).unwrap_err().status(), Some(Status::INVALID_HANDLE));
    start.record(&stream).and(launch(&stream, &function, &[])).and(end.record(&stream)).unwrap();
    assert_eq!(end.elapsed_since(&start), Ok(Duration::from_micros(1500)));
    assert_eq!(start.elapsed_since(&end), Ok(Duration::ZERO));
}
