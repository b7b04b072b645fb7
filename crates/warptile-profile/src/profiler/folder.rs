//! The output folder. A tool only ever sees a new folder inside it, which it may empty at will.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::ProfileError;
use crate::TraceError;

const RAW: &str = "raw";

/// The file that shows a `raw` folder to be ours, and so safe to replace.
const MARKER: &str = ".warptile";

pub(super) struct Staging {
    scratch: TempDir,
    kept: PathBuf,
}

impl Staging {
    pub fn new(folder: &Path) -> Result<Staging, ProfileError> {
        let kept = folder.join(RAW);
        if kept.symlink_metadata().is_ok() && !kept.join(MARKER).is_file() {
            return Err(ProfileError::Occupied { path: kept });
        }
        // The path is absolute, since the program may change its directory.
        let make = || {
            fs::create_dir_all(folder)?;
            tempfile::Builder::new().prefix(".running-").tempdir_in(folder.canonicalize()?)
        };
        Ok(Staging { scratch: make().map_err(TraceError::io("write in", folder))?, kept })
    }

    pub fn raw(&self) -> PathBuf {
        self.scratch.path().join(RAW)
    }

    pub fn make_raw(&self) -> Result<(), TraceError> {
        fs::create_dir(self.raw()).map_err(TraceError::io("make the folder", &self.raw()))
    }

    /// The files whose names end with `suffix`.
    pub fn traces(&self, suffix: &str) -> Vec<PathBuf> {
        let all =
            fs::read_dir(self.raw()).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files: Vec<_> =
            all.filter(|file| file.to_string_lossy().ends_with(suffix)).collect();
        files.sort();
        files
    }

    /// Puts `files` in the place of an earlier run's, and gives their new paths.
    pub fn keep(&self, files: &[PathBuf]) -> Result<Vec<PathBuf>, TraceError> {
        let replace = || {
            if self.kept.join(MARKER).is_file() {
                fs::remove_dir_all(&self.kept)?;
            }
            fs::create_dir(&self.kept)?;
            fs::write(self.kept.join(MARKER), "The next profile replaces this folder.\n")?;
            let moved = files.iter().map(|file| {
                let kept = self.kept.join(file.file_name().unwrap_or_default());
                fs::rename(file, &kept).map(|()| kept)
            });
            moved.collect::<Result<_, _>>()
        };
        replace().map_err(TraceError::io("replace", &self.kept))
    }
}
