//! Sharing a process with another CUDA library.

use warptile_driver::{Buffer, LaunchConfig};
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
