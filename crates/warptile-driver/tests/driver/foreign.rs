//! Sharing a process with another CUDA library.

use warptile_driver::{Access, Buffer, Capture, Error, LaunchConfig, Loan, Stream};
use warptile_mock_driver::{Mock, kernel};

#[test]
fn a_launch_runs_whichever_context_is_current_and_leaves_that_one() {
    let mock = Mock::new();
    let (stream, other) = (mock.stream(0), mock.stream(1));
    let function = kernel(&stream, 0);
    for current in [0, other.context().as_raw().addr(), stream.context().as_raw().addr()] {
        mock.swap_current(current);
        // SAFETY: The mock's kernel touches no memory.
        unsafe { stream.launch(&function, &LaunchConfig::new([1; 3], [1; 3]), &[]) }.unwrap();
        assert_eq!(mock.swap_current(0), current);
        stream.synchronize().unwrap();
        assert_eq!(mock.log(), ["run [1, 1, 1, 1, 1, 1, 0] []"]);
    }
}

#[test]
fn a_future_does_not_spoil_a_capture_in_the_global_mode() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let _buffer = Buffer::zeroed(&stream, 4).unwrap();
    assert!(mock.capture_globally(|| stream.completion().wait().unwrap()));
    // A thread in the default mode does spoil it.
    assert!(!mock.capture_globally(|| _ = stream.synchronize()));
}

#[test]
fn work_joins_a_foreign_capture_only_when_told_to_and_keeps_its_own_memory() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let [ours, theirs] = [4, 8].map(|bytes| Buffer::zeroed(&stream, bytes).unwrap());
    stream.synchronize().unwrap();
    mock.log();

    let capture = Capture::begin(stream.context()).unwrap();
    // SAFETY: The capture outlives every use of its stream, and `theirs` outlives the graph.
    let shared = unsafe { Stream::from_raw(stream.context(), capture.stream().as_raw(), ()) };
    let shared = shared.unwrap();
    assert_eq!(shared.fill(&ours, 1), Err(Error::ForeignCapture));
    // SAFETY: As above, and the graph is launched once all else has finished.
    let [written, read] = unsafe {
        shared.join_foreign_captures();
        [Access::Write, Access::Read].map(|it| Loan::new(&shared, theirs.address(), 8, it).unwrap())
    };
    shared.fill(&ours, 1).unwrap();
    shared.fill(written.buffer(), 2).unwrap();
    assert_eq!(shared.fill(read.buffer(), 3), Err(Error::ReadOnly));
    assert_eq!(Buffer::new(&shared, 4).unwrap_err(), Error::ForeignCapture);
    drop((ours, written, read));

    capture.finish().unwrap().launch(&stream).unwrap();
    stream.synchronize().unwrap();
    assert_eq!(mock.log(), ["fill 4 with 1", "fill 8 with 2"]);
}
