//! Builds the wheels that use `warptile-python`, and tests them as installed.

use std::path::Path;

use miette::{IntoDiagnostic, Result};

use crate::shell::{command, python, root, run};

/// Each has a `pyproject.toml` and a folder `tests`.
const PACKAGES: [&str; 2] = ["examples/pytorch", "tests-gpu/python"];

const TOOLS: &str = "maturin>=1.9.4,<2 numpy>=2.1 pytest";

#[derive(clap::Args)]
pub struct Options {
    /// Lets the environment see this Python's own packages. The tests of PyTorch, CuPy, JAX and the
    /// GPU then run, and are otherwise skipped.
    #[arg(long)]
    system_site_packages: bool,
}

pub fn test(options: &Options) -> Result<()> {
    let scratch = tempfile::tempdir().into_diagnostic()?;
    let (environment, wheels) = (scratch.path().join("venv"), scratch.path().join("wheels"));
    let mut create = python("-m venv");
    create.args(options.system_site_packages.then_some("--system-site-packages"));
    run(create.current_dir(&scratch).arg(&environment))?;

    let programs = environment.join(if cfg!(windows) { "Scripts" } else { "bin" });
    let installed = |program: &str, words: &str| {
        let mut command = command(programs.join(program), words);
        // Python would import a `pip.py` from the working folder.
        command.current_dir(&scratch).env_remove("PYTHONPATH");
        command
    };
    run(&mut installed("python", &format!("-m pip install --quiet {TOOLS}")))?;
    for package in PACKAGES {
        let mut build = installed("maturin", "build --quiet --locked --out");
        run(build.arg(&wheels).current_dir(root().join(package)))?;
    }
    let built = std::fs::read_dir(&wheels).into_diagnostic()?.flatten().map(|it| it.path());
    run(installed("python", "-m pip install --quiet --no-index").args(built))?;
    let folders = PACKAGES.map(|package| root().join(Path::new(package).join("tests")));
    run(installed("python", "-m pytest -q -rs -p no:cacheprovider").args(folders))
}
