//! The checks that need no GPU.

use miette::Result;
use warptile::target::CudaVersion;

use crate::shell::{cargo, install, python, run};

pub fn test(full: bool) -> Result<()> {
    for version in CudaVersion::ASSEMBLERS {
        install(*version)?;
    }
    let mut tests = cargo("test --workspace --locked --no-fail-fast");
    tests
        .env("WARPTILE_REQUIRE_TOOLS", "1")
        .env("WARPTILE_TEST_FULL", if full { "1" } else { "0" });
    run(&mut tests)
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
