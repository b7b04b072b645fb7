//! The decoder and the parser on sound, damaged and hostile input. No tool is needed.

mod damage;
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

#[test]
fn text_of_the_first_format_still_opens() {
    use warptile_tile_ir::text::{parse, print};
    let (stored, version) = parse("old.tile", include_str!("format-1.tile")).unwrap();
    let source = include_bytes!("../corpus/gemm_leaky_dbg.v13_4.tilebc");
    let (expected, its_version) = warptile_bytecode::decode(source).unwrap();
    assert_eq!(print(&stored, version).to_string(), print(&expected, its_version).to_string());
}
