//! From bytecode to a cubin.

use std::fs;
use std::time::Duration;

use warptile_target::Arch;

use crate::process::{Ended, Scratch};
use crate::{Assembler, Error, Failure};

const INPUT: &str = "kernel.tilebc";
const OUTPUT: &str = "kernel.cubin";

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

impl Assembler {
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
        let scratch = Scratch::new()?;
        let input = scratch.path().join(INPUT);
        fs::write(&input, bytecode).map_err(Error::io("write", &input))?;

        let gpu_name = arch.to_string();
        let mut args = vec![INPUT, "-o", OUTPUT, "--gpu-name", &gpu_name];
        args.extend(options.line_info.then_some("--lineinfo"));
        let Ended { status, output } = scratch
            .run(self.path(), &args, options.timeout)
            .map_err(Error::io("run", self.path()))?;

        let failure = match status {
            None => Failure::TimedOut { limit: options.timeout },
            Some(status) if status.success() => match fs::read(scratch.path().join(OUTPUT)) {
                Ok(cubin) if cubin.starts_with(b"\x7fELF") => {
                    if !output.is_empty() {
                        tracing::warn!("{output}");
                    }
                    return Ok(cubin);
                }
                _ => Failure::NoCubin,
            },
            Some(status) => Failure::diagnose(self, bytecode, arch, status, &output),
        };
        Err(Error::Assemble { version, arch, failure, output })
    }
}
