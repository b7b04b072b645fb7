//! Tensors, launches and compilation, with no GPU and no NVIDIA software.

mod annotations;
mod compiling;
mod gates;
mod indices;
mod interpreting;
mod launching;
mod manual;
mod simulating;
mod tensors;
mod tuning;

/// `result` is an error with this message, at the caller's line.
#[track_caller]
fn assert_refused<T>(result: warptile::Result<T>, message: &str) {
    let (error, caller) = (result.err().expect("it was accepted"), std::panic::Location::caller());
    assert_eq!(error.to_string(), message);
    let span = error.span().unwrap();
    assert_eq!(span.file(), caller.file());
    assert!(span.line().abs_diff(caller.line()) <= 2, "{span}, not near {caller}");
}

/// Each of these has been a soundness bug in some Rust wrapper of the driver.
#[test]
fn rustc_refuses_what_would_be_unsound() {
    trybuild::TestCases::new().compile_fail("tests/compile-fail/*.rs");
}
