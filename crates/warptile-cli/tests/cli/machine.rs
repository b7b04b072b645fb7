//! A folder that stands for a machine, and runs of `warptile` that see only it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub struct Machine(TempDir);

/// What a run did, with the machine's folder written as `~`.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Machine {
    /// A machine with the mock driver's two GPUs, sm_90 and sm_86, and no assembler.
    pub fn new() -> Machine {
        let mut folder = tempfile::Builder::new();
        let machine =
            Machine(folder.prefix("à moi ").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::write(machine.path("libcuda.so.1"), warptile_mock_driver::library()).unwrap();
        machine
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    pub fn script(&self, relative: &str, body: &str) -> PathBuf {
        // Another process writes it: a file that any thread of this one has open cannot be run.
        let write = r#"mkdir -p "${1%/*}" && printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
        let path = self.path(relative);
        let written = Command::new("sh").args(["-c", write, "sh"]).arg(&path).arg(body).status();
        assert!(written.unwrap().success());
        path
    }

    /// Writes a whole installation of `release` under `root`, and returns its assembler.
    pub fn assembler(&self, root: &str, release: &str) -> PathBuf {
        self.script(&format!("{root}/bin/ptxas"), "");
        self.script(&format!("{root}/lib/libnvvm.so.4"), "");
        let version = format!("echo Tile IR assembler, release {release}, V{release}.7");
        self.script(&format!("{root}/bin/tileiras"), &version)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warptile"));
        command.args(arguments.split_whitespace()).env_clear();
        command.env("PATH", self.path("bin")).env("LD_LIBRARY_PATH", self.path(""));
        command.env("WARPTILE_CACHE_DIR", self.path("cache"));
        command
    }

    pub fn run(&self, command: &mut Command) -> Run {
        let output = command.output().unwrap();
        let folder = self.path("");
        let text =
            |bytes| String::from_utf8(bytes).unwrap().replace(folder.to_str().unwrap(), "~/");
        let code = output.status.code().unwrap();
        Run { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn warptile(&self, arguments: &str) -> Run {
        self.run(&mut self.command(arguments))
    }
}

impl Run {
    /// Checks the exit code, and that the results hold each of `parts`.
    #[track_caller]
    pub fn expect(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, code, "{self:?}");
        for part in parts {
            assert!(self.stdout.contains(part), "no {part:?} in:\n{}", self.stdout);
        }
    }
}
