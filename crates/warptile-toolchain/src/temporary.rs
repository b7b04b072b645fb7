//! Folders that are removed when dropped. tempfile would add a twentieth to warptile's build time.

use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) struct Temporary(Option<PathBuf>);

impl Temporary {
    /// A new folder in `parent`, which only this user can enter, under a name that none can guess.
    pub(crate) fn new(parent: &Path, prefix: &str) -> io::Result<Temporary> {
        let name = format!("{prefix}{:016x}", RandomState::new().hash_one(std::process::id()));
        let (path, mut builder) = (std::path::absolute(parent)?.join(name), DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        // A folder that is already there is an error.
        builder.recursive(false).create(&path)?;
        Ok(Temporary(Some(path)))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.as_deref().expect("only `keep` takes the path")
    }

    pub(crate) fn keep(mut self) -> PathBuf {
        self.0.take().unwrap_or_default()
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        _ = self.0.take().map(fs::remove_dir_all);
    }
}
