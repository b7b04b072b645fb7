//! The language with no device: what it refuses, and what it records.

mod defaults;
mod overlap;
mod recording;
mod refusals;
mod threads;
mod variables;

use warptile_lang::TensorSpec;

fn vector() -> TensorSpec<f32> {
    TensorSpec::new([64])
}

fn matrix() -> TensorSpec<f32> {
    TensorSpec::new([64, 64])
}

/// The text of a line of one of these tests.
fn line_at(span: &warptile_target::Span) -> String {
    let workspace = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let text = std::fs::read_to_string(workspace.join(span.file())).unwrap();
    text.lines().nth(span.line() as usize - 1).unwrap().trim().to_owned()
}

#[test]
fn rustc_refuses_what_the_language_cannot_mean() {
    trybuild::TestCases::new().compile_fail("tests/compile-fail/*.rs");
}
