//! A machine with nothing installed: a folder, and an environment that points only into it.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use miette::Diagnostic;
use tempfile::TempDir;
use warptile_toolchain::Error;

pub struct Machine(TempDir);

impl Machine {
    /// # Safety
    ///
    /// No other thread may use the environment during this call, or during any call to `set`.
    pub unsafe fn new() -> Machine {
        let mut folder = tempfile::Builder::new();
        let machine = Machine(
            folder.prefix("l'ordi à moi ").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
        );
        for name in ["CUTILE_TILEIRAS_PATH", "CUDA_ROOT", "CUDA_HOME", "CUDA_PATH"] {
            machine.set(name, "");
        }
        for (name, folder) in [("PATH", "bin"), ("TMPDIR", "tmp"), ("WARPTILE_CACHE_DIR", "cache")]
        {
            machine.set(name, machine.path(folder));
        }
        fs::create_dir(machine.path("tmp")).unwrap();
        machine
    }

    pub fn set(&self, name: &str, value: impl AsRef<OsStr>) {
        // SAFETY: the caller of `new` keeps other threads away from the environment.
        unsafe { env::set_var(name, value) };
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Writes a shell script, in which `$MACHINE` is this folder.
    pub fn script(&self, relative: &str, body: &str) -> PathBuf {
        let (path, root) = (self.path(relative), self.path(""));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text =
            format!("#!/bin/sh\nPATH=/usr/bin:/bin MACHINE=\"{}\"\n{body}\n", root.display());
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Writes a whole installation under `root`, whose assembler is of `release` and runs `body`.
    pub fn assembler(&self, root: &str, release: &str, body: &str) -> PathBuf {
        self.script(&format!("{root}/bin/ptxas"), "");
        self.script(&format!("{root}/lib/libnvvm.so.4"), "");
        let title = format!("Tile IR assembler\\r\\nrelease {release}, V{release}.7\\r\\n");
        let body = format!("[ \"$1\" = --version ] && exec printf '{title}'\n{body}");
        self.script(&format!("{root}/bin/tileiras"), &body)
    }
}

/// The names in a folder, sorted.
pub fn names(folder: &Path) -> Vec<String> {
    let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(name).collect();
    names.sort();
    names
}

pub fn help(error: &Error) -> String {
    error.help().unwrap().to_string()
}
