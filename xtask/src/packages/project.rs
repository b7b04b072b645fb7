//! Cargo projects in a temporary folder, which share one target folder.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use miette::{IntoDiagnostic, Result};
use tempfile::TempDir;

use crate::shell::{self, cargo, crates, read, root, write};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Where a project gets warptile's crates.
pub enum Origin {
    /// The folder of the unpacked packages, which stand in for the registry's.
    Packages(PathBuf),
    /// A repository's URL. What is not committed is not there.
    Git(String),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Packages(_) => f.write_str("from the packages"),
            Origin::Git(url) => write!(f, "from {url}"),
        }
    }
}

pub struct Outside {
    folder: TempDir,
    /// Whether dependencies are the registry's newest, as for a user, and not the locked ones.
    takes_newest: bool,
}

pub struct Project<'a> {
    outside: &'a Outside,
    origin: &'a Origin,
    folder: PathBuf,
}

impl Outside {
    pub fn new(takes_newest: bool) -> Result<Outside> {
        let folder = tempfile::Builder::new().prefix("warptile outside ").tempdir();
        Ok(Outside { folder: folder.into_diagnostic()?, takes_newest })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes `cargo` build here, and write nothing that only a debugger or a rebuild would use.
    pub fn building<'c>(&self, cargo: &'c mut Command) -> &'c mut Command {
        cargo.env("CARGO_TARGET_DIR", self.path("target"));
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0")
    }

    fn cargo(&self, origin: &Origin, words: &str) -> Command {
        let mut command = cargo(words);
        self.building(&mut command).arg("--quiet").current_dir(self.folder.path());
        if let Origin::Packages(folder) = origin {
            for name in crates().unwrap_or_default() {
                let path = folder.join(format!("{name}-{VERSION}"));
                command.arg(format!("--config=patch.crates-io.{name}.path={path:?}"));
            }
        }
        command
    }

    /// A new project, in place of the last one.
    pub fn project<'a>(
        &'a self,
        origin: &'a Origin,
        dependencies: &[&str],
        main: &str,
    ) -> Result<Project<'a>> {
        let source = match origin {
            Origin::Packages(_) => format!("{VERSION:?}"),
            Origin::Git(url) => format!("{{ git = {url:?} }}"),
        };
        let lines: String =
            dependencies.iter().map(|name| format!("{name} = {source}\n")).collect();
        let head = "[package]\nname = \"scratch\"\nversion = \"0.0.0\"\nedition = \"2024\"\n";
        let folder = self.path("scratch");
        _ = std::fs::remove_dir_all(&folder);
        write(&folder.join("Cargo.toml"), &format!("{head}[workspace]\n[dependencies]\n{lines}"))?;
        write(&folder.join("src/main.rs"), main)?;
        if !self.takes_newest {
            write(&folder.join("Cargo.lock"), &read(&root().join("Cargo.lock"))?)?;
        }
        Ok(Project { outside: self, origin, folder })
    }

    /// Installs `package` as `cargo install` does by default, and gives the path of its `program`.
    pub fn install(&self, origin: &Origin, package: &str, program: &str) -> Result<PathBuf> {
        let mut install = self.cargo(origin, "install --force --root installed");
        match origin {
            Origin::Packages(folder) => {
                install.arg("--path").arg(folder.join(format!("{package}-{VERSION}")))
            }
            Origin::Git(url) => install.args(["--git", url, package]),
        };
        shell::run(&mut install)?;
        Ok(self.path("installed/bin").join(program))
    }
}

impl Project<'_> {
    pub fn cargo(&self, words: &str) -> Command {
        let mut command = self.outside.cargo(self.origin, words);
        command.current_dir(&self.folder);
        command
    }

    /// Leaves only the installed program, and gives its path.
    pub fn install_and_delete(self) -> Result<PathBuf> {
        // The lock file that this leaves lets the install reuse what is built.
        shell::run(&mut self.cargo("build"))?;
        shell::run(
            &mut self.cargo("install --force --locked --debug --path . --root ../installed"),
        )?;
        std::fs::remove_dir_all(&self.folder).into_diagnostic()?;
        Ok(self.outside.path("installed/bin/scratch"))
    }
}
