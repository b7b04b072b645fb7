//! The environment, traces, reports and orchestration, with no GPU and no NVIDIA software.

mod captures;
mod environment;
#[cfg(unix)]
mod orchestration;
mod recorded;
mod run_iket;

fn scratch() -> tempfile::TempDir {
    tempfile::Builder::new().prefix("à moi ").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}
