//! The checks that need no GPU.

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use warptile::target::CudaVersion;
use warptile::toolchain::{Nvrtc, RECOMMENDED};

use crate::shell::{cargo, install, python, run, target_dir};

pub fn test(full: bool) -> Result<()> {
    for version in CudaVersion::ASSEMBLERS {
        install(*version)?;
    }
    Nvrtc::install(RECOMMENDED)?;
    let mut tests = cargo("test --workspace --locked --no-fail-fast");
    tests
        .env("WARPTILE_REQUIRE_TOOLS", "1")
        .env("WARPTILE_TEST_FULL", if full { "1" } else { "0" });
    run(tests.env("PYTHONPATH", python_judges()?))?;
    crate::ptx_certify::quick(full)
}

/// Installs the Python packages that judge our encoder and interpreter, and gives their folder.
fn python_judges() -> Result<PathBuf> {
    const PACKAGES: [&str; 4] = ["cuda-tile==1.9.0", "typing_extensions", "numpy", "ml_dtypes"];
    let folder = target_dir()?.join(PACKAGES.join("+").replace("==", "-").replace('.', "_"));
    if !folder.exists() {
        eprintln!("installing {} with pip", PACKAGES.join(", "));
        // It is moved into place whole, so an interrupted install is not taken for a finished one.
        let partial = folder.with_added_extension("partial");
        let mut pip = python("-m pip install --quiet --no-user --no-deps --upgrade --target");
        run(pip.arg(&partial).args(PACKAGES))?;
        std::fs::rename(partial, &folder).into_diagnostic()?;
    }
    Ok(folder)
}

pub fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("clippy --workspace --all-targets --locked -- -D warnings"))?;
    // The command has the library's name, so only libraries are documented.
    run(cargo("doc --workspace --lib --no-deps --locked").env("RUSTDOCFLAGS", "-D warnings"))?;
    run(&mut cargo("deny check bans licenses sources"))?;
    run(&mut python("-m ruff check ."))?;
    run(&mut python("-m ruff format --check ."))?;
    run(&mut python("-m mypy"))
}
