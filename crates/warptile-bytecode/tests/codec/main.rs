//! The decoder and the parser on sound, damaged and hostile input. No tool is needed.

mod damage;
mod laws;
mod properties;
mod scale;

use std::fs;

/// Each file of the corpus, in order of name. They were written by cuTile Python 1.9.0.
fn corpus() -> Vec<Vec<u8>> {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "tilebc"));
    paths.sort();
    paths.into_iter().map(|path| fs::read(path).unwrap()).collect()
}
