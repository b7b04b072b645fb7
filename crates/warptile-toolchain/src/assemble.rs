//! From bytecode to a cubin.

use std::time::Duration;

use warptile_target::Arch;

use crate::cache::number_variable;
use crate::process::Ended;
use crate::tool::{OUTPUT, Run};
use crate::{Assembler, Digest, DiskCache, Error, Failure};

const INPUT: &str = "kernel.tilebc";

/// How to assemble.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Whether the cubin maps its code to source lines, for profilers. Off by default.
    pub line_info: bool,
    /// How long the assembler may run. Five minutes by default; a large kernel takes seconds.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Options {
        Options { line_info: false, timeout: Duration::from_secs(300) }
    }
}

impl Options {
    /// The defaults, with a timeout of `WARPTILE_TOOL_TIMEOUT` seconds if that is set.
    pub fn from_env() -> Result<Options, Error> {
        let timeout = number_variable("WARPTILE_TOOL_TIMEOUT")?.map(Duration::from_secs);
        let default = Options::default();
        Ok(Options { timeout: timeout.unwrap_or(default.timeout), ..default })
    }

    fn args<'a>(&self, gpu_name: &'a str) -> Vec<&'a str> {
        let mut args = vec![INPUT, "-o", OUTPUT, "--gpu-name", gpu_name];
        args.extend(self.line_info.then_some("--lineinfo"));
        args
    }
}

impl Assembler {
    /// Like [`assemble`](Self::assemble), by way of `cache`. The key is the bytecode, the command
    /// line and the assembler's [`identity`](Self::identity). `name` only labels the entry.
    pub fn assemble_cached(
        &self,
        bytecode: &[u8],
        arch: Arch,
        options: &Options,
        cache: &DiskCache,
        name: &str,
    ) -> Result<Vec<u8>, Error> {
        let command = options.args(&arch.to_string()).join(" ");
        let key = Digest::of(&[b"tileiras", &self.identity().0, command.as_bytes(), bytecode]);
        let label = format!("{name} for {arch} by tileiras {}", self.build());
        cache.get_or_make(&key, &label, options.timeout, || self.assemble(bytecode, arch, options))
    }

    /// Compiles Tile IR bytecode to a cubin for `arch`.
    ///
    /// The assembler runs in a private temporary folder, and sees none of this process's
    /// environment. Any number of calls may run at once.
    pub fn assemble(
        &self,
        bytecode: &[u8],
        arch: Arch,
        options: &Options,
    ) -> Result<Vec<u8>, Error> {
        let version = self.version();
        let _span =
            tracing::info_span!("assemble", %arch, %version, bytes = bytecode.len()).entered();
        let gpu_name = arch.to_string();
        let run =
            Run { program: self.path(), args: &options.args(&gpu_name), input: (INPUT, bytecode) };
        let (Ended { status, output }, cubin) = run.finish(options.timeout)?;
        let failure = match (cubin, status) {
            (Some(cubin), _) => {
                if !output.is_empty() {
                    tracing::warn!("{output}");
                }
                return Ok(cubin);
            }
            (None, None) => Failure::TimedOut { limit: options.timeout },
            (None, Some(status)) if status.success() => Failure::NoCubin,
            (None, Some(status)) => Failure::diagnose(self, bytecode, arch, status, &output),
        };
        let reproducer = failure.is_the_tools().then(|| run.reproducer(&output)).flatten();
        Err(Error::Assemble { version, arch, failure, output, reproducer })
    }
}
