use miette::Diagnostic;
use warptile_driver::{Buffer, Context, Driver, Error, Event, Function, Module, Status, Stream};
use warptile_mock_driver::{Mock, kernel};

use crate::launching::launch;

const RUN: &str = "run [1, 2, 3, 4, 5, 6, 0] []";

const fn shareable<T: Send + Sync + 'static>() {}
const _: () = shareable::<(Driver, Context, Stream, Buffer, Module, Function, Event, Error)>();

#[test]
fn a_buffer_dropped_under_a_queued_kernel_is_freed_after_it() {
    let mock = Mock::new();
    for ordinal in [0, 1] {
        let stream = mock.stream(ordinal);
        let (function, buffer) = (kernel(&stream, 0), Buffer::zeroed(&stream, 4).unwrap());
        mock.log();
        launch(&stream, &function, &[]).unwrap();
        drop(buffer);
        stream.synchronize().unwrap();
        assert_eq!(mock.log(), ["fill 4 with 0", RUN, "free"]);
    }
}

#[test]
fn a_module_is_unloaded_only_after_its_work() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let function = kernel(&stream, 0);
    launch(&stream, &function.clone(), &[]).unwrap();
    assert_eq!(mock.log(), [""; 0]);
    drop(function);
    assert_eq!(mock.log(), [RUN, "unload"]);
}

#[test]
fn the_last_handle_releases_the_context_and_nothing_leaks() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let event = Event::new(stream.context()).unwrap();
    let (function, buffer) = (kernel(&stream, 0), Buffer::zeroed(&stream, 4).unwrap());
    drop((stream, event, function));
    assert_eq!(mock.log(), ["allocate 4", "fill 4 with 0", "unload"]);
    drop(buffer);
    assert_eq!(mock.log(), ["free", "release 0"]);
    assert_eq!(mock.live_handles(), 0);
}

#[test]
fn each_call_puts_back_the_context_that_was_current() {
    let mock = Mock::new();
    // None, ours, the other GPU's, and another library's.
    for theirs in [0, 0x100, 0x101, 0x999] {
        mock.swap_current(theirs);
        let stream = mock.stream(0);
        Buffer::zeroed(&stream, 1).unwrap().write(0, &[1]).unwrap();
        warptile_mock_driver::module(stream.context()).function("absent").unwrap_err();
        drop(stream);
        assert_eq!(mock.swap_current(0), theirs);
    }
}

#[test]
fn handles_of_two_gpus_work_and_drop_on_other_threads() {
    let mock = Mock::new();
    let streams = [0, 1].map(|ordinal| mock.stream(ordinal));
    std::thread::scope(|scope| {
        for byte in 0..8 {
            let buffer = Buffer::zeroed(&streams[usize::from(byte % 2)], 3).unwrap();
            scope.spawn(move || {
                let mut bytes = [0xff; 3];
                buffer.write(1, &[byte]).and(buffer.read(0, &mut bytes)).unwrap();
                assert_eq!(bytes, [0, byte, 0]);
            });
        }
    });
    std::thread::spawn(move || drop(streams)).join().unwrap();
    assert_eq!(mock.live_handles(), 0);
}

#[test]
fn after_a_fault_calls_report_it_and_drops_are_quiet() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let buffer = Buffer::zeroed(&stream, 4).unwrap();
    let others = (kernel(&stream, 0), Event::new(stream.context()).unwrap());
    mock.fail("*", 710);
    for error in [stream.synchronize(), buffer.read(0, &mut [0])].map(Result::unwrap_err) {
        assert_eq!(error.status(), Some(Status::ASSERT));
        assert!(error.to_string().ends_with("an assertion in a kernel failed (CUDA status 710)"));
        assert!(error.help().unwrap().to_string().contains("restart the process"));
    }
    drop((stream, buffer, others));
}
