//! Running other programs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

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

/// The names of the published crates, which are those of their folders.
pub fn crates() -> Result<Vec<String>> {
    let folders = std::fs::read_dir(root().join("crates")).into_diagnostic()?.flatten();
    let mut names: Vec<_> = folders.map(|it| it.file_name().display().to_string()).collect();
    let manifest = |name: &String| read(&root().join("crates").join(name).join("Cargo.toml"));
    names.retain(|name| manifest(name).is_ok_and(|text| !text.contains("\npublish = false")));
    names.sort();
    Ok(names)
}

pub fn read(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).into_diagnostic();
    // Git may have converted the line ends.
    Ok(text.wrap_err_with(|| format!("could not read {}", path.display()))?.replace("\r\n", "\n"))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = folder.and_then(|()| std::fs::write(path, text)).into_diagnostic();
    written.wrap_err_with(|| format!("could not write {}", path.display()))
}

pub fn command(program: impl AsRef<OsStr>, words: &str) -> Command {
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
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs `command`, and gives its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let ended = command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output().into_diagnostic();
    let ended = ended.wrap_err_with(|| format!("could not start `{line}`"))?;
    ensure!(ended.status.success(), "`{line}` failed: {}", ended.status);
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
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
