//! Keeping what it takes to make a tool crash or hang again.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::process::private_folder;
use crate::{Digest, cache_dir};

/// How many are kept. The oldest go first.
const KEPT: usize = 16;

/// Saves a run's input, what it printed, and a script that repeats it. It gives the folder, which is
/// in the user's cache, or else among the temporary files.
pub(crate) fn save(
    program: &Path,
    args: &[&str],
    (name, input): (&str, &[u8]),
    output: &str,
) -> Option<PathBuf> {
    let quoted = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    let program = program.to_string_lossy();
    let words = [&*program].into_iter().chain(args.iter().copied()).map(quoted);
    let command = words.collect::<Vec<_>>().join(" ");
    let script = format!("#!/bin/sh\ncd \"$(dirname \"$0\")\" && exec env -i {command}\n");
    let write = |folder: &Path| {
        let files =
            [(name, input), ("output.txt", output.as_bytes()), ("run.sh", script.as_bytes())];
        files.into_iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))
    };
    let in_cache = || {
        let all = cache_dir().map_err(io::Error::other)?.join("reproducers");
        let folder = all.join(format!("{:.16}", Digest::of(&[command.as_bytes(), input])));
        fs::create_dir_all(&folder).and_then(|()| write(&folder))?;
        let _ = prune(&all, &folder);
        Ok(folder)
    };
    let elsewhere = |_: io::Error| {
        let folder = private_folder("warptile-reproducer-")?;
        write(folder.path()).map(|()| folder.keep())
    };
    in_cache().or_else(elsewhere).ok()
}

fn prune(all: &Path, newest: &Path) -> io::Result<()> {
    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let others = fs::read_dir(all)?.flatten().filter_map(dated);
    let mut others: Vec<_> = others.filter(|(_, folder)| folder != newest).collect();
    others.sort();
    others.into_iter().rev().skip(KEPT - 1).try_for_each(|(_, folder)| fs::remove_dir_all(folder))
}
