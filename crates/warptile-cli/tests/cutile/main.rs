//! Kernels that cuTile Python exports go through `warptile run`, and NumPy judges.
//!
//! It is ignored without the Python packages, or with `WARPTILE_REQUIRE_TOOLS=1` fails.

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let python =
        Command::new("python3").args(["-c", "import cuda.tile, ml_dtypes, numpy"]).output();
    let can_run = python.is_ok_and(|output| output.status.success());
    let is_required = std::env::var_os("WARPTILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    let trial = |name, script: &'static str| {
        let run = move || {
            let mut python = Command::new("python3");
            python.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cutile"));
            let output =
                python.args(["-B", script, env!("CARGO_BIN_EXE_warptile"), "cpu"]).output()?;
            let text =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            output.status.success().then_some(()).ok_or(text.into())
        };
        Trial::test(name, run).with_ignored_flag(!can_run && !is_required)
    };
    let trials = vec![
        trial("right_kernels_match_numpy_and_get_no_report", "right.py"),
        trial("planted_faults_are_reported_at_their_lines", "faulty.py"),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
