//! A kernel means what it means in Rust, or is refused at the user's line.

mod attributes;
mod destructors;
mod host_state;
mod macros;
mod scale;

use warptile::prelude::*;
use warptile::{Error, KernelError, Launch, Partition};

/// The one value that a launch stores.
fn stored(device: &Device, launch: impl FnOnce(Partition<i32>) -> Launch) -> Result<i32, Error> {
    let mut y = device.zeros([1])?;
    launch(y.partition([1])).launch(device)?;
    Ok(y.to_vec()?[0])
}

/// The error's one cause, and the text of its line.
fn refusal(error: Error) -> (KernelError, String) {
    let Error::Kernel(errors) = error else { panic!("{error:?}") };
    let [error] = errors.all() else { panic!("{errors:?}") };
    let (span, workspace) = (error.span().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    let text = std::fs::read_to_string(format!("{workspace}/{}", span.file())).unwrap();
    (error.cause().clone(), text.lines().nth(span.line() as usize - 1).unwrap().to_owned())
}

/// Tests of kernels with an output `y` and a device integer `n`, which is 100.
macro_rules! kernels {
    ($($name:ident($y:ident, $n:ident) $body:block $outcome:ident $expected:tt;)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            #[allow(unused, clippy::all)]
            fn subject($y: &mut OutTile<i32>, $n: Scalar<i32>) $body
            let found = $crate::stored(&Device::interpreter(), |y| subject(y, 100));
            $crate::kernels!(@$outcome found $expected);
        }
    )*};
    (@stores $found:ident $value:tt) => { assert_eq!($found.unwrap(), $value) };
    (@refused $found:ident ($cause:ident at $code:literal)) => {{
        let (cause, line) = $crate::refusal($found.unwrap_err());
        assert!(matches!(cause, warptile::KernelError::$cause { .. }), "{cause}");
        assert!(line.contains($code), "`{cause}` is at `{line}`");
    }};
}
use kernels;
