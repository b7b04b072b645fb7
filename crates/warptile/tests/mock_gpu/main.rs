//! Launches, compilation and bundles, on the driver crate's mock with a script for an assembler.

use std::process::ExitCode;

/// Lists a module's tests. One that is left out is reported as dead code.
#[cfg(unix)]
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[(&str, fn(&Machine) -> warptile::Result<()>)] =
            &[$((stringify!($name), $name)),*];
    };
}

#[cfg(unix)]
mod backends;
#[cfg(unix)]
mod bundles;
#[cfg(unix)]
mod compiling;
#[cfg(all(unix, feature = "dlpack"))]
mod dlpack;
#[cfg(unix)]
mod launching;
#[cfg(unix)]
mod machine;
#[cfg(unix)]
mod recording;
#[cfg(unix)]
mod tuning;

#[cfg(unix)]
fn main() -> ExitCode {
    use libtest_mimic::{Arguments, Trial};

    let groups = [
        ("backends", backends::TESTS),
        ("bundles", bundles::TESTS),
        ("compiling", compiling::TESTS),
        #[cfg(feature = "dlpack")]
        ("dlpack", dlpack::TESTS),
        ("launching", launching::TESTS),
        ("recording", recording::TESTS),
        ("tuning", tuning::TESTS),
    ];
    let trials = groups.into_iter().flat_map(|(group, tests)| {
        tests.iter().map(move |(name, test)| {
            Trial::test(format!("{group}::{name}"), move || {
                // SAFETY: The tests run one by one on this thread, and join the threads that they
                // start. A stream's own thread never looks at the environment.
                test(&unsafe { machine::Machine::new() })
                    .map_err(|error| format!("{error:?}").into())
            })
            // A debug build traces every launch again.
            .with_ignored_flag(cfg!(debug_assertions) && name.starts_with("a_cached_launch"))
        })
    });
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

#[cfg(not(unix))]
fn main() -> ExitCode {
    println!("skipped: the fake assembler is a shell script");
    ExitCode::SUCCESS
}
