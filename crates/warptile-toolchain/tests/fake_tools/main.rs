//! Searching, installing and running, with shell scripts in place of tileiras and pip.

use std::process::ExitCode;

/// Lists a module's tests. One that is left out is reported as dead code.
#[cfg(unix)]
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[(&str, fn(&Machine))] = &[$((stringify!($name), $name)),*];
    };
}

#[cfg(unix)]
mod installing;
#[cfg(unix)]
mod machine;
#[cfg(unix)]
mod running;
#[cfg(unix)]
mod searching;

#[cfg(unix)]
fn main() -> ExitCode {
    use libtest_mimic::{Arguments, Trial};

    // The usual CUDA roots are searched whatever the environment says.
    let has_toolkit = ["/usr/local/cuda", "/opt/cuda"]
        .iter()
        .any(|root| std::path::Path::new(root).join("bin/tileiras").exists());
    let groups = [
        ("running", running::TESTS, false),
        ("searching", searching::TESTS, has_toolkit),
        ("installing", installing::TESTS, false),
    ];
    let trials = groups.into_iter().flat_map(|(group, tests, ignored)| {
        tests.iter().map(move |(name, test)| {
            let trial = Trial::test(format!("{group}::{name}"), move || {
                // SAFETY: the tests run one by one on this thread, and join the threads they start.
                test(&unsafe { machine::Machine::new() });
                Ok(())
            });
            trial.with_ignored_flag(ignored)
        })
    });
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

#[cfg(not(unix))]
fn main() -> ExitCode {
    println!("skipped: the fake tools are shell scripts");
    ExitCode::SUCCESS
}
