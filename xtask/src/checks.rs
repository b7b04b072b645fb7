//! The checks that need no GPU.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use warptile::profile::Release;
use warptile::target::CudaVersion;
use warptile::toolchain::{Nvrtc, RECOMMENDED};

use crate::shell::{cargo, install, python, root, run, target_dir};

pub fn test(full: bool) -> Result<()> {
    for version in CudaVersion::ASSEMBLERS {
        install(*version)?;
    }
    Nvrtc::install(RECOMMENDED)?;
    Nvrtc::install(Release::NVRTC)?;
    let mut tests = cargo("test --workspace --locked --no-fail-fast");
    tests
        .env("WARPTILE_REQUIRE_TOOLS", "1")
        .env("WARPTILE_TEST_FULL", if full { "1" } else { "0" });
    tests.env("WARPTILE_CUDA_HEADERS", cuda_headers()?);
    tests.env("WARPTILE_OLDEST_PTXAS", oldest_ptxas()?);
    tests.env("WARPTILE_IKET_WHEELS", iket_wheels()?);
    run(tests.env("PYTHONPATH", python_judges()?))?;
    crate::ptx_certify::quick(full)
}

/// Installs the Python packages that judge our encoder and interpreter, and gives their folder.
fn python_judges() -> Result<PathBuf> {
    const PACKAGES: [&str; 4] = ["cuda-tile==1.9.0", "typing_extensions", "numpy", "ml_dtypes"];
    let folder = target_dir()?.join(PACKAGES.join("+").replace("==", "-").replace('.', "_"));
    pip_install(&PACKAGES, &folder).map(|()| folder)
}

/// Installs the `cuda.h` of the oldest driver and of later ones, each in a folder of its release.
fn cuda_headers() -> Result<PathBuf> {
    let folder = target_dir()?.join("cuda-headers");
    for (release, wheel) in [
        ("12.4", "nvidia-cuda-runtime-cu12==12.4.127"),
        ("13.0", "nvidia-cuda-runtime==13.0.96"),
        ("13.4", "nvidia-cuda-runtime==13.4.92"),
    ] {
        pip_install(&[wheel], &folder.join(release))?;
    }
    Ok(folder)
}

/// Installs the ptxas of the oldest driver's release.
fn oldest_ptxas() -> Result<PathBuf> {
    let folder = target_dir()?.join("ptxas-12.4");
    pip_install(&["nvidia-cuda-nvcc-cu12==12.4.131"], &folder)?;
    Ok(folder.join("nvidia/cuda_nvcc/bin/ptxas").with_extension(std::env::consts::EXE_EXTENSION))
}

/// Installs NVIDIA's IKET parser and `run-iket`, each release in a folder of its version.
fn iket_wheels() -> Result<PathBuf> {
    let folder = target_dir()?.join("iket-wheels");
    for release in Release::ALL {
        let wheel = format!("nvidia-cutlass-dsl-libs-base=={release}");
        pip_install(&[&wheel, "protobuf==6.33.6"], &folder.join(release.to_string()))?;
    }
    Ok(folder)
}

fn pip_install(packages: &[&str], folder: &Path) -> Result<()> {
    if !folder.exists() {
        eprintln!("installing {} with pip", packages.join(", "));
        // It is moved into place whole, so an interrupted install is not taken for a finished one.
        let partial = folder.with_added_extension("partial");
        let mut pip = python("-m pip install --quiet --no-user --no-deps --upgrade --target");
        // Python would import a `pip.py` from the working folder, so that is an empty one.
        let empty = tempfile::tempdir().into_diagnostic()?;
        run(pip.current_dir(&empty).arg(&partial).args(packages))?;
        std::fs::rename(partial, folder).into_diagnostic()?;
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    crate::unsafe_report::check()?;
    // Nothing is linked here, so cuda-driver-sys needs no driver.
    run(&mut cargo("clippy --workspace --all-targets --all-features --locked -- -D warnings"))?;
    // In the workspace, other crates turn on the features that a user's build lacks.
    run(&mut cargo("clippy --package warptile --locked -- -D warnings"))?;
    // The command has the library's name, so only libraries are documented.
    let mut rustdoc = cargo("doc --workspace --lib --all-features --no-deps --locked");
    run(rustdoc.env("RUSTDOCFLAGS", "-D warnings"))?;
    run(&mut cargo("deny check bans licenses sources"))?;
    run(&mut python("-m ruff check ."))?;
    run(&mut python("-m ruff format --check ."))?;
    run(&mut python("-m mypy"))
}

pub fn generate() -> Result<()> {
    let (folder, target) = (root().join("examples/generate"), target_dir()?.join("generate"));
    for words in ["fmt --check", "clippy --all-targets -- -D warnings", "test"] {
        run(cargo(words).current_dir(&folder).env("CARGO_TARGET_DIR", &target))?;
    }
    Ok(())
}
