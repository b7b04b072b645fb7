//! Work in flight owns what it uses, whatever becomes of its future. Other Rust wrappers of the
//! driver have shipped the opposite of each of these.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll, Wake, Waker};

use warptile_driver::{
    Arg, AsyncKernelLaunch, Buffer, Error, Event, Graph, Module, Pending, Pinned, Status,
};
use warptile_mock_driver::{Mock, kernel, named};

use crate::launching::{SHAPE, launch};
use crate::ordering::{first, holding};

struct Notify(Sender<()>);

impl Wake for Notify {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

fn poll<T>(future: &mut Pending<T>, waker: &Waker) -> Poll<Result<T, Error>> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}

#[test]
fn a_future_wakes_its_latest_waker_and_outlives_one_that_panics() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let (buffer, event) = (holding(&stream, 7), Event::new(stream.context()).unwrap());
    mock.hold(true);
    let mut earlier = stream.completion();
    let mut copy = stream.read_async(&buffer, 0, Pinned::zeroed(stream.context(), 1).unwrap());
    event.record(&stream).unwrap();
    let ((sender, woken), broken) = (channel(), Arc::new(Notify(channel().0)));
    assert!(poll(&mut earlier, &broken.into()).is_pending());
    assert!(poll(&mut copy, Waker::noop()).is_pending());
    assert!(poll(&mut copy, &Arc::new(Notify(sender)).into()).is_pending());
    assert_eq!((copy.is_done(), event.is_done()), (false, Ok(false)));
    mock.hold(false);
    woken.recv().unwrap();
    assert!(matches!(poll(&mut copy, Waker::noop()), Poll::Ready(Ok(bytes)) if *bytes == [7]));
    assert_eq!(event.synchronize().and(event.is_done()), Ok(true));
}

#[test]
fn a_future_that_is_cancelled_or_forgotten_frees_nothing_under_its_kernel() {
    for end in [drop, std::mem::forget] {
        let mock = Mock::new();
        let [home, other] = [(); 2].map(|()| mock.stream(0));
        let (function, total, x) = (named(&home, "sum", 2), holding(&home, 0), holding(&home, 4));
        let builder =
            AsyncKernelLaunch::new(&function, SHAPE).arg(Arg::write(&total)).arg(Arg::read(&x));
        mock.hold(true);
        // SAFETY: the kernel uses the first byte of each buffer.
        end(unsafe { builder.launch_async(&other) });
        drop(x);
        mock.log();
        mock.hold(false);
        home.synchronize().unwrap();
        assert_eq!(mock.log()[2..], ["sum", "free"]);
        assert_eq!(first(&total), 5);
    }
}

#[test]
fn a_later_copy_does_not_free_the_source_of_an_earlier_one() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let buffer = Buffer::new(&stream, 2).unwrap();
    mock.hold(true);
    for at in [0, 1] {
        drop(stream.write_async(
            &buffer,
            at,
            Pinned::from_slice(stream.context(), &[at as u8 + 8]).unwrap(),
        ));
    }
    assert_eq!(mock.log(), ["allocate 2"]);
    mock.hold(false);
    stream.completion().wait().unwrap();
    assert_eq!(mock.log(), ["write 1 at 0", "free pinned", "write 1 at 1", "free pinned"]);
    assert_eq!(first(&buffer), 8);
}

#[test]
fn a_copy_between_buffers_keeps_both() {
    let mock = Mock::new();
    let [home, other] = [(); 2].map(|()| mock.stream(0));
    let to = Buffer::zeroed(&home, 3).unwrap();
    other.copy(&holding(&home, 6), 0..1, &to, 0).unwrap();
    assert_eq!(first(&to), 6);
    assert_eq!(other.copy(&to, 0..2, &to, 1), Err(Error::Overlap));
    assert_eq!(
        other.copy(&to, 0..1, &to, 3),
        Err(Error::OutOfBounds { offset: 3, bytes: 1, len: 3 })
    );
}

