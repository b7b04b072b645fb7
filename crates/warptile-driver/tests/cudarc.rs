//! Sharing with cudarc, on the mock driver. cudarc finds the driver by its name, so each test runs
//! itself again with the mock on the library path.

#![cfg(target_os = "linux")]

use std::process::Command;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};
use warptile_driver::{Buffer, Context, Driver, Stream};

const CHILD: &str = "WARPTILE_TEST_ON_MOCK";

fn on_mock(test: fn(&Context)) {
    if std::env::var_os(CHILD).is_some() {
        return test(&Context::primary(&Driver::load().unwrap(), 0).unwrap());
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("libcuda.so.1"), warptile_mock_driver::library()).unwrap();
    std::os::unix::fs::symlink("libcuda.so.1", folder.path().join("libcuda.so")).unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    let ran = child.env(CHILD, "1").env("LD_LIBRARY_PATH", folder.path()).output().unwrap();
    let report = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && report.contains("1 passed"), "{report}");
}

/// One stream of each kind that safe code can have, each from a `CudaContext` of its own.
fn streams(context: &Context) -> [Arc<CudaStream>; 3] {
    let theirs = || CudaContext::new(0).unwrap();
    let lent = Stream::new(context).unwrap().to_cudarc().unwrap();
    [lent, theirs().default_stream(), theirs().new_stream().unwrap()]
}

fn read(stream: &Arc<CudaStream>, view: &cudarc::driver::CudaView<u8>) -> Vec<u8> {
    let bytes = stream.clone_dtoh(view).unwrap();
    stream.synchronize().unwrap();
    bytes
}

#[test]
fn a_lent_buffer_is_ordered_both_ways_between_any_two_streams() {
    on_mock(|context| {
        for lender in streams(context) {
            for user in streams(context) {
                let buffer = Buffer::zeroed(&Stream::new(context).unwrap(), 4).unwrap();
                buffer.fill(7).unwrap();
                let mut lent = buffer.lend_to_cudarc::<u8>(0..4, &lender).unwrap();
                assert_eq!(read(&user, &lent.view().unwrap()), [7; 4]);
                user.memset_zeros(&mut lent.view_mut().unwrap()).unwrap();
                drop(lent);
                let mut bytes = [9; 4];
                buffer.read(0, &mut bytes).unwrap();
                assert_eq!(bytes, [0; 4]);
            }
        }
    });
}

#[test]
fn memory_that_is_borrowed_or_taken_over_follows_its_writes_on_any_stream_that_records_them() {
    on_mock(|context| {
        for owner in streams(context) {
            for writer in streams(context).into_iter().filter(|it| !it.cu_stream().is_null()) {
                let written = || {
                    let mut slice = owner.clone_htod(&[7u8; 4]).unwrap();
                    owner.synchronize().unwrap();
                    writer.memset_zeros(&mut slice).unwrap();
                    slice
                };
                let mut bytes = [[9; 4]; 2];
                let slice = written();
                let borrowed =
                    Buffer::borrow_cudarc(&slice.as_view(), |it| it.read(0, &mut bytes[0]));
                borrowed.unwrap().unwrap();
                Buffer::from_cudarc(written()).unwrap().read(0, &mut bytes[1]).unwrap();
                assert_eq!(bytes, [[0; 4]; 2]);
            }
        }
    });
}
