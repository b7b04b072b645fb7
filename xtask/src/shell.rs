//! Running other programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use warptile::target::{Arch, CudaVersion};
use warptile::toolchain::{self, Assembler};

/// The top of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Where Cargo puts what it builds. This program is in its `debug` folder.
pub fn target_dir() -> Result<PathBuf> {
    let program = std::env::current_exe().into_diagnostic()?;
    Ok(program.ancestors().nth(2).unwrap_or(root()).to_owned())
}

fn command(program: &str, words: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).args(words.split_whitespace());
    command
}

pub fn cargo(words: &str) -> Command {
    command(env!("CARGO"), words)
}

pub fn python(words: &str) -> Command {
    command(if cfg!(windows) { "python" } else { "python3" }, words)
}

pub fn run(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let status =
        command.status().into_diagnostic().wrap_err_with(|| format!("could not start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed: {status}");
    Ok(())
}

pub fn install(version: CudaVersion) -> Result<Assembler> {
    if Assembler::installed(version).is_none() {
        eprintln!("installing tileiras {version} with pip");
    }
    Ok(toolchain::install(version)?)
}

/// An assembler for `arch`, which is installed if none is usable.
pub fn assembler(arch: Arch) -> Result<Assembler> {
    if Assembler::find(Some(arch)).is_err_and(|error| error.is_unusable()) {
        install(toolchain::RECOMMENDED)?;
    }
    Ok(Assembler::find(Some(arch))?)
}
