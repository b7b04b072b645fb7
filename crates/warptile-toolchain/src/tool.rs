//! What the compilers have in common: a run from one file to a cubin, and a key for its result.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::assembler::stamp;
use crate::process::{Ended, Scratch};
use crate::{Digest, Error, cubin, reproducer};

/// The file that a [`Run`]'s arguments must name as its output.
pub(crate) const OUTPUT: &str = "kernel.cubin";

/// One run of an assembler.
pub(crate) struct Run<'a> {
    pub program: &'a Path,
    pub args: &'a [&'a str],
    /// The name and the contents of the file that it reads.
    pub input: (&'a str, &'a [u8]),
}

impl Run<'_> {
    /// Runs it in a private folder. It gives the cubin only if that is whole and the run succeeded.
    pub fn finish(&self, timeout: Duration) -> Result<(Ended, Option<Vec<u8>>), Error> {
        let scratch = Scratch::new()?;
        let input = scratch.path().join(self.input.0);
        fs::write(&input, self.input.1).map_err(Error::io("write", &input))?;
        let ended = scratch
            .run(self.program, self.args, timeout)
            .map_err(Error::io("run", self.program))?;
        let is_success = ended.status.is_some_and(|status| status.success());
        let cubin = fs::read(scratch.path().join(OUTPUT)).ok();
        Ok((ended, cubin.filter(|bytes| is_success && cubin::is_whole(bytes))))
    }

    /// Saves what it takes to repeat it, with the `output` that it printed.
    pub fn reproducer(&self, output: &str) -> Option<PathBuf> {
        reproducer::save(self.program, self.args, self.input, output)
    }
}

/// The cache's key for what `tool`, which is the one file at `path`, makes of `source`.
pub(crate) fn key(tool: &str, path: &Path, command: &str, source: &str) -> Digest {
    Digest::of(&[tool, &stamp(path), command, source].map(str::as_bytes))
}
