//! `warptile cache`: the compiled kernels in the user's cache.

use miette::Result;
use warptile_toolchain::{CacheEntry, DiskCache};

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each compiled kernel, the most recently used first
    List,
    /// Remove every compiled kernel. Installed assemblers stay
    Clear,
}

pub fn run(command: Command) -> Result<()> {
    let cache = DiskCache::user()?;
    let folder = cache.folder().display();
    match command {
        Command::List => {
            let entries = cache.entries()?;
            for entry in &entries {
                let key = entry.path.file_name().unwrap_or_default().to_string_lossy();
                let label = entry.label().unwrap_or_else(|| "(damaged)".to_owned());
                output::result(format_args!(
                    "{key:.12}  {:>6} KiB  {label}",
                    entry.bytes.div_ceil(1024)
                ))?;
            }
            let (total, limit) = (total(&entries), cache.limit() >> 20);
            output::result(format_args!("{total} in {folder}, whose limit is {limit} MiB"))
        }
        Command::Clear => {
            output::result(format_args!("removed {} from {folder}", total(&cache.clear()?)))
        }
    }
}

fn total(entries: &[CacheEntry]) -> String {
    let kib = entries.iter().map(|entry| entry.bytes).sum::<u64>().div_ceil(1024);
    format!("{} kernel{} ({kib} KiB)", entries.len(), if entries.len() == 1 { "" } else { "s" })
}