#[test]
fn an_async_copy_that_reports_an_error_keeps_its_memory_until_it_ends() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let buffer = Buffer::new(&stream, 1).unwrap();
    mock.fail("cuMemcpyHtoDAsync_v2", 999);
    mock.hold(true);
    let copy = stream.write_async(&buffer, 0, Pinned::zeroed(stream.context(), 1).unwrap());
    assert!(!copy.is_done());
    mock.hold(false);
    assert_eq!(copy.wait().unwrap_err().status(), Some(Status::UNKNOWN));
    assert_eq!(mock.log(), ["allocate 1", "write 1 at 0", "free pinned"]);

    // If even the wait fails, the copy may still run, so its memory is never freed.
    mock.fail("cuEventSynchronize", 54_321);
    let copy = stream.read_async(&buffer, 0, Pinned::zeroed(stream.context(), 1).unwrap());
    assert_eq!(copy.wait().unwrap_err().status().map(Status::code), Some(54_321));
    assert_eq!(mock.log(), [""; 0]);
}

#[test]
fn a_failed_host_allocation_is_an_error_and_a_good_one_is_zero() {
    let stream = Mock::new().stream(0);
    for bytes in [13, 2 << 30, usize::MAX] {
        let error = Pinned::zeroed(stream.context(), bytes).unwrap_err();
        assert_eq!(error.status(), Some(Status::OUT_OF_MEMORY));
    }
    assert_eq!(*Pinned::zeroed(stream.context(), 3).unwrap(), [0; 3]);
    assert_eq!(*Pinned::zeroed(stream.context(), 0).unwrap(), [0; 0]);
}

#[test]
fn text_never_reaches_the_driver_as_a_binary() {
    let stream = Mock::new().stream(0);
    let refusal = |text| Module::from_ptx(stream.context(), text).unwrap_err();
    let jit = |log: &str| Error::Jit { status: Status::INVALID_PTX, log: log.to_owned() };
    assert_eq!(refusal("\x7fELF\x02\x01"), jit("line 1; fatal: no .target"));
    assert_eq!(refusal(".target sm_90\0"), jit("byte 13 of the text is a NUL"));
}

#[test]
fn dropping_a_context_leaves_it_to_its_other_users() {
    let mock = Mock::new();
    let buffer = holding(&mock.stream(0), 3);
    // Another load of the driver, as another library's would be.
    std::thread::scope(|scope| drop(scope.spawn(|| mock.stream(0).context().clone()).join()));
    assert_eq!(first(&buffer), 3);
    assert_eq!(mock.log(), ["allocate 1", "fill 1 with 3"]);
}

#[test]
fn a_fault_names_the_kernels_that_were_not_waited_for_and_spares_the_other_gpu() {
    let mock = Mock::new();
    let [stream, beside, other_gpu] = [0, 0, 1].map(|ordinal| mock.stream(ordinal));
    let [cleared, faulty, later] = [("sized_1", 1), ("fault", 0), ("takes_0", 0)]
        .map(|(name, arity)| named(&stream, name, arity));
    let (buffer, pinned) = (holding(&stream, 0), Pinned::zeroed(stream.context(), 1).unwrap());
    let graph = Graph::capture(stream.context(), |on| launch(on, &faulty, &[])).unwrap();
    launch(&stream, &cleared, &[0u8.into()]).and(stream.synchronize()).unwrap();
    graph.launch(&stream).and(launch(&stream, &later, &[])).unwrap();
    let copied = stream.read_async(&buffer, 0, pinned).wait().map(drop);
    for error in [
        copied,
        beside.synchronize(),
        launch(&stream, &cleared, &[0u8.into()]),
        stream.completion().wait(),
    ] {
        let error = error.unwrap_err();
        assert_eq!(error.status(), Some(Status::ILLEGAL_ADDRESS));
        assert!(
            error
                .to_string()
                .starts_with("the GPU faulted, likely in `takes_0` or else in `fault`: cu"),
            "{error}"
        );
    }
    drop((stream, beside, cleared, faulty, later, buffer, graph));
    launch(&other_gpu, &kernel(&other_gpu, 0), &[]).unwrap();
    assert_eq!(first(&holding(&other_gpu, 1)), 1);
}
