//! The Python process that runs the peers. It is idle while we are timed, and we while it is.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use warptile::Device;
use warptile::toolchain::Assembler;

use crate::timing::{FLUSH_BYTES, SAMPLES, WARM_UP};

const NEEDS: &str = "the peers need python3 with torch and cuda-tile; `--no-peers` leaves them out";

macro_rules! scripts {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../peers/", $name)))),*] };
}

const SCRIPTS: &[(&str, &str)] = scripts![
    "worker.py",
    "contest.py",
    "timing.py",
    "python_call.py",
    "cold_start.py",
    "sweep.py",
    "plain.py",
    "plain_search.py",
    "plain_gemm.py",
    "plain_attention.py",
    "plain_rows.py",
    "plain_spatial.py",
    "works_small.py",
    "works_gemm.py",
    "works_attention.py",
    "works_rows.py",
    "works_decode.py",
    "works_generate.py"
];

/// The Python extension module of `tests-gpu/python`, if it was built beside this program.
pub fn extension() -> Option<PathBuf> {
    let path = std::env::current_exe().ok()?.with_file_name("libwarptile_tests.so");
    path.exists().then_some(path)
}

pub struct Peers {
    worker: Child,
    replies: BufReader<ChildStdout>,
    /// cuTile Python reads a kernel's source from its file.
    _scripts: tempfile::TempDir,
}

impl Peers {
    pub fn start(device: &Device) -> Result<Peers> {
        let scripts = tempfile::tempdir().into_diagnostic()?;
        for (name, text) in SCRIPTS {
            std::fs::write(scripts.path().join(name), text).into_diagnostic()?;
        }
        if let Some(extension) = extension() {
            std::fs::copy(extension, scripts.path().join("warptile_tests.so")).into_diagnostic()?;
        }
        let mut command = Command::new("python3");
        command.arg(scripts.path().join("worker.py"));
        // cuTile Python must use the same assembler as we do, with that assembler's own parts.
        // Triton needs none, so its works also run on a host that has none.
        if let Ok(assembler) = Assembler::find(device.arch()) {
            let inherited = std::env::var_os("PATH").unwrap_or_default();
            let folder = assembler.path().parent().map(Into::into);
            let path = folder.into_iter().chain(std::env::split_paths(&inherited));
            command.env("PATH", std::env::join_paths(path).into_diagnostic()?);
            command.env_remove("CUDA_HOME").env_remove("CUDA_PATH").env_remove("CUDA_ROOT");
        }
        let mut worker = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .into_diagnostic()
            .wrap_err(NEEDS)?;
        let replies = BufReader::new(worker.stdout.take().expect("it was piped"));
        Ok(Peers { worker, replies, _scripts: scripts })
    }

    /// Compiles the peers' kernels for `works`, on all the host's cores.
    pub fn compile(&mut self, works: &[&str]) -> Result<()> {
        self.ask(&format!("compile {}", works.join(" "))).map(drop)
    }

    /// Makes and checks the contenders for `work`, and gives each one's name and setting.
    pub fn prepare(&mut self, work: &str) -> Result<Vec<(String, String)>> {
        serde_json::from_str(&self.ask(&format!("prepare {work}"))?).into_diagnostic()
    }

    /// PyTorch's result for the work that was prepared last, computed in `f32`.
    pub fn expected(&mut self) -> Result<Vec<f32>> {
        serde_json::from_str(&self.ask("expected")?).into_diagnostic()
    }

    /// One turn of a contender: each sample, in milliseconds.
    pub fn time(&mut self, number: usize) -> Result<Vec<f64>> {
        serde_json::from_str(
            &self.ask(&format!("time {number} {WARM_UP} {SAMPLES} {FLUSH_BYTES}"))?,
        )
        .into_diagnostic()
    }

    /// For each contender of `python-call`, its name and its microseconds in each round.
    pub fn time_calls(&mut self, rounds: usize) -> Result<Vec<(String, Vec<f64>)>> {
        serde_json::from_str(&self.ask(&format!("calls {rounds}"))?).into_diagnostic()
    }

    /// Triton's seconds for the first launch of each of the `plain-` family's `works`.
    pub fn time_first_launches(&mut self, works: &[String]) -> Result<Vec<f64>> {
        serde_json::from_str(&self.ask(&format!("first {}", works.join(" ")))?).into_diagnostic()
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        let mut reply = String::new();
        let sent = writeln!(self.worker.stdin.as_mut().expect("it was piped"), "{request}");
        let read = sent.and_then(|()| self.replies.read_line(&mut reply));
        ensure!(
            read.is_ok_and(|bytes| bytes > 0),
            help = NEEDS,
            "the peers' process ended at `{request}`"
        );
        Ok(reply)
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.worker.wait();
    }
}
