//! The checks that need no GPU.

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use warptile::target::CudaVersion;

use crate::shell::{cargo, install, python, run, target_dir};

pub fn test(full: bool) -> Result<()> {
    for version in CudaVersion::ASSEMBLERS {
        install(*version)?;
    }
    let mut tests = cargo("test --workspace --locked --no-fail-fast");
    tests
        .env("WARPTILE_REQUIRE_TOOLS", "1")
        .env("WARPTILE_TEST_FULL", if full { "1" } else { "0" });
    run(tests.env("PYTHONPATH", nvidia_encoder()?))?;
    crate::ptx_certify::quick(full)
}

/// Installs cuTile Python, whose encoder judges ours, and gives the folder that holds it.
fn nvidia_encoder() -> Result<PathBuf> {
    const PACKAGE: &str = "cuda-tile==1.9.0";
    let folder = target_dir()?.join(PACKAGE.replace("==", "-"));
    if !folder.exists() {
        eprintln!("installing {PACKAGE} with pip");
        // It is moved into place whole, so an interrupted install is not taken for a finished one.
        let partial = folder.with_added_extension("partial");
        let mut pip = python("-m pip install --quiet --no-user --no-deps --upgrade --target");
        run(pip.arg(&partial).args([PACKAGE, "typing_extensions"]))?;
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
