use miette::Diagnostic;
use warptile_driver::{Buffer, Context, Driver, Error, Event, Status};
use warptile_mock_driver::Mock;

fn help(error: &Error) -> String {
    error.help().unwrap().to_string()
}

#[test]
fn describes_the_driver_and_each_gpu() {
    let driver = Mock::new().load().unwrap();
    assert_eq!((driver.version(), driver.device_count()), ((13, 1), Ok(2)));
    let [first, second] = [0, 1].map(|ordinal| driver.device(ordinal).unwrap());
    assert_eq!((first.name.as_str(), first.compute_capability), ("Mock Hopper", (9, 0)));
    assert_eq!((first.multiprocessors, first.memory), (132, 80 << 30));
    assert_eq!((second.name.as_str(), second.compute_capability), ("Mock Ampère", (8, 6)));
}

#[test]
fn an_ordinal_past_the_last_gpu_is_refused_and_is_not_absence() {
    let driver = Mock::new().load().unwrap();
    for ordinal in [2, 1 << 32, usize::MAX] {
        let expected = Error::NoSuchDevice { ordinal, count: 2 };
        assert!(!expected.is_absent());
        assert_eq!(driver.device(ordinal).unwrap_err(), expected);
        assert_eq!(Context::primary(&driver, ordinal).unwrap_err(), expected);
    }
}

#[test]
fn no_library_says_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    // SAFETY: there is no such file.
    let error = unsafe { Driver::load_from(folder.path().join("libnothing.so")) }.unwrap_err();
    assert!(matches!(error, Error::NoLibrary { .. }) && error.is_absent());
    assert!(error.to_string().contains("libnothing.so"), "{error}");
    assert!(help(&error).contains("install NVIDIA's driver"));
}

#[test]
fn the_stub_is_named() {
    let mock = Mock::new();
    mock.fail("*", 34);
    let error = mock.load().unwrap_err();
    assert_eq!((&error, error.status()), (&Error::StubLibrary, Some(Status::STUB_LIBRARY)));
    assert!(error.is_absent() && help(&error).contains("`stubs`"));
}

#[test]
fn no_gpu_is_absence_whichever_way_the_driver_says_it() {
    let (by_status, by_count) = (Mock::new(), Mock::new());
    by_status.fail("cuInit", 100);
    by_count.hide_devices();
    for error in [by_status, by_count].map(|mock| mock.load().unwrap_err()) {
        assert_eq!(error, Error::NoDevice);
        assert!(error.is_absent() && help(&error).contains("CUDA_VISIBLE_DEVICES"));
    }
}

#[test]
fn a_mismatched_kernel_module_is_a_fault_and_not_absence() {
    for code in [803, 804] {
        let mock = Mock::new();
        mock.fail("cuInit", code);
        let error = mock.load().unwrap_err();
        assert_eq!(error, Error::DriverMismatch { status: Status::from_code(code) });
        assert!(!error.is_absent() && help(&error).contains("reboot"));
    }
}

#[test]
fn an_unknown_status_keeps_its_number() {
    let mock = Mock::new();
    mock.fail("cuInit", 54_321);
    let error = mock.load().unwrap_err();
    assert_eq!(error.to_string(), "cuInit failed: CUDA status 54321");
    assert_eq!(error.status().map(Status::code), Some(54_321));
    assert!(!error.is_absent() && error.help().is_none());
}

#[test]
fn exactly_the_faults_that_lose_the_context_are_sticky() {
    let sticky: Vec<u32> = (0..2000).filter(|code| Status::from_code(*code).is_sticky()).collect();
    assert_eq!(sticky, [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911]);
}

#[test]
fn a_missing_symbol_fails_only_the_calls_that_need_it() {
    let mock = Mock::incomplete();
    let stream = mock.stream(0);
    let buffer = Buffer::zeroed(&stream, 8).unwrap();
    let event = Event::new(stream.context()).unwrap();
    event.record(&stream).unwrap();
    let call = "cuEventElapsedTime_v2";
    assert_eq!(event.elapsed_since(&event), Err(Error::MissingSymbol { call }));

    // A copy that could not be waited for must not be queued.
    assert_eq!(buffer.write(0, &[1]), Err(Error::MissingSymbol { call: "cuStreamSynchronize" }));
    event.synchronize().unwrap();
    assert_eq!(mock.log(), ["allocate 8", "fill 8 with 0"]);
}
