use warptile_driver::{Buffer, Error, Status};
use warptile_mock_driver::Mock;

#[test]
fn bytes_start_as_zero_and_come_back_as_written() {
    let mock = Mock::new();
    for ordinal in [0, 1] {
        let buffer = Buffer::zeroed(&mock.stream(ordinal), 6).unwrap();
        buffer.write(2, &[1, 2, 3]).unwrap();
        let mut bytes = [9; 5];
        buffer.read(1, &mut bytes).unwrap();
        assert_eq!(bytes, [0, 1, 2, 3, 0]);
    }
}

#[test]
fn fill_is_queued_and_not_waited_for() {
    let mock = Mock::new();
    let buffer = Buffer::zeroed(&mock.stream(0), 2).unwrap();
    buffer.fill(7).unwrap();
    assert_eq!(mock.log(), ["allocate 2"]);
    let mut bytes = [0; 2];
    buffer.read(0, &mut bytes).unwrap();
    assert_eq!(bytes, [7, 7]);
}

#[test]
fn an_empty_buffer_allocates_nothing() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let buffer = Buffer::zeroed(&stream, 0).unwrap();
    assert_eq!((buffer.address(), buffer.len(), buffer.is_empty()), (0, 0, true));
    buffer.fill(1).and(buffer.write(0, &[])).and(buffer.read(0, &mut [])).unwrap();
    drop(buffer);
    stream.synchronize().unwrap();
    assert_eq!(mock.log(), [""; 0]);
}

#[test]
fn sizes_and_offsets_past_4_gib_reach_the_driver_whole() {
    let mock = Mock::new();
    let buffer = Buffer::zeroed(&mock.stream(0), 5 << 30).unwrap();
    buffer.write((4 << 30) + 1, &[1]).unwrap();
    assert_eq!(
        mock.log(),
        ["allocate 5368709120", "fill 5368709120 with 0", "write 1 at 4294967297"]
    );
}

#[test]
fn a_copy_past_the_end_is_refused() {
    let buffer = Buffer::zeroed(&Mock::new().stream(0), 4).unwrap();
    for (offset, bytes) in [(0, 5), (3, 2), (5, 0), (usize::MAX, 2)] {
        let expected = Err(Error::OutOfBounds { offset, bytes, len: 4 });
        assert_eq!(buffer.write(offset, &vec![0; bytes]), expected);
        assert_eq!(buffer.read(offset, &mut vec![0; bytes]), expected);
    }
}

#[test]
fn a_copy_that_reports_an_error_is_still_waited_for() {
    let mock = Mock::new();
    let buffer = Buffer::zeroed(&mock.stream(0), 2).unwrap();
    mock.fail("cuMemcpyHtoDAsync_v2", 999);
    mock.fail("cuMemcpyDtoHAsync_v2", 999);
    assert_eq!(buffer.write(0, &[4, 5]).unwrap_err().status(), Some(Status::UNKNOWN));
    assert_eq!(mock.log().last().unwrap(), "write 2 at 0");
    let mut bytes = [0; 2];
    assert_eq!(buffer.read(0, &mut bytes).unwrap_err().status(), Some(Status::UNKNOWN));
    assert_eq!(bytes, [4, 5]);
}

#[test]
fn memory_that_could_not_be_cleared_is_freed() {
    let mock = Mock::new();
    mock.fail("cuMemsetD8Async", 1);
    let error = Buffer::zeroed(&mock.stream(0), 2).unwrap_err();
    assert_eq!(error, Error::Call { call: "cuMemsetD8Async", status: Status::INVALID_VALUE });
    assert_eq!(mock.live_handles(), 0);
}
