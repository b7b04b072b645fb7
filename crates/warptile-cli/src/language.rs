//! Which language a file of kernels is in.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    /// Tile IR, as bytecode or text. Any file that is in no other language is read as this.
    Tiles,
    Simt,
    Ptx,
}

impl Language {
    /// By the file's extension, or else by how its `bytes` start.
    pub fn of(file: &Path, bytes: &[u8]) -> Language {
        let text = String::from_utf8_lossy(bytes);
        let is_named = |extension| file.extension().is_some_and(|its| its == extension);
        let has_version = || text.lines().any(|line| line.trim_start().starts_with(".version"));
        if is_named("simt") || warptile_simt::Module::is_text(&text) {
            Language::Simt
        } else if (is_named("ptx") || has_version()) && !warptile_bytecode::is_bytecode(bytes) {
            Language::Ptx
        } else {
            Language::Tiles
        }
    }
}
