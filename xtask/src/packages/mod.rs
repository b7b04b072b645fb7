//! Uses the crates as a stranger would: packaged or from git, and outside the workspace.

mod project;

use std::path::Path;
use std::process::Command;

use miette::{IntoDiagnostic, Result, ensure, miette};

use self::project::{Origin, Outside, VERSION};
use crate::shell::{self, cargo, command, crates, output, read, root};

const COMMAND: &str = "warptile-cli";

/// Only Python can run its example, which `cargo xtask python` does.
const BRIDGE: &str = "warptile-python";

/// What only a crate that launches kernels, or the command, may depend on.
const HEAVY: [&str; 2] = ["warptile-driver", "clap"];
const LAUNCHING: [&str; 3] = ["warptile", "warptile-driver", "warptile-kernels"];

/// A program with a mistake that only tracing finds.
const MISTAKEN: &str = include_str!("mistaken.rs.txt");
const MISTAKEN_LINE: &str = "y.store(Tile::zeros([4]) + Tile::<f32>::zeros([8]));";

/// A program that needs a feature which its project does not turn on.
const FEATURELESS: &str = include_str!("featureless.rs.txt");

pub fn run(full: bool) -> Result<()> {
    let outside = Outside::new(full)?;
    let packaged = Origin::Packages(package(&outside, full)?);
    for name in crates()?.iter().filter(|name| ![COMMAND, BRIDGE].contains(&name.as_str())) {
        alone(&outside, &packaged, name)?;
    }
    new_user(&outside, &packaged)?;
    output(&mut outside.project(&packaged, &["warptile"], FEATURELESS)?.cargo("run"))?;
    if full {
        install_command(&outside, &packaged)?;
        let git = Origin::Git(format!("file://{}", root().display()));
        new_user(&outside, &git)?;
        install_command(&outside, &git)?;
    }
    Ok(())
}

/// Packages every crate, and gives the folder in which they are unpacked.
fn package(outside: &Outside, verify: bool) -> Result<std::path::PathBuf> {
    eprintln!("packaging");
    let mut package = cargo("package --quiet --locked --allow-dirty");
    package.args(crates()?.iter().map(|name| format!("--package={name}")));
    // The projects build every library's package in any case.
    package.args((!verify).then_some("--no-verify"));
    shell::run(outside.building(&mut package))?;
    let folder = outside.path("unpacked");
    std::fs::create_dir(&folder).into_diagnostic()?;
    for name in crates()? {
        let archive = outside.path(&format!("target/package/{name}-{VERSION}.crate"));
        shell::run(command("tar", "-xzf").arg(archive).current_dir(&folder))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            let found = read(&folder.join(format!("{name}-{VERSION}/{file}")))?;
            // Where git makes no symbolic links, a licence is only the path to one.
            ensure!(found.lines().count() > 1, "the {file} of {name} has no text");
        }
    }
    Ok(folder)
}

/// The first block of `language` in a Markdown file.
fn example(path: &Path, language: &str) -> Result<String> {
    let text = read(path)?;
    let block = text.split_once(&format!("```{language}\n")).and_then(|it| it.1.split_once("```"));
    Ok(block.ok_or_else(|| miette!("{} has no {language} block", path.display()))?.0.to_owned())
}

/// Runs the example in a crate's README, in a project that depends on that crate.
fn alone(outside: &Outside, origin: &Origin, name: &str) -> Result<()> {
    eprintln!("using {name} alone");
    let program = example(&root().join("crates").join(name).join("README.md"), "rust")?;
    let dependencies = match name {
        // These two are of no use without the crate that they extend.
        "warptile-kernels" => vec![name, "warptile"],
        "warptile-macros" => vec![name, "warptile-lang"],
        // These two take what another crate parses.
        "warptile-sim" => vec![name, "warptile-ptx"],
        "warptile-codegen" => vec![name, "warptile-target", "warptile-tile-ir"],
        _ => vec![name],
    };
    let project = outside.project(origin, &dependencies, &program)?;
    output(&mut project.cargo("run"))?;
    let tree = output(&mut project.cargo("tree --edges normal,build --prefix none"))?;
    for unwanted in HEAVY {
        let is_allowed = unwanted != "clap" && LAUNCHING.contains(&name);
        let is_there = tree.lines().any(|line| line.starts_with(&format!("{unwanted} ")));
        ensure!(is_allowed || !is_there, "{name} pulls in {unwanted}");
    }
    Ok(())
}

/// Runs the README's program, then a mistaken one whose source has gone.
fn new_user(outside: &Outside, origin: &Origin) -> Result<()> {
    eprintln!("running the README's program, {origin}");
    let readme = example(&root().join("README.md"), "rust")?;
    print!("{}", output(&mut outside.project(origin, &["warptile"], &readme)?.cargo("run"))?);

    let project = outside.project(origin, &["warptile"], MISTAKEN)?;
    let program = project.install_and_delete()?;
    let ended = Command::new(program).current_dir(outside.path(".")).output().into_diagnostic()?;
    let report = String::from_utf8_lossy(&ended.stderr);
    ensure!(report.contains(MISTAKEN_LINE), "this report lacks its source line:\n{report}");
    Ok(())
}

/// Installs the command, and runs each line of the example in its README.
fn install_command(outside: &Outside, origin: &Origin) -> Result<()> {
    eprintln!("installing the command, {origin}");
    let program = outside.install(origin, COMMAND, "warptile")?;
    for line in example(&root().join("crates").join(COMMAND).join("README.md"), "sh")?.lines() {
        let mut run = command(&program, line.trim_start_matches("warptile"));
        let printed = output(run.current_dir(outside.path(".")))?;
        ensure!(!printed.is_empty(), "`{line}` printed nothing");
    }
    Ok(())
}
